package endpoint

import (
	"context"
	"errors"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	ngrokv1 "github.com/warren-operator/warren/pkg/apis/ngrok/v1"
	ngrokv1alpha1 "github.com/warren-operator/warren/pkg/apis/ngrok/v1alpha1"
	"github.com/warren-operator/warren/pkg/fleet"
	"github.com/warren-operator/warren/pkg/internal/failure"
	"github.com/warren-operator/warren/pkg/internal/ngrok/trafficpolicy"
	"github.com/warren-operator/warren/pkg/internal/reconcile"
)

// PolicyCRD defines TrafficPolicy. The feature runs without it, and then serves only NgrokTrafficPolicies.
const PolicyCRD = "trafficpolicies.ngrok.com"

// PolicyController says on each TrafficPolicy whether it can be used.
func PolicyController(env reconcile.Env) fleet.Controller {
	controller := reconcile.Controller(env, reconcile.Definition[*ngrokv1.TrafficPolicy]{
		Name:       "trafficpolicy",
		Kind:       &ngrokv1.TrafficPolicy{},
		Conditions: func(p *ngrokv1.TrafficPolicy) *[]metav1.Condition { return &p.Status.Conditions },
		Apply: func(_ context.Context, scope *reconcile.Scope, p *ngrokv1.TrafficPolicy) error {
			p.Status.ObservedGeneration = p.Generation
			return validatePolicy(scope, p.Spec.Policy, &p.Status.Conditions)
		},
	})
	controller.Requires = []string{PolicyCRD}
	return controller
}

// NgrokPolicyController says on each NgrokTrafficPolicy whether it can be used.
func NgrokPolicyController(env reconcile.Env) fleet.Controller {
	return reconcile.Controller(env, reconcile.Definition[*ngrokv1alpha1.NgrokTrafficPolicy]{
		Name:       "ngroktrafficpolicy",
		Kind:       &ngrokv1alpha1.NgrokTrafficPolicy{},
		Conditions: func(p *ngrokv1alpha1.NgrokTrafficPolicy) *[]metav1.Condition { return &p.Status.Conditions },
		Apply: func(_ context.Context, scope *reconcile.Scope, p *ngrokv1alpha1.NgrokTrafficPolicy) error {
			p.Status.ObservedGeneration = p.Generation
			return validatePolicy(scope, p.Spec.Policy, &p.Status.Conditions)
		},
	})
}

// validatePolicy sets the condition Valid, and returns what is wrong with the policy.
func validatePolicy(scope *reconcile.Scope, policy *apiextensionsv1.JSON, conditions *[]metav1.Condition) error {
	_, err := trafficpolicy.Parse(ptr.Deref(policy, apiextensionsv1.JSON{}).Raw)
	switch {
	case errors.Is(err, trafficpolicy.ErrLegacyPhase):
		err = failure.Stalled("LegacyPolicyFormat", "spec.policy: %w", err)
	case errors.Is(err, trafficpolicy.ErrEnabled):
		err = failure.Stalled("EnabledFieldDeprecated", "spec.policy: %w", err)
	case err != nil:
		err = failure.Stalled("TrafficPolicyParseFailed", "spec.policy: %w", err)
	}
	scope.SetOutcome(conditions, "Valid", "TrafficPolicyValid", err)
	return err
}

// NamedPolicy reads a policy in the reconciled object's namespace. As under ngrok-operator,
// a name means the TrafficPolicy if there is one, and otherwise the NgrokTrafficPolicy.
func NamedPolicy(ctx context.Context, scope *reconcile.Scope, name string) (trafficpolicy.Policy, error) {
	key, current, older := client.ObjectKey{Namespace: scope.Namespace, Name: name}, &ngrokv1.TrafficPolicy{}, &ngrokv1alpha1.NgrokTrafficPolicy{}
	missing := "TrafficPolicy or NgrokTrafficPolicy %.253s does not exist; create it in namespace %s"
	switch err := scope.Client.Get(ctx, key, current); {
	case err == nil:
		return readPolicy("TrafficPolicy "+name, current.Spec.Policy)
	case reconcile.IsUnwatched(err):
		missing = "NgrokTrafficPolicy %.253s does not exist; create it in namespace %s, or for a TrafficPolicy give the hub the CRD and permissions for " + PolicyCRD
	case !apierrors.IsNotFound(err):
		return nil, err
	}
	if err := scope.Client.Get(ctx, key, older); apierrors.IsNotFound(err) {
		return nil, failure.Stalled("TrafficPolicyError", missing, name, scope.Namespace)
	} else if err != nil {
		return nil, err
	}
	return readPolicy("NgrokTrafficPolicy "+name, older.Spec.Policy)
}

// WatchPolicies wakes the objects of a list's kind when the policy that they name changes.
func WatchPolicies[T client.Object](list client.ObjectList, named func(T) string) []fleet.Watch {
	users := func(ctx context.Context, cache client.Reader, changed client.Object) []types.NamespacedName {
		return reconcile.Matching(ctx, cache, list, changed.GetNamespace(), func(user T) bool { return named(user) == changed.GetName() })
	}
	return []fleet.Watch{
		{Object: &ngrokv1.TrafficPolicy{}, Requires: PolicyCRD, Changed: reconcile.BeyondStatus, Map: users},
		{Object: &ngrokv1alpha1.NgrokTrafficPolicy{}, Changed: reconcile.BeyondStatus, Map: users},
	}
}

// policySource says where an endpoint's policy is. The zero value stands for no policy.
type policySource struct {
	inline *apiextensionsv1.JSON
	ref    *ngrokv1alpha1.ObjectRef
	// deprecation is the message for a deprecated field, if the spec uses one.
	deprecation string
}

func agentPolicy(e *ngrokv1alpha1.AgentEndpoint) policySource {
	if policy := e.Spec.TrafficPolicy; policy != nil {
		return policySource{inline: policy.Inline, ref: policy.TargetRef}
	}
	return policySource{}
}

func cloudPolicy(e *ngrokv1alpha1.CloudEndpoint) policySource {
	switch policy := e.Spec.TrafficPolicy; {
	case policy != nil && (policy.Inline != nil || policy.TargetRef != nil):
		return policySource{inline: policy.Inline, ref: policy.TargetRef}
	case policy != nil && policy.Policy != nil:
		return policySource{inline: policy.Policy, deprecation: "spec.trafficPolicy.policy is deprecated; use spec.trafficPolicy.inline"}
	case e.Spec.TrafficPolicyName != "":
		return policySource{ref: &ngrokv1alpha1.ObjectRef{Name: e.Spec.TrafficPolicyName}, deprecation: "spec.trafficPolicyName is deprecated; use spec.trafficPolicy.targetRef"}
	}
	return policySource{}
}

func (p policySource) String() string {
	switch {
	case p.ref != nil:
		return p.ref.Name
	case p.inline != nil:
		return "inline"
	}
	return "none"
}

func (p policySource) load(ctx context.Context, scope *reconcile.Scope) (trafficpolicy.Policy, error) {
	if p.ref != nil {
		return NamedPolicy(ctx, scope, p.ref.Name)
	}
	return readPolicy("spec.trafficPolicy", p.inline)
}

func readPolicy(where string, field *apiextensionsv1.JSON) (trafficpolicy.Policy, error) {
	policy, err := trafficpolicy.Parse(ptr.Deref(field, apiextensionsv1.JSON{}).Raw)
	if err != nil {
		return nil, failure.Stalled("TrafficPolicyError", "%s: %w", where, err)
	}
	if policy.HasAccessRules() {
		return nil, failure.Stalled("TrafficPolicyError", "%s has a rule that is named like those which Warren adds for an AccessPolicy; remove or rename it", where)
	}
	return policy, nil
}
