package reconcile

import (
	"context"
	"errors"
	"fmt"
	"regexp"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/warren-operator/warren/pkg/internal/workload"
)

// Pods lists a child Deployment's pods from the API server, so call it only to explain
// a failure. A hub that may not list pods gets none, and gives a vaguer cause.
func (s *Scope) Pods(ctx context.Context, d *appsv1.Deployment) ([]corev1.Pod, error) {
	if d.Spec.Selector == nil {
		return nil, nil
	}
	var pods corev1.PodList
	err := s.APIReader.List(ctx, &pods, client.InNamespace(d.Namespace), client.MatchingLabels(d.Spec.Selector.MatchLabels))
	if apierrors.IsForbidden(err) {
		return nil, nil
	}
	return pods.Items, err
}

// NotePodRefusal sets the ChildProblem if a child is a Deployment whose pods are refused. That counts even while
// earlier pods serve, because nothing could replace those once they are evicted. Apply calls it for its child.
func (s *Scope) NotePodRefusal(child client.Object) {
	if d, ok := child.(*appsv1.Deployment); ok && *s.childProblem == nil {
		*s.childProblem = workload.AdmissionProblem(d)
	}
}

// admissionDenial matches the API server's words for the verdict of a webhook, an admission policy or a quota.
// The status code does not tell: a policy chooses its own, and 403 is also the answer to a missing permission.
var admissionDenial = regexp.MustCompile(`admission webhook ".*" denied the request|ValidatingAdmissionPolicy '.*' .*denied request|(exceeded|failed) quota`)

// explainRefusal reports a Deployment that admission refuses in the same way as a pod. It returns any other error as it is.
func explainRefusal(child client.Object, err error) error {
	_, isDeployment := child.(*appsv1.Deployment)
	if status, ok := errors.AsType[*apierrors.StatusError](err); ok && isDeployment && admissionDenial.MatchString(status.Error()) {
		return workload.Refusal(describe(child)+" is refused", status.Error())
	}
	return err
}

// EditedOrRefused is BeyondStatus for a Deployment, except that it also counts a change in why its pods are refused.
func EditedOrRefused(before, after client.Object) bool {
	was, is := workload.AdmissionProblem(before.(*appsv1.Deployment)), workload.AdmissionProblem(after.(*appsv1.Deployment))
	return BeyondStatus(before, after) || fmt.Sprint(was) != fmt.Sprint(is)
}
