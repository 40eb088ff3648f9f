package claim

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/warren-operator/warren/pkg/apis/warren/v1alpha1"
)

func TestEqualAgreesWithSemanticEquality(t *testing.T) {
	now := time.Unix(1e9, 0)
	specs := []*Spec{{}, {Holders: []Holder{}, Rules: []v1alpha1.ClaimedRule{}}, {Active: "a"}, {Holders: []Holder{east}}, {Holders: []Holder{west}}, {Released: []Holder{east}}}
	for _, at := range []time.Time{now, now.In(time.FixedZone("east", 3600)), now.Add(time.Second)} {
		specs = append(specs, &Spec{Holders: []Holder{{WithdrawAt: &metav1.Time{Time: at}}}}, &Spec{Rules: []v1alpha1.ClaimedRule{{WithdrawAt: &metav1.Time{Time: at}}}})
	}
	for _, a := range specs {
		for _, b := range specs {
			assert.Equal(t, equality.Semantic.DeepEqual(a, b), Equal(a, b), "%+v and %+v", a, b)
		}
	}
}
