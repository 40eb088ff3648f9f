package translate

import (
	"cmp"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/warren-operator/warren/pkg/apis/warren/v1alpha1"
	"github.com/warren-operator/warren/pkg/internal/conditions"
	"github.com/warren-operator/warren/pkg/internal/gateway/signin"
)

// ConditionAccessPolicy is on a Gateway or a route that asks for an AccessPolicy, or has a hostname that one protects.
// While it is true, its message says which policy is in force on which hostname.
const ConditionAccessPolicy = "warren.dev/AccessPolicy"

// requireSignIn gives each hostname its AccessPolicy, guards the routes that ask for one, and adds ConditionAccessPolicy. It runs last.
func (t *translation) requireSignIn() {
	if !t.usesSignIn() {
		return
	}
	ofGateway, mismatch := t.gatewayAccessPolicy()
	hostnames, asked := map[string][]string{}, map[string]string{}
	// A hostname that is yet to be published has no policy in force.
	published, chosen := signin.Publications{}, map[string]string{}
	var all []string
	for _, host := range t.result.Hosts {
		published[host.Name], all = signin.Publication{}, append(all, host.Name)
	}
	maps.Copy(published, t.SignIn)

	for _, status := range t.result.Routes {
		name := status.Route.String()
		for _, attached := range slices.Concat(status.attachments...) {
			hostnames[name] = append(hostnames[name], attached.hostnames...)
		}
		asked[name] = cmp.Or(signin.Asked(status.Route.GetAnnotations()), ofGateway)
		for _, host := range hostnames[name] {
			chosen[host] = published.Choose(host, chosen[host], signin.Annotation(status.Route.GetAnnotations()))
		}
		why := cmp.Or(mismatch, t.checkSignIn(asked[name], hostnames[name], asked[name] == ofGateway))
		reachedOn := hostnames[name]
		if slices.Contains(reachedOn, "") {
			reachedOn = all
		}
		t.addToParents(status, reachedOn, why)
	}
	takenBack := t.gatewayAnnotation()
	for i, host := range t.result.Hosts {
		t.result.Hosts[i].AccessPolicy = cmp.Or(ofGateway, chosen[host.Name], takenBack)
	}
	if mismatch != nil {
		published = nil // No policy is then in force anywhere.
	}
	for i, route := range t.result.Snapshot.Routes {
		if policy := asked[route.Name]; policy != "" {
			t.result.Snapshot.Routes[i].Rules = published.Guard(route.Rules, signin.Request{Policy: policy, Hostnames: hostnames[route.Name], OfGateway: policy == ofGateway})
		}
	}
	t.addSignInCondition(&t.result.Conditions, t.Gateway, all, cmp.Or(mismatch, t.checkSignIn(ofGateway, all, true)))
}

// usesSignIn spares most Gateways the work of requireSignIn.
func (t *translation) usesSignIn() bool {
	for _, published := range t.SignIn {
		if published.InForce != "" {
			return true
		}
	}
	return t.gatewayAnnotation() != "" || slices.ContainsFunc(t.Routes, func(route *Route) bool { return signin.Annotation(route.GetAnnotations()) != "" })
}

func (t *translation) gatewayAnnotation() string {
	return cmp.Or(signin.Annotation(t.Gateway.Annotations), signin.Annotation(InfrastructureAnnotations(t.Gateway)))
}

// gatewayAccessPolicy returns the policy that the Gateway asks for, and a problem if it asks for two.
func (t *translation) gatewayAccessPolicy() (string, *problem) {
	own, infrastructure := signin.Asked(t.Gateway.Annotations), signin.Asked(InfrastructureAnnotations(t.Gateway))
	if own != "" && infrastructure != "" && own != infrastructure {
		return infrastructure, problemOf(signin.ReasonConflict,
			"nothing is served: the Gateway's annotation %s names one policy in metadata and another in spec.infrastructure; remove one", v1alpha1.AccessPolicyAnnotation)
	}
	return cmp.Or(own, infrastructure), nil
}

// checkSignIn returns why a policy that is asked for is not in force on some of the hostnames.
func (t *translation) checkSignIn(policy string, hostnames []string, ofGateway bool) *problem {
	if policy == "" {
		return nil
	}
	if !t.result.Parameters.Publishes() {
		return problemOf(signin.ReasonNotPublished, "nothing is served: AccessPolicy %s protects only what a tunnel publishes; name one in the Gateway's parameters", policy)
	}
	for _, host := range slices.Sorted(slices.Values(hostnames)) {
		// Under the Gateway's policy, a route for every hostname is served on those that other routes publish.
		if why := t.SignIn.Check(host, policy); why != nil && (host != "" || !ofGateway) {
			return problemOf(why.Reason, "%s", why.Message)
		}
	}
	return nil
}

// addToParents is addSignInCondition for each parent that has accepted a route.
func (t *translation) addToParents(status RouteStatus, hostnames []string, why *problem) {
	for i, attachments := range status.attachments {
		if len(attachments) > 0 {
			t.addSignInCondition(&status.Parents[i].Conditions, status.Route, hostnames, why)
		}
	}
}

// addSignInCondition adds ConditionAccessPolicy if there is something to say. What the proxy keeps closed is not published.
func (t *translation) addSignInCondition(to *[]metav1.Condition, obj metav1.Object, hostnames []string, why *problem) {
	condition := conditionOf(obj, ConditionAccessPolicy, why)
	if why == nil {
		condition.Reason, condition.Message = signin.ReasonInForce, conditions.Shorten(t.SignIn.Describe(hostnames))
	} else if published := meta.FindStatusCondition(*to, ConditionPublished); published != nil && published.Status == metav1.ConditionTrue {
		*published = conditionOf(obj, ConditionPublished, why)
	}
	if condition.Message != "" {
		*to = append(*to, condition)
	}
}
