package main

import (
	"context"

	corev1 "k8s.io/api/core/v1"
)

// openOneTunnel starts one replica, and gives it one spoke with a ready Tunnel.
func (f *fleet) openOneTunnel(ctx context.Context) (tunnelSite, error) {
	if err := f.establish(ctx, 1, 1); err != nil {
		return tunnelSite{}, err
	}
	sites, err := f.openTunnels(ctx)
	if err != nil {
		return tunnelSite{}, err
	}
	return sites[0], nil
}

// createServices takes a site from one number of Services to a greater one.
func (s tunnelSite) createServices(ctx context.Context, from, to int) error {
	return inParallel(ctx, to-from, func(ctx context.Context, i int) error {
		return s.server.Create(ctx, &corev1.Service{ObjectMeta: s.meta(siteName(from + i)), Spec: corev1.ServiceSpec{Ports: []corev1.ServicePort{{Port: 80}}}})
	})
}

// createBindings does the same for bindings. Each publishes the Service of its name under a hostname of its own.
func (s tunnelSite) createBindings(ctx context.Context, from, to int) error {
	return inParallel(ctx, to-from, func(ctx context.Context, i int) error {
		return s.server.Create(ctx, s.binding(siteName(from+i), siteName(from+i)))
	})
}
