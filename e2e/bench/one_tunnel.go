package main

import (
	"context"

	corev1 "k8s.io/api/core/v1"
)

// sharedService is the Service that all of createBindings' bindings publish.
const sharedService = "web"

// openOneTunnel starts one replica, and gives it one spoke with a ready Tunnel and the sharedService.
func (f *fleet) openOneTunnel(ctx context.Context) (tunnelSite, error) {
	if err := f.establish(ctx, 1, 1); err != nil {
		return tunnelSite{}, err
	}
	sites, err := f.openTunnels(ctx)
	if err != nil {
		return tunnelSite{}, err
	}
	service := &corev1.Service{ObjectMeta: sites[0].meta(sharedService), Spec: corev1.ServiceSpec{Ports: []corev1.ServicePort{{Port: 80}}}}
	return sites[0], sites[0].server.Create(ctx, service)
}

// createBindings takes a site from one number of bindings to a greater one, each with a hostname of its own.
func (s tunnelSite) createBindings(ctx context.Context, from, to int) error {
	return inParallel(ctx, to-from, func(ctx context.Context, i int) error {
		return s.server.Create(ctx, s.binding(siteName(from+i), sharedService))
	})
}
