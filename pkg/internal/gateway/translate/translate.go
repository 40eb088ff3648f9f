// Package translate turns one Gateway, its routes and the objects that they refer to into both their statuses
// and the proxy's snapshot, so that the two cannot disagree. The Gateway controller calls it. It has no client
// and no clock, and changes none of its input. A user's mistake becomes a condition in the Result. An error
// means that no snapshot could be encoded, and the caller leaves the stored snapshot in place.
package translate

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"
	mcsv1alpha1 "sigs.k8s.io/mcs-api/pkg/apis/v1alpha1"

	"github.com/warren-operator/warren/pkg/internal/annotations"
	"github.com/warren-operator/warren/pkg/internal/conditions"
	"github.com/warren-operator/warren/pkg/internal/failure"
	"github.com/warren-operator/warren/pkg/internal/gateway/proxy/snapshot"
	"github.com/warren-operator/warren/pkg/internal/gateway/signin"
)

// ControllerName is what a GatewayClass names to be Warren's.
const ControllerName gatewayv1.GatewayController = "warren.dev/gateway-controller"

// Input is a Gateway and the objects that it refers to. An object that does not exist is left out.
type Input struct {
	Gateway    *gatewayv1.Gateway
	Class      *gatewayv1.GatewayClass
	Parameters *corev1.ConfigMap
	// ListenerSets are those that name the Gateway as their parent.
	ListenerSets []*gatewayv1.ListenerSet
	// Routes are those that name the Gateway or one of its ListenerSets, in their spec or their status.
	Routes     []*Route
	Grants     Grants
	Namespaces map[string]labels.Set
	Secrets    map[types.NamespacedName]*corev1.Secret
	ConfigMaps map[types.NamespacedName]*corev1.ConfigMap
	Services   map[types.NamespacedName]*corev1.Service
	// BackendTLSPolicies are those that target a backend of the routes, or name the Gateway in their status.
	BackendTLSPolicies []*gatewayv1.BackendTLSPolicy
	// LastSnapshot is set while BackendTLSPolicies cannot be read. Its backends keep their TLS settings.
	LastSnapshot *snapshot.Snapshot
	// Unwatched, if set, is a failure that says why an installed kind cannot be watched.
	Unwatched error
	// Imports is nil if the cluster lacks the ServiceImport CRD.
	Imports map[types.NamespacedName]*mcsv1alpha1.ServiceImport
	Tunnel  snapshot.Tunnel
	// Publications has, by hostname, the Ready condition of the TunnelBinding or AgentEndpoint that publishes it.
	Publications map[string]metav1.Condition
	// Existing are the Gateway's TunnelBindings and AgentEndpoints, including those that are being deleted.
	Existing []Publication
	// SignIn has what those say of AccessPolicies.
	SignIn signin.Publications
	// ProxyFault, if set, says why the proxy cannot serve its routes.
	ProxyFault string
	// Unreadable has, by namespace, why the proxy could not be allowed to read its EndpointSlices.
	Unreadable map[string]error
	// Sharing is set for the Gateway of a FleetGateway.
	Sharing *Sharing
	// Cache, if set, saves the work on routes that have not changed since an earlier translation of this Gateway.
	Cache *Cache
}

// Result is the desired snapshot and statuses. Its conditions have no transition times.
type Result struct {
	Snapshot *snapshot.Snapshot `json:"snapshot"`
	// Conditions are the Gateway's, except Programmed, which the controller derives from the proxy's pods.
	Conditions []metav1.Condition `json:"conditions"`
	// Listeners have Programmed only if they cannot be served.
	Listeners          []gatewayv1.ListenerStatus `json:"listeners"`
	Routes             []RouteStatus              `json:"routes,omitempty"`
	ListenerSets       []ListenerSetStatus        `json:"listenerSets,omitempty"`
	BackendTLSPolicies []PolicyStatus             `json:"backendTLSPolicies,omitempty"`

	// Parameters, Ports and Hosts are valid only if the Gateway is accepted.
	Parameters Parameters `json:"parameters,omitzero"`
	Ports      []int32    `json:"ports,omitempty"`
	Hosts      []Host     `json:"hosts,omitempty"`
	// TrafficPolicy names the NgrokTrafficPolicy for every hostname, if there is one.
	TrafficPolicy string `json:"trafficPolicy,omitempty"`

	// Unenforced has the Gateway's annotations whose protection is not in force.
	Unenforced map[string]string `json:"unenforced,omitempty"`
	// Backends has the backends of each hostname that is published or is to be.
	Backends map[string]Backends `json:"-"`
}

// RouteStatus is all of a route's entries for this Gateway and its ListenerSets.
type RouteStatus struct {
	Route   *Route                        `json:"route"`
	Parents []gatewayv1.RouteParentStatus `json:"parents"`

	// attachments is indexed like Parents. A refused parent has none.
	attachments [][]attachment
	// blocked is set if the route's own annotations are refused.
	blocked *problem
}

type translation struct {
	*Input

	// listeners are the Gateway's, and then those of its ListenerSets in order of precedence.
	listeners []*listener
	// parents has the Gateway and each of its ListenerSets.
	parents map[Reference]*parent
	gateway *parent
	// validations has, by port, how the certificates of HTTPS clients are checked.
	validations map[int32]*clientValidation
	backendTLS  backendTLS
	resolved    map[backendRef]*resolution
	// evicted are the routes that are refused to make the snapshot fit.
	evicted sets.Set[*Route]
	// servedRoutes is indexed like the snapshot's Routes.
	servedRoutes []servedRoute
	// findings are about the Gateway's annotations.
	findings annotations.Findings
	// unprotected is set while protection that the Gateway asks for is not in force. Every request then fails.
	unprotected *problem
	result      Result
}

type servedRoute struct {
	*translatedRules

	route *Route
}

// ConditionKindsWatched is present, and false, on a Gateway whose cluster has a kind that Warren cannot watch.
const ConditionKindsWatched = "warren.dev/KindsWatched"

func translate(in *Input, evicted []*Route) *translation {
	t := &translation{
		Input: in, evicted: sets.New(evicted...), validations: map[int32]*clientValidation{}, resolved: map[backendRef]*resolution{},
		servedRoutes: make([]servedRoute, 0, len(in.Routes)),
		result: Result{
			Snapshot: &snapshot.Snapshot{Tunnel: in.Tunnel, Routes: slices.Grow([]snapshot.Route(nil), len(in.Routes))},
			Routes:   make([]RouteStatus, 0, len(in.Routes)), Unenforced: map[string]string{},
		},
	}
	t.readListeners()
	listenerSets := t.readListenerSets()
	t.readBackendTLS()
	accepted, annotationRefusal := t.accept()
	t.result.Conditions = slices.Concat([]metav1.Condition{accepted}, t.tlsConditions(), annotationConditions(t.Gateway, t.findings))
	if in.Unwatched != nil {
		why := problemOf(failure.Classify(in.Unwatched).Reason, "%v", in.Unwatched)
		t.result.Conditions = append(t.result.Conditions, conditionOf(t.Gateway, ConditionKindsWatched, why))
	}
	t.result.Snapshot.AccessLog = t.result.Parameters.AccessLog

	routes := slices.Clone(in.Routes)
	slices.SortFunc(routes, oldestFirst)
	for _, route := range routes {
		t.addRoute(route)
	}
	in.Cache.keepOnly(routes)
	t.addListeners()
	t.addBackendTLS()
	t.result.Listeners = mapSlice(t.gateway.listeners, (*listener).status)
	for _, set := range listenerSets {
		t.result.ListenerSets = append(t.result.ListenerSets, set.listenerSetStatus(accepted))
	}
	if t.result.Parameters.Publishes() {
		t.publish(accepted.Status == metav1.ConditionTrue, annotationRefusal)
	}
	if t.result.Parameters.Publishes() || len(t.Existing) > 0 {
		t.result.Backends = t.backendsOf(t.chooseListeners())
	}
	t.requireSignIn()
	return t
}

func oldestFirst(a, b *Route) int {
	if a.created != b.created {
		return cmp.Compare(a.created, b.created)
	}
	return cmp.Or(strings.Compare(a.key, b.key), cmp.Compare(a.Kind, b.Kind))
}

// byPrecedence puts the oldest object first, which is how Gateway API settles conflicts.
func byPrecedence[T client.Object](a, b T) int {
	return cmp.Or(a.GetCreationTimestamp().Compare(b.GetCreationTimestamp().Time),
		strings.Compare(client.ObjectKeyFromObject(a).String(), client.ObjectKeyFromObject(b).String()))
}

// accept returns the Gateway's Accepted condition, and the problem behind it if annotations are the cause.
func (t *translation) accept() (accepted metav1.Condition, annotationRefusal *problem) {
	var invalid []string
	for _, l := range t.gateway.listeners {
		if l.whyNotAccepted() != nil {
			invalid = append(invalid, string(l.Name))
		}
	}
	var why *problem
	t.result.Parameters, why = readParameters(t.Gateway, t.Parameters)
	if t.Sharing != nil {
		t.result.Parameters = t.Sharing.Parameters
	}
	why = cmp.Or(t.checkClass(), why, checkAddresses(t.Gateway))
	annotationRefusal = t.readAnnotations(why)
	if why = cmp.Or(annotationRefusal, why); why != nil && t.unprotected != nil && why != t.unprotected {
		why.message = conditions.Shorten(why.message + "; " + t.unprotected.message)
	}
	if why != nil || len(invalid) == 0 {
		return conditionOf(t.Gateway, gatewayv1.GatewayConditionAccepted, why), annotationRefusal
	}
	accepted = conditionOf(t.Gateway, gatewayv1.GatewayConditionAccepted,
		problemOf(gatewayv1.GatewayReasonListenersNotValid, "see the conditions of these listeners: %s", strings.Join(invalid, ", ")))
	if len(invalid) < len(t.gateway.listeners) {
		accepted.Status = metav1.ConditionTrue
	}
	return accepted, nil
}

func (t *translation) checkClass() *problem {
	if t.Class == nil {
		return problemOf(gatewayv1.GatewayReasonPending,
			"GatewayClass %s does not exist; the proxy keeps serving until the Gateway is deleted or given to another controller", t.Gateway.Spec.GatewayClassName)
	}
	if accepted := ClassAccepted(t.Class); accepted.Status != metav1.ConditionTrue {
		return problemOf(gatewayv1.GatewayReasonInvalidParameters, "GatewayClass %s is not accepted: %s", t.Class.Name, accepted.Message)
	}
	return nil
}

func checkAddresses(gateway *gatewayv1.Gateway) *problem {
	for _, address := range gateway.Spec.Addresses {
		if address.Type != nil && *address.Type != gatewayv1.IPAddressType {
			return problemOf(gatewayv1.GatewayReasonUnsupportedAddress,
				"an address of type %s cannot be assigned; use IPAddress, and put hostnames on listeners or routes", *address.Type)
		}
	}
	return nil
}

// ClassAccepted returns the Accepted condition of a GatewayClass that names Warren's controller.
func ClassAccepted(class *gatewayv1.GatewayClass) metav1.Condition {
	var why *problem
	if class.Spec.ParametersRef != nil {
		why = problemOf(gatewayv1.GatewayClassReasonInvalidParameters, "a class takes no parameters; set spec.infrastructure.parametersRef on each Gateway")
	}
	return conditionOf(class, gatewayv1.GatewayClassConditionStatusAccepted, why)
}

// problem is why a condition is false.
type problem struct{ reason, message string }

func problemOf[Reason ~string](reason Reason, format string, args ...any) *problem {
	return &problem{string(reason), conditions.Shorten(fmt.Sprintf(format, args...))}
}

// conditionOf returns a condition that is true if why is nil. A true condition's reason is its type.
func conditionOf[Type ~string](obj metav1.Object, kind Type, why *problem) metav1.Condition {
	condition := metav1.Condition{Type: string(kind), Status: metav1.ConditionTrue, ObservedGeneration: obj.GetGeneration()}
	condition.Reason = condition.Type[strings.IndexByte(condition.Type, '/')+1:]
	if why != nil {
		condition.Status, condition.Reason, condition.Message = metav1.ConditionFalse, why.reason, why.message
	}
	return condition
}

// warningOf returns a condition of negative polarity, which is present and true only while there is a problem.
func warningOf[Type ~string](obj metav1.Object, kind Type, why *problem) metav1.Condition {
	condition := conditionOf(obj, kind, why)
	condition.Status = metav1.ConditionTrue
	return condition
}
