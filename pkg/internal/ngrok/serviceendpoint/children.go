package serviceendpoint

import (
	"cmp"
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	ngrokv1alpha1 "github.com/warren-operator/warren/pkg/apis/ngrok/v1alpha1"
	"github.com/warren-operator/warren/pkg/apis/warren/v1alpha1"
	"github.com/warren-operator/warren/pkg/internal/hub/claim"
	ngrokaccount "github.com/warren-operator/warren/pkg/internal/ngrok/account"
	"github.com/warren-operator/warren/pkg/internal/ngrok/agent/contract"
	ngrokendpoint "github.com/warren-operator/warren/pkg/internal/ngrok/endpoint"
	"github.com/warren-operator/warren/pkg/internal/ngrok/takeover"
	"github.com/warren-operator/warren/pkg/internal/ngrok/trafficpolicy"
	"github.com/warren-operator/warren/pkg/internal/reconcile"
)

const agentKind, cloudKind = ngrokaccount.AgentEndpointKind, ngrokaccount.CloudEndpointKind

// child is one of a Service's endpoints, of either kind. The zero value stands for one that does not exist.
type child struct {
	client.Object
	route

	kind string
	// inner is set for the AgentEndpoint that a CloudEndpoint forwards to.
	inner bool
	// byOperator is set if ngrok-operator made the endpoint.
	byOperator bool
	policy     trafficpolicy.Policy

	conditions []metav1.Condition
	// accessPolicy names the AccessPolicy that is in force on the endpoint.
	accessPolicy string
	// accepted is set once the hub has given the endpoint its URL, and online while it is served there.
	accepted, online bool
	// inGracePeriod is set if the endpoint has lost the grant for one of its names.
	inGracePeriod bool
	// denied is set if the endpoint may not have its URL, as opposed to being unable to serve it for now.
	denied bool
}

func (c child) exists() bool        { return c.Object != nil }
func (c child) isTerminating() bool { return c.GetDeletionTimestamp() != nil }
func (c child) String() string      { return c.kind + " " + c.GetName() }

// copyOfPolicy returns the endpoint's copy of the named NgrokTrafficPolicy, if it has one.
func (c child) copyOfPolicy(name string) trafficpolicy.Policy {
	switch source, recorded := c.GetAnnotations()[policyAnnotation]; {
	case source == name:
		return c.policy.UserRules()
	case c.byOperator && !recorded:
		return takeover.UserRules(c.policy, c.kind == cloudKind)
	}
	return nil
}

// toService maps an endpoint to its Service, even if it has lost its owner reference.
func toService(_ context.Context, _ client.Reader, endpoint client.Object) []types.NamespacedName {
	if name := cmp.Or(ngrokaccount.ServiceOf(endpoint), ngrokaccount.FormerService(endpoint)); name != "" {
		return []types.NamespacedName{{Namespace: endpoint.GetNamespace(), Name: name}}
	}
	return nil
}

// listChildren returns a Service's endpoints, oldest first. They include those of an earlier
// Service of the same name, and those that have lost their owner reference, as in a restore.
func (c *controller) listChildren(ctx context.Context, from client.Reader, scope *reconcile.Scope, service *corev1.Service) (children []child, _ error) {
	for _, list := range []client.ObjectList{&ngrokv1alpha1.AgentEndpointList{}, &ngrokv1alpha1.CloudEndpointList{}} {
		endpoints, err := reconcile.ListCached(ctx, from, list, client.InNamespace(service.Namespace))
		if err != nil {
			return nil, err
		}
		for _, e := range endpoints {
			if scope.Owns(e) && (scope.Controls(e) || ngrokaccount.FormerService(e) == service.Name) {
				children = append(children, c.readChild(scope, service, e))
			}
		}
	}
	slices.SortFunc(children, func(a, b child) int {
		return cmp.Or(a.GetCreationTimestamp().Compare(b.GetCreationTimestamp().Time), cmp.Compare(a.GetName(), b.GetName()))
	})
	return children, nil
}

// readChild describes an endpoint by its own fields and its claims.
func (c *controller) readChild(scope *reconcile.Scope, service *corev1.Service, endpoint client.Object) (e child) {
	switch typed := endpoint.DeepCopyObject().(type) {
	case *ngrokv1alpha1.AgentEndpoint:
		e = agentChild(service, typed)
	case *ngrokv1alpha1.CloudEndpoint:
		e = cloudChild(service, typed)
	}
	e.byOperator = takeover.IsOperatorEndpoint(e, endpointName(service, e.url, e.inner))

	holder := claim.HolderOf(scope)
	holder.Kind, holder.Name = e.kind, e.GetName()
	claims := c.manager.Claims.HeldBy(holder, v1alpha1.ClaimURL)
	e.inGracePeriod = slices.ContainsFunc(claims, func(spec *claim.Spec) bool { return claim.Find(spec, holder).WithdrawAt != nil })
	if e.kind == cloudKind && isOrphaned(e) && len(claims) == 0 {
		e.accepted, e.online = false, false // Its status came from a backup.
	}
	holdsURL := slices.ContainsFunc(claims, func(spec *claim.Spec) bool {
		return spec.Name == e.url.String() && claim.Find(spec, holder).WithdrawAt == nil
	})
	e.denied = !e.accepted && !holdsURL && meta.IsStatusConditionTrue(e.conditions, v1alpha1.ConditionStalled)
	return e
}

func agentChild(service *corev1.Service, e *ngrokv1alpha1.AgentEndpoint) child {
	c := child{Object: e, kind: agentKind, conditions: e.Status.Conditions, accessPolicy: e.Status.AccessPolicy}
	c.url, _ = ngrokaccount.ParseEndpointURL(e.Spec.URL, e.Spec.Bindings...)
	upstream, _ := contract.ParseUpstream(e.Spec.Upstream.URL, "tcp")
	c.port, c.inner = int32(upstream.Port), isInnerHost(service, c.url.Host)
	if policy := e.Spec.TrafficPolicy; policy != nil && policy.Inline != nil {
		c.policy, _ = trafficpolicy.Parse(policy.Inline.Raw)
	}
	c.accepted = e.Status.Admitted != nil && e.Status.Admitted.URL == c.url.String() && e.Status.Admitted.UID == e.UID
	c.online = c.accepted && meta.IsStatusConditionTrue(c.conditions, ngrokendpoint.ConditionAgentOnline)
	return c
}

func cloudChild(service *corev1.Service, e *ngrokv1alpha1.CloudEndpoint) child {
	c := child{Object: e, kind: cloudKind, conditions: e.Status.Conditions, accessPolicy: e.Status.AccessPolicy}
	c.url, _ = ngrokaccount.ParseEndpointURL(e.Spec.URL, e.Spec.Bindings...)
	if policy := e.Spec.TrafficPolicy; policy != nil && cmp.Or(policy.Inline, policy.Policy) != nil {
		c.policy, _ = trafficpolicy.Parse(cmp.Or(policy.Inline, policy.Policy).Raw)
	}
	for _, target := range c.policy.References().Forwards {
		if url, err := contract.ParseURL(target); err == nil && isInnerHost(service, url.Host) {
			c.port = int32(url.Port)
		}
	}
	c.accepted = meta.IsStatusConditionTrue(c.conditions, ngrokendpoint.ConditionCloudOnline)
	c.online = c.accepted
	return c
}

// takeoverView describes a Service and its children to the takeover package.
func takeoverView(scope *reconcile.Scope, service *corev1.Service, children []child) takeover.Service {
	view := takeover.Service{Service: service, Allowed: ngrokaccount.MayAdopt(scope), HasEndpoints: len(children) > 0}
	for _, c := range children {
		if c.byOperator {
			view.OperatorURLs = append(view.OperatorURLs, c.url)
		}
	}
	return view
}

// addressesOf returns the host and port of each child that has a tcp:// URL.
func addressesOf(children []child) (addresses []string) {
	for _, c := range children {
		if c.url.Scheme == "tcp" {
			addresses = append(addresses, c.url.Address())
		}
	}
	return addresses
}

// recordedAddressIDs returns the address IDs in the children's annotations, which outlast a replaced
// Service manifest. It returns at most limit, as each ID can cost a call and a spoke can write any number.
func recordedAddressIDs(children []child, limit int) (ids []string) {
	for _, c := range children {
		if id := c.GetAnnotations()[ngrokaccount.AddressIDsAnnotation]; id != "" && len(ids) < limit && !slices.Contains(ids, id) {
			ids = append(ids, id)
		}
	}
	return ids
}

// routesOf returns the routes that the children have to some ports.
func routesOf(children []child, ports []corev1.ServicePort) (routes []route) {
	for _, port := range ports {
		for _, c := range children {
			facesClients := !c.inner && c.url != (endpointURL{}) && !c.isTerminating()
			if c.port == port.Port && facesClients && !slices.ContainsFunc(routes, func(r route) bool { return r.url == c.url }) {
				routes = append(routes, c.route)
			}
		}
	}
	return routes
}

func isOnline(children []child, url endpointURL) bool {
	return slices.ContainsFunc(children, func(c child) bool { return c.url == url && c.online })
}

// findChild returns the endpoint of a kind at a URL, or the zero value.
func findChild(children []child, kind string, url endpointURL) child {
	if i := slices.IndexFunc(children, func(c child) bool { return c.url == url && c.kind == kind }); i >= 0 {
		return children[i]
	}
	return child{}
}

// without returns a copy of a list that lacks the unwanted items.
func without[T any](all []T, unwanted func(T) bool) []T {
	return slices.DeleteFunc(slices.Clone(all), unwanted)
}

func deleteChildren(ctx context.Context, scope *reconcile.Scope, children []child) error {
	for _, c := range without(children, child.isTerminating) {
		if err := scope.ConfirmDeletion(ctx); err != nil {
			return err
		}
		if err := scope.RemoveRestored(ctx, c.DeepCopyObject().(client.Object)); err != nil {
			return err
		}
	}
	return nil
}

// veleroLabel is on all that Velero restores. It shows that a Service was restored, even before its endpoints are.
const veleroLabel = "velero.io/restore-name"

// isRestored reports whether a child has no owner and serves nothing, as when it comes from a backup.
func isRestored(c child) bool { return ngrokaccount.FormerService(c) != "" && !c.accepted }

// isOrphaned reports whether a child still serves without an owner, as after `kubectl delete --cascade=orphan`.
func isOrphaned(c child) bool { return ngrokaccount.FormerService(c) != "" && c.accepted }

// restoredURLs returns where a Service that comes from a backup was served. The computed-url annotation
// counts only beside Velero's label: a manifest that was merely copied has it too, and gets an address of its own.
func restoredURLs(service *corev1.Service, children []child) (urls []string) {
	for _, c := range children {
		if ngrokaccount.FormerService(c) != "" {
			urls = append(urls, c.url.String())
		}
	}
	if _, computed := ngrokaccount.Annotation(service, "computed-url"); service.Labels[veleroLabel] != "" {
		urls = append(urls, computed)
	}
	return urls
}
