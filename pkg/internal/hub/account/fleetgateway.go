package account

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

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

// GatewayUnknown says that the hub cannot tell what a FleetGateway asks for.
// Its record in each MemberCluster stands in for it meanwhile, and the ProviderAccount's grants still count.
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

// Serves reports whether the hub serves a namespace of a cluster.
func Serves(member fleet.Member, namespace string) bool {
	return len(member.Spec.Namespaces) == 0 || slices.Contains(member.Spec.Namespaces, namespace)
}

// ProxyNamespace returns the namespace of a FleetGateway's proxy in a cluster. installed is the hub's record, or nil.
// Where only one namespace is served there is no other tenant, so that one is safe to use.
// A proxy that has been installed is not moved to a namespace that is not served, where it could not run.
func ProxyNamespace(gateway *v1alpha1.FleetGateway, installed *v1alpha1.InstalledGateway, member fleet.Member) string {
	if served := member.Spec.Namespaces; len(served) == 1 {
		return served[0]
	}
	if IsInstalled(installed) && Serves(member, installed.Namespace) && !Serves(member, gateway.Spec.Namespace) {
		return installed.Namespace
	}
	return gateway.Spec.Namespace
}

// IsInstalled reports whether a record, which may be nil, is of a proxy that the hub knows to be its own.
func IsInstalled(record *v1alpha1.InstalledGateway) bool {
	return record != nil && record.ProviderAccount != ""
}

// RecordOf returns a MemberCluster's record of a FleetGateway, or nil.
func RecordOf(member *v1alpha1.MemberCluster, name string) *v1alpha1.InstalledGateway {
	if i := slices.IndexFunc(member.Status.FleetGateways, func(g v1alpha1.InstalledGateway) bool { return g.Name == name }); i >= 0 {
		return &member.Status.FleetGateways[i]
	}
	return nil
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

// GatewayInCluster is what the hub knows of a FleetGateway in one cluster.
type GatewayInCluster struct {
	// Gateway and Installed, its record, are nil if there is none.
	Gateway   *v1alpha1.FleetGateway
	Installed *v1alpha1.InstalledGateway
	Selected  bool
	// Unknown, if set, is why the hub cannot tell whether the FleetGateway selects the cluster.
	Unknown error
}

// GatewayIn looks a FleetGateway up for a cluster. installed is its record there, or nil.
func (a Accounts) GatewayIn(ctx context.Context, name string, installed *v1alpha1.InstalledGateway, clusterLabels labels.Set) (GatewayInCluster, error) {
	gateway, err := a.FleetGateway(ctx, name)
	known := GatewayInCluster{Gateway: gateway, Installed: installed}
	if err == nil {
		known.Selected, err = Selects(gateway, clusterLabels)
	}
	if failure.Is(err, GatewayUnknown) {
		known.Unknown, err = err, nil
	}
	return known, err
}

// ProviderAccount names the account that the FleetGateway uses, or returns "" if it is gone.
func (k GatewayInCluster) ProviderAccount() string {
	switch {
	case k.Unknown != nil && k.Installed != nil:
		return k.Installed.ProviderAccount
	case k.Gateway != nil:
		return k.Gateway.Spec.ProviderAccount
	}
	return ""
}

// Delegated returns what a cluster's grants give an object that says it acts for a FleetGateway.
func (g Grants) Delegated(d Delegation, known GatewayInCluster, member fleet.Member) Grants {
	g.delegation, g.served = d, member.Spec.Namespaces
	if installed := known.Installed; installed != nil && installed.OwnNamespaceOnly && installed.Namespace == d.Namespace {
		g.served = []string{installed.Namespace}
	}
	// A grant for a namespace that the proxy cannot act for does not allow its tunnel either.
	usable := slices.DeleteFunc(slices.Clone(g.grants), func(grant v1alpha1.Grant) bool {
		return len(g.served) > 0 && !slices.ContainsFunc(g.served, func(namespace string) bool { return covers(grant, namespace, "") })
	})
	if g.refusal = known.refusal(d, g.Account, member); g.refusal == nil && len(usable) == 0 && len(g.grants) > 0 {
		g.refusal = NotGranted.Stalled("no grant of ProviderAccount %s for cluster %s lists namespace %s", g.Account, g.cluster, strings.Join(g.served, " or "))
	}
	if g.grants = usable; g.refusal != nil {
		g.grants, g.withheld = nil, nil
	}
	return g
}

// refusal returns why a FleetGateway passes none of an account's grants on to an object.
func (k GatewayInCluster) refusal(d Delegation, account string, member fleet.Member) error {
	var selected bool
	var usedAccount, namespace string
	switch {
	case k.Unknown != nil && !IsInstalled(k.Installed):
		return nil // Only a claim gets here. With nothing to go by, the account's grants alone decide whether it stays.
	case k.Unknown != nil:
		selected, usedAccount, namespace = k.Installed.WithdrawAt == nil, k.Installed.ProviderAccount, k.Installed.Namespace
	case k.Gateway == nil:
		return gatewayGone(d.FleetGateway)
	default:
		selected, usedAccount, namespace = k.Selected, k.Gateway.Spec.ProviderAccount, ProxyNamespace(k.Gateway, k.Installed, member)
	}
	switch {
	case !selected:
		return NotGranted.Stalled("FleetGateway %s does not select cluster %s; check its labels on the hub", d.FleetGateway, member.Name)
	case usedAccount != account:
		return NotGranted.Stalled("FleetGateway %s does not use ProviderAccount %s", d.FleetGateway, account)
	case namespace != d.Namespace:
		return NotGranted.Stalled("only objects beside the proxy of FleetGateway %s can act for it, and that is not in namespace %s", d.FleetGateway, d.Namespace)
	}
	return nil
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
// FleetGateway's tunnel serves all namespaces, so a grant for any that is served allows the tunnel itself.
func (g Grants) grantee(namespace, name string) string {
	if g.delegation.FleetGateway != "" && name == "" {
		namespace = ""
	}
	return cmp.Or(g.delegation.OnBehalfOf, namespace)
}

// checkDelegation returns why an object that acts for a FleetGateway may have nothing for a namespace.
func (g Grants) checkDelegation(namespace string) error {
	if g.refusal == nil && namespace != "" && len(g.served) > 0 && !slices.Contains(g.served, namespace) {
		return NotGranted.Stalled("namespace %.63q is not among those of cluster %s that the FleetGateway's proxy serves; see the FleetGateway's status", namespace, g.cluster)
	}
	return g.refusal
}

// forFleetGateway opens the account of an object that says it acts for a FleetGateway. No Secret in the spoke can replace that account.
func (a Accounts) forFleetGateway(ctx context.Context, scope *reconcile.Scope, req Request) (Access, error) {
	object := scope.Object()
	d := Delegation{object.GetNamespace(), object.GetAnnotations()[v1alpha1.FleetGatewayAnnotation], object.GetAnnotations()[v1alpha1.OnBehalfOfAnnotation]}
	member, err := a.memberCluster(ctx, scope.Member.Name)
	if err != nil {
		return Access{}, err
	}
	known, err := a.GatewayIn(ctx, d.FleetGateway, RecordOf(member, d.FleetGateway), scope.Member.Labels)
	if err != nil || (known.Unknown != nil && !IsInstalled(known.Installed)) {
		return Access{}, cmp.Or(err, known.Unknown)
	}
	name := cmp.Or(req.InUse, known.ProviderAccount())
	if name == "" {
		return Access{}, gatewayGone(d.FleetGateway)
	}
	account, err := a.Get(ctx, name)
	if err != nil {
		return Access{}, err
	}
	if account == nil || account.Spec.Provider != req.Provider {
		return Access{}, Missing.Stalled("the hub has no ProviderAccount %s for %s; restore it", name, req.Provider)
	}
	grants := GrantsOf(account, scope.Member.Name, scope.Member.Labels).Delegated(d, known, scope.Member)
	if err := grants.Allows(d.Namespace, ""); err != nil && (req.InUse == "" || grants.IsDiscovered()) {
		return Access{}, err
	}
	access, err := a.Open(ctx, account, scope.Member)
	access.Grants = grants
	return access, err
}

// memberCluster returns an empty one if there is none. It may be the cache's own, and must not be changed.
func (a Accounts) memberCluster(ctx context.Context, cluster string) (*v1alpha1.MemberCluster, error) {
	member := &v1alpha1.MemberCluster{}
	if err := a.Hub.Get(ctx, client.ObjectKey{Namespace: a.Namespace, Name: cluster}, member, client.UnsafeDisableDeepCopy); client.IgnoreNotFound(err) != nil {
		return member, fmt.Errorf("reading MemberCluster %s: %w", cluster, err)
	}
	return member, nil
}

// holdsProxy reports whether the hub has installed a FleetGateway's proxy in a namespace of a cluster.
func (a Accounts) holdsProxy(ctx context.Context, cluster, namespace string) (bool, error) {
	member, err := a.memberCluster(ctx, cluster)
	return slices.ContainsFunc(member.Status.FleetGateways, func(installed v1alpha1.InstalledGateway) bool { return installed.Namespace == namespace }), err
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
