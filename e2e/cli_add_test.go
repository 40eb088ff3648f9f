package e2e

import (
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/warren-operator/warren/e2e/internal/rig"
	warrenv1alpha1 "github.com/warren-operator/warren/pkg/apis/warren/v1alpha1"
)

func TestClusterAddGrantsEnoughForEveryController(t *testing.T) {
	t.Parallel()
	for name, namespaceScoped := range map[string]bool{"in one namespace": true, "cluster-wide": false} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			server := startServer(t)
			require.NoError(t, server.ApplyYAML(t.Context(), "", rig.SecretProviderClassCRD))
			s := newStory(t, "a")
			sp := s.newSpoke("east", server)

			args := []string{"cluster", "add", sp.name, "--context", server.Name}
			elsewhere := http.StatusOK
			if namespaceScoped {
				args, elsewhere = addArgs(sp), http.StatusForbidden
			}
			added := s.terminal(server).succeed(args...)
			assert.Contains(t, added.Stdout, "east is ready")
			assert.Contains(t, added.Stderr, "loopback")

			deployed := sp.deployOneOfEach()
			s.expectAtProviders(deployed)
			sp.expectRestored(deployment(deployed.tunnel.Name))
			sp.remove(deployed.binding, deployed.service, deployed.class)
			sp.remove(deployed.tunnel)
			assert.Empty(t, s.tunnelNames())
			assert.Empty(t, s.reservedURLs())

			writes, err := server.Writes()
			require.NoError(t, err)
			for _, write := range writes {
				if strings.HasPrefix(write.User.Username, "system:serviceaccount:warren-system:") {
					assert.NotEqualValues(t, http.StatusForbidden, write.ResponseStatus.Code, "%s %s", write.Verb, write.RequestURI)
				}
			}
			assert.EqualValues(t, elsewhere, answerTo(t, sp.storedAccount(), secretsOf("default")))
			assert.EqualValues(t, http.StatusForbidden, answerTo(t, sp.storedAccount(), "/api/v1/nodes"))
		})
	}
}

func TestClusterAddDeclaresTheNamespacesBeforeTheCredential(t *testing.T) {
	t.Parallel()
	s := newStory(t, "a")
	s.terminal().add(s.newSpoke("east", eastServer))

	var written []string
	for _, write := range writesBy(t, s.Cluster, s.Cluster.Admin().User) {
		if write.ObjectRef.Namespace == s.Namespace && write.ObjectRef.Name == "east" && !strings.Contains(write.RequestURI, "dryRun=All") {
			written = append(written, write.ObjectRef.Resource)
		}
	}
	assert.Equal(t, []string{"memberclusters", "secrets"}, written)
}

func TestClusterAddAgainRotatesTheCredentialAndKeepsSettings(t *testing.T) {
	t.Parallel()
	s := newStory(t, "a")
	u, sp := s.terminal(), s.newSpoke("east", eastServer)
	proxy := sp.newProxy("/gateway")
	u.add(sp, "--server", proxy.URL, "--label", "env=prod,tier=1", "--cluster-domain", "east.local", "--disable-features", "ngrok")
	first, member := sp.storedAccount(), memberCluster(sp.name)
	s.hub.get(member)
	readySince := meta.FindStatusCondition(member.Status.Conditions, warrenv1alpha1.ConditionReady).LastTransitionTime

	u.succeed("cluster", "add", sp.name, "--context", "east", "--label", "tier-", "--label", "team=shop")

	second, member := sp.storedAccount(), memberCluster(sp.name)
	assert.Equal(t, proxy.URL, second.Server)
	s.hub.get(member)
	assert.Equal(t, map[string]string{"env": "prod", "team": "shop"}, member.Labels)
	assert.Equal(t, warrenv1alpha1.MemberClusterSpec{
		Namespaces: []string{sp.namespace}, ClusterDomain: "east.local", DisabledFeatures: []string{"ngrok"},
	}, member.Spec)
	awaitRevoked(t, first)
	sp.expectServed()
	s.hub.get(member)
	assert.Equal(t, readySince, meta.FindStatusCondition(member.Status.Conditions, warrenv1alpha1.ConditionReady).LastTransitionTime)
	assert.EqualValues(t, http.StatusForbidden, answerTo(t, second, "/apis/ngrok.k8s.ngrok.com/v1alpha1/namespaces/"+sp.namespace+"/cloudendpoints"))
}

func TestClusterAddRevokesNothingUntilTheHubUsesTheNewCredential(t *testing.T) {
	t.Parallel()
	s := newStory(t, "a")
	u, sp := s.terminal(), s.newSpoke("east", eastServer)
	proxy := sp.newProxy("")
	u.add(sp)
	first := sp.storedAccount()

	// The status still says Ready, of the first credential.
	proxy.Hang()
	assert.Contains(t, u.fail(addArgs(sp, "--server", proxy.URL, "--timeout", "1s")...), "has not connected")
	assert.Equal(t, first, sp.storedAccount())
	assert.Len(t, sp.tokenSecrets(), 1)

	proxy.Resume()
	sp.awaitConnected()
	assert.Contains(t, u.add(sp, "--wait=false").Stderr, "stays valid")
	assert.Len(t, sp.tokenSecrets(), 2)

	u.add(sp)
	assert.Len(t, sp.tokenSecrets(), 1)
	awaitRevoked(t, first)
	sp.expectServed()
}

func TestClusterAddRevokesACredentialThatCameFromAnotherHub(t *testing.T) {
	t.Parallel()
	former, next := newStory(t, "a"), newStory(t, "b")
	sp := former.newSpoke("east", eastServer)
	former.terminal().add(sp)
	former.terminate("a")
	sp.remove(hubOwnershipLease())
	member, copied, replaced := memberCluster(sp.name), secret(sp.name), sp.tokenSecrets()[0].Name
	former.hub.get(member)
	former.hub.get(copied)
	member.ResourceVersion, copied.ResourceVersion = "", ""
	next.hub.create(member, copied)

	next.terminal().add(sp)

	secrets := sp.tokenSecrets()
	require.Len(t, secrets, 1)
	assert.NotEqual(t, replaced, secrets[0].Name)
	sp.expectServed()
}

func TestClusterAddPutsBackAKubeconfigThatWorked(t *testing.T) {
	t.Parallel()
	s := newStory(t, "a")
	u, sp := s.terminal(), s.newSpoke("east", eastServer)
	u.add(sp)
	working := sp.storedAccount()

	complaint := u.fail(addArgs(sp, "--tls-server-name", "wrong.example.com", "--disable-features", "placeholder")...)

	assert.Contains(t, complaint, "wrong.example.com")
	assert.Equal(t, working, sp.storedAccount())
	sp.expectServed()

	// Being suspended is no proof that a new kubeconfig works.
	sp.editSpec(func(spec *warrenv1alpha1.MemberClusterSpec) { spec.Suspend = true })
	sp.awaitDisconnected(warrenv1alpha1.ReasonSuspended)
	u.fail(addArgs(sp, "--tls-server-name", "wrong.example.com")...)
	assert.Equal(t, working, sp.storedAccount())
	u.add(sp)
}

func TestClusterAddAgainWithdrawsNamespacesThatWereDropped(t *testing.T) {
	t.Parallel()
	s := newStory(t, "a")
	u, sp, dropped := s.terminal(), s.newSpoke("east", eastServer), newPlace(t, eastServer, "dropped")
	u.add(sp, "--namespaces", dropped.namespace)
	dropped.expectServed()

	u.add(sp)

	sp.expectServed()
	dropped.expectAbsent(hubOwnershipLease())
	eventually(t, func(c *assert.CollectT) {
		assert.EqualValues(c, http.StatusForbidden, answerTo(t, sp.storedAccount(), secretsOf(dropped.namespace)))
	})
}

func TestClusterAddTakesOneServerTwiceIfNamespacesAreDisjoint(t *testing.T) {
	t.Parallel()
	s := newStory(t, "a")
	u, shop, blog := s.terminal(), s.newSpoke("shop", eastServer), s.newSpoke("blog", eastServer)
	u.add(shop)

	assert.Contains(t, u.fail(addArgs(blog, "--namespaces", shop.namespace)...), "disjoint")
	u.add(blog)

	shop.expectServed()
	blog.expectServed()
	shop.get(hubOwnershipLease())
	eventually(t, func(c *assert.CollectT) {
		assert.EqualValues(c, http.StatusForbidden, answerTo(t, blog.storedAccount(), secretsOf(shop.namespace)))
	})
}

func TestClusterAddServesTheHubItselfOnlyWhenTold(t *testing.T) {
	t.Parallel()
	s := newStory(t, "a")
	u, sp := s.terminal(), s.newSpoke("home", s.Cluster)

	assert.Contains(t, u.fail(addArgs(sp)...), "--self")
	u.succeed("cluster", "add", sp.name, "--self", "--namespaces", sp.namespace)
	assert.Equal(t, s.Account.Server, sp.storedAccount().Server)

	pod := usersDeployment("a").Spec.Template.Spec
	s.hub.create(&corev1.ServiceAccount{ObjectMeta: named("default")}, &corev1.Pod{ObjectMeta: named("a"), Spec: pod})
	planned := u.succeed("cluster", "add", sp.name, "--self", "--dry-run", "-o", "yaml")
	assert.Contains(t, planned.Stdout, "server: https://kubernetes.default.svc")
	assert.Empty(t, planned.Stderr)
}

func TestClusterAddDryRunWritesNothing(t *testing.T) {
	t.Parallel()
	s := newStory(t, "a")
	u, sp := s.terminal(), s.newSpoke("east", eastServer)
	u.add(sp)
	hubUser, err := s.Cluster.NewAdmin(t.Context(), "user")
	require.NoError(t, err)
	s.keepSecret(hubUser.Token)
	as := []string{"--hub-token", hubUser.Token, "--token", sp.account.Token, "--label", "env=next"}

	summary := u.add(sp, slices.Concat(as, []string{"--dry-run"})...)
	manifests := u.add(sp, slices.Concat(as, []string{"--dry-run=client", "-o", "yaml"})...)

	assert.Contains(t, summary.Stdout, "MemberCluster "+s.Namespace+"/east")
	var kinds []string
	for document := range strings.SplitSeq(strings.TrimPrefix(manifests.Stdout, "---\n"), "---\n") {
		var object metav1.PartialObjectMetadata
		require.NoError(t, yaml.Unmarshal([]byte(document), &object))
		kinds = append(kinds, object.Kind)
	}
	assert.Equal(t, []string{"ServiceAccount", "ClusterRole", "ClusterRoleBinding", "Role", "RoleBinding", "Role", "RoleBinding", "MemberCluster", "Secret"}, kinds)
	assert.Contains(t, manifests.Stdout, "token: REDACTED")
	assert.Empty(t, writesBy(t, s.Cluster, hubUser.User))
	assert.Empty(t, sp.writes())
}

// tokenSecrets returns the Secrets in the spoke on which the hub's credentials depend.
func (sp *spoke) tokenSecrets() []corev1.Secret {
	sp.t.Helper()
	const label = "warren.dev/registration"
	var roles rbacv1.RoleList
	require.NoError(sp.t, sp.server.List(sp.t.Context(), &roles, client.InNamespace(sp.namespace)))
	require.Len(sp.t, roles.Items, 1)
	var secrets corev1.SecretList
	require.NoError(sp.t, sp.server.List(sp.t.Context(), &secrets, client.MatchingLabels{label: roles.Items[0].Labels[label]}))
	return secrets.Items
}

func hubOwnershipLease() *coordinationv1.Lease {
	return &coordinationv1.Lease{ObjectMeta: named("warren-hub")}
}
