package account

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/warren-operator/warren/pkg/apis/warren/v1alpha1"
	"github.com/warren-operator/warren/pkg/fleet"
	"github.com/warren-operator/warren/pkg/internal/crds"
	"github.com/warren-operator/warren/pkg/internal/failure"
	"github.com/warren-operator/warren/pkg/internal/hub/claim"
	"github.com/warren-operator/warren/pkg/internal/reconcile"
)

// A FleetGateway publishes the hostnames of all namespaces through objects in one, the proxy's. Those objects name the
// FleetGateway and the namespace that asks. Anyone can write such annotations, so they count only in the namespace that the
// FleetGateway on the hub names. They are copied into the claims, from which a name is withdrawn without the spoke.

// GatewayUnknown says that the hub cannot tell what a FleetGateway asks for. Nothing is changed or withdrawn meanwhile.
var GatewayUnknown = &failure.Cause{Reason: "FleetGatewayUnknown"}

// FleetGateway returns the FleetGateway with a name, or nil if someone has deleted it or it never existed.
func (a Accounts) FleetGateway(ctx context.Context, name string) (*v1alpha1.FleetGateway, error) {
	if !a.ReadsFleetGateways {
		return nil, GatewayUnknown.Stalled("the hub may not read FleetGateways; apply this release's CRDs and roles to the hub, and restart it")
	}
	gateway := &v1alpha1.FleetGateway{}
	switch err := a.Hub.Get(ctx, client.ObjectKey{Namespace: a.Namespace, Name: name}, gateway); {
	case client.IgnoreNotFound(err) != nil:
		return nil, err
	case err == nil && gateway.DeletionTimestamp == nil:
		return gateway, nil
	}
	// Nobody chose to delete a FleetGateway that goes with its CRD.
	crd := &metav1.PartialObjectMetadata{}
	crd.SetGroupVersionKind(apiextensionsv1.SchemeGroupVersion.WithKind("CustomResourceDefinition"))
	err := a.HubAPI.Get(ctx, client.ObjectKey{Name: crds.FleetGateways}, crd)
	if apierrors.IsNotFound(err) || crd.DeletionTimestamp != nil {
		return nil, GatewayUnknown.Stalled("the hub has lost the CRD %s; restore it and FleetGateway %s", crds.FleetGateways, name)
	}
	return nil, err
}

// Selects reports whether a FleetGateway, which may be nil, selects a cluster. A mistake in the selector deselects nothing.
func Selects(gateway *v1alpha1.FleetGateway, clusterLabels labels.Set) (bool, error) {
	if gateway == nil {
		return false, nil
	}
	selected, err := Matches(gateway.Spec.ClusterSelector, clusterLabels)
	if err != nil {
		return false, GatewayUnknown.Stalled("spec.clusterSelector of FleetGateway %s: %w", gateway.Name, err)
	}
	return selected, nil
}

// Matches reports whether a selector of clusters matches some labels. A selector that is left out matches all.
func Matches(selector *metav1.LabelSelector, clusterLabels labels.Set) (bool, error) {
	parsed, err := clusterSelector(v1alpha1.Grant{ClusterSelector: selector})
	return err == nil && parsed.Matches(clusterLabels), err
}

// ProxyNamespace returns the namespace of a FleetGateway's proxy in a cluster. Where
// only one namespace is served there is no other tenant, so that one is safe to use.
func ProxyNamespace(gateway *v1alpha1.FleetGateway, member fleet.Member) string {
	if served := member.Spec.Namespaces; len(served) == 1 {
		return served[0]
	}
	return gateway.Spec.Namespace
}

// Delegation is what an object, or the holder of a claim, says of whom it acts for.
type Delegation struct {
	// Namespace is the object's own.
	Namespace    string
	FleetGateway string
	// OnBehalfOf is empty for a tunnel, which has that on each of its rules.
	OnBehalfOf string
}

// DelegationOf returns what a claim records of its holder.
func DelegationOf(h claim.Holder) Delegation {
	return Delegation{Namespace: h.Namespace, FleetGateway: h.FleetGateway, OnBehalfOf: h.OnBehalfOf}
}

// Delegated returns what a cluster's grants give an object that says it acts for a FleetGateway. gateway is nil if there is none.
func (g Grants) Delegated(d Delegation, gateway *v1alpha1.FleetGateway, member fleet.Member) (Grants, error) {
	g.delegation, g.served = d, member.Spec.Namespaces
	selected, err := Selects(gateway, member.Labels)
	switch {
	case gateway == nil:
		g.refusal = gatewayGone(d.FleetGateway)
	case !selected:
		g.refusal = NotGranted.Stalled("FleetGateway %s does not select cluster %s; check its labels on the hub", gateway.Name, member.Name)
	case gateway.Spec.ProviderAccount != g.Account:
		g.refusal = NotGranted.Stalled("FleetGateway %s does not use ProviderAccount %s", gateway.Name, g.Account)
	case ProxyNamespace(gateway, member) != d.Namespace:
		g.refusal = NotGranted.Stalled("only objects beside the proxy of FleetGateway %s can act for it, and that is not in namespace %s", gateway.Name, d.Namespace)
	}
	if g.refusal != nil {
		g.grants, g.withheld = nil, nil
	}
	return g, err
}

func gatewayGone(name string) error {
	return NotGranted.Stalled("the hub has no FleetGateway %s", name)
}

// Attribute returns a holder as its claims must record it: with its account, and with whom it acts for.
func (g Grants) Attribute(h claim.Holder) claim.Holder {
	h.Account, h.FleetGateway, h.OnBehalfOf = g.Account, g.delegation.FleetGateway, g.delegation.OnBehalfOf
	return h
}

// OnBehalfOf returns the namespace for which an object that uses these grants asks, or "" if it asks for itself.
func (g Grants) OnBehalfOf(obj metav1.Object) string {
	if g.delegation.FleetGateway == "" {
		return ""
	}
	return obj.GetAnnotations()[v1alpha1.OnBehalfOfAnnotation]
}

// grantee returns the namespace whose grants count when a namespace asks for a name. A
// FleetGateway's tunnel serves all namespaces, so a grant for any of them allows the tunnel itself.
func (g Grants) grantee(namespace, name string) string {
	if g.delegation.FleetGateway != "" && name == "" {
		namespace = ""
	}
	return cmp.Or(g.delegation.OnBehalfOf, namespace)
}

// checkDelegation returns why an object that acts for a FleetGateway may have nothing for a namespace.
func (g Grants) checkDelegation(namespace string) error {
	if g.refusal == nil && namespace != "" && len(g.served) > 0 && !slices.Contains(g.served, namespace) {
		return NotGranted.Stalled("namespace %.63q is not among those of cluster %s that the hub serves", namespace, g.cluster)
	}
	return g.refusal
}

// forFleetGateway opens the account of an object that says it acts for a FleetGateway. No Secret in the spoke can replace that account.
func (a Accounts) forFleetGateway(ctx context.Context, scope *reconcile.Scope, req Request) (Access, error) {
	object := scope.Object()
	d := Delegation{object.GetNamespace(), object.GetAnnotations()[v1alpha1.FleetGatewayAnnotation], object.GetAnnotations()[v1alpha1.OnBehalfOfAnnotation]}
	gateway, err := a.FleetGateway(ctx, d.FleetGateway)
	if err != nil {
		return Access{}, err
	}
	name := req.InUse
	if name == "" && gateway == nil {
		return Access{}, gatewayGone(d.FleetGateway)
	} else if name == "" {
		name = gateway.Spec.ProviderAccount
	}
	account, err := a.Get(ctx, name)
	if err != nil {
		return Access{}, err
	}
	if account == nil || account.Spec.Provider != req.Provider {
		return Access{}, Missing.Stalled("the hub has no ProviderAccount %s for %s; restore it", name, req.Provider)
	}
	grants, err := GrantsOf(account, scope.Member.Name, scope.Member.Labels).Delegated(d, gateway, scope.Member)
	if err == nil && (req.InUse == "" || grants.IsDiscovered()) {
		err = grants.Allows(d.Namespace, "")
	}
	if err != nil {
		return Access{}, err
	}
	access, err := a.Open(ctx, account, scope.Member)
	access.Grants = grants
	return access, err
}

// holdsProxy reports whether the hub has installed a FleetGateway's proxy in a namespace of a cluster.
func (a Accounts) holdsProxy(ctx context.Context, cluster, namespace string) (bool, error) {
	member := &v1alpha1.MemberCluster{}
	if err := a.Hub.Get(ctx, client.ObjectKey{Namespace: a.Namespace, Name: cluster}, member); client.IgnoreNotFound(err) != nil {
		return false, fmt.Errorf("reading MemberCluster %s: %w", cluster, err)
	}
	return slices.ContainsFunc(member.Status.FleetGateways, func(installed v1alpha1.InstalledGateway) bool { return installed.Namespace == namespace }), nil
}

// SelectingFleetGateways returns the FleetGateways that select a cluster, oldest first. A hub without their CRD has none.
func (a Accounts) SelectingFleetGateways(ctx context.Context, clusterLabels labels.Set) (selecting []*v1alpha1.FleetGateway, _ error) {
	if !a.ReadsFleetGateways {
		return nil, nil
	}
	var all v1alpha1.FleetGatewayList
	if err := a.Hub.List(ctx, &all, client.InNamespace(a.Namespace)); client.IgnoreNotFound(err) != nil {
		return nil, fmt.Errorf("listing FleetGateways: %w", err)
	}
	for i := range all.Items {
		// A FleetGateway's status names a mistake in its selector.
		if selected, _ := Selects(&all.Items[i], clusterLabels); selected && all.Items[i].DeletionTimestamp == nil {
			selecting = append(selecting, &all.Items[i])
		}
	}
	slices.SortFunc(selecting, func(a, b *v1alpha1.FleetGateway) int {
		return cmp.Or(a.CreationTimestamp.Compare(b.CreationTimestamp.Time), cmp.Compare(a.Name, b.Name))
	})
	return selecting, nil
}

// OldestFleetGateway names the oldest FleetGateway of a provider that selects a cluster, or returns "".
// That is the one which takes over from the provider's own Ingress controller.
func (a Accounts) OldestFleetGateway(ctx context.Context, clusterLabels labels.Set, provider v1alpha1.Provider) (string, error) {
	selecting, err := a.SelectingFleetGateways(ctx, clusterLabels)
	for _, gateway := range selecting {
		if account, err := a.Get(ctx, gateway.Spec.ProviderAccount); err != nil {
			return "", err
		} else if account != nil && account.Spec.Provider == provider {
			return gateway.Name, nil
		}
	}
	return "", err
}
