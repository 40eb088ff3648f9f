package claim

import (
	"reflect"
	"slices"

	"k8s.io/apimachinery/pkg/api/equality"

	"github.com/warren-operator/warren/pkg/apis/warren/v1alpha1"
)

// Equal is equality.Semantic.DeepEqual for claims. That function is too slow to run on each
// of a tunnel's claims and rules in every plan, so stricter and quicker comparisons come first.
func Equal(a, b *Spec) bool {
	if a == b {
		return true
	}
	restOfA, restOfB := *a, *b
	restOfA.Rules, restOfB.Rules = nil, nil
	if slices.Equal(a.Holders, b.Holders) {
		restOfA.Holders, restOfB.Holders = nil, nil
	}
	return EqualRules(a.Rules, b.Rules) && (reflect.DeepEqual(&restOfA, &restOfB) || equality.Semantic.DeepEqual(&restOfA, &restOfB))
}

// EqualRules is Equal for the rules of a tunnel's claim.
func EqualRules(a, b []v1alpha1.ClaimedRule) bool {
	return slices.EqualFunc(a, b, func(a, b v1alpha1.ClaimedRule) bool { return a == b || equality.Semantic.DeepEqual(a, b) })
}
