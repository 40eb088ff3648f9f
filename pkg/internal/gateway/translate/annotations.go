package translate

import (
	"cmp"
	"slices"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/warren-operator/warren/pkg/internal/annotations"
)

// ConditionAnnotations is present, and false, on a Gateway or a route that has annotations that Warren does not serve.
const ConditionAnnotations = "warren.dev/" + annotations.Condition

// TrafficPolicy is the name, after either of ngrok's prefixes, of the annotation that names an NgrokTrafficPolicy.
const TrafficPolicy = "traffic-policy"

// InfrastructureAnnotations returns the annotations in a Gateway's spec.infrastructure.
func InfrastructureAnnotations(gateway *gatewayv1.Gateway) map[string]string {
	plain := map[string]string{}
	if asked := gateway.Spec.Infrastructure; asked != nil {
		for key, value := range asked.Annotations {
			plain[string(key)] = string(value)
		}
	}
	return plain
}

// readAnnotations returns why the Gateway's annotations keep it from being accepted. It sets
// t.unprotected if they ask for protection that is not in force. invalid is any other reason to refuse the Gateway.
func (t *translation) readAnnotations(invalid *problem) *problem {
	own, infrastructure := t.Gateway.Annotations, InfrastructureAnnotations(t.Gateway)
	t.findings = slices.Concat(annotations.Check(annotations.Infrastructure, infrastructure), annotations.Check(annotations.OwnGateway, own))
	refusal := refusalOf(t.findings)
	for _, finding := range t.findings {
		if finding.Severity == annotations.Unprotected {
			t.failClosed(refusal, finding.Key, cmp.Or(infrastructure[finding.Key], own[finding.Key]))
		}
	}

	key, name := annotations.Ngrok(infrastructure, TrafficPolicy)
	ownKey, ownName := annotations.Ngrok(own, TrafficPolicy)
	if key == "" {
		key, name = ownKey, ownName
	}
	if key == "" {
		return refusal
	}
	t.result.TrafficPolicy = name
	unenforced := func(why string) *problem {
		return problemOf(annotations.ReasonUnprotected, "nothing is served: annotation %s %s", key, why)
	}
	var why *problem
	switch accepted := invalid == nil && refusal == nil; {
	case !isName(name):
		why = unenforced("must name one NgrokTrafficPolicy")
	case ownKey != "" && ownName != name:
		why = unenforced("names one policy in metadata and another in spec.infrastructure; remove one")
	case accepted && !t.result.Parameters.Ngrok:
		why = unenforced(`is enforced by ngrok, so it needs ngrok: "true" in the Gateway's parameters; set that, or remove the annotation`)
	case !accepted && !t.allPublishedWith(name):
		t.failClosed(unenforced("cannot take effect until the Gateway is accepted"), key, name)
	case accepted && slices.ContainsFunc(t.Existing, func(p Publication) bool { return p.TrafficPolicy == "" }):
		// This is temporary: it ends once the publications without the policy have been updated or removed.
		t.unprotected = problemOf("Pending", "nothing is served until every hostname has the traffic policy %s", name)
	}
	if why != nil {
		t.failClosed(why, key, name)
	}
	return cmp.Or(why, refusal)
}

// failClosed fails all of the Gateway's requests, because the protection that an annotation asks for is not in force.
func (t *translation) failClosed(why *problem, key, value string) {
	t.unprotected = cmp.Or(t.unprotected, why)
	t.result.Unenforced[key] = value
}

func (t *translation) allPublishedWith(policy string) bool {
	return len(t.Existing) > 0 && !slices.ContainsFunc(t.Existing, func(p Publication) bool { return p.TrafficPolicy != policy })
}

// refusalOf returns why annotations keep their object from being accepted, or nil.
func refusalOf(found annotations.Findings) *problem {
	if err := found.Err(); err != nil {
		return problemOf(found.Reason(), "%v", err)
	}
	return nil
}

// annotationConditions returns ConditionAnnotations if there are findings, and otherwise nothing.
func annotationConditions(obj metav1.Object, found annotations.Findings) []metav1.Condition {
	if len(found) == 0 {
		return nil
	}
	return []metav1.Condition{conditionOf(obj, ConditionAnnotations, problemOf(found.Reason(), "%s", found))}
}

// isServed reports whether the route's status says that this Gateway has accepted it.
func (t *translation) isServed(route *Route) bool {
	return slices.ContainsFunc(route.Status.Parents, func(entry gatewayv1.RouteParentStatus) bool {
		return t.parents[route.ParentOf(entry.ParentRef)] != nil && entry.ControllerName == ControllerName &&
			meta.IsStatusConditionTrue(entry.Conditions, string(gatewayv1.RouteConditionAccepted))
	})
}
