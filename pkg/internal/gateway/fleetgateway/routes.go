package fleetgateway

import (
	"context"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	gatewaycontroller "github.com/warren-operator/warren/pkg/internal/gateway/controller"
	"github.com/warren-operator/warren/pkg/internal/gateway/dataplane"
	"github.com/warren-operator/warren/pkg/internal/gateway/ingress"
	"github.com/warren-operator/warren/pkg/internal/gateway/translate"
	"github.com/warren-operator/warren/pkg/internal/reconcile"
)

// desiredGateway is what routes attach to, in a cluster that has Gateway API. Its listener is the one that the tunnel dials.
func (r *reconciliation) desiredGateway() *gatewayv1.Gateway {
	return &gatewayv1.Gateway{ObjectMeta: r.proxy.Meta(r.name), Spec: gatewayv1.GatewaySpec{
		GatewayClassName: gatewayv1.ObjectName(r.proxy.ProxyName()),
		Listeners: []gatewayv1.Listener{{
			Name: ingress.HTTPListener, Port: ingress.HTTPPort, Protocol: gatewayv1.HTTPProtocolType,
			AllowedRoutes: &gatewayv1.AllowedRoutes{Namespaces: &gatewayv1.RouteNamespaces{From: new(gatewayv1.NamespacesFromAll)}},
		}},
	}}
}

// applyGateway does nothing in a cluster without Gateway API.
func (r *reconciliation) applyGateway(ctx context.Context) error {
	if err := r.scope.Client.List(ctx, &gatewayv1.GatewayList{}, client.InNamespace(r.installed.Namespace), client.UnsafeDisableDeepCopy); reconcile.IsUnwatched(err) {
		return nil
	}
	children := []client.Object{r.desiredGateway()}
	if r.servesWholeCluster() {
		children = append(children, &gatewayv1.GatewayClass{
			ObjectMeta: metav1.ObjectMeta{Name: r.proxy.ProxyName()}, Spec: gatewayv1.GatewayClassSpec{ControllerName: translate.ControllerName},
		})
	}
	return r.proxy.Apply(ctx, children...)
}

// sharedGateway returns nil until the cache has the Gateway. Edits to it have no effect, and are undone.
func (r *reconciliation) sharedGateway() *gatewaycontroller.SharedGateway {
	stored := dataplane.Child[*gatewayv1.Gateway](r.proxy, r.name)
	if stored == nil {
		return nil
	}
	gateway := stored.DeepCopy()
	gateway.Spec = r.desiredGateway().Spec
	return gatewaycontroller.NewSharedGateway(r.scope, r.proxy, gateway)
}

// gatherRoutes returns nil if the cluster has no Gateway for routes to attach to.
func (r *reconciliation) gatherRoutes(ctx context.Context) (*gatewaycontroller.SharedGateway, *translate.Input, error) {
	shared := r.sharedGateway()
	if shared == nil && r.memory.hasRoutes {
		// Someone has deleted the Gateway, and its routes are served while it is made again.
		shared = gatewaycontroller.NewSharedGateway(r.scope, r.proxy, r.desiredGateway())
	}
	if shared == nil {
		return nil, nil, nil
	}
	routes, err := shared.Gather(ctx)
	// Routes that cannot be read have not gone. If their CRD has, the controller starts again with no memory.
	if reconcile.IsUnwatched(err) && !r.memory.hasRoutes {
		return nil, nil, nil
	}
	return shared, routes, err
}
