package e2e

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

func TestPlaceholdersAreCreatedRepairedAndDeleted(t *testing.T) {
	t.Parallel()
	s := newStory(t, "a", "b")
	for _, sp := range s.joinTwoSpokes() {
		class, placeholder := placeholderClass("vault"), deployment("vault")
		sp.create(class)

		sp.awaitPresent(placeholder)
		assert.True(t, metav1.IsControlledBy(placeholder, class))
		assert.Equal(t, new(int32(1)), placeholder.Spec.Replicas)
		expectMounts(t, placeholder.Spec.Template.Spec, class.Name)
		sp.expectRestricted(placeholder.Spec.Template.Spec)

		wanted := placeholder.Spec.DeepCopy()
		sp.edit(placeholder, func() {
			placeholder.Spec.Replicas = new(int32(0))
			placeholder.Spec.Template.Spec.Containers[0].Image = "example.com/other:1"
		})
		sp.await(placeholder, func(c *assert.CollectT) { assert.Equal(c, *wanted, placeholder.Spec) })
		sp.edit(placeholder, func() {
			placeholder.Spec.Paused, placeholder.Spec.Template.Spec.PriorityClassName = true, "system-cluster-critical"
		})
		eventually(t, func(c *assert.CollectT) { assert.Equal(c, *wanted, reread(c, sp.place, placeholder).Spec) })
		sp.expectRestored(placeholder)

		sp.edit(class, func() { delete(class.Annotations, placeholderAnnotation) })
		sp.awaitGone(placeholder)
		sp.edit(class, func() { metav1.SetMetaDataAnnotation(&class.ObjectMeta, placeholderAnnotation, "true") })
		sp.awaitPresent(placeholder)

		sp.remove(class)
		sp.awaitGone(placeholder)
	}
}

func expectMounts(t *testing.T, pod corev1.PodSpec, class string) {
	t.Helper()
	require.Len(t, pod.Volumes, 1)
	assert.Equal(t, &corev1.CSIVolumeSource{
		Driver:           "secrets-store.csi.k8s.io",
		ReadOnly:         new(true),
		VolumeAttributes: map[string]string{"secretProviderClass": class},
	}, pod.Volumes[0].CSI)
	require.Len(t, pod.Containers, 1)
	require.Len(t, pod.Containers[0].VolumeMounts, 1)
	assert.Equal(t, pod.Volumes[0].Name, pod.Containers[0].VolumeMounts[0].Name)
}

// expectRestricted asks the API server whether the pod meets the strictest Pod Security Standard.
func (p place) expectRestricted(pod corev1.PodSpec) {
	p.t.Helper()
	namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{
		Name:   unique("restricted"),
		Labels: map[string]string{"pod-security.kubernetes.io/enforce": "restricted"},
	}}
	require.NoError(p.t, p.server.Create(p.t.Context(), namespace))
	strict := place{t: p.t, server: p.server, namespace: namespace.Name}
	strict.create(&corev1.ServiceAccount{ObjectMeta: named("default")})
	trial := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: strict.namespace, Name: "trial"}, Spec: pod}
	require.NoError(p.t, p.server.Create(p.t.Context(), trial, client.DryRunAll))
}

func TestSomeoneElsesDeploymentIsNotMadeAPlaceholder(t *testing.T) {
	t.Parallel()
	s := newStory(t, "a")
	east := s.join("east", eastServer)
	theirs, class := usersDeployment("vault"), placeholderClass("vault")

	east.create(theirs, class)

	// A SecretProviderClass has no conditions, so the report is an event.
	eventually(t, func(c *assert.CollectT) {
		var warnings corev1.EventList
		require.NoError(c, east.server.List(t.Context(), &warnings, client.InNamespace(east.namespace),
			client.MatchingFields{"involvedObject.uid": string(class.UID), "type": corev1.EventTypeWarning}))
		require.NotEmpty(c, warnings.Items)
		assert.Contains(c, warnings.Items[0].Message, "Deployment")
	})
	east.remove(class)
	east.expectServed()
	east.expectUntouched(theirs)
}
