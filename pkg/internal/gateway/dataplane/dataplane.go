// Package dataplane runs a proxy in a spoke, and publishes its hostnames as TunnelBindings or AgentEndpoints.
// The controllers of Gateways and of FleetGateways both use it, so that there is one way to do either.
//
// A Proxy lasts for one reconcile. The controller adopts the children that it finds in the cache,
// applies those that it wants, and prunes the rest. The errors are ready to be shown to the user.
package dataplane

import (
	"maps"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/warren-operator/warren/pkg/internal/hostname"
	"github.com/warren-operator/warren/pkg/internal/hub/rollout"
	"github.com/warren-operator/warren/pkg/internal/names"
	"github.com/warren-operator/warren/pkg/internal/reconcile"
	"github.com/warren-operator/warren/pkg/internal/workload"
)

// Settings are the hub's settings for all proxies.
type Settings struct {
	// Pods has the proxies' image and pod settings. Rollouts decides when each cluster moves to that image.
	Pods     workload.Defaults
	Rollouts rollout.Rollouts
	// ClusterResourceNamespace has the connectors of ClusterTunnels.
	ClusterResourceNamespace string
}

// Owner is the object that a proxy is run for.
type Owner struct {
	// Key is the proxy's namespace and the owner's name.
	Key types.NamespacedName
	// Prefix begins the children's names. Each kind of owner has its own.
	Prefix string
	// Link is the annotation that every child has, and by which its owner finds it.
	Link labels.Set
	// Labels and Annotations go on the children in the proxy's namespace, and on its pods.
	Labels, Annotations map[string]string
	// OnHub says that the owner is not in the spoke, so that no child can have an owner reference.
	OnHub bool
}

// ProxyName is the name of each child that makes up the proxy. It is valid for a Service, whose rules are the strictest.
func (o Owner) ProxyName() string {
	name := o.Key.Name
	if strings.Contains(name, ".") {
		name = strings.ReplaceAll(name, ".", "-") + "-" + names.Digest(name)
	}
	return names.Fit(o.Prefix+name, validation.DNS1035LabelMaxLength)
}

// CrossNamespacePrefix begins the name of each child that may be in another namespace. It is unique in the cluster.
func (o Owner) CrossNamespacePrefix() string {
	return o.Prefix + names.Digest(o.Key.Namespace, o.Key.Name)
}

// Meta returns the metadata of a child in the proxy's namespace.
func (o Owner) Meta(name string) metav1.ObjectMeta {
	object := metav1.ObjectMeta{Namespace: o.Key.Namespace, Name: name, Labels: map[string]string{}, Annotations: map[string]string{}}
	maps.Copy(object.Labels, o.Labels)
	maps.Copy(object.Annotations, o.Annotations)
	return object
}

// Proxy is one reconcile's view of a proxy and its publications.
type Proxy struct {
	Owner

	// Applied, if set, carries over from earlier reconciles which children are up to date.
	Applied *Applied

	settings Settings
	scope    *reconcile.Scope
	// existing are the children as the cache had them at the start, and byKey has the same.
	existing []client.Object
	byKey    map[childKey]client.Object
	// wanted are the children that this reconcile has applied, tried to apply, or kept.
	wanted map[childKey]bool
	// peers select the connectors or agents, so that the proxy learns their addresses as it does those of backends.
	peers []*corev1.Service
}

// New returns a Proxy that has no children yet.
func New(scope *reconcile.Scope, settings Settings, owner Owner) *Proxy {
	return &Proxy{Owner: owner, settings: settings, scope: scope, byKey: map[childKey]client.Object{}, wanted: map[childKey]bool{}}
}

// ServerName is the name of the proxy's Service in the cluster's DNS.
func (p *Proxy) ServerName() string {
	return strings.ToLower(hostname.OfService(p.ProxyName(), p.Key.Namespace, p.scope.Member.Spec.ClusterDomain))
}
