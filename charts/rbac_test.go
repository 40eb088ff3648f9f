//go:build e2e

package charts

import (
	"os"
	"regexp"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// access returns the accounts, roles and bindings, less their labels.
func access(all manifests) map[string]unstructured.Unstructured {
	found := map[string]unstructured.Unstructured{}
	for _, object := range all {
		if object.GetKind() == rbacv1.ServiceAccountKind || object.GroupVersionKind().Group == rbacv1.GroupName {
			object.SetLabels(nil)
			found[identify(object)] = object
		}
	}
	return found
}

// The charts and the command line each turn the same table into roles, and config/rbac is the latter's.
func TestChartsGrantWhatTheCommandLineDoes(t *testing.T) {
	webhookName := regexp.MustCompile(`warren-webhook-[0-9a-f]+`)
	for file, args := range map[string][]string{
		"hub.yaml":            {hub},
		"spoke.yaml":          {spoke},
		"spoke-narrowed.yaml": {spoke, "--set=namespaces={default},crds.managedByHub=false"},
	} {
		t.Run(file, func(t *testing.T) {
			want, err := os.ReadFile("../config/rbac/" + file)
			require.NoError(t, err)
			rendered := webhookName.ReplaceAll(output(t, template(t, args[0], args[1:]...)), []byte("warren-webhook"))
			assert.Equal(t, access(parse(t, want)), access(parse(t, rendered)))
		})
	}
}

// verbsOn returns what the roles of one kind allow on a resource, by namespace.
func verbsOn(t *testing.T, all manifests, kind, resource string) map[string][]string {
	t.Helper()
	verbs := map[string][]string{}
	for _, role := range ofKind[rbacv1.Role](t, all, kind) {
		for _, rule := range role.Rules {
			if slices.Contains(rule.Resources, resource) {
				verbs[role.Namespace] = append(verbs[role.Namespace], rule.Verbs...)
			}
		}
	}
	return verbs
}

func TestWhatIsTurnedOffIsNotGranted(t *testing.T) {
	bare := render(t, hub, "--set=webhooks.enabled=false,metrics.secure=false,crds.management=none")
	assert.Empty(t, verbsOn(t, bare, "ClusterRole", "tokenreviews"))
	assert.Empty(t, verbsOn(t, bare, "ClusterRole", "validatingwebhookconfigurations"))
	assert.Equal(t, map[string][]string{"": {"get"}}, verbsOn(t, bare, "ClusterRole", "customresourcedefinitions"))
	// The writes keep a spoke's own ngrok key through the release delay, which no value turns off.
	assert.Equal(t, map[string][]string{"warren-system": {"get", "list", "watch", "create", "update", "delete"}}, verbsOn(t, bare, "Role", "secrets"))

	ngrok := render(t, spoke, "--set=features={ngrok}")
	assert.NotEmpty(t, verbsOn(t, ngrok, "ClusterRole", "agentendpoints"))
	for _, others := range []string{"tunnels", "secretproviderclasses", "httproutes"} {
		assert.Empty(t, verbsOn(t, ngrok, "ClusterRole", others), others)
	}
	placeholder := render(t, spoke, "--set=features={placeholder}")
	assert.NotEmpty(t, verbsOn(t, placeholder, "ClusterRole", "secretproviderclasses"))
	for _, others := range []string{"agentendpoints", "roles", "services"} {
		assert.Empty(t, verbsOn(t, placeholder, "ClusterRole", others), others)
	}
}

func TestASpokeLetsTheHubRenewOnlyItsOwnTokenAndOnlyIfAsked(t *testing.T) {
	assert.Empty(t, verbsOn(t, render(t, spoke), "Role", "serviceaccounts/token"))

	all := render(t, spoke, "--set=renewToken=true")
	assert.Empty(t, verbsOn(t, all, "ClusterRole", "serviceaccounts/token"))
	roles := ofKind[rbacv1.Role](t, all, "Role")
	require.Len(t, roles, 1)
	assert.Equal(t, "warren-system", roles[0].Namespace)
	assert.Equal(t, []rbacv1.PolicyRule{{
		Verbs: []string{"create"}, APIGroups: []string{""}, Resources: []string{"serviceaccounts/token"}, ResourceNames: []string{"warren-spoke"},
	}}, roles[0].Rules)
}

func TestDiscoveryReadsSecretsInItsNamespacesAlone(t *testing.T) {
	all := render(t, hub, everything)
	verbs := verbsOn(t, all, "Role", "secrets")
	delete(verbs, "warren-system")
	assert.Equal(t, map[string][]string{"argocd": {"list", "watch"}, "capi": {"list", "watch"}}, verbs)
	assert.Empty(t, verbsOn(t, all, "ClusterRole", "secrets"))
}
