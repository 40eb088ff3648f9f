package controller

import (
	"context"
	"errors"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/warren-operator/warren/pkg/fleet"
	"github.com/warren-operator/warren/pkg/internal/failure"
	"github.com/warren-operator/warren/pkg/internal/gateway/dataplane"
	"github.com/warren-operator/warren/pkg/internal/gateway/proxy/snapshot"
	"github.com/warren-operator/warren/pkg/internal/gateway/translate"
	"github.com/warren-operator/warren/pkg/internal/reconcile"
)

const (
	// ancestorIndex has the Gateways for which a BackendTLSPolicy's status has an entry of Warren's.
	ancestorIndex = "gateway.ancestor"
	// maxAncestors is how many entries a policy's status can hold.
	maxAncestors = 16
	// policyPollPeriod is how often BackendTLSPolicies are read while they cannot be watched.
	policyPollPeriod = time.Minute
)

func backendTLSPolicies() fleet.Watch {
	return fleet.Watch{
		Object: &gatewayv1.BackendTLSPolicy{}, Requires: policyCRD, Optional: true,
		Indexes: map[string]client.IndexerFunc{ancestorIndex: func(policy client.Object) []string { return indexKeys(ancestorsOf(policy)) }},
		Changed: func(before, after client.Object) bool {
			return reconcile.BeyondStatus(before, after) || !slices.Equal(ancestorsOf(before), ancestorsOf(after))
		},
		Map: func(ctx context.Context, cache client.Reader, policy client.Object) []types.NamespacedName {
			gateways := ancestorsOf(policy)
			for _, backend := range translate.PolicyTargets(policy.(*gatewayv1.BackendTLSPolicy)) {
				gateways = append(gateways, parentsBy(ctx, cache, backendIndex, backend.String())...)
			}
			return gateways
		},
	}
}

func ancestorsOf(obj client.Object) (gateways []types.NamespacedName) {
	policy := obj.(*gatewayv1.BackendTLSPolicy)
	for _, entry := range policy.Status.Ancestors {
		if gateway, ok := translate.AncestorGateway(policy, entry); ok {
			gateways = append(gateways, gateway)
		}
	}
	return gateways
}

func policiesBy(ctx context.Context, reader client.Reader, options ...client.ListOption) ([]*gatewayv1.BackendTLSPolicy, error) {
	return listOf[*gatewayv1.BackendTLSPolicy](ctx, reader, &gatewayv1.BackendTLSPolicyList{}, options...)
}

// gatherPolicies reads the BackendTLSPolicies that target r.backends, or have an entry for the Gateway.
func (r *reconciliation) gatherPolicies(ctx context.Context, in *translate.Input) error {
	all, err := policiesBy(ctx, r.scope.Client)
	if reconcile.IsUnwatched(err) {
		all, err = r.readUnwatchedPolicies(ctx, in)
	}
	in.BackendTLSPolicies = slices.DeleteFunc(all, func(policy *gatewayv1.BackendTLSPolicy) bool {
		return !r.backends.HasAny(translate.PolicyTargets(policy)...) && !slices.Contains(ancestorsOf(policy), client.ObjectKeyFromObject(r.gateway))
	})
	return err
}

// readUnwatchedPolicies asks the API server, if it has the CRD, so that no policy is passed over because Warren cannot watch it.
// If Warren may not even list them, the Gateway says so and its backends keep the TLS settings that they have.
func (r *reconciliation) readUnwatchedPolicies(ctx context.Context, in *translate.Input) ([]*gatewayv1.BackendTLSPolicy, error) {
	if fleet.LacksCRD(ctx, policyCRD) {
		return nil, nil
	}
	r.unwatchedPolicies = true
	why := failure.Stalled("NotWatched", "BackendTLSPolicies get no status and are read only once a minute, until Warren can watch them; "+
		"that needs Gateway API 1.4 or later, and this release's permissions")
	all, err := r.listPolicies(ctx, gatewayv1.GroupVersion.Version)
	if meta.IsNoMatchError(err) {
		all, err = r.listPolicies(ctx, "v1alpha3") // The experimental channel had the same fields in this version.
	}
	switch {
	case err == nil:
		r.scope.RequeueAfter(policyPollPeriod)
	case apierrors.IsForbidden(err):
		why = failure.Stalled("Forbidden", "new and changed BackendTLSPolicies have no effect, because Warren may not read them; %s", grantRemedy)
		in.LastSnapshot, err = r.storedSnapshot(), nil
	case meta.IsNoMatchError(err):
		why = failure.Stalled("CRDOutdated", "BackendTLSPolicies have no effect, because their CRD is too old; upgrade to Gateway API 1.4 or later")
		in.LastSnapshot, err = r.storedSnapshot(), nil
	}
	in.Unwatched = errors.Join(in.Unwatched, why)
	return all, err
}

func (r *reconciliation) listPolicies(ctx context.Context, version string) (all []*gatewayv1.BackendTLSPolicy, _ error) {
	namespaces := r.scope.Member.Spec.Namespaces
	if len(namespaces) == 0 {
		namespaces = []string{metav1.NamespaceAll}
	}
	for _, namespace := range namespaces {
		list := &unstructured.UnstructuredList{}
		list.SetGroupVersionKind(schema.GroupVersionKind{Group: gatewayv1.GroupName, Version: version, Kind: "BackendTLSPolicyList"})
		if err := r.scope.APIReader.List(ctx, list, client.InNamespace(namespace)); err != nil {
			return nil, err
		}
		for _, item := range list.Items {
			policy := &gatewayv1.BackendTLSPolicy{}
			if err := runtime.DefaultUnstructuredConverter.FromUnstructured(item.Object, policy); err != nil {
				return nil, err
			}
			all = append(all, policy)
		}
	}
	return all, nil
}

// storedSnapshot returns nil if the proxy has none that can be read.
func (r *reconciliation) storedSnapshot() *snapshot.Snapshot {
	secret := dataplane.Child[*corev1.Secret](r.proxy, r.proxy.ProxyName())
	if secret == nil {
		return nil
	}
	stored, _ := snapshot.Decode(secret.Data[snapshot.Key])
	return stored
}

func (r *reconciliation) reportPolicies(ctx context.Context, statuses []translate.PolicyStatus) error {
	if r.unwatchedPolicies {
		return nil
	}
	var changes []statusChange
	for _, status := range statuses {
		after := status.Policy.DeepCopy()
		if after.Status.Ancestors = r.mergedAncestors(after, status.Conditions); !equality.Semantic.DeepEqual(status.Policy.Status, after.Status) {
			changes = append(changes, statusChange{status.Policy, after})
		}
	}
	return r.storeBatch(ctx, changes)
}

// mergedAncestors returns a policy's entries with the Gateway's updated in place, or removed if there are no conditions. It reuses the policy's memory.
func (r *reconciliation) mergedAncestors(policy *gatewayv1.BackendTLSPolicy, conditions []metav1.Condition) []gatewayv1.PolicyAncestorStatus {
	entries := policy.Status.Ancestors
	i := slices.IndexFunc(entries, func(entry gatewayv1.PolicyAncestorStatus) bool {
		gateway, ok := translate.AncestorGateway(policy, entry)
		return ok && gateway == client.ObjectKeyFromObject(r.gateway)
	})
	switch {
	case i >= 0 && len(conditions) == 0:
		return slices.Delete(entries, i, i+1)
	case i >= 0:
		entries[i].Conditions = mergeConditions(entries[i].Conditions, conditions, r.scope.Now())
	case len(conditions) > 0 && len(entries) < maxAncestors:
		return append(entries, gatewayv1.PolicyAncestorStatus{
			AncestorRef: gatewayv1.ParentReference{
				Group: new(gatewayv1.Group(gatewayv1.GroupName)), Kind: new(gatewayv1.Kind(translate.GatewayKind.Kind)),
				Namespace: new(gatewayv1.Namespace(r.gateway.Namespace)), Name: gatewayv1.ObjectName(r.gateway.Name),
			},
			ControllerName: translate.ControllerName, Conditions: mergeConditions(nil, conditions, r.scope.Now()),
		})
	}
	return entries
}
