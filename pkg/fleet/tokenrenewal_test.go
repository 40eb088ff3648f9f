package fleet_test

import (
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/clientcmd"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/warren-operator/warren/e2e/testcluster"
	"github.com/warren-operator/warren/pkg/apis/warren/v1alpha1"
	"github.com/warren-operator/warren/pkg/fleet"
	"github.com/warren-operator/warren/pkg/internal/satoken"
)

// aged returns an account whose token lasts three hours, and so is due once it is an hour old.
func (f *fixture) aged(account testcluster.Account, age time.Duration) testcluster.Account {
	f.t.Helper()
	account, err := f.server.Aged(account, age, 3*time.Hour)
	require.NoError(f.t, err)
	return account
}

func (f *fixture) newAdmin() testcluster.Account {
	f.t.Helper()
	account, err := f.server.NewAdmin(f.t.Context(), "warren")
	require.NoError(f.t, err)
	return account
}

// editSecret changes the Secret of the cluster east.
func (f *fixture) editSecret(change func(*corev1.Secret)) {
	f.t.Helper()
	secret := f.secret("east", nil)
	f.update(secret, func() { change(secret) })
}

func (f *fixture) askForRenewal(lifetime string) {
	f.t.Helper()
	f.editSecret(func(s *corev1.Secret) {
		metav1.SetMetaDataAnnotation(&s.ObjectMeta, v1alpha1.RenewTokenAnnotation, lifetime)
	})
}

func (f *fixture) storedToken(t require.TestingT) string {
	secret := f.secret("east", nil)
	require.NoError(t, f.server.Get(f.t.Context(), client.ObjectKeyFromObject(secret), secret))
	config, err := clientcmd.RESTConfigFromKubeConfig(secret.Data[v1alpha1.KubeconfigKey])
	require.NoError(t, err)
	return config.BearerToken
}

// awaitRenewal waits for the condition TokenRenewal to have a reason, and a message that mentions something.
func (f *fixture) awaitRenewal(reason, mention string) {
	f.t.Helper()
	f.awaitCluster("east", func(c *assert.CollectT, member *v1alpha1.MemberCluster) {
		renewal := meta.FindStatusCondition(member.Status.Conditions, v1alpha1.ConditionTokenRenewal)
		require.NotNil(c, renewal)
		assert.Equal(c, reason, renewal.Reason)
		assert.Contains(c, renewal.Message, mention)
	})
}

func TestATokenIsRenewedWhenDueAndTheConnectionStaysOpen(t *testing.T) {
	t.Parallel()
	f, controller := newFixture(t), newRecorder(t)
	proxy, seen := f.newProxy(), sync.Map{}
	proxy.Impair(testcluster.Impairment{SpareOpen: true, Only: func(r *http.Request) bool {
		seen.Store(r.URL.Path, r.Header.Get("Authorization"))
		return false
	}})
	account := f.newAdmin().At(proxy.URL)
	f.register("east", f.aged(account, 0))
	f.askForRenewal("3h")
	r := f.startReplica(fleet.Options{}, controller.feature("records"))
	f.awaitReason("east", v1alpha1.ReasonConnected)
	f.awaitRenewal(v1alpha1.ReasonRenewalScheduled, "will be renewed at")
	spoke := r.client()

	// Nothing but the passing of time makes this token due.
	nearlyDue := f.aged(account, time.Hour-2*time.Second)
	f.editSecret(func(s *corev1.Secret) { s.Data[v1alpha1.KubeconfigKey] = nearlyDue.Kubeconfig() })

	eventually(t, func(c *assert.CollectT) {
		renewed := f.storedToken(c)
		require.NotEqual(c, nearlyDue.Token, renewed)
		require.NoError(c, spoke.Create(t.Context(), f.configMap(unique("written"))))
		sent, _ := seen.Load("/api/v1/namespaces/" + f.spokeNamespace + "/configmaps")
		assert.Equal(c, "Bearer "+renewed, sent)
	})
	f.awaitRenewal(v1alpha1.ReasonRenewalScheduled, "will be renewed at")
	assert.Same(t, spoke, r.client(), "the cluster was connected anew")
	assert.Zero(t, controller.stops.Load())
}

func TestAnotherAccountsTokenGetsAConnectionOfItsOwn(t *testing.T) {
	t.Parallel()
	f, controller := newFixture(t), newRecorder(t)
	f.register("east", f.newAdmin())
	f.startReplica(fleet.Options{}, controller.feature("records"))
	member := f.awaitReason("east", v1alpha1.ReasonConnected)
	assert.Nil(t, meta.FindStatusCondition(member.Status.Conditions, v1alpha1.ConditionTokenRenewal))

	other := f.newAdmin()
	f.editSecret(func(s *corev1.Secret) { s.Data[v1alpha1.KubeconfigKey] = other.Kubeconfig() })

	controller.awaitStop()
}

func TestARefusedRenewalIsReportedAndASuspendedClusterIsRenewedToo(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	account, err := f.server.NewAccount(t.Context(), "warren")
	require.NoError(t, err)
	role := &rbacv1.ClusterRole{
		ObjectMeta: metav1.ObjectMeta{Name: unique("reader")},
		Rules:      []rbacv1.PolicyRule{{Verbs: []string{"get", "list", "watch"}, APIGroups: []string{"*"}, Resources: []string{"*"}}},
	}
	f.create(role)
	require.NoError(t, f.server.Bind(t.Context(), account, role.Name))
	account = f.aged(account, 2*time.Hour)
	f.register("east", account)
	f.editSpec(func(spec *v1alpha1.MemberClusterSpec) { spec.Suspend = true })
	f.askForRenewal("soon")
	f.startReplica(fleet.Options{})
	f.awaitRenewal(v1alpha1.ReasonRenewalFailed, `"soon" is not a lifetime`)

	f.askForRenewal("3h")
	f.awaitRenewal(v1alpha1.ReasonRenewalFailed, `cannot create resource "serviceaccounts/token"`)
	f.awaitReason("east", v1alpha1.ReasonSuspended)
	assert.Equal(t, account.Token, f.storedToken(t))

	f.update(role, func() {
		name := account.User[strings.LastIndex(account.User, ":")+1:]
		role.Rules = append(role.Rules, rbacv1.PolicyRule{
			Verbs: []string{"create"}, APIGroups: []string{""}, Resources: []string{"serviceaccounts/token"}, ResourceNames: []string{name},
		})
	})
	f.awaitRenewal(v1alpha1.ReasonRenewalScheduled, "will be renewed at")
	assert.NotEqual(t, account.Token, f.storedToken(t))

	f.editSecret(func(s *corev1.Secret) { s.Annotations = nil })
	f.awaitCluster("east", func(c *assert.CollectT, member *v1alpha1.MemberCluster) {
		assert.Nil(c, meta.FindStatusCondition(member.Status.Conditions, v1alpha1.ConditionTokenRenewal))
	})
}

func TestATokenThatIsDueIsReportedWhileTheClusterIsAwayAndOnceItHasExpired(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	account := f.newAdmin()
	untrusted := f.aged(account, 2*time.Hour)
	untrusted.CA = nil
	f.register("east", untrusted)
	f.askForRenewal("3h")
	f.startReplica(fleet.Options{})
	f.awaitRenewal(v1alpha1.ReasonRenewalFailed, "not connected")

	// A hub that is restored from an old backup has such a token.
	expired := f.aged(account, 4*time.Hour)
	f.editSecret(func(s *corev1.Secret) { s.Data[v1alpha1.KubeconfigKey] = expired.Kubeconfig() })
	f.awaitRenewal(v1alpha1.ReasonTokenExpired, "run `warren cluster add` again")
	f.awaitReason("east", v1alpha1.ReasonUnauthorized)

	current := f.aged(account, 0)
	f.editSecret(func(s *corev1.Secret) { s.Data[v1alpha1.KubeconfigKey] = current.Kubeconfig() })
	f.awaitReason("east", v1alpha1.ReasonConnected)
	f.awaitRenewal(v1alpha1.ReasonRenewalScheduled, "will be renewed at")
}

func TestAToolThatKeepsPuttingTheOldTokenBackIsReportedBeforeThatExpires(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	inGit := f.aged(f.newAdmin(), 2*time.Hour)
	f.register("east", inGit)
	f.startReplica(fleet.Options{})
	claims, err := satoken.Parse(inGit.Token)
	require.NoError(t, err)

	// Each sync spells the lifetime differently, which spares the test the minute between two renewals.
	syncFromGit := func(lifetime string) {
		f.editSecret(func(s *corev1.Secret) {
			s.Data[v1alpha1.KubeconfigKey] = inGit.Kubeconfig()
			metav1.SetMetaDataAnnotation(&s.ObjectMeta, v1alpha1.RenewTokenAnnotation, lifetime)
		})
		eventually(t, func(c *assert.CollectT) { assert.NotEqual(c, inGit.Token, f.storedToken(c)) })
	}
	for _, lifetime := range []string{"3h", "180m"} {
		syncFromGit(lifetime)
		renewed, err := satoken.Parse(f.storedToken(t))
		require.NoError(t, err)
		f.awaitRenewal(v1alpha1.ReasonRenewalScheduled, renewed.Expires.UTC().Format(time.RFC3339))
	}
	syncFromGit("10800s")
	f.awaitRenewal(v1alpha1.ReasonRenewalFailed, claims.Expires.UTC().Format(time.RFC3339)+" and cannot be renewed: something keeps putting it back")

	// Registering the cluster anew ends the report at once.
	other := f.aged(f.newAdmin(), 0)
	f.editSecret(func(s *corev1.Secret) { s.Data[v1alpha1.KubeconfigKey] = other.Kubeconfig() })
	f.awaitRenewal(v1alpha1.ReasonRenewalScheduled, "will be renewed at")
}
