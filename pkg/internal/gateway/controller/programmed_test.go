package controller

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/warren-operator/warren/pkg/internal/gateway/dataplane"
	"github.com/warren-operator/warren/pkg/internal/gateway/proxy/snapshot"
	"github.com/warren-operator/warren/pkg/internal/gateway/translate"
)

func TestProgrammedFollowsWhatThePodsReport(t *testing.T) {
	const current, behind, failing = `{"listeners":"new"}`, `{"listeners":"old"}`, `{"listeners":"old","error":"unknown field"}`
	result := &translate.Result{
		Snapshot:   &snapshot.Snapshot{Listeners: []snapshot.Listener{{}}},
		Conditions: []metav1.Condition{{Type: "Accepted", Status: metav1.ConditionTrue}},
	}
	for name, test := range map[string]struct {
		ready   int32
		reports map[string]string
		reason  string
	}{
		"no pod is ready":                     {0, map[string]string{"a": current}, "Pending"},
		"none has reported":                   {1, nil, "Pending"},
		"one of two is behind":                {2, map[string]string{"a": current, "b": behind}, "Pending"},
		"one of two refuses the snapshot":     {2, map[string]string{"a": current, "b": failing}, "Invalid"},
		"one of two has withdrawn its report": {2, map[string]string{"a": current}, "Programmed"},
		"dead pods left reports":              {1, map[string]string{"a": current, "b": behind, "c": failing, "d": "junk"}, "Programmed"},
	} {
		deployment := &appsv1.Deployment{Status: appsv1.DeploymentStatus{ReadyReplicas: test.ready}}
		state := proxyState{Pods: dataplane.ReadPods(deployment, &corev1.ConfigMap{Data: test.reports}, "new")}
		assert.Equal(t, test.reason, programmed(result, state, true, nil).Reason, name)
	}
}

func TestADeadPodsReportCannotHideAFailure(t *testing.T) {
	reports := &corev1.ConfigMap{Data: map[string]string{"a": `{"listeners":"new"}`, "b": `{"listeners":"new","error":"unknown field"}`}}
	doubtful := func(pods int32) []string {
		deployment := &appsv1.Deployment{Status: appsv1.DeploymentStatus{Replicas: pods, ReadyReplicas: 1}}
		return dataplane.ReadPods(deployment, reports, "new").Doubtful()
	}
	assert.Equal(t, []string{"a", "b"}, doubtful(1))
	assert.Empty(t, doubtful(2), "both may live")
	delete(reports.Data, "a")
	assert.Empty(t, doubtful(1), "a restored report stays")
}

func TestEveryGatewayGetsItsOwnValidServiceName(t *testing.T) {
	taken := map[string]bool{}
	for _, name := range []string{"a.b", "a-b", "1", strings.Repeat("a", 252) + "b", strings.Repeat("a", 253)} {
		service := ownerOf(&gatewayv1.Gateway{ObjectMeta: metav1.ObjectMeta{Name: name}}).ProxyName()
		assert.Empty(t, validation.IsDNS1035Label(service))
		assert.False(t, taken[service], service)
		taken[service] = true
	}
}
