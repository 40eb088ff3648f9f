package e2e

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"io"
	"net/http"
	"net/netip"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	testpb "google.golang.org/grpc/interop/grpc_testing"
	"google.golang.org/grpc/status"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/cert"
	"sigs.k8s.io/controller-runtime/pkg/client"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/warren-operator/warren/e2e/internal/backend"
	"github.com/warren-operator/warren/e2e/internal/rig"
)

const (
	gatewayController = "warren.dev/gateway-controller"
	gatewayPublished  = "warren.dev/Published"
	// edgeProxy names the children of the Gateway that every fixture has.
	edgeProxy = "warren-gateway-edge"
)

// joinWholeServer registers all of an API server, where the hub may do only what
// config/rbac/spoke.yaml allows.
func (s *story) joinWholeServer(server *rig.Cluster) *spoke {
	s.t.Helper()
	ctx := s.t.Context()
	require.NoError(s.t, server.CreateNamespace(ctx, "warren-system"))
	applyFile(s.t, server, "config/rbac/spoke.yaml")
	sp := s.newSpoke("east", server)
	var err error
	sp.account, err = server.NewAccount(ctx, "limited")
	require.NoError(s.t, err)
	require.NoError(s.t, server.Bind(ctx, sp.account, "warren-spoke:warren-system"))
	s.hub.create(rig.KubeconfigSecret(sp.name, sp.account.Kubeconfig()))
	sp.awaitConnected()
	return sp
}

func applyFile(t *testing.T, server *rig.Cluster, path string) {
	t.Helper()
	manifests, err := os.ReadFile("../" + path)
	require.NoError(t, err)
	require.NoError(t, server.ApplyYAML(t.Context(), "", manifests))
}

func installGatewayAPI(t *testing.T, server *rig.Cluster) {
	t.Helper()
	require.NoError(t, server.InstallGatewayAPI(t.Context()))
	applyFile(t, server, "config/samples/gateway/class.yaml")
}

// gatewayFixture is a namespace with a Gateway named edge, whose proxy runs. In its
// manifests $A and $B stand for two free ports, and $HOME for the namespace.
type gatewayFixture struct {
	place

	a, b  netip.AddrPort
	proxy *rig.Replica
}

const webListener = "{name: web, port: $A, protocol: HTTP}"

func newGatewayFixture(t *testing.T, server *rig.Cluster, listeners ...string) *gatewayFixture {
	t.Helper()
	g := planGatewayFixture(newPlace(t, server, "site"))
	g.open(listeners...)
	return g
}

func planGatewayFixture(p place) *gatewayFixture {
	p.t.Helper()
	g := &gatewayFixture{place: p}
	for _, address := range []*netip.AddrPort{&g.a, &g.b} {
		var err error
		*address, err = fleet.ReservePort()
		require.NoError(p.t, err)
	}
	return g
}

func (g *gatewayFixture) open(listeners ...string) {
	g.t.Helper()
	g.put(g.place, "Gateway", "edge", "{gatewayClassName: warren, listeners: ["+strings.Join(listeners, ", ")+"]}")
	g.startProxy("first")
	g.awaitGateway("Programmed", "Programmed")
}

func (g *gatewayFixture) startProxy(pod string) {
	g.t.Helper()
	proxy, err := g.server.StartGatewayPod(g.t.Context(), client.ObjectKey{Namespace: g.namespace, Name: edgeProxy}, pod, "--shutdown-delay=200ms")
	require.NoError(g.t, err)
	g.proxy = proxy
	g.t.Cleanup(func() {
		assert.NoError(g.t, proxy.Kill())
		if g.t.Failed() {
			g.t.Logf("Log of proxy %s:\n%s", pod, proxy.LogTail())
		}
	})
}

// put applies an object of Gateway API.
func (g *gatewayFixture) put(where place, kind, name, spec string) {
	g.t.Helper()
	spec = strings.NewReplacer("$A", fmt.Sprint(g.a.Port()), "$B", fmt.Sprint(g.b.Port()), "$HOME", g.namespace).Replace(spec)
	manifest := fmt.Appendf(nil, "apiVersion: gateway.networking.k8s.io/v1\nkind: %s\nmetadata: {name: %s}\nspec: %s", kind, name, spec)
	require.NoError(g.t, g.server.ApplyYAML(g.t.Context(), where.namespace, manifest))
}

// route attaches a route of one rule to the Gateway. more is further fields of its spec.
func (g *gatewayFixture) route(where place, kind, name, backendRef string, more ...string) client.Object {
	g.t.Helper()
	fields := append([]string{"parentRefs: [{name: edge, namespace: $HOME}]", "rules: [{backendRefs: [{" + backendRef + "}]}]"}, more...)
	g.put(where, kind, name, "{"+strings.Join(fields, ", ")+"}")
	if kind == "GRPCRoute" {
		return &gatewayv1.GRPCRoute{ObjectMeta: named(name)}
	}
	return &gatewayv1.HTTPRoute{ObjectMeta: named(name)}
}

func (g *gatewayFixture) grant(where place, name, kind, to string) client.Object {
	g.t.Helper()
	g.put(where, "ReferenceGrant", name, "{from: [{group: gateway.networking.k8s.io, kind: "+kind+", namespace: $HOME}], to: [{"+to+"}]}")
	return &gatewayv1.ReferenceGrant{ObjectMeta: named(name)}
}

func (p place) startPod(name string) *backend.Pod {
	p.t.Helper()
	pod, err := backend.Start(name)
	require.NoError(p.t, err)
	p.t.Cleanup(pod.Close)
	return pod
}

// runBackend makes a Service, with HTTP on port 80 and gRPC on 90, and one pod of the same name.
func (p place) runBackend(name string) *backend.Pod {
	p.t.Helper()
	return p.runBackendAs(name, name)
}

// runBackendAs is runBackend with another name for the pod.
func (p place) runBackendAs(name, podName string) *backend.Pod {
	p.t.Helper()
	pod := p.startPod(podName)
	p.create(pod.Slice(p.namespace, discoveryv1.LabelServiceName, name), &corev1.Service{
		ObjectMeta: named(name),
		Spec:       corev1.ServiceSpec{Ports: []corev1.ServicePort{{Name: backend.HTTPPort, Port: 80}, {Name: backend.GRPCPort, Port: 90}}},
	})
	return pod
}

// issueCertificate stores a new certificate in a Secret, and returns client credentials that trust it.
func (p place) issueCertificate(name, hostname string) credentials.TransportCredentials {
	p.t.Helper()
	certificate, key, err := cert.GenerateSelfSignedCertKey(hostname, nil, nil)
	require.NoError(p.t, err)
	stored := &corev1.Secret{ObjectMeta: named(name), Data: map[string][]byte{corev1.TLSCertKey: certificate, corev1.TLSPrivateKeyKey: key}}
	if p.fetch(secret(name)) == nil {
		stored.Namespace = p.namespace
		require.NoError(p.t, p.server.Update(p.t.Context(), stored))
	} else {
		p.create(stored)
	}
	return trusting(p.t, certificate, hostname)
}

func trusting(t *testing.T, authority []byte, hostname string) credentials.TransportCredentials {
	t.Helper()
	roots := x509.NewCertPool()
	require.True(t, roots.AppendCertsFromPEM(authority))
	return credentials.NewTLS(&tls.Config{RootCAs: roots, ServerName: hostname})
}

// awaitGateway waits for a condition's reason, and returns its message.
func (g *gatewayFixture) awaitGateway(condition, reason string) (message string) {
	g.t.Helper()
	gateway := &gatewayv1.Gateway{ObjectMeta: named("edge")}
	g.await(gateway, func(c *assert.CollectT) {
		message = checkReason(c, gateway, gateway.Status.Conditions, condition, reason)
	})
	return message
}

// awaitRouteStatus is awaitGateway for each of Warren's entries on a route.
func (p place) awaitRouteStatus(route client.Object, condition, reason string) (message string) {
	p.t.Helper()
	p.await(route, func(c *assert.CollectT) {
		ours := slices.DeleteFunc(parentsOf(route), func(entry gatewayv1.RouteParentStatus) bool { return entry.ControllerName != gatewayController })
		require.NotEmpty(c, ours)
		for _, entry := range ours {
			message = checkReason(c, route, entry.Conditions, condition, reason)
		}
	})
	return message
}

func checkReason(c *assert.CollectT, object client.Object, conditions []metav1.Condition, kind, reason string) string {
	found := meta.FindStatusCondition(conditions, kind)
	require.NotNil(c, found, conditions)
	assert.Equal(c, reason, found.Reason, found)
	assert.Equal(c, object.GetGeneration(), found.ObservedGeneration)
	return found.Message
}

func parentsOf(route client.Object) []gatewayv1.RouteParentStatus {
	if grpc, ok := route.(*gatewayv1.GRPCRoute); ok {
		return slices.Clone(grpc.Status.Parents)
	}
	return slices.Clone(route.(*gatewayv1.HTTPRoute).Status.Parents)
}

// askHTTP returns the name of the pod that answered, or else the status code.
func askHTTP(ctx context.Context, through *http.Client, url, host string) (string, http.Header) {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return err.Error(), nil
	}
	req.Host = host
	req.Header.Set("X-Forwarded-For", "203.0.113.7")
	res, err := through.Do(req)
	if err != nil {
		return err.Error(), nil
	}
	defer res.Body.Close()
	body, err := io.ReadAll(res.Body)
	if err != nil || res.StatusCode != http.StatusOK {
		return fmt.Sprint(res.StatusCode), res.Header
	}
	return string(body), res.Header
}

func (g *gatewayFixture) ask(address netip.AddrPort, host string) string {
	answer, _ := askHTTP(g.t.Context(), http.DefaultClient, "http://"+address.String(), host)
	return answer
}

func (g *gatewayFixture) awaitHTTP(address netip.AddrPort, want string) {
	g.t.Helper()
	eventually(g.t, func(c *assert.CollectT) { assert.Equal(c, want, g.ask(address, "")) })
}

// dialGRPC speaks h2c if it is given no credentials.
func (p place) dialGRPC(address string, secure credentials.TransportCredentials) testpb.TestServiceClient {
	p.t.Helper()
	if secure == nil {
		secure = insecure.NewCredentials()
	}
	conn, err := grpc.NewClient("passthrough:///"+address, grpc.WithTransportCredentials(secure))
	require.NoError(p.t, err)
	p.t.Cleanup(func() { _ = conn.Close() })
	return testpb.NewTestServiceClient(conn)
}

// awaitGRPC waits for the name of the pod that answers, or else for the code.
func (p place) awaitGRPC(service testpb.TestServiceClient, want string) {
	p.t.Helper()
	eventually(p.t, func(c *assert.CollectT) {
		res, err := service.UnaryCall(p.t.Context(), &testpb.SimpleRequest{})
		if err != nil {
			assert.Equal(c, want, status.Code(err).String(), err)
		} else {
			assert.Equal(c, want, res.GetHostname())
		}
	})
}
