// Package rbac says which permissions Warren needs, as tables of grants, and turns a table into roles.
// The hub's table is here, and so is the part of a spoke's table that all features share; each feature adds
// its own grants in its permissions.go. The commands read the tables, and config/rbac and the charts are generated from them.
package rbac

import (
	"slices"

	rbacv1 "k8s.io/api/rbac/v1"
)

// Option is a setting that calls for further permissions.
type Option string

// The options. InstallCRDs applies to the hub and to spokes, RenewToken only to spokes, and the others only to the hub.
const (
	InstallCRDs   Option = "installCRDs"
	RenewToken    Option = "renewToken"
	SecureMetrics Option = "secureMetrics"
	Webhooks      Option = "webhooks"
)

// Scope says where a rule is granted.
type Scope string

// The scopes.
const (
	// Cluster is cluster-wide.
	Cluster Scope = "cluster"
	// WholeCluster is cluster-wide, and nowhere in a spoke that is served only in some namespaces.
	WholeCluster Scope = "wholeCluster"
	// Served is each namespace of a namespace-scoped spoke, and otherwise cluster-wide.
	Served Scope = "served"
	// Home is the namespace of the hub's ServiceAccount, on the hub or in a spoke.
	Home Scope = "home"
	// Discovered is each namespace in which the hub reads Argo CD's or Cluster API's Secrets.
	Discovered Scope = "discovered"
)

// ownAccount, as the name in a rule, stands for that of the ServiceAccount that the rule is for. The spoke's chart replaces it too.
const ownAccount = "ACCOUNT_NAME"

// Grant is one row of a table. It applies only if its Feature and its Option, where set, are both on.
type Grant struct {
	Feature string            `json:"feature,omitempty"`
	Option  Option            `json:"option,omitempty"`
	Scope   Scope             `json:"scope"`
	Rule    rbacv1.PolicyRule `json:"rule"`
}

// Allow returns a grant of some verbs on a resource. Any names limit it to those objects.
// RBAC cannot limit create to a name, so a create needs a grant of its own.
func (s Scope) Allow(verbs []string, group, resource string, names ...string) Grant {
	return Grant{Scope: s, Rule: rbacv1.PolicyRule{
		Verbs: slices.Clone(verbs), APIGroups: []string{group}, Resources: []string{resource}, ResourceNames: slices.Clone(names),
	}}
}

// If returns the grant, limited to installations that have an option on.
func (g Grant) If(option Option) Grant {
	g.Option = option
	return g
}

// The sets of verbs that the tables use.
var (
	Get    = []string{"get"}
	List   = []string{"list"}
	Create = []string{"create"}
	Update = []string{"update"}
	Patch  = []string{"patch"}
	Read   = []string{"get", "list", "watch"}
	// Finalize is for a kind on whose objects Warren puts a finalizer.
	Finalize  = slices.Concat(Read, Patch)
	ReadWrite = slices.Concat(Read, []string{"create", "update", "delete"})
	// Own is for a kind of child. Server-side apply takes patch.
	Own = slices.Concat(ReadWrite, Patch)
)

// API groups that several tables name.
const (
	Core         = ""
	Apps         = "apps"
	Coordination = "coordination.k8s.io"
	Discovery    = "discovery.k8s.io"

	extensions  = "apiextensions.k8s.io"
	crdResource = "customresourcedefinitions"
)

// ToInstall returns the grants with which a hub installs the CRDs of these names.
func ToInstall(crdNames ...string) []Grant {
	if len(crdNames) == 0 {
		return nil
	}
	return []Grant{
		Cluster.Allow(Create, extensions, crdResource).If(InstallCRDs),
		Cluster.Allow(Update, extensions, crdResource, crdNames...).If(InstallCRDs),
	}
}
