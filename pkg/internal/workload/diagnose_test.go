package workload

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/warren-operator/warren/pkg/internal/failure"
)

func waitingPod(name, reason string) corev1.Pod {
	return corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: name}, Status: corev1.PodStatus{ContainerStatuses: []corev1.ContainerStatus{{
		Image: "app:v1", State: corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: reason, Message: "about " + reason}},
	}}}}
}

func TestAFailingPullHasOneMessageWhateverItsPhaseAndTheOrderOfPods(t *testing.T) {
	first := Diagnose(&appsv1.Deployment{}, []corev1.Pod{waitingPod("a", "ErrImagePull"), waitingPod("b", "ErrImagePull")})
	require.ErrorContains(t, first, "pod a cannot get image app:v1")
	assert.Equal(t, first, Diagnose(&appsv1.Deployment{}, []corev1.Pod{waitingPod("b", "ImagePullBackOff"), waitingPod("a", "ImagePullBackOff")}))
}

func TestPodsThatAreStartingOrLeavingAreNoProblem(t *testing.T) {
	leaving := waitingPod("a", "CrashLoopBackOff")
	leaving.DeletionTimestamp = new(metav1.Now())
	assert.NoError(t, Diagnose(&appsv1.Deployment{}, []corev1.Pod{leaving, waitingPod("b", "ContainerCreating")}))
}

func TestARefusalIsGivenInThePolicysWords(t *testing.T) {
	d := &appsv1.Deployment{ObjectMeta: metav1.ObjectMeta{Name: "edge"}}
	d.Status.Conditions = []appsv1.DeploymentCondition{{Type: appsv1.DeploymentReplicaFailure, Status: corev1.ConditionTrue, Message: "exceeded quota"}}
	problem := failure.Classify(Diagnose(d, nil))
	assert.Equal(t, "PodRefused", problem.Reason)
	assert.Regexp(t, "^Deployment edge cannot make its pod .*podSettings.*: exceeded quota$", problem.Error())
}
