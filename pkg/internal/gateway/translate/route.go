package translate

import (
	"iter"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/warren-operator/warren/pkg/internal/gateway/proxy/snapshot"
)

// The kinds of route.
const (
	HTTPRoute gatewayv1.Kind = "HTTPRoute"
	GRPCRoute gatewayv1.Kind = "GRPCRoute"
)

// Route gives an HTTPRoute and a GRPCRoute one form.
type Route struct {
	client.Object

	Kind       gatewayv1.Kind
	ParentRefs []gatewayv1.ParentReference
	Status     *gatewayv1.RouteStatus

	key string
	// created is in seconds, which is all that the API server stores.
	created   int64
	hostnames []gatewayv1.Hostname
	// rules have the form of an HTTPRoute's, which covers everything in a GRPCRoute's rule except its matches.
	rules   []gatewayv1.HTTPRouteRule
	matches func(rule int) []snapshot.Match
}

// NewRoute wraps an HTTPRoute or a GRPCRoute.
func NewRoute(obj client.Object) *Route {
	r := &Route{Object: obj, key: obj.GetNamespace() + "/" + obj.GetName(), created: obj.GetCreationTimestamp().Unix()}
	switch route := obj.(type) {
	case *gatewayv1.HTTPRoute:
		r.Kind, r.ParentRefs, r.hostnames, r.Status = HTTPRoute, route.Spec.ParentRefs, route.Spec.Hostnames, &route.Status.RouteStatus
		r.rules = route.Spec.Rules
		r.matches = func(rule int) []snapshot.Match { return mapSlice(route.Spec.Rules[rule].Matches, httpMatch) }
	case *gatewayv1.GRPCRoute:
		r.Kind, r.ParentRefs, r.hostnames, r.Status = GRPCRoute, route.Spec.ParentRefs, route.Spec.Hostnames, &route.Status.RouteStatus
		r.rules = mapSlice(route.Spec.Rules, asHTTPRule)
		r.matches = func(rule int) []snapshot.Match { return mapSlice(route.Spec.Rules[rule].Matches, grpcMatch) }
	}
	return r
}

func (r *Route) String() string { return string(r.Kind) + "/" + r.key }

// ParentOf returns what a parent reference names.
func (r *Route) ParentOf(ref gatewayv1.ParentReference) Reference {
	return referenceTo(GatewayKind, r.GetNamespace(), ref.Group, ref.Kind, ref.Namespace, ref.Name)
}

// Parent returns the Gateway that a parent reference names, if it names one.
func (r *Route) Parent(ref gatewayv1.ParentReference) (types.NamespacedName, bool) {
	parent := r.ParentOf(ref)
	return parent.Key, parent.Kind == GatewayKind
}

// Parents returns what the route's spec names as parents, and the ReportedParents.
func (r *Route) Parents() []Reference {
	return append(mapSlice(r.ParentRefs, r.ParentOf), r.ReportedParents()...)
}

// ReportedParents returns the Gateways and ListenerSets for which the route's status has an entry of Warren's.
func (r *Route) ReportedParents() (parents []Reference) {
	for _, entry := range r.Status.Parents {
		if entry.ControllerName == ControllerName {
			parents = append(parents, r.ParentOf(entry.ParentRef))
		}
	}
	return parents
}

// Backends yields every reference to a backend, those of mirrors and auth servers included.
// Indexing, gathering and translation all walk a route this way.
func (r *Route) Backends() iter.Seq2[*gatewayv1.BackendObjectReference, Reference] {
	var refs []*gatewayv1.BackendObjectReference
	addFilters := func(filters []gatewayv1.HTTPRouteFilter) {
		for _, filter := range filters {
			if filter.RequestMirror != nil {
				refs = append(refs, &filter.RequestMirror.BackendRef)
			}
			if filter.ExternalAuth != nil {
				refs = append(refs, &filter.ExternalAuth.BackendRef)
			}
		}
	}
	for _, rule := range r.rules {
		addFilters(rule.Filters)
		for i := range rule.BackendRefs {
			refs = append(refs, &rule.BackendRefs[i].BackendObjectReference)
			addFilters(rule.BackendRefs[i].Filters)
		}
	}
	return func(yield func(*gatewayv1.BackendObjectReference, Reference) bool) {
		for _, ref := range refs {
			if !yield(ref, referenceTo(ServiceKind, r.GetNamespace(), ref.Group, ref.Kind, ref.Namespace, ref.Name)) {
				return
			}
		}
	}
}

func asHTTPRule(rule gatewayv1.GRPCRouteRule) gatewayv1.HTTPRouteRule {
	return gatewayv1.HTTPRouteRule{
		Name: rule.Name, Filters: mapSlice(rule.Filters, asHTTPFilter), SessionPersistence: rule.SessionPersistence,
		BackendRefs: mapSlice(rule.BackendRefs, func(ref gatewayv1.GRPCBackendRef) gatewayv1.HTTPBackendRef {
			return gatewayv1.HTTPBackendRef{BackendRef: ref.BackendRef, Filters: mapSlice(ref.Filters, asHTTPFilter)}
		}),
	}
}

func asHTTPFilter(filter gatewayv1.GRPCRouteFilter) gatewayv1.HTTPRouteFilter {
	return gatewayv1.HTTPRouteFilter{
		Type: gatewayv1.HTTPRouteFilterType(filter.Type), RequestMirror: filter.RequestMirror,
		RequestHeaderModifier: filter.RequestHeaderModifier, ResponseHeaderModifier: filter.ResponseHeaderModifier,
	}
}

func httpMatch(spec gatewayv1.HTTPRouteMatch) snapshot.Match {
	match := snapshot.Match{
		Method:  string(ptr.Deref(spec.Method, "")),
		Headers: mapSlice(spec.Headers, func(h gatewayv1.HTTPHeaderMatch) snapshot.Field { return header(string(h.Name), text(h.Type, h.Value)) }),
		Query: mapSlice(spec.QueryParams, func(q gatewayv1.HTTPQueryParamMatch) snapshot.Field {
			return snapshot.Field{Name: string(q.Name), Text: text(q.Type, q.Value)}
		}),
	}
	if path := ptr.Deref(spec.Path, gatewayv1.HTTPPathMatch{}); path.Type == nil || *path.Type == gatewayv1.PathMatchPathPrefix {
		match.Prefix = ptr.Deref(path.Value, "/")
	} else {
		match.Path = text(path.Type, ptr.Deref(path.Value, "/"))
	}
	return match
}

func grpcMatch(spec gatewayv1.GRPCRouteMatch) snapshot.Match {
	match := snapshot.Match{
		Headers: mapSlice(spec.Headers, func(h gatewayv1.GRPCHeaderMatch) snapshot.Field { return header(string(h.Name), text(h.Type, h.Value)) }),
	}
	method := ptr.Deref(spec.Method, gatewayv1.GRPCMethodMatch{})
	if method.Service != nil {
		match.Service = text(method.Type, *method.Service)
	}
	if method.Method != nil {
		match.Procedure = text(method.Type, *method.Method)
	}
	// A prefix lets the proxy find the service without trying every other.
	if match.Service.Value != "" && !match.Service.Regex {
		match.Service.Value = strings.TrimPrefix(match.Service.Value, ".")
		match.Prefix = "/" + match.Service.Value
	}
	return match
}

func text[Type ~string](kind *Type, value string) snapshot.Text {
	return snapshot.Text{Value: value, Regex: kind != nil && string(*kind) == string(gatewayv1.PathMatchRegularExpression)}
}

func header(name string, value snapshot.Text) snapshot.Field {
	return snapshot.Field{Name: strings.ToLower(name), Text: value}
}

func mapSlice[From, To any](items []From, convert func(From) To) []To {
	converted := slices.Grow([]To(nil), len(items))
	for _, item := range items {
		converted = append(converted, convert(item))
	}
	return converted
}
