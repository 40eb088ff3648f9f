package translate

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/cert"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/warren-operator/warren/pkg/internal/failure"
	"github.com/warren-operator/warren/pkg/internal/gateway/proxy/snapshot"
)

func targetsOf(result *Result) []*snapshot.Target { return result.Snapshot.Routes[0].Targets() }

func TestNoBackendIsDialledWithoutTheClientCertificateThatTheGatewayNames(t *testing.T) {
	in := readInput(t, "testdata/backend-tls.in.yaml")
	require.NotEmpty(t, targetsOf(translateAll(in)))
	clear(in.Secrets)

	result := translateAll(in)

	assert.Empty(t, targetsOf(result))
	assert.True(t, meta.IsStatusConditionTrue(result.Conditions, "Accepted"))
	assert.Equal(t, "InvalidClientCertificateRef", meta.FindStatusCondition(result.Conditions, "ResolvedRefs").Reason)
}

func TestBackendsKeepTheirTLSWhilePoliciesCannotBeRead(t *testing.T) {
	in := readInput(t, "testdata/backend-tls.in.yaml")
	before := translateAll(in)
	in.BackendTLSPolicies, in.LastSnapshot, in.Unwatched = nil, before.Snapshot, failure.Stalled("Forbidden", "ask for more")

	after := translateAll(in)

	assert.Subset(t, targetsOf(after), targetsOf(before))
	assert.Equal(t, before.Snapshot.BackendTLSPolicies, after.Snapshot.BackendTLSPolicies)
	assert.Equal(t, "Forbidden", meta.FindStatusCondition(after.Conditions, ConditionKindsWatched).Reason)
}

func TestAPolicyWithAnOptionFailsItsBackend(t *testing.T) {
	in := readInput(t, "testdata/backend-tls.in.yaml")
	for _, policy := range in.BackendTLSPolicies {
		policy.Spec.Options = map[gatewayv1.AnnotationKey]gatewayv1.AnnotationValue{"example.com/min-version": "1.3"}
	}

	result := translateAll(in)

	assert.Empty(t, targetsOf(result))
	assert.Contains(t, render(t, result), "example.com/min-version")
}

func TestAuthoritiesAreReadAsPeopleSaveThemAndWithoutTheirKey(t *testing.T) {
	certificate, key, err := cert.GenerateSelfSignedCertKey("example.com", nil, nil)
	require.NoError(t, err)

	got, err := onlyCertificates([]byte("\ufeff" + strings.ReplaceAll(string(certificate)+string(key), "\n", "\r\n")))

	require.NoError(t, err)
	assert.Equal(t, string(certificate), got)
}

func TestAPublishedHostnameThatComesToRequireCertificatesLeadsToThatListener(t *testing.T) {
	in := readInput(t, "testdata/client-certificates.in.yaml")
	in.Existing = []Publication{{Hostname: "strict.example.com"}}

	assert.Contains(t, translateAll(in).Hosts, Host{Name: "strict.example.com", Port: 443, TLS: true})
}

func TestAListenerSetWithTooManyCertificatesHoldsUpNoOther(t *testing.T) {
	in := readInput(t, "testdata/listener-sets.in.yaml")
	secret := in.Secrets[types.NamespacedName{Namespace: "shop", Name: "shop"}]
	secret.Data[corev1.TLSCertKey] = append(secret.Data[corev1.TLSCertKey], noise(2<<20)...)

	result, _, err := Fit(in)

	require.NoError(t, err)
	assert.Len(t, result.Snapshot.Listeners, 1)
	assert.Contains(t, render(t, result), "TooManyListeners")
}
