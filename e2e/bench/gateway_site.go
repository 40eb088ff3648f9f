package main

import (
	"context"
	"errors"
	"fmt"
	"math"
	"net/netip"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/warren-operator/warren/e2e/internal/backend"
	"github.com/warren-operator/warren/e2e/internal/rig"
)

const (
	grpcHost = "api.example.com"

	gatewayManifests = `
apiVersion: gateway.networking.k8s.io/v1
kind: GatewayClass
metadata: {name: warren}
spec: {controllerName: warren.dev/gateway-controller}
---
apiVersion: gateway.networking.k8s.io/v1
kind: Gateway
metadata: {name: edge}
spec:
  gatewayClassName: warren
  listeners: [{name: web, protocol: HTTP, port: %d}]
---
apiVersion: gateway.networking.k8s.io/v1
kind: GRPCRoute
metadata: {name: api}
spec:
  parentRefs: [{name: edge}]
  hostnames: [` + grpcHost + `]
  rules: [{backendRefs: [{name: blue, port: 90}]}]
`
)

// gatewaySite is one Gateway or FleetGateway with its proxy, on an API server of its own, so
// that Gateway API's CRDs are in no other scenario.
type gatewaySite struct {
	*spoke

	hub     *fleet
	address netip.AddrPort
	proxy   *rig.Replica
	// pods are behind the Services blue and green, in that order, and then any that came later.
	pods []*backend.Pod
	// routes counts the HTTPRoutes.
	routes int
}

func (b *bench) withGateway(ctx context.Context, experiment func(context.Context, *gatewaySite) error) error {
	return b.withSite(ctx, func(ctx context.Context, _ *fleet, g *gatewaySite) error {
		if err := g.startGateway(ctx); err != nil {
			return err
		}
		return experiment(ctx, g)
	})
}

// withSite gives an experiment a registered spoke with its Services. The experiment starts the proxy.
func (b *bench) withSite(ctx context.Context, experiment func(context.Context, *fleet, *gatewaySite) error) error {
	servers, err := b.hubServer.Rig().StartClusters(ctx, b.scenario)
	if err != nil {
		return err
	}
	server, g := servers[0], &gatewaySite{}
	err = b.withFleet(ctx, warren{}, func(ctx context.Context, f *fleet) error {
		if err := g.open(ctx, f, server); err != nil {
			return err
		}
		return experiment(ctx, f, g)
	})
	for _, pod := range g.pods {
		pod.Close()
	}
	if g.proxy != nil {
		err = errors.Join(err, g.proxy.Kill())
	}
	return errors.Join(err, server.Kill())
}

func (g *gatewaySite) open(ctx context.Context, f *fleet, server *rig.Cluster) error {
	if err := errors.Join(server.ApplyYAML(ctx, "", spokeManifests), server.InstallGatewayAPI(ctx), f.startReplicas(ctx, 1)); err != nil {
		return err
	}
	spokes, err := f.newSpokes(ctx, 1, server)
	if err != nil {
		return err
	}
	g.spoke, g.hub = spokes[0], f
	if g.address, err = server.Rig().ReservePort(); err != nil {
		return err
	}
	return errors.Join(f.register(ctx, g.spoke), g.addService(ctx, "blue"), g.addService(ctx, "green"))
}

func (g *gatewaySite) startGateway(ctx context.Context) (err error) {
	if err := g.server.ApplyYAML(ctx, g.namespace, fmt.Appendf(nil, gatewayManifests, g.address.Port())); err != nil {
		return err
	}
	g.proxy, err = g.server.StartGatewayPod(ctx, client.ObjectKey{Namespace: g.namespace, Name: "warren-gateway-edge"}, "proxy")
	return err
}

func (g *gatewaySite) addService(ctx context.Context, name string) error {
	_, err := g.addPod(ctx, name)
	return errors.Join(err, g.server.Create(ctx, &corev1.Service{
		ObjectMeta: metav1.ObjectMeta{Namespace: g.namespace, Name: name},
		Spec:       corev1.ServiceSpec{Ports: []corev1.ServicePort{{Name: backend.HTTPPort, Port: 80}, {Name: backend.GRPCPort, Port: 90}}},
	}))
}

func (g *gatewaySite) addPod(ctx context.Context, service string) (*backend.Pod, error) {
	pod, err := backend.Start(fmt.Sprint("pod-", len(g.pods)))
	if err != nil {
		return nil, err
	}
	g.pods = append(g.pods, pod)
	return pod, g.server.Create(ctx, pod.Slice(g.namespace, discoveryv1.LabelServiceName, service))
}

// placeOfRoute gives half of the routes a hostname each, and the rest a path each under one hostname.
func placeOfRoute(i int) (host, prefix string) {
	if i%2 == 0 {
		return fmt.Sprintf("site-%d.example.com", i), "/"
	}
	return "shop.example.com", fmt.Sprintf("/part-%d/", i)
}

func (g *gatewaySite) httpRoute(i int, service string) *gatewayv1.HTTPRoute {
	host, prefix := placeOfRoute(i)
	return &gatewayv1.HTTPRoute{
		ObjectMeta: metav1.ObjectMeta{Namespace: g.namespace, Name: fmt.Sprint("route-", i)},
		Spec: gatewayv1.HTTPRouteSpec{
			CommonRouteSpec: gatewayv1.CommonRouteSpec{ParentRefs: []gatewayv1.ParentReference{{Name: "edge"}}},
			Hostnames:       []gatewayv1.Hostname{gatewayv1.Hostname(host)},
			Rules: []gatewayv1.HTTPRouteRule{{
				Matches: []gatewayv1.HTTPRouteMatch{{Path: &gatewayv1.HTTPPathMatch{Value: &prefix}}},
				BackendRefs: []gatewayv1.HTTPBackendRef{{BackendRef: gatewayv1.BackendRef{
					BackendObjectReference: gatewayv1.BackendObjectReference{Name: gatewayv1.ObjectName(service), Port: new(int32(80))},
				}}},
			}},
		},
	}
}

// growTo adds routes, and waits until each is served and has its status.
func (g *gatewaySite) growTo(ctx context.Context, routes int) error {
	first := g.routes
	g.routes = max(routes, first)
	if err := inParallel(ctx, g.routes-first, func(ctx context.Context, i int) error {
		return g.server.Create(ctx, g.httpRoute(first+i, "blue"))
	}); err != nil {
		return err
	}
	web := newHTTPCaller(g.address)
	defer web.client.CloseIdleConnections()
	// Statuses are written newest first.
	for i := g.routes - 1; i >= first; i-- {
		if err := await(ctx, func() error {
			route := g.httpRoute(i, "blue")
			if err := g.server.Get(ctx, client.ObjectKeyFromObject(route), route); err != nil || len(route.Status.Parents) == 0 {
				return errors.Join(err, fmt.Errorf("%s has no status", route.Name))
			}
			return web.call(ctx, i)
		}); err != nil {
			return err
		}
	}
	return nil
}

func (b *bench) scaledRoutes(full int) int {
	return max(fewRoutes, int(math.Round(float64(full)*b.sizes.scale)))
}
