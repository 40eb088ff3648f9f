package tunnelroute

import (
	"context"
	"maps"
	"path"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"github.com/warren-operator/warren/pkg/apis/cloudflare/v1alpha1"
	"github.com/warren-operator/warren/pkg/apis/cloudflare/v1alpha2"
	"github.com/warren-operator/warren/pkg/internal/reconcile"
)

// readCAFiles falls back on the files in use, which running connectors still
// have, so that losing the Secret neither drops rules nor holds up other changes.
func (in *inputs) readCAFiles(ctx context.Context, scope *reconcile.Scope) error {
	if in.tunnel.Spec.OriginCAPool == "" {
		return nil
	}
	pool, err := readSecret(ctx, scope, in.tunnel, "originCaPool", in.tunnel.Spec.OriginCAPool)
	if err == nil {
		in.caFiles = slices.Collect(maps.Keys(pool.Data))
		return nil
	}
	inUse := []string{in.config.OriginRequest.CAPool}
	for _, rule := range in.config.Ingress {
		inUse = append(inUse, rule.OriginRequest.CAPool)
	}
	for _, file := range inUse {
		if file != "" {
			in.caFiles = append(in.caFiles, path.Base(file))
		}
	}
	return err
}

func (in *inputs) readBindings(ctx context.Context, from client.Reader, scope *reconcile.Scope, current *v1alpha1.TunnelBinding) error {
	bindings, services := &v1alpha1.TunnelBindingList{}, &corev1.ServiceList{}
	options := []client.ListOption{client.InNamespace(in.tunnel.Namespace), client.UnsafeDisableDeepCopy}
	if err := from.List(ctx, bindings, options...); err != nil {
		return err
	}
	if err := scope.Client.List(ctx, services, options...); err != nil {
		return err
	}
	byName := map[string]*v1alpha1.TunnelBinding{}
	for i := range bindings.Items {
		byName[bindings.Items[i].Name] = &bindings.Items[i]
	}
	if current != nil {
		byName[current.Name] = current
	}
	in.bindings = slices.DeleteFunc(slices.Collect(maps.Values(byName)), func(b *v1alpha1.TunnelBinding) bool { return !wantsRoutes(b) })
	in.services = map[string]*corev1.Service{}
	for i := range services.Items {
		in.services[services.Items[i].Name] = &services.Items[i]
	}
	return nil
}

// wantsRoutes keeps a new binding out until its finalizer is stored, and one
// that has been routed in while a replaced manifest has wiped its finalizer.
func wantsRoutes(binding *v1alpha1.TunnelBinding) bool {
	return binding.DeletionTimestamp == nil && (controllerutil.ContainsFinalizer(binding, Finalizer) || binding.Status.Tunnel != "")
}

// reread takes the bindings and then the Tunnel from the API server. In that
// order, a binding that was detached meanwhile shows in one or the other.
func (in *inputs) reread(ctx context.Context, scope *reconcile.Scope) error {
	if err := in.readBindings(ctx, scope.Live, scope, nil); err != nil {
		return err
	}
	live := &v1alpha2.Tunnel{}
	if err := scope.Live.Get(ctx, client.ObjectKeyFromObject(in.tunnel), live); client.IgnoreNotFound(err) != nil {
		return err
	}
	if live.ResourceVersion != in.tunnel.ResourceVersion {
		return reconcile.ErrStale
	}
	return nil
}
