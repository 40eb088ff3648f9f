package fleetgateway

import (
	"context"
	"encoding/json"
	"reflect"
	"strings"

	networkingv1 "k8s.io/api/networking/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	ngrokv1alpha1 "github.com/warren-operator/warren/pkg/apis/ngrok/v1alpha1"
	"github.com/warren-operator/warren/pkg/internal/annotations"
	"github.com/warren-operator/warren/pkg/internal/gateway/ingress"
	"github.com/warren-operator/warren/pkg/internal/gateway/takeover"
)

// policies has the traffic policies that ngrok-operator's Ingresses name. One that is missing is nil.
type policies map[client.ObjectKey]*apiextensionsv1.JSON

func readPolicies(ctx context.Context, cache client.Reader, ingresses []*networkingv1.Ingress) (_ policies, err error) {
	found := policies{}
	for _, ing := range ingresses {
		_, name := annotations.Ngrok(ing.Annotations, "traffic-policy")
		if key := (client.ObjectKey{Namespace: ing.Namespace, Name: strings.TrimSpace(name)}); key.Name != "" {
			if found[key], err = takeover.ReadPolicy(ctx, cache, key); err != nil {
				return nil, err
			}
		}
	}
	return found, nil
}

// stateIn returns an Input.TrafficPolicy. A policy is in force once the host's endpoint has it, and has reported on that.
func (p policies) stateIn(published map[string]publication) func(namespace, name, host string) ingress.PolicyState {
	return func(namespace, name, host string) ingress.PolicyState {
		policy, existing := p[client.ObjectKey{Namespace: namespace, Name: name}], published[host]
		if policy == nil {
			return ingress.PolicyUnavailable
		}
		endpoint, _ := existing.object.(*ngrokv1alpha1.AgentEndpoint)
		hasPolicy := endpoint != nil && endpoint.Spec.TrafficPolicy != nil && isSameJSON(endpoint.Spec.TrafficPolicy.Inline, policy)
		if hasPolicy && existing.hasReported && (existing.err == nil || isPolicyApplied(endpoint)) {
			return ingress.PolicyEnforced
		}
		return ingress.PolicyPending
	}
}

// isPolicyApplied keeps a host open while its endpoint is unready for another cause, such as a grace period.
func isPolicyApplied(endpoint *ngrokv1alpha1.AgentEndpoint) bool {
	applied := meta.FindStatusCondition(endpoint.Status.Conditions, "TrafficPolicyApplied")
	return applied != nil && applied.Status == metav1.ConditionTrue && applied.ObservedGeneration == endpoint.Generation
}

func isSameJSON(a, b *apiextensionsv1.JSON) bool {
	var first, second any
	return a != nil && json.Unmarshal(a.Raw, &first) == nil && json.Unmarshal(b.Raw, &second) == nil && reflect.DeepEqual(first, second)
}
