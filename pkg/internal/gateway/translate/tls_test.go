package translate

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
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

	assert.Equal(t, targetsOf(before), targetsOf(after), "a backend whose policy could not be used is still not dialled")
	assert.Equal(t, before.Snapshot.BackendTLSPolicies, after.Snapshot.BackendTLSPolicies)
	assert.Equal(t, "Forbidden", meta.FindStatusCondition(after.Conditions, ConditionKindsWatched).Reason)
}

func TestWhilePoliciesCannotBeReadANewBackendIsDialledOnlyIfNoneWasEverSeen(t *testing.T) {
	in := readInput(t, "testdata/backend-tls.in.yaml")
	in.BackendTLSPolicies, in.LastSnapshot = nil, &snapshot.Snapshot{}
	assert.NotEmpty(t, targetsOf(translateAll(in)))

	in.Routes[0].Status.Parents = []gatewayv1.RouteParentStatus{{ControllerName: ControllerName, Conditions: []metav1.Condition{{Reason: reasonBadBackendTLS}}}}
	result := translateAll(in)

	assert.Empty(t, targetsOf(result))
	assert.Equal(t, reasonBadBackendTLS, meta.FindStatusCondition(result.Routes[0].Parents[0].Conditions, "ResolvedRefs").Reason)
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

func TestAWildcardIsNoWayAroundClientCertificates(t *testing.T) {
	in := readInput(t, "testdata/client-certificates.in.yaml")
	route := in.Routes[0].Object.(*gatewayv1.HTTPRoute)
	route.Spec.Hostnames = []gatewayv1.Hostname{"*.example.com", "*.example.net"}
	in.Routes[0] = NewRoute(route)

	result := translateAll(in)

	assert.Equal(t, []Host{{Name: "*.example.net", Port: 80}, {Name: "lax.example.com", Port: 8443, TLS: true}}, result.Hosts)
	assert.Equal(t, "ClientCertificateRequired", meta.FindStatusCondition(result.Routes[0].Parents[0].Conditions, ConditionPublished).Reason)
}

func TestAListenerSetTakesNoHostnameThroughTheTunnelFromAListenerThatIsClosedToIt(t *testing.T) {
	for from, port := range map[gatewayv1.FromNamespaces]int32{gatewayv1.NamespacesFromSame: 80, gatewayv1.NamespacesFromAll: 443} {
		in := readInput(t, "testdata/listener-sets.in.yaml")
		in.Gateway.Spec.Infrastructure = &gatewayv1.GatewayInfrastructure{ParametersRef: &gatewayv1.LocalParametersReference{Kind: "ConfigMap", Name: "settings"}}
		in.Parameters = &corev1.ConfigMap{Data: map[string]string{"ngrok": "true"}}
		in.Gateway.Spec.Listeners[0].AllowedRoutes.Namespaces.From = &from
		in.ListenerSets[0].Spec.Listeners[0].Hostname = in.Gateway.Spec.Listeners[0].Hostname
		own := &gatewayv1.HTTPRoute{ObjectMeta: in.Gateway.ObjectMeta}
		own.Spec.ParentRefs = []gatewayv1.ParentReference{{Name: "edge"}}
		in.Routes = append(in.Routes, NewRoute(own))

		assert.Equal(t, []Host{{Name: "www.example.com", Port: port, TLS: port == 443}}, translateAll(in).Hosts, from)
	}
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
