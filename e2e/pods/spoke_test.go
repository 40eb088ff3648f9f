//go:build e2e

package pods

import (
	"context"
	"fmt"
	"slices"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/warren-operator/warren/e2e/internal/rig"
	warrenv1alpha1 "github.com/warren-operator/warren/pkg/apis/warren/v1alpha1"
)

// spoke is one registration, with the namespace that holds its workloads.
type spoke struct {
	*rig.Cluster

	name, namespace string
	// revision counts the changes to its workloads.
	revision int
}

func (s *spoke) hostname() string { return fmt.Sprintf("%s-%d.%s", s.name, s.revision, rig.Zone) }

func (s *spoke) named(name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: s.namespace, Name: name}
}

func (s *spoke) read(ctx context.Context, t require.TestingT, name string, object client.Object) {
	require.NoError(t, s.Get(ctx, client.ObjectKey{Namespace: s.namespace, Name: name}, object), s.name)
}

// connectors returns the tunnel's pods that are ready, and fails if there is none.
func (s *spoke) connectors(ctx context.Context, t require.TestingT) []corev1.Pod {
	var pods corev1.PodList
	require.NoError(t, s.List(ctx, &pods, client.InNamespace(s.namespace), client.MatchingLabels{"cfargotunnel.com/tunnel": tunnelName}))
	ready := slices.DeleteFunc(pods.Items, func(pod corev1.Pod) bool {
		return !slices.ContainsFunc(pod.Status.ContainerStatuses, func(status corev1.ContainerStatus) bool { return status.Ready })
	})
	require.NotEmpty(t, ready, "%s has no ready connector", s.name)
	return ready
}

func requireReady(t require.TestingT, object client.Object, conditions []metav1.Condition) {
	ready := meta.FindStatusCondition(conditions, warrenv1alpha1.ConditionReady)
	require.True(t, ready != nil && ready.Status == metav1.ConditionTrue && ready.ObservedGeneration == object.GetGeneration(),
		"%T %s is not ready: %v", object, client.ObjectKeyFromObject(object), conditions)
}
