package placeholder

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/cert"
	secretsstorev1 "sigs.k8s.io/secrets-store-csi-driver/apis/v1"

	"github.com/warren-operator/warren/pkg/internal/failure"
	"github.com/warren-operator/warren/pkg/internal/vault/status"
)

var now = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)

// healthy has been synced for an hour.
func healthy() observation {
	o := observation{
		class: classWith(nil), deployment: &appsv1.Deployment{}, since: now.Add(-time.Hour), progressing: true, synced: []string{"tls"},
		secrets: []Secret{{Name: "tls", Exists: true, digest: "first", ExpiresAt: now.AddDate(1, 0, 0)}},
		pod:     &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: "pod"}, Status: corev1.PodStatus{Phase: corev1.PodRunning}},
		mount: secretsstorev1.SecretProviderClassPodStatusStatus{Mounted: true, Objects: []secretsstorev1.SecretProviderClassObject{
			{ID: "secret/shop", Version: "1"}, {ID: "secret/only-mounted", Version: "1"},
		}},
	}
	o.class.Spec.SecretObjects = []*secretsstorev1.SecretObject{{SecretName: "tls", Data: []*secretsstorev1.SecretObjectData{{ObjectName: "shop", Key: "tls.crt"}}}}
	o.recorded, o.deployment.Annotations, o.deployment.Spec.Template.Annotations = o.syncRecord(), map[string]string{}, map[string]string{}
	return o
}

func (o *observation) statusAt(at time.Time) status.Status {
	if err := withExpiry(o.diagnose(at), o.secrets, at, defaultExpiryWarning); err != nil {
		return status.Of(err)
	}
	return o.readyStatus()
}

func (o *observation) pending() { o.pod.Status.Phase, o.mount.Mounted = corev1.PodPending, false }

func (o *observation) warn(reason string, ago time.Duration) {
	o.warnings = podWarnings{reason: {Message: "their words", LastTimestamp: metav1.NewTime(now.Add(-ago))}}
}

func (o *observation) neverSynced() {
	o.secrets[0], o.recorded, o.synced = Secret{Name: "tls"}, "", nil
}

func TestAClassReportsTheFirstThingThatIsWrong(t *testing.T) {
	for name, c := range map[string]struct {
		change          func(*observation)
		reason, mention string
	}{
		"all is well":     {func(*observation) {}, "Synced", "expires at 2031-01-01T00:00:00Z"},
		"nothing to sync": {func(o *observation) { o.secrets = nil }, "Mounted", ""},
		"no driver":       {func(o *observation) { o.pending(); o.driverMissing = true }, "DriverMissing", "install"},
		"no add-on on GKE": {func(o *observation) {
			o.pending()
			o.class.Spec.Provider, o.driverMissing = "gke", true
		}, "DriverMissing", "no CSIDriver secrets-store-gke.csi.k8s.io, so nothing can be mounted; enable GKE's Secret Manager add-on"},
		"no sync on GKE": {func(o *observation) { o.neverSynced(); o.class.Spec.Provider = "gke" }, "SecretNotSynced", "only mounts files"},
		"a quota": {func(o *observation) {
			o.pod, o.refusal = nil, failure.Stalled("PodRefused", "exceeded quota")
		}, "PodRefused", "exceeded quota"},
		"between two pods":     {func(o *observation) { o.pod = nil }, "Starting", ""},
		"no pod for long":      {func(o *observation) { o.pod, o.progressing = nil, false }, "NotMounted", "Deployment tls"},
		"a new pod":            {func(o *observation) { o.pending(); o.since = now }, "Starting", ""},
		"a slow pod":           {func(o *observation) { o.pending() }, "NotMounted", "pod pod"},
		"a refused mount":      {func(o *observation) { o.pending(); o.warn("FailedMount", 0) }, "MountFailed", "their words"},
		"an earlier refusal":   {func(o *observation) { o.warn("FailedMount", 0) }, "Synced", ""},
		"an overlong name":     {func(o *observation) { o.pending(); o.class.Name = strings.Repeat("n", 250) }, "NameTooLong", "125"},
		"just mounted":         {func(o *observation) { o.neverSynced(); o.since = now }, "Starting", ""},
		"sync is off":          {func(o *observation) { o.neverSynced() }, "SecretNotSynced", "syncSecret.enabled=true"},
		"the sync failed":      {func(o *observation) { o.neverSynced(); o.since = now; o.warn("FailedToCreateSecret", 0) }, "SecretNotSynced", "their words"},
		"a deleted Secret":     {func(o *observation) { o.secrets[0] = Secret{Name: "tls"} }, "SecretMissing", "replacing the placeholder pod"},
		"a shared Secret":      {func(o *observation) { o.secrets[0].otherClasses = []*class{classWith(nil)} }, "SecretShared", "SecretProviderClass tls"},
		"another's Secret":     {func(o *observation) { o.secrets[0].Foreign = true }, "SecretTaken", "Secret tls"},
		"a new key":            {func(o *observation) { o.secrets[0].missingKey = "ca.crt" }, "SecretStale", "ca.crt"},
		"no certificate":       {func(o *observation) { o.secrets[0].certificate = readCertificate(tlsSecret(nil)) }, "InvalidCertificate", "tls.crt"},
		"a newer mount":        {func(o *observation) { o.mount.Objects[0].Version = "2" }, "SecretStale", "enableSecretRotation"},
		"both have changed":    {func(o *observation) { o.mount.Objects[0].Version, o.secrets[0].digest = "2", "second" }, "Synced", ""},
		"an unsynced file":     {func(o *observation) { o.mount.Objects[1].Version = "2" }, "Synced", ""},
		"rotation fails":       {func(o *observation) { o.warn("MountRotationFailed", time.Minute) }, "RotationFailed", "their words"},
		"rotation once failed": {func(o *observation) { o.warn("MountRotationFailed", time.Hour) }, "Synced", ""},
		"about to expire":      {func(o *observation) { o.secrets[0].ExpiresAt = now.AddDate(0, 0, 13) }, "CertificateExpiring", "2030-01-14"},
		"expired":              {func(o *observation) { o.secrets[0].ExpiresAt = now.Add(-time.Second) }, "CertificateExpired", "2029-12-31"},
		"about to expire, and unmounted": {func(o *observation) {
			o.pending()
			o.warn("FailedMount", 0)
			o.secrets[0].ExpiresAt = now.Add(time.Hour)
		}, "MountFailed", "meanwhile the certificate in Secret tls expires"},
		"no fitting node": {func(o *observation) {
			o.pending()
			o.pod.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodScheduled, Status: corev1.ConditionFalse, Message: "0/3 nodes"}}
		}, "Unschedulable", "0/3 nodes"},
		"no image": {func(o *observation) {
			waiting := corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: "ImagePullBackOff"}}
			o.pod.Status = corev1.PodStatus{Phase: corev1.PodPending, ContainerStatuses: []corev1.ContainerStatus{{Image: "pause:0", State: waiting}}}
		}, "PodNotRunning", "pause:0"},
	} {
		t.Run(name, func(t *testing.T) {
			o := healthy()
			c.change(&o)
			got := o.statusAt(now)
			assert.Equal(t, c.reason, got.Reason, got.Message)
			assert.Contains(t, got.Message, c.mention)
			assert.Equal(t, c.reason != "Synced" && c.reason != "Mounted" && c.reason != "Starting", got.Failing())
		})
	}
}

func TestAMountMayCatchUpOnceWithASecretThatWasRenewedFirst(t *testing.T) {
	o := healthy()
	reconcile := func(secret, version string) string {
		o.secrets[0].digest, o.mount.Objects[0].Version = secret, version
		reason := o.statusAt(now).Reason
		o.recorded = o.syncRecord()
		assert.Equal(t, o.recorded, o.syncRecord(), "a second reconcile would write again")
		return reason
	}

	assert.Equal(t, "Synced", reconcile("second", "1"))
	assert.Equal(t, "Synced", reconcile("second", "2"))
	assert.Equal(t, "SecretStale", reconcile("second", "3"))
	assert.Equal(t, "Synced", reconcile("third", "3"))
	assert.Equal(t, "SecretStale", reconcile("third", "4"), "a Secret that only caught up is not ahead")
}

func TestASecretsDigestCannotBeTestedWithoutItsUID(t *testing.T) {
	asked := &secretsstorev1.SecretObject{Data: []*secretsstorev1.SecretObjectData{{Key: "pin"}, nil, {Key: "added"}}}
	secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{UID: "one", Labels: map[string]string{DriverLabel: "true"}}, Data: map[string][]byte{"pin": []byte("1234")}}
	first := describeSecret("pin", asked, secret)
	secret.UID = "two"

	assert.NotEqual(t, first.digest, describeSecret("pin", asked, secret).digest)
	assert.Equal(t, "added", first.missingKey)
	assert.Empty(t, first.certificate.defect)
}

func TestNothingIsLearnedFromSomeoneElsesSecret(t *testing.T) {
	certificate, _, err := cert.GenerateSelfSignedCertKey("example.com", nil, nil)
	require.NoError(t, err)
	theirs := &corev1.Secret{Data: map[string][]byte{corev1.TLSCertKey: certificate}}

	assert.Equal(t, Secret{Name: "theirs", Exists: true, Foreign: true}, describeSecret("theirs", &secretsstorev1.SecretObject{}, theirs))
}

func TestAMistypedNoticeDoesNotSilenceTheWarning(t *testing.T) {
	o, err := optionsOf(classWith(map[string]string{"expiry-warning": "30d"}), defaultOptions)

	require.Error(t, err)
	assert.Equal(t, defaultExpiryWarning, o.expiryWarning)
}
