package e2e

import (
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	rbacv1 "k8s.io/api/rbac/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	ngrokv1 "github.com/warren-operator/warren/pkg/apis/ngrok/v1"
	ngrokv1alpha1 "github.com/warren-operator/warren/pkg/apis/ngrok/v1alpha1"
	warrenv1alpha1 "github.com/warren-operator/warren/pkg/apis/warren/v1alpha1"
)

const policyCRD = "trafficpolicies.ngrok.com"

func v1Policy(name, policy string) *ngrokv1.TrafficPolicy {
	return &ngrokv1.TrafficPolicy{ObjectMeta: named(name), Spec: ngrokv1.TrafficPolicySpec{Policy: rawJSON(policy)}}
}

func endpointWithPolicy(name, policy string) *ngrokv1alpha1.CloudEndpoint {
	return &ngrokv1alpha1.CloudEndpoint{ObjectMeta: named(name), Spec: ngrokv1alpha1.CloudEndpointSpec{
		URL: "https://" + name + ".internal", TrafficPolicy: &ngrokv1alpha1.CloudTrafficPolicy{TargetRef: &ngrokv1alpha1.ObjectRef{Name: policy}},
	}}
}

// awaitCloudPolicy waits until the policy of the only cloud endpoint has some text.
func (s *story) awaitCloudPolicy(text string) {
	s.t.Helper()
	eventually(s.t, func(c *assert.CollectT) {
		online := s.cloudEndpoints()
		require.Len(c, online, 1)
		assert.Contains(c, online[0].TrafficPolicy, text)
	})
}

func TestATrafficPolicyIsServedOnceTheSpokeHasItsCRDAndPermissions(t *testing.T) {
	t.Parallel()
	s, server := newStoryWith(t, noSync), startServer(t)
	require.NoError(t, installSpokeCRDs(t.Context(), server))
	require.NoError(t, server.Delete(t.Context(), &apiextensionsv1.CustomResourceDefinition{ObjectMeta: named(policyCRD)}))
	require.NoError(t, server.CreateNamespace(t.Context(), "warren-system"))
	applyFile(t, server, "config/rbac/spoke.yaml")
	east, role := s.newSpoke("east", server), &rbacv1.ClusterRole{}
	require.NoError(t, server.Get(t.Context(), client.ObjectKey{Name: "warren-spoke:warren-system"}, role))
	allRules := role.Rules
	allowAllBut := func(denied func(rbacv1.PolicyRule) bool) {
		role.Rules = slices.DeleteFunc(slices.Clone(allRules), denied)
		require.NoError(t, server.Update(t.Context(), role))
	}
	inNewGroup := func(rule rbacv1.PolicyRule) bool { return slices.Contains(rule.APIGroups, "ngrok.com") }
	awaitRunning := func(mention string) {
		t.Helper()
		eventually(t, func(c *assert.CollectT) {
			assert.Contains(c, east.awaitFeature("ngrok", warrenv1alpha1.FeatureRunning), mention)
		})
	}
	saying := func(word string) string { return strings.Replace(answer, "hello", word, 1) }

	t.Log("The hub may not install the CRD.")
	allowAllBut(func(rule rbacv1.PolicyRule) bool {
		return inNewGroup(rule) || slices.Contains(rule.Resources, "customresourcedefinitions") && !slices.Contains(rule.Verbs, "list")
	})
	var err error
	east.account, err = server.NewAccount(t.Context(), "limited")
	require.NoError(t, err)
	require.NoError(t, server.Bind(t.Context(), east.account, role.Name))
	east.register(east.account.Kubeconfig())
	awaitRunning("installing CRD " + policyCRD)
	older, shop := trafficPolicy("greeting", saying("first")), endpointWithPolicy("shop", "greeting")
	east.create(shop)
	assert.Contains(t, east.awaitVerdict(shop, "TrafficPolicyError"), "permissions for "+policyCRD)
	status, err := fleet.RunWarren(t.Context(), s.Cluster.KubeconfigPath, "status", "--namespace="+s.hub.namespace)
	require.NoError(t, err)
	assert.Contains(t, status.Stdout, "TrafficPolicyError", "the command reads the other kinds")
	east.create(older)
	s.awaitCloudPolicy("first")

	t.Log("The CRD is another operator's, and the hub's role is from before the kind existed.")
	installAsNgrokOperator(t, server, "ngrok.com_trafficpolicies")
	awaitRunning("the feature runs without that kind")
	current := v1Policy("greeting", saying("third"))
	east.create(current)
	east.edit(older, func() { older.Spec.Policy = rawJSON(saying("second")) })
	s.awaitCloudPolicy("second")

	t.Log("With its permissions, a TrafficPolicy comes before an NgrokTrafficPolicy of the same name.")
	allowAllBut(func(rbacv1.PolicyRule) bool { return false })
	s.awaitCloudPolicy("third")
	east.awaitVerdict(current, "")
	east.edit(current, func() { current.Spec.Policy = rawJSON(`{"inbound": []}`) })
	east.awaitVerdict(current, "LegacyPolicyFormat")
	assert.Contains(t, east.awaitVerdict(shop, "TrafficPolicyError"), "TrafficPolicy greeting")
	s.awaitCloudPolicy("third")
	east.remove(current)
	s.awaitCloudPolicy("second")
}
