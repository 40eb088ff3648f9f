package tunnelroute

import (
	"context"
	"fmt"
	"path"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/warren-operator/warren/pkg/apis/cloudflare/v1alpha1"
	"github.com/warren-operator/warren/pkg/internal/cloudflare"
	"github.com/warren-operator/warren/pkg/internal/names"
	"github.com/warren-operator/warren/pkg/internal/reconcile"
)

// policyRecheck covers a namespace's policy changing where no watch sees it.
const policyRecheck = 30 * time.Second

// read fills in a tunnel's bindings, their policies and their Services.
func (v *spokeView) read(ctx context.Context, scope *reconcile.Scope, from client.Reader, onlyRemove bool) error {
	v.bindings, v.held, v.services = nil, sets.New[types.NamespacedName](), map[types.NamespacedName]*corev1.Service{}
	namespaces := []string{v.tunnel.Namespace}
	if narrowed := narrowedTo(scope, v.tunnel.Namespace); len(narrowed) > 0 {
		namespaces = narrowed
	}
	for _, namespace := range namespaces {
		list := &v1alpha1.TunnelBindingList{}
		if err := from.List(ctx, list, client.InNamespace(namespace), client.UnsafeDisableDeepCopy); err != nil {
			return err
		}
		for i := range list.Items {
			v.bindings = append(v.bindings, &list.Items[i])
		}
	}
	for _, binding := range v.own() {
		going := binding.DeletionTimestamp != nil
		policy, err := scope.PolicyOf(ctx, binding)
		if err != nil && reconcile.Explain(err).Reason != "InvalidPolicy" {
			return err
		}
		if err != nil || policy == reconcile.Skip || (going && policy != reconcile.Manage) || (!going && onlyRemove) {
			v.held.Insert(client.ObjectKeyFromObject(binding))
			scope.LookAgain(policyRecheck)
		} else if err := v.readServices(ctx, scope, binding); err != nil {
			return err
		}
	}
	return v.readOthers(ctx, scope)
}

// narrowedTo returns the namespaces whose bindings are seen, if others could name the tunnel too.
func narrowedTo(scope *reconcile.Scope, tunnelNamespace string) []string {
	if tunnelNamespace != "" {
		return nil
	}
	return scope.Member.Spec.Namespaces
}

// own returns the bindings that ask for the tunnel, or are moving away from it.
func (v *spokeView) own() []*v1alpha1.TunnelBinding {
	self := Ref(client.ObjectKeyFromObject(v.tunnel))
	return slices.DeleteFunc(slices.Clone(v.bindings), func(b *v1alpha1.TunnelBinding) bool { return Wanted(b) != self && Serving(b) != self })
}

func (v *spokeView) readServices(ctx context.Context, scope *reconcile.Scope, binding *v1alpha1.TunnelBinding) error {
	for _, subject := range binding.Subjects {
		key, service := types.NamespacedName{Namespace: binding.Namespace, Name: strings.TrimSpace(subject.Name)}, &corev1.Service{}
		if err := scope.Client.Get(ctx, key, service, client.UnsafeDisableDeepCopy); err == nil {
			v.services[key] = service
		} else if client.IgnoreNotFound(err) != nil {
			return err
		}
	}
	return nil
}

// readOthers adds other namespaces' bindings if one is moving here from a ClusterTunnel, where they may share its hostname.
func (v *spokeView) readOthers(ctx context.Context, scope *reconcile.Scope) error {
	if v.tunnel.Namespace == "" || !slices.ContainsFunc(v.own(), func(b *v1alpha1.TunnelBinding) bool { return Serving(b).Namespace == "" }) {
		return nil
	}
	list := &v1alpha1.TunnelBindingList{}
	err := scope.Client.List(ctx, list, client.UnsafeDisableDeepCopy)
	for i := range list.Items {
		if list.Items[i].Namespace != v.tunnel.Namespace {
			v.bindings = append(v.bindings, &list.Items[i])
		}
	}
	return err
}

// readEndpoints finds out whether the routes that may fail over are ready.
func readEndpoints(ctx context.Context, scope *reconcile.Scope, routes []wish) (err error) {
	for i := range routes {
		if route := &routes[i]; route.priority != nil && route.service != "" {
			if route.ready, err = scope.HasReadyEndpoint(ctx, client.ObjectKey{Namespace: route.binding.Namespace, Name: route.service}); err != nil {
				return fmt.Errorf("reading the endpoints of Service %s: %w", route.service, err)
			}
		}
	}
	return nil
}

// caFilesInUse stands in for a Secret that is missing. Running connectors still
// have these, so losing it neither drops rules nor holds up other changes.
func caFilesInUse(config cloudflare.Config) (files []string) {
	for _, rule := range slices.Concat(config.Ingress, []cloudflare.Rule{{Origin: config.Origin}}) {
		if rule.Origin.CAPool != "" {
			files = append(files, path.Base(rule.Origin.CAPool))
		}
	}
	return files
}

// fingerprint changes with anything that is part of a burst.
func (v *spokeView) fingerprint(w wishes) string {
	parts := []string{fmt.Sprint(v.tunnel.Generation, len(v.own()))}
	for _, route := range w.routes {
		parts = append(parts, fmt.Sprint(route.binding, route.rule.Hostname, route.rule.Path, route.rule.Service, route.ready))
	}
	var generations int64
	for _, binding := range v.own() {
		generations += binding.Generation
	}
	return names.Digest(append(parts, fmt.Sprint(generations))...)
}
