package fleetgateway

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	cloudflarev1alpha1 "github.com/warren-operator/warren/pkg/apis/cloudflare/v1alpha1"
	"github.com/warren-operator/warren/pkg/internal/failure"
	gatewaycontroller "github.com/warren-operator/warren/pkg/internal/gateway/controller"
	"github.com/warren-operator/warren/pkg/internal/gateway/dataplane"
	"github.com/warren-operator/warren/pkg/internal/gateway/ingress"
	"github.com/warren-operator/warren/pkg/internal/gateway/proxy/snapshot"
)

// observed is what a reconcile has read of the cluster.
type observed struct {
	planInput

	class classPlan
	// all has the Ingresses of every class.
	all []*networkingv1.Ingress
	// shared is nil in a cluster without Gateway API.
	shared *gatewaycontroller.SharedGateway
	// noReadyPod says why the proxy has no ready pod, and is empty if it has one.
	noReadyPod string
}

// serve returns why the cluster cannot serve an Ingress, and what it is served without. One Ingress's failure is neither.
func (r *reconciliation) serve(ctx context.Context) (lack, _ error) {
	if err := r.ensureNamespace(ctx); err != nil {
		return nil, err
	}
	seen, err := r.observe(ctx)
	if err != nil {
		return nil, err
	}
	p, err := seen.decide()
	if errors.Is(err, snapshot.ErrTooLarge) {
		return nil, failure.Stalled("TooLarge", "%w; the last one that fitted stays in use", err)
	} else if err != nil {
		return nil, err
	}
	// Access comes first, so that the proxy can read a backend's endpoints as soon as it learns of the backend.
	unreadable := r.proxy.GrantEndpoints(ctx, p.snapshot)
	if err := r.proxy.Apply(ctx, r.proxy.SnapshotSecret(p.stored)); err != nil {
		return nil, err
	}
	r.memory.holders, r.memory.hasRoutes = p.holders, p.routes != nil && len(p.routes.Routes) > 0
	r.memory.classless = servedClassless(p.ingresses)

	proxyErr, classErr := errors.Join(r.applyProxy(ctx), r.proxy.ApplyPeers(ctx)), r.applyClass(ctx, seen.class)
	tunnelErr, gatewayErr := r.applyTunnel(ctx, seen.grants), r.applyGateway(ctx)
	pods := r.proxy.Pods(p.snapshot)
	fault := proxyFault(cmp.Or(seen.noReadyPod, pods.Refusal()))
	moving := handover{
		adoption: seen.adoption, published: seen.published, tunnels: r.installed.AdoptedTunnels,
		isReady: cmp.Or(seen.adoption.obstacle, proxyErr, fault) == nil && !pods.Behind(),
	}
	// A Service of the proxy's name that is not the proxy's may lead anywhere.
	unpublished := r.publish(ctx, p, moving, proxyErr == nil || r.service() != nil)
	takeoverErr := errors.Join(r.deleteReplaced(ctx, moving, p.hosts), r.removeFinalizers(ctx, seen.adoption, seen.all))

	outcomes := outcomeFacts{
		gateway: r.name, published: seen.published, signIn: seen.signIn, unpublished: unpublished.Stalled(), unreadable: unreadable.Stalled(), proxyFault: fault,
	}
	reportErr := errors.Join(r.reportIngresses(ctx, outcomes.decide(p.ingresses, seen.all)), r.proxy.DropReports(ctx, pods))
	if seen.shared != nil {
		reportErr = errors.Join(reportErr, seen.shared.Report(ctx, *p.routes, p.snapshot, seen.noReadyPod))
	}
	pruneErr := r.proxy.Prune(ctx, func(child client.Object) bool {
		// Access and publications that are not wanted go even if the proxy could not be applied.
		return r.proxy.IsCrossNamespaceAccess(child) || dataplane.IsPublication(child) || (proxyErr == nil && !r.keepsPods())
	})

	// These affect single Ingresses, or only their statuses, so they call for a retry and leave the cluster ready.
	r.retry(ctx, errors.Join(unreadable.Joined(), unpublished.Joined(), reportErr, pruneErr, gatewayErr, takeoverErr))
	if gatewayErr = onlyStalled(gatewayErr); gatewayErr != nil {
		gatewayErr = fmt.Errorf("Ingresses are served, but routes cannot attach: %w", gatewayErr) //nolint:staticcheck // It is a kind's name.
	}
	return cmp.Or(seen.adoption.obstacle, seen.class.lack, gatewayErr), cmp.Or(proxyErr, classErr, r.scope.ChildProblem(), onlyStalled(tunnelErr), fault, tunnelErr)
}

func (r *reconciliation) observe(ctx context.Context) (_ *observed, err error) {
	seen := &observed{noReadyPod: r.proxy.Diagnose(ctx), planInput: planInput{
		grants: r.readGrants(), published: r.readPublications(ctx), holders: r.memory.holders, priority: r.installed.FailoverPriority, parameters: r.parameters(),
		signIn: r.proxy.SignIn(),
	}}
	var tunnels []cloudflarev1alpha1.TunnelRef
	if own := seen.parameters.Cloudflare; own != nil {
		tunnels = append(tunnels, *own)
	}
	if seen.tunnel, err = r.proxy.FindPeers(ctx, tunnels...); err != nil {
		return nil, err
	}
	if seen.class, err = r.readClass(ctx); err != nil {
		return nil, err
	}
	seen.class.served, seen.grants.none = r.memory.classless, cmp.Or(seen.grants.none, seen.class.unknown)
	if seen.all, err = r.listIngresses(ctx); err != nil {
		return nil, err
	}
	if seen.adoption, err = r.readAdoption(ctx, seen.all); err != nil {
		return nil, err
	}
	if seen.ingresses, err = r.gatherIngresses(ctx, seen.class, seen.adoption, seen.all); err != nil {
		return nil, err
	}
	if err := r.gatherAdopted(ctx, seen); err != nil {
		return nil, err
	}
	if seen.shared, seen.routes, err = r.gatherRoutes(ctx); err != nil || seen.routes == nil {
		return seen, err
	}
	seen.routes.ProxyFault = cmp.Or(seen.noReadyPod, r.proxy.Outdated())
	for name, existing := range seen.published {
		if existing.hasReported {
			seen.routes.Publications[name] = *dataplane.ReadyOf(existing.object)
		}
	}
	return seen, nil
}

// ensureNamespace creates the proxy's namespace. It is never deleted, because others may have put things there.
func (r *reconciliation) ensureNamespace(ctx context.Context) error {
	if dataplane.Child[*corev1.Secret](r.proxy, r.proxy.ProxyName()) != nil {
		return nil
	}
	namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: r.installed.Namespace}}
	err := r.scope.APIReader.Get(ctx, client.ObjectKeyFromObject(namespace), namespace)
	if apierrors.IsNotFound(err) && r.servesWholeCluster() {
		err = client.IgnoreAlreadyExists(r.scope.Client.Create(ctx, namespace))
	}
	if apierrors.IsNotFound(err) || apierrors.IsForbidden(err) {
		return failure.Stalled("NamespaceMissing", "the proxy needs namespace %s; create it: %w", r.installed.Namespace, err)
	}
	return err
}

// keepsPods reports whether the proxy's pods stay as they are, because there may be no FleetGateway to say how they should be.
func (r *reconciliation) keepsPods() bool { return r.installed.WithdrawAt != nil || r.unknown != nil }

func (r *reconciliation) applyProxy(ctx context.Context) error {
	if r.keepsPods() {
		return nil
	}
	if err := validatePods(r.gateway.Spec); err != nil {
		return err
	}
	pods := dataplane.PodSpec{Replicas: &r.gateway.Spec.Replicas, Settings: r.gateway.Spec.PodSettings}
	return r.proxy.ApplyWorkload(ctx, pods, func() error {
		service := r.proxy.Service(corev1.ServiceTypeClusterIP, ingress.HTTPPort, ingress.HTTPSPort)
		service.Spec.IPFamilyPolicy = r.proxy.FamilyPolicy()
		return r.proxy.Apply(ctx, service)
	})
}

func (r *reconciliation) service() *corev1.Service {
	return dataplane.Child[*corev1.Service](r.proxy, r.proxy.ProxyName())
}

func proxyFault(why string) error {
	if why == "" {
		return nil
	}
	return failure.Waiting("ProxyNotReady", "%s", why)
}

func onlyStalled(err error) error {
	if failure.IsStalled(err) {
		return err
	}
	return nil
}
