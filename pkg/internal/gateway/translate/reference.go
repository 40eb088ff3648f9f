package translate

import (
	"cmp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"
	mcsv1alpha1 "sigs.k8s.io/mcs-api/pkg/apis/v1alpha1"

	"github.com/warren-operator/warren/pkg/internal/gateway/proxy/snapshot"
)

// The kinds that references can name.
var (
	GatewayKind = schema.GroupKind{Group: gatewayv1.GroupName, Kind: "Gateway"}
	ServiceKind = schema.GroupKind{Kind: "Service"}
	ImportKind  = schema.GroupKind{Group: mcsv1alpha1.GroupName, Kind: mcsv1alpha1.ServiceImportKindName}
	SecretKind  = schema.GroupKind{Kind: "Secret"}

	ListenerSetKind = schema.GroupKind{Group: gatewayv1.GroupName, Kind: "ListenerSet"}
	policyKind      = schema.GroupKind{Group: gatewayv1.GroupName, Kind: "BackendTLSPolicy"}
	configMapKind   = schema.GroupKind{Kind: "ConfigMap"}
)

// Reference is a reference to an object, with its defaults filled in.
type Reference struct {
	Kind schema.GroupKind
	Key  types.NamespacedName
}

func (r Reference) String() string { return r.Kind.String() + " " + r.Key.String() }

func referenceTo(defaultKind schema.GroupKind, defaultNamespace string, group *gatewayv1.Group, kind *gatewayv1.Kind, namespace *gatewayv1.Namespace, name gatewayv1.ObjectName) Reference {
	return Reference{
		Kind: schema.GroupKind{Group: string(ptr.Deref(group, gatewayv1.Group(defaultKind.Group))), Kind: string(ptr.Deref(kind, gatewayv1.Kind(defaultKind.Kind)))},
		Key:  types.NamespacedName{Namespace: string(ptr.Deref(namespace, gatewayv1.Namespace(defaultNamespace))), Name: string(name)},
	}
}

// Grants are ReferenceGrants, by namespace.
type Grants map[string][]gatewayv1.ReferenceGrantSpec

// Permit reports whether an object of a Gateway API kind in a namespace may use a
// reference. A single ReferenceGrant must name both ends.
func (g Grants) Permit(kind, namespace string, to Reference) bool {
	from := gatewayv1.ReferenceGrantFrom{Group: gatewayv1.GroupName, Kind: gatewayv1.Kind(kind), Namespace: gatewayv1.Namespace(namespace)}
	names := func(granted gatewayv1.ReferenceGrantTo) bool {
		return string(granted.Group) == to.Kind.Group && string(granted.Kind) == to.Kind.Kind && (granted.Name == nil || string(*granted.Name) == to.Key.Name)
	}
	return namespace == to.Key.Namespace || slices.ContainsFunc(g[to.Key.Namespace], func(grant gatewayv1.ReferenceGrantSpec) bool {
		return slices.Contains(grant.From, from) && slices.ContainsFunc(grant.To, names)
	})
}

func notPermitted(kind, namespace string, to Reference) *problem {
	return problemOf(gatewayv1.RouteReasonRefNotPermitted, "no ReferenceGrant in %s lets %ss in %s refer to %s", to.Key.Namespace, kind, namespace, to)
}

// The annotations by which implementations of multi-cluster Services name the Service behind an import.
const (
	derivedServiceAnnotation    = "multicluster.kubernetes.io/derived-service"
	awsDerivedServiceAnnotation = "multicluster.k8s.aws/derived-service"
)

// backendRef is all of a route's reference to a backend that its resolution depends on.
type backendRef struct {
	fromKind      gatewayv1.Kind
	fromNamespace string
	to            Reference
	// port is zero if the reference has none.
	port gatewayv1.PortNumber
}

// resolution is what a reference leads to.
type resolution struct {
	backendRef

	// target counts only if isValid. A valid reference has a problem if the proxy cannot read its endpoints.
	target  snapshot.Target
	isValid bool
	problem problem
}

// resolve works on each distinct reference once.
func (t *translation) resolve(ref backendRef) *resolution {
	if known := t.resolved[ref]; known != nil {
		return known
	}
	found := &resolution{backendRef: ref}
	target, why := t.resolveBackend(ref)
	if found.isValid = why == nil; found.isValid {
		found.target = *target
		if err := t.Unreadable[ref.to.Key.Namespace]; err != nil {
			why = problemOf(gatewayv1.RouteReasonBackendNotFound, "the proxy cannot be allowed to read the endpoints of %s: %v", ref.to, err)
		}
	}
	found.problem, t.resolved[ref] = ptr.Deref(why, problem{}), found
	return found
}

func (t *translation) resolveBackend(from backendRef) (*snapshot.Target, *problem) {
	ref, number := from.to, from.port
	if ref.Kind != ServiceKind && ref.Kind != ImportKind {
		return nil, problemOf(gatewayv1.RouteReasonInvalidKind, "%s is neither a Service nor a ServiceImport", ref)
	}
	// The grant is checked first, so that no message reveals what exists in the other namespace.
	if !t.Grants.Permit(string(from.fromKind), from.fromNamespace, ref) {
		return nil, notPermitted(string(from.fromKind), from.fromNamespace, ref)
	}
	source, ports, why := t.findBackend(ref)
	if why != nil {
		return nil, why
	}
	if number == 0 {
		return nil, problemOf(gatewayv1.RouteReasonBackendNotFound, "the reference to %s needs a port", ref)
	}
	i := slices.IndexFunc(ports, func(p corev1.ServicePort) bool {
		return p.Port == number && cmp.Or(p.Protocol, corev1.ProtocolTCP) == corev1.ProtocolTCP
	})
	if i < 0 {
		return nil, problemOf(gatewayv1.RouteReasonBackendNotFound, "%s has no TCP port %d", ref, number)
	}
	source.Port = ports[i].Name
	policy, why := t.backendTLS.policyFor(ref, source)
	if why != nil {
		return nil, why
	}
	protocol := strings.ToLower(ptr.Deref(ports[i].AppProtocol, ""))
	if policy == "" && slices.Contains([]string{"https", "tls", "grpcs", "kubernetes.io/wss"}, protocol) {
		return nil, problemOf(gatewayv1.RouteReasonUnsupportedProtocol, "port %d of %s speaks %s; give it a BackendTLSPolicy", number, ref, protocol)
	}
	http2 := from.fromKind == GRPCRoute || slices.Contains([]string{"kubernetes.io/h2c", "h2c", "grpc", "grpcs"}, protocol)
	return &snapshot.Target{Source: source, H2C: http2, TLSPolicy: policy}, nil
}

func (t *translation) findBackend(ref Reference) (snapshot.Source, []corev1.ServicePort, *problem) {
	source := snapshot.Source{Namespace: ref.Key.Namespace}
	service, imported := t.Services[ref.Key], t.Imports[ref.Key]
	switch {
	case ref.Kind == ImportKind && t.Imports == nil:
		return source, nil, problemOf(gatewayv1.RouteReasonBackendNotFound, "%s cannot exist, as the cluster lacks its CRD", ref)
	case ref.Kind == ImportKind && imported != nil:
		source.Import = imported.Name
		source.Service = cmp.Or(imported.Annotations[derivedServiceAnnotation], imported.Annotations[awsDerivedServiceAnnotation])
		return source, mapSlice(imported.Spec.Ports, func(p mcsv1alpha1.ServicePort) corev1.ServicePort {
			return corev1.ServicePort{Name: p.Name, Protocol: p.Protocol, AppProtocol: p.AppProtocol, Port: p.Port}
		}), nil
	case ref.Kind == ImportKind || service == nil:
		return source, nil, problemOf(gatewayv1.RouteReasonBackendNotFound, "%s does not exist", ref)
	case service.Spec.Type == corev1.ServiceTypeExternalName:
		return source, nil, problemOf(gatewayv1.RouteReasonInvalidKind, "%s is of type ExternalName, which could reach past ReferenceGrants; give it EndpointSlices", ref)
	default:
		source.Service = service.Name
		return source, service.Spec.Ports, nil
	}
}
