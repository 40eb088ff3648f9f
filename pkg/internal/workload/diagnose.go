package workload

import (
	"cmp"
	"fmt"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/warren-operator/warren/pkg/internal/failure"
)

// imageReasons are the kubelet's reasons for a container whose image it cannot get.
var imageReasons = []string{"ErrImagePull", "ImagePullBackOff", "ErrImageNeverPull", "ImageInspectError", "InvalidImageName"}

// Diagnose returns, as a typed failure, the first thing that keeps a Deployment's pods from
// running, or nil if none is known. Its message stays the same for as long as the cause does.
func Diagnose(d *appsv1.Deployment, pods []corev1.Pod) error {
	problem := AdmissionProblem(d)
	for _, pod := range slices.SortedFunc(slices.Values(pods), func(a, b corev1.Pod) int { return cmp.Compare(a.Name, b.Name) }) {
		if pod.DeletionTimestamp == nil {
			problem = cmp.Or(problem, SchedulingProblem(&pod), ContainerProblem(&pod))
		}
	}
	return problem
}

// Condition returns a Deployment's condition of a type if it has this status, and otherwise nil.
func Condition(d *appsv1.Deployment, of appsv1.DeploymentConditionType, status corev1.ConditionStatus) *appsv1.DeploymentCondition {
	for _, condition := range d.Status.Conditions {
		if condition.Type == of && condition.Status == status {
			return &condition
		}
	}
	return nil
}

// AdmissionProblem returns why the API server refuses a Deployment's pods, quoting the policy or the quota.
func AdmissionProblem(d *appsv1.Deployment) error {
	if refused := Condition(d, appsv1.DeploymentReplicaFailure, corev1.ConditionTrue); refused != nil {
		return Refusal(fmt.Sprintf("Deployment %s cannot make its pod", d.Name), refused.Message)
	}
	return nil
}

// Refusal returns the failure of a pod or a Deployment that a policy refuses. The policy's
// words come last, because they can be long enough for a condition to cut them short.
func Refusal(what, policySays string) error {
	return failure.Stalled("PodRefused", "%s (the hub's podSettings, or the MemberCluster's, can adapt Warren's pods to a policy): %s", what, policySays)
}

// SchedulingProblem returns why no node takes a pod. The failure is a waiting one, since an autoscaler may add a node.
func SchedulingProblem(pod *corev1.Pod) error {
	for _, condition := range pod.Status.Conditions {
		if condition.Type == corev1.PodScheduled && condition.Status == corev1.ConditionFalse {
			return failure.Waiting("Unschedulable", "no node takes pod %s: %s", pod.Name, condition.Message)
		}
	}
	return nil
}

// ContainerProblem returns why one of a pod's containers does not start or keep running.
func ContainerProblem(pod *corev1.Pod) error {
	for _, container := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
		waiting := container.State.Waiting
		if waiting == nil || slices.Contains([]string{"", "ContainerCreating", "PodInitializing"}, waiting.Reason) {
			continue
		}
		// A failing pull alternates between two reasons and messages, which would make the condition flap.
		if slices.Contains(imageReasons, waiting.Reason) {
			return failure.Stalled("PodNotRunning", "pod %s cannot get image %s; name another image, registry or pull secret", pod.Name, container.Image)
		}
		return failure.Stalled("PodNotRunning", "pod %s is in %s: %s", pod.Name, waiting.Reason, waiting.Message)
	}
	return nil
}

// IsReady reports whether a pod is ready and not terminating.
func IsReady(pod *corev1.Pod) bool {
	return pod.DeletionTimestamp == nil && slices.ContainsFunc(pod.Status.Conditions, func(condition corev1.PodCondition) bool {
		return condition.Type == corev1.PodReady && condition.Status == corev1.ConditionTrue
	})
}
