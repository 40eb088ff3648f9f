package inspect

import (
	"testing"

	"github.com/stretchr/testify/assert"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/warren-operator/warren/pkg/apis/warren/v1alpha1"
	"github.com/warren-operator/warren/pkg/internal/feature"
)

func TestForbiddenFeatureFailsTheCheckOnlyIfItIsUsed(t *testing.T) {
	member := &v1alpha1.MemberCluster{}
	member.Status.Conditions = []metav1.Condition{{Type: v1alpha1.ConditionReady, Status: metav1.ConditionTrue}}
	member.Status.Features = []v1alpha1.FeatureStatus{{Name: "ingress", State: v1alpha1.FeatureForbidden}}
	var used, unused feature.Findings

	checkMemberStatus(member, nil, &used)
	checkMemberStatus(member, sets.New("ingress"), &unused)

	assert.True(t, used.HasFailed(checkServed))
	assert.False(t, unused.HasFailed(checkServed))
}
