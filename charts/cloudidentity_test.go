//go:build e2e

package charts

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
)

func TestTheHubTakesAWorkloadIdentityAndRestartsWhenThatChanges(t *testing.T) {
	values := func(client string) []string {
		return []string{
			`--set-string=serviceAccountAnnotations.azure\.workload\.identity/client-id=` + client,
			`--set-string=serviceAccountLabels.team=platform,podLabels.azure\.workload\.identity/use=true,podAnnotations.team=platform`,
		}
	}
	account, pod := theOne[corev1.ServiceAccount](t, render(t, hub, values("first")...), "ServiceAccount"), hubPod(t, values("first")...)

	assert.Equal(t, "first", account.Annotations["azure.workload.identity/client-id"])
	assert.Subset(t, account.Labels, map[string]string{"team": "platform", "app.kubernetes.io/name": "warren"})
	assert.Equal(t, "true", pod.Labels["azure.workload.identity/use"])
	assert.Equal(t, "platform", pod.Annotations["team"])
	assert.NotEqual(t, pod.Annotations, hubPod(t, values("second")...).Annotations)
	assert.Empty(t, hubPod(t).Annotations)
}

func TestASpokeBindsItsRolesToACloudIdentity(t *testing.T) {
	all := render(t, spoke, "--set=namespaces={shop},extraSubjects[0].kind=User,extraSubjects[0].name=warren@example.com")
	identity := rbacv1.Subject{APIGroup: rbacv1.GroupName, Kind: rbacv1.UserKind, Name: "warren@example.com"}
	for _, kind := range []string{"RoleBinding", "ClusterRoleBinding"} {
		bindings := ofKind[rbacv1.RoleBinding](t, all, kind)
		require.NotEmpty(t, bindings)
		for _, binding := range bindings {
			assert.Contains(t, binding.Subjects, identity)
		}
	}
}
