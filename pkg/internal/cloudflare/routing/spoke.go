package routing

import (
	"context"
	"fmt"
	"path"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/warren-operator/warren/pkg/apis/cloudflare/v1alpha1"
	warrenv1alpha1 "github.com/warren-operator/warren/pkg/apis/warren/v1alpha1"
	cloudflareapi "github.com/warren-operator/warren/pkg/internal/cloudflare/api"
	"github.com/warren-operator/warren/pkg/internal/failure"
	"github.com/warren-operator/warren/pkg/internal/reconcile"
	"github.com/warren-operator/warren/pkg/internal/serviceport"
)

// policyRecheck covers a namespace's policy changing where no watch sees it.
const policyRecheck = 30 * time.Second

// read fills in a tunnel's bindings, their policies, and the Services that they and the tunnel's current rules lead to.
func (v *spokeView) read(ctx context.Context, scope *reconcile.Scope, bindings []*v1alpha1.TunnelBinding, rules []cloudflareapi.Rule) error {
	v.bindings, v.paused, v.endpoints = slices.Clip(bindings), sets.New[types.NamespacedName](), map[types.NamespacedName][]discoveryv1.EndpointSlice{}
	v.tenancy = newTenancy(v.tunnel, scope.Namespace, scope.Member.Spec.ClusterDomain)
	v.adoptsSTRRL = slices.Contains(scope.Member.Spec.Adopt, warrenv1alpha1.AdoptSTRRL)
	v.targets = make(map[match]string, len(rules))
	for _, rule := range rules {
		v.targets[matchOf(rule)] = rule.Service
	}
	if err := v.readRuleTargets(ctx, scope, rules); err != nil {
		return err
	}
	for _, binding := range v.ownBindings() {
		deleting := binding.DeletionTimestamp != nil
		policy, err := scope.PolicyOf(ctx, binding)
		if err != nil && !failure.Is(err, reconcile.InvalidPolicy) {
			return err
		}
		pausedByPolicy := err != nil || policy == reconcile.Skip || (deleting && policy != reconcile.Manage)
		if pausedByPolicy || (v.pauseBindings && !deleting) {
			v.paused.Insert(client.ObjectKeyFromObject(binding))
			scope.RequeueAfter(policyRecheck)
		} else if err := v.readServices(ctx, scope, binding); err != nil {
			return err
		}
	}
	return v.readOtherNamespaces(ctx, scope)
}

// visibleNamespaces returns the namespaces whose bindings can be read, if bindings elsewhere could name the tunnel too.
// That is so for a ClusterTunnel in a namespace-scoped cluster.
func visibleNamespaces(scope *reconcile.Scope, tunnelNamespace string) []string {
	if tunnelNamespace != "" {
		return nil
	}
	return scope.Member.Spec.Namespaces
}

// ownBindings returns the bindings that ask for the tunnel, or are moving away from it.
func (v *spokeView) ownBindings() []*v1alpha1.TunnelBinding {
	return bindingsOf(v.tenancy.tunnel, v.bindings)
}

func bindingsOf(tunnel Ref, all []*v1alpha1.TunnelBinding) []*v1alpha1.TunnelBinding {
	return slices.DeleteFunc(slices.Clone(all), func(b *v1alpha1.TunnelBinding) bool { return DesiredTunnel(b) != tunnel && CurrentTunnel(b) != tunnel })
}

func (v *spokeView) readServices(ctx context.Context, scope *reconcile.Scope, binding *v1alpha1.TunnelBinding) error {
	for _, subject := range binding.Subjects {
		key := types.NamespacedName{Namespace: binding.Namespace, Name: strings.TrimSpace(subject.Name)}
		target := strings.TrimSpace(subject.Spec.Target)
		if target != "" {
			key, _ = v.tenancy.serviceAt(hostOf(target))
		}
		service, err := v.readService(ctx, scope, key)
		if err == nil && service != nil && target == "" && serviceport.NeedsEndpoints(service) {
			v.endpoints[key], err = scope.EndpointSlices(ctx, key)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// readService returns nil for a Service that does not exist, or is in a namespace that is not served.
func (v *spokeView) readService(ctx context.Context, scope *reconcile.Scope, key types.NamespacedName) (*corev1.Service, error) {
	if served := scope.Member.Spec.Namespaces; key.Name == "" || (len(served) > 0 && !slices.Contains(served, key.Namespace)) {
		return nil, nil
	}
	if known := v.tenancy.services[key]; known != nil {
		return known, nil
	}
	service := &corev1.Service{}
	if err := scope.Client.Get(ctx, key, service, client.UnsafeDisableDeepCopy); err != nil {
		return nil, client.IgnoreNotFound(err)
	}
	v.tenancy.services[key] = service
	return service, nil
}

// readRuleTargets finds out where the tunnel's current rules lead, which decides whether a rule may stay after its subject is refused.
func (v *spokeView) readRuleTargets(ctx context.Context, scope *reconcile.Scope, rules []cloudflareapi.Rule) error {
	if !v.tenancy.limitsTargets() {
		return nil
	}
	leavesCluster := false
	for _, rule := range rules {
		key, _ := v.tenancy.serviceAt(hostOf(rule.Service))
		service, err := v.readService(ctx, scope, key)
		if err != nil {
			return err
		}
		leavesCluster = leavesCluster || (reachesOrigin(rule) && (service == nil || service.Spec.ExternalName != ""))
	}
	if !leavesCluster {
		return nil
	}
	v.tenancy.apiServerHosts = []string{hostOf(scope.Server())}
	service, err := v.readService(ctx, scope, apiServerService)
	if service == nil {
		return err
	}
	endpoints, err := scope.EndpointSlices(ctx, apiServerService)
	v.tenancy.apiServerHosts = append(v.tenancy.apiServerHosts, addressesOf(service, endpoints)...)
	return err
}

func addressesOf(service *corev1.Service, endpoints []discoveryv1.EndpointSlice) []string {
	addresses := slices.Clone(service.Spec.ClusterIPs)
	for _, slice := range endpoints {
		for _, endpoint := range slice.Endpoints {
			addresses = append(addresses, endpoint.Addresses...)
		}
	}
	return addresses
}

// readOtherNamespaces adds other namespaces' bindings if a binding is moving here from a ClusterTunnel, on which they may use its hostname too.
func (v *spokeView) readOtherNamespaces(ctx context.Context, scope *reconcile.Scope) error {
	if v.tunnel.Namespace == "" || !slices.ContainsFunc(v.ownBindings(), func(b *v1alpha1.TunnelBinding) bool { return CurrentTunnel(b).Namespace == "" }) {
		return nil
	}
	all, err := listBindings(ctx, scope.Client, []string{corev1.NamespaceAll})
	elsewhere := slices.DeleteFunc(all, func(b *v1alpha1.TunnelBinding) bool { return b.Namespace == v.tunnel.Namespace })
	v.bindings = append(v.bindings, elsewhere...)
	return err
}

// readEndpoints finds out whether the routes that may fail over are ready.
func readEndpoints(ctx context.Context, scope *reconcile.Scope, routes []desiredRoute) (err error) {
	for i := range routes {
		if route := &routes[i]; route.priority != nil && route.service != "" && !route.noReadyBackend {
			if route.ready, err = scope.HasReadyEndpoint(ctx, client.ObjectKey{Namespace: route.binding.Namespace, Name: route.service}); err != nil {
				return fmt.Errorf("reading the endpoints of Service %s: %w", route.service, err)
			}
		}
	}
	return nil
}

// caFilesInUse stands in for an originCaPool Secret that is missing or cannot be read. Running
// connectors still have these files, so the Secret's loss neither drops rules nor holds up other changes.
func caFilesInUse(config *cloudflareapi.Config) (files []string) {
	if config == nil {
		return nil
	}
	for _, rule := range slices.Concat(config.Ingress, []cloudflareapi.Rule{{Origin: config.Origin}}) {
		if rule.Origin.CAPool != "" {
			files = append(files, path.Base(rule.Origin.CAPool))
		}
	}
	return files
}
