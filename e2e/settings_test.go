package e2e

import (
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"

	"github.com/warren-operator/warren/e2e/internal/rig"
	"github.com/warren-operator/warren/e2e/internal/sim"
	warrenv1alpha1 "github.com/warren-operator/warren/pkg/apis/warren/v1alpha1"
)

// newStoryWith starts one replica with further flags.
func newStoryWith(t *testing.T, flags ...string) *story {
	t.Helper()
	s := openStory(t, hubServer)
	s.Flags = append(s.Flags, flags...)
	s.startReplicas("a")
	s.addNgrokAccount()
	return s
}

func TestTargetNamespacesNarrowEveryCluster(t *testing.T) {
	t.Parallel()
	s := openStory(t, hubServer)
	inside, outside := s.newSpoke("inside", eastServer), s.newSpoke("outside", eastServer)
	s.Flags = append(s.Flags, "--target-namespaces="+inside.namespace)
	s.startReplicas("a")
	outside.create(placeholderClass("vault"))

	s.hub.create(rig.KubeconfigSecret(inside.name, inside.account.Kubeconfig()))
	outside.register(outside.account.Kubeconfig())

	assert.Contains(t, outside.awaitDisconnected(warrenv1alpha1.ReasonNoNamespaces), "--target-namespaces")
	inside.expectServed()
	outside.expectAbsent(deployment("vault"))
}

func TestImagesComeFromTheMirrorAndRequestsCarryTheSuffix(t *testing.T) {
	t.Parallel()
	s := newStoryWith(t, "--image-registry=mirror.example.com:5000/k8s/", "--user-agent-suffix=team/platform",
		"--spoke-rate-limit=50", "--provider-rate-limit=50")
	east := s.join("east", eastServer)
	deployed := east.deployOneOfEach()

	for name, repository := range map[string]string{deployed.tunnel.Name: "cloudflare/cloudflared", deployed.class.Name: "pause"} {
		child := deployment(name)
		east.get(child)
		assert.Regexp(t, "^mirror.example.com:5000/k8s/"+repository+":", child.Spec.Template.Spec.Containers[0].Image)
	}
	assert.False(t, slices.ContainsFunc(slices.Concat(s.Cloudflare.Calls(), s.Ngrok.Calls()),
		func(call sim.Call) bool { return !strings.HasSuffix(call.UserAgent, " team/platform") }))
	for _, write := range slices.Concat(east.writes(), writesBy(t, s.Cluster, s.Account.User)) {
		require.Regexp(t, " team/platform$", write.UserAgent)
	}
}

func TestAFeatureCanBeTurnedOffInOneCluster(t *testing.T) {
	t.Parallel()
	east := newStory(t, "a").join("east", eastServer)
	east.editSpec(func(spec *warrenv1alpha1.MemberClusterSpec) { spec.DisabledFeatures = []string{"placeholder"} })
	east.awaitFeature("placeholder", warrenv1alpha1.FeatureDisabled)

	east.create(placeholderClass("vault"))
	east.expose("postgres")
	east.awaitSyncRounds("serviceendpoint")
	east.expectAbsent(deployment("vault"))
}

func TestCRDsAreInstalledOnlyAsAskedAndNeverDowngraded(t *testing.T) {
	t.Parallel()
	s := newStoryWith(t, "--crd-management=none")
	east := s.join("east", startServer(t))
	assert.Contains(t, east.awaitFeature("cloudflare", warrenv1alpha1.FeatureCRDMissing), tunnelCRD)
	s.terminate("a")

	s.Flags = []string{"--crd-pattern=networking.cfargotunnel.com/Tunnel*"}
	s.startReplicas("b")
	east.awaitFeature("cloudflare", warrenv1alpha1.FeatureRunning)
	east.expectAbsent(crd(agentEndpointCRD))
	tunnel := s.newTunnel("edge")
	east.create(tunnel)
	s.checkRoute(t, east.publish("shop", tunnel))

	fromRelease := func(name, version string) *apiextensionsv1.CustomResourceDefinition {
		edited := crd(name)
		east.edit(edited, func() {
			edited.Annotations = map[string]string{"warren.dev/version": version, "warren.dev/content-hash": "other"}
			edited.Spec.Versions[0].AdditionalPrinterColumns = nil
		})
		return edited
	}
	newer, older := fromRelease(tunnelCRD, "v99.0.0"), fromRelease(tunnelBindingCRD, "v0.0.0-0")
	east.await(older, func(c *assert.CollectT) { assert.NotEmpty(c, older.Spec.Versions[0].AdditionalPrinterColumns) })
	member := memberCluster(east.name)
	s.hub.await(member, func(c *assert.CollectT) { assert.Contains(c, member.Status.Features[0].Message, "v99.0.0") })
	east.get(newer)
	assert.Empty(t, newer.Spec.Versions[0].AdditionalPrinterColumns)
}

func TestSecureMetricsAndProfilesAreOnlyForThoseAllowed(t *testing.T) {
	t.Parallel()
	s := newStoryWith(t, rig.SecureMetricsFlag, "--profiling")
	replica := s.RunningReplicas()[0]
	admin := s.Account
	stranger, err := s.Cluster.NewAccount(t.Context(), "stranger")
	require.NoError(t, err)

	for _, path := range []string{"/metrics", "/debug/pprof/heap"} {
		eventually(t, func(c *assert.CollectT) {
			_, err := s.FetchSecurely(t.Context(), replica, path)
			assert.NoError(c, err)
		})
		for status, account := range map[string]rig.Account{"401": {}, "403": stranger} {
			s.Account = account
			_, err := s.FetchSecurely(t.Context(), replica, path)
			s.Account = admin
			require.ErrorContains(t, err, status)
		}
	}
}
