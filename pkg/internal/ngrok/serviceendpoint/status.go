package serviceendpoint

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/warren-operator/warren/pkg/apis/warren/v1alpha1"
	"github.com/warren-operator/warren/pkg/internal/annotations"
	"github.com/warren-operator/warren/pkg/internal/failure"
	"github.com/warren-operator/warren/pkg/internal/migrate"
	ngrokaccount "github.com/warren-operator/warren/pkg/internal/ngrok/account"
	ngrokapi "github.com/warren-operator/warren/pkg/internal/ngrok/api"
	ngrokdomain "github.com/warren-operator/warren/pkg/internal/ngrok/domain"
	ngrokendpoint "github.com/warren-operator/warren/pkg/internal/ngrok/endpoint"
	"github.com/warren-operator/warren/pkg/internal/reconcile"
)

// These conditions are present only while they are false, and leave the Service ready.
const (
	conditionAllPorts = "AllPortsServed"
	conditionStrategy = "MappingStrategyKnown"
	conditionRegion   = "AddressesInRegion"
)

// conditionAccessPolicy is present, and true, while an AccessPolicy is in force on one of the Service's URLs.
const conditionAccessPolicy = "AccessPolicyInForce"

// heldBackSuffix ends the type of the condition that each held-back port has, such as Port993HeldBack. Conditions
// are the record because, unlike an annotation or an endpoint, they outlast both a replaced manifest and the served port.
const heldBackSuffix = "HeldBack"

func heldBackCondition(port int32) string { return fmt.Sprint("Port", port, heldBackSuffix) }

// routeStatus is what a Service's endpoints say of its routes.
type routeStatus struct {
	// fault is what is wrong with the first route that is not ready.
	fault error
	// graceWarning is the error of an endpoint that has lost its grant, and is served for the grace period.
	graceWarning error
	// unrestricted is set, to the endpoint's message, if an agent's authtoken has no ACL.
	unrestricted string
}

func statusOf(service *corev1.Service, routes []route, children []child) (status routeStatus) {
	for _, r := range routes {
		hops := endpointsOnRoute(service, r, children)
		if len(hops) == 0 {
			status.fault = cmp.Or(status.fault, failure.Waiting("Pending", "the endpoints for %s are being made", r.url))
			continue
		}
		for _, c := range hops {
			err := reconcile.ErrorFromConditions(fmt.Sprintf("%s (%s)", r.url, c), c.GetGeneration(), c.conditions)
			if status.fault = cmp.Or(status.fault, err); c.inGracePeriod && failure.IsStalled(err) {
				status.graceWarning = cmp.Or(status.graceWarning, err)
			}
			if meta.IsStatusConditionFalse(c.conditions, ngrokendpoint.ConditionRestricted) {
				status.unrestricted = meta.FindStatusCondition(c.conditions, ngrokendpoint.ConditionRestricted).Message
			}
		}
	}
	return status
}

// endpointsOnRoute returns the endpoints that a route's traffic passes through, or none if any is missing or terminating.
func endpointsOnRoute(service *corev1.Service, r route, children []child) []child {
	hops := []child{findChild(children, agentKind, r.url)}
	if !hops[0].exists() {
		hops = []child{findChild(children, cloudKind, r.url), findChild(children, agentKind, innerURL(service, r.port))}
	}
	if slices.ContainsFunc(hops, func(c child) bool { return !c.exists() || c.isTerminating() }) {
		return nil
	}
	return hops
}

// heldBackPorts returns the ports that the last reconcile held back.
func heldBackPorts(service *corev1.Service) (ports []int32) {
	summary := meta.FindStatusCondition(service.Status.Conditions, conditionAllPorts)
	if summary == nil {
		return nil
	}
	if ports = migrate.HeldBackPorts(summary.Message); len(ports) > 0 {
		return ports
	}
	for _, port := range service.Spec.Ports {
		if meta.IsStatusConditionTrue(service.Status.Conditions, heldBackCondition(port.Port)) {
			ports = append(ports, port.Port)
		}
	}
	return ports
}

// recordHeldBackPorts gives each held-back port its condition, removes those of other ports, and sums them up in AllPortsServed.
func recordHeldBackPorts(scope *reconcile.Scope, service *corev1.Service, ports []int32) {
	var current, numbers []string
	for _, port := range ports {
		current, numbers = append(current, heldBackCondition(port)), append(numbers, strconv.Itoa(int(port)))
		scope.SetCondition(&service.Status.Conditions, heldBackCondition(port), true, "FirstPortOnly", "")
	}
	service.Status.Conditions = without(service.Status.Conditions, func(c metav1.Condition) bool {
		return strings.HasPrefix(c.Type, "Port") && strings.HasSuffix(c.Type, heldBackSuffix) && !slices.Contains(current, c.Type)
	})
	var message string
	if len(ports) > 0 {
		message = fmt.Sprintf(`a Service that was adopted or names its URL serves one port, and holds back %s; annotate it with %s="true" to publish all`,
			strings.Join(numbers, ", "), allPortsAnnotation)
	}
	setNotice(scope, service, conditionAllPorts, "FirstPortOnly", message)
}

// reportAccessPolicies says which policy is in force on each of the Service's URLs.
func reportAccessPolicies(scope *reconcile.Scope, service *corev1.Service, children []child) {
	var sentences []string
	for _, c := range children {
		if c.accessPolicy != "" {
			sentences = append(sentences, fmt.Sprintf("AccessPolicy %s protects %s", c.accessPolicy, c.url))
		}
	}
	if len(sentences) == 0 {
		meta.RemoveStatusCondition(&service.Status.Conditions, conditionAccessPolicy)
	} else {
		scope.SetCondition(&service.Status.Conditions, conditionAccessPolicy, true, conditionAccessPolicy, strings.Join(sentences, "; "))
	}
}

// setNotice sets a false condition, or removes the condition if the message is empty.
func setNotice(scope *reconcile.Scope, service *corev1.Service, conditionType, reason, message string) {
	if message == "" {
		meta.RemoveStatusCondition(&service.Status.Conditions, conditionType)
	} else {
		scope.SetCondition(&service.Status.Conditions, conditionType, false, reason, message)
	}
}

// recordURL puts the first route's URL and the addresses' IDs into the Service's annotations. Marks and claims
// say whose an address is, so a copied manifest gets an address of its own whatever these annotations say.
func recordURL(ctx context.Context, scope *reconcile.Scope, routes []route, addressIDs []string) error {
	return scope.EditMetadata(ctx, func(service client.Object) {
		edited := labels.Merge(service.GetAnnotations(), nil)
		for _, prefix := range annotations.NgrokPrefixes {
			if delete(edited, prefix+"computed-url"); len(routes) > 0 {
				edited[prefix+"computed-url"] = routes[0].url.String()
			}
		}
		if delete(edited, ngrokaccount.AddressIDsAnnotation); len(addressIDs) > 0 {
			edited[ngrokaccount.AddressIDsAnnotation] = strings.Join(addressIDs, ",")
		}
		service.SetAnnotations(edited)
	})
}

// clearStatus removes Warren's conditions and annotations from a Service that stays, but has stopped being ngrok's.
func clearStatus(ctx context.Context, scope *reconcile.Scope, service *corev1.Service) error {
	if service.DeletionTimestamp != nil {
		return nil
	}
	recordHeldBackPorts(scope, service, nil)
	for _, conditionType := range []string{conditionStrategy, conditionRegion, conditionAccessPolicy, ngrokendpoint.ConditionRestricted, ngrokaccount.ConditionCredential} {
		meta.RemoveStatusCondition(&service.Status.Conditions, conditionType)
	}
	return recordURL(ctx, scope, nil, nil)
}

// describeMisplaced returns a message about the routes' addresses that are outside the wanted region, or "" if there are none.
// Such an address is kept: ngrok cannot move it, and its clients know no other.
func describeMisplaced(want v1alpha1.NgrokRegion, routes []route, addresses []ngrokapi.Address) string {
	var misplaced []string
	for _, r := range routes {
		i := slices.IndexFunc(addresses, func(a ngrokapi.Address) bool { return a.Addr == r.url.Address() })
		if want != "" && i >= 0 && addresses[i].Region != want {
			misplaced = append(misplaced, fmt.Sprintf("%s is in %s", addresses[i].Addr, addresses[i].Region))
		}
	}
	if len(misplaced) == 0 {
		return ""
	}
	return fmt.Sprintf("the region is %s, but %s, and an address cannot move; for a new address, create a Service of another name and move the clients to it",
		want, strings.Join(misplaced, ", "))
}

// clientHostnames returns the hostname that clients connect to for each route. It is empty while the route's domain is not reserved.
func clientHostnames(ctx context.Context, scope *reconcile.Scope, routes []route) (hostnames map[endpointURL]string, err error) {
	hostnames = map[endpointURL]string{}
	for _, r := range routes {
		if !r.url.NeedsDomain() {
			hostnames[r.url] = r.url.Host
		} else if hostnames[r.url], err = ngrokdomain.DNSTarget(ctx, scope, r.url.Host); err != nil {
			return nil, err
		}
	}
	return hostnames, nil
}

// ingressOf returns a Service's status.loadBalancer.ingress. A route enters it when it is first online, and then stays through
// any outage, because external-dns deletes the record of an entry that goes. It leaves if the Service loses the right to its URL.
func ingressOf(service *corev1.Service, routes []route, children []child, hostnames map[endpointURL]string) (ingress []corev1.LoadBalancerIngress) {
	for _, r := range routes {
		hostname, port := hostnames[r.url], int32(r.url.Port)
		wasPublished := slices.ContainsFunc(service.Status.LoadBalancer.Ingress, func(entry corev1.LoadBalancerIngress) bool {
			return entry.Hostname == hostname && len(entry.Ports) == 1 && entry.Ports[0].Port == port
		})
		hops := endpointsOnRoute(service, r, children)
		online := len(hops) > 0 && !slices.ContainsFunc(hops, func(c child) bool { return !c.online })
		denied := slices.ContainsFunc(children, func(c child) bool { return c.url == r.url && c.denied })
		if hostname != "" && (online || wasPublished && !denied) {
			ingress = append(ingress, corev1.LoadBalancerIngress{Hostname: hostname, Ports: []corev1.PortStatus{{Port: port, Protocol: corev1.ProtocolTCP}}})
		}
	}
	return ingress
}
