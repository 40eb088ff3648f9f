// Package gateway serves Gateway API. Each Gateway gets a proxy in its own
// namespace, and is reconciled whole, together with its routes.
package gateway

import (
	"context"
	"errors"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/warren-operator/warren/pkg/fleet"
	"github.com/warren-operator/warren/pkg/internal/controller/gateway/translate"
	"github.com/warren-operator/warren/pkg/internal/reconcile"
	"github.com/warren-operator/warren/pkg/internal/rollout"
)

// Finalizer is on the Gateways that Warren serves, and on no others.
const Finalizer = "warren.dev/gateway"

const (
	classCRD     = "gatewayclasses." + gatewayv1.GroupName
	gatewayCRD   = "gateways." + gatewayv1.GroupName
	httpRouteCRD = "httproutes." + gatewayv1.GroupName
	grpcRouteCRD = "grpcroutes." + gatewayv1.GroupName
	grantCRD     = "referencegrants." + gatewayv1.GroupName

	// The controller runs without these.
	importCRD        = "serviceimports.multicluster.x-k8s.io"
	bindingCRD       = "tunnelbindings.networking.cfargotunnel.com"
	agentEndpointCRD = "agentendpoints.ngrok.k8s.ngrok.com"
)

// CRDs returns the names of those that the controllers use. They install none.
func CRDs() []string {
	return []string{classCRD, gatewayCRD, httpRouteCRD, grpcRouteCRD, grantCRD, importCRD, bindingCRD, agentEndpointCRD}
}

// Settings are the hub's.
type Settings struct {
	// Image is the one that proxies run, once Rollouts allows it.
	Image    string
	Rollouts rollout.Rollouts
	// ClusterResourceNamespace has the connectors of ClusterTunnels.
	ClusterResourceNamespace string
}

type controller struct {
	Settings

	clock clock.PassiveClock
}

// pass is one reconcile of one Gateway.
type pass struct {
	*controller
	*reconcile.Scope

	gateway *gatewayv1.Gateway
	// existing are its children as the cache had them at the start.
	existing []client.Object
	// wanted are those that have been ensured since, or tried.
	wanted map[childKey]bool
}

// Controller returns the controller of Gateways.
func Controller(env reconcile.Env, settings Settings) fleet.Controller {
	c := &controller{Settings: settings, clock: env.Clock}
	// Only a Gateway's class says whose it is, so the finalizer is not left to the skeleton.
	return reconcile.Controller(env, reconcile.Definition[*gatewayv1.Gateway]{
		Name:     "gateway",
		Kind:     &gatewayv1.Gateway{},
		CRD:      gatewayCRD,
		Apply:    c.step((*pass).apply),
		Finalize: c.step((*pass).finalize),
		Detach:   c.step((*pass).detach),
		Watches:  watches(),
	})
}

func (c *controller) step(run func(*pass, context.Context) error) func(context.Context, *reconcile.Scope, *gatewayv1.Gateway) error {
	return func(ctx context.Context, scope *reconcile.Scope, gateway *gatewayv1.Gateway) error {
		p := &pass{controller: c, Scope: scope, gateway: gateway, wanted: map[childKey]bool{}}
		if err := p.findChildren(ctx); err != nil {
			return err
		}
		return run(p, ctx)
	}
}

func (p *pass) apply(ctx context.Context) error {
	class, err := cached[gatewayv1.GatewayClass](ctx, p.Client, client.ObjectKey{Name: string(p.gateway.Spec.GatewayClassName)})
	switch {
	case err != nil:
		return err
	case class != nil && class.Spec.ControllerName != translate.ControllerName,
		class == nil && !controllerutil.ContainsFinalizer(p.gateway, Finalizer):
		return p.finalize(ctx)
	}
	if err := p.EditMetadata(ctx, func(o client.Object) { controllerutil.AddFinalizer(o, Finalizer) }); err != nil {
		return err
	}
	tunnel, err := p.readTunnel(ctx)
	if err != nil {
		return err
	}
	input, err := p.gather(ctx, class, tunnel)
	if err != nil {
		return err
	}
	result := translate.Gateway(input)

	// The proxy may read a backend's endpoints before it is told of the backend.
	accessErr := p.grantEndpoints(ctx, result.Snapshot)
	if err := p.storeSnapshot(ctx, result.Snapshot); err != nil {
		// Routes keep the status that goes with the snapshot in use.
		return errors.Join(err, p.reportGateway(ctx, result, err))
	}
	var proxyErr, tunnelErr error
	if isAccepted(result) {
		proxyErr, tunnelErr = p.runProxy(ctx, result), p.publish(ctx, result, tunnel)
		if proxyErr == nil {
			tunnelErr = errors.Join(tunnelErr, p.prune(ctx))
		}
	}
	return errors.Join(accessErr, proxyErr, tunnelErr,
		p.reportGateway(ctx, result, errors.Join(accessErr, proxyErr)), p.reportRoutes(ctx, result.Routes))
}

// finalize also runs for Gateways that never were Warren's, or never were at all, and then finds nothing to do.
func (p *pass) finalize(ctx context.Context) error {
	if slices.Contains(p.gateway.Finalizers, metav1.FinalizerOrphanDependents) {
		return p.detach(ctx)
	}
	if err := p.prune(ctx); err != nil {
		return err
	}
	return p.letGo(ctx)
}

func (p *pass) detach(ctx context.Context) error {
	for _, child := range p.existing {
		if err := p.orphan(ctx, child); err != nil {
			return err
		}
	}
	return p.letGo(ctx)
}

func (p *pass) letGo(ctx context.Context) error {
	routes, err := routesBy(ctx, p.Client, parentIndex, client.ObjectKeyFromObject(p.gateway).String())
	if err != nil {
		return err
	}
	statuses := make([]translate.RouteStatus, len(routes))
	for i, route := range routes {
		statuses[i].Route = route
	}
	if err := p.reportRoutes(ctx, statuses); err != nil {
		return err
	}
	return client.IgnoreNotFound(p.EditMetadata(ctx, func(o client.Object) { controllerutil.RemoveFinalizer(o, Finalizer) }))
}
