package ingress

import (
	"cmp"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	"github.com/go-logr/logr"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/warren-operator/warren/pkg/internal/annotations"
	"github.com/warren-operator/warren/pkg/internal/gateway/proxy/router"
	"github.com/warren-operator/warren/pkg/internal/gateway/proxy/snapshot"
)

// connector is the peer address of requests that come through the tunnel.
const connector = "10.0.0.9:1"

// fixture translates Ingresses, and serves them with the real router and backends on loopback.
type fixture struct {
	Input

	t      testing.TB
	pools  map[string]*router.Pool
	router *router.Router
	peer   string
	// cloudflare is set if the tunnel is Cloudflare's, and not ngrok's.
	cloudflare bool
}

func newFixture(tb testing.TB, services ...string) *fixture {
	tb.Helper()
	f := &fixture{t: tb, pools: map[string]*router.Pool{}, router: router.New(logr.Discard(), prometheus.NewRegistry(), nil), peer: "192.0.2.1:1"}
	f.Services, f.Secrets = map[types.NamespacedName]*corev1.Service{}, map[types.NamespacedName]*corev1.Secret{}
	f.router.AllowLoopback()
	f.pool(snapshot.Source{Service: "tunnel"}).Set([]string{connector})
	for _, name := range services {
		f.endpoint(name, httptest.NewServer(echo(name)))
	}
	return f
}

// echo answers with its Service's name and the URI, and returns the request's headers with the prefix Got-.
func echo(name string) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		for key, values := range r.Header {
			w.Header()["Got-"+key] = values
		}
		w.Header().Set("Server", fmt.Sprint(r.Context().Value(http.LocalAddrContextKey)))
		w.Header().Set("Got", r.Method+" "+r.Host+" "+r.Proto)
		_, _ = io.WriteString(w, name+" "+r.RequestURI)
	}
}

func (f *fixture) pool(source snapshot.Source) *router.Pool {
	f.pools[source.Service] = cmp.Or(f.pools[source.Service], &router.Pool{})
	return f.pools[source.Service]
}

func (f *fixture) endpoint(service string, server *httptest.Server) {
	f.t.Cleanup(server.Close)
	pool := f.pool(snapshot.Source{Service: service})
	pool.Set(append(pool.Addresses(), server.Listener.Addr().String()))
	f.Services[types.NamespacedName{Namespace: "a", Name: service}] = &corev1.Service{
		ObjectMeta: metav1.ObjectMeta{Namespace: "a", Name: service}, Spec: corev1.ServiceSpec{Ports: []corev1.ServicePort{{Name: "http", Port: 80}}},
	}
}

func (f *fixture) secret(name string, data map[string][]byte) {
	f.Secrets[types.NamespacedName{Namespace: "a", Name: name}] = &corev1.Secret{Data: data}
}

func backendOf(service string) *networkingv1.IngressBackend {
	return &networkingv1.IngressBackend{Service: &networkingv1.IngressServiceBackend{Name: service, Port: networkingv1.ServiceBackendPort{Name: "http"}}}
}

// add makes an Ingress in namespace a. Each line is "HOST TYPE PATH SERVICE" or "ANNOTATION: VALUE", where ingress-nginx's prefix is implied.
func (f *fixture) add(lines ...string) *networkingv1.Ingress {
	ing := &networkingv1.Ingress{ObjectMeta: metav1.ObjectMeta{Namespace: "a", Name: fmt.Sprintf("i%04d", len(f.Ingresses)), Annotations: map[string]string{}}}
	for _, line := range lines {
		if key, value, ok := strings.Cut(line, ": "); ok {
			if !strings.Contains(key, "/") {
				key = annotations.NginxPrefix + key
			}
			ing.Annotations[key] = value
			continue
		}
		words := strings.Fields(line)
		rule := networkingv1.IngressRule{Host: words[0]}
		rule.HTTP = &networkingv1.HTTPIngressRuleValue{Paths: []networkingv1.HTTPIngressPath{
			{PathType: new(networkingv1.PathType(words[1])), Path: words[2], Backend: *backendOf(words[3])},
		}}
		ing.Spec.Rules = append(ing.Spec.Rules, rule)
	}
	f.Ingresses = append(f.Ingresses, ing)
	return ing
}

func (f *fixture) load() *Result {
	f.t.Helper()
	result, _, stored, err := Fit(&f.Input, snapshot.Snapshot{Tunnel: snapshot.Tunnel{Peers: []snapshot.Source{{Service: "tunnel"}}, Cloudflare: f.cloudflare}})
	require.NoError(f.t, err)
	decoded, err := snapshot.Decode(stored)
	require.NoError(f.t, err)
	table, err := f.router.NextTable(decoded, f.pool)
	require.NoError(f.t, err)
	f.router.Use(table)
	return result
}

// duplexRecorder has the method that the router calls if a backend answers before the end of a request's body has been seen.
type duplexRecorder struct{ *httptest.ResponseRecorder }

func (duplexRecorder) EnableFullDuplex() error { return nil }

// send takes headers as names and values in turn.
func (f *fixture) send(method, url string, body io.Reader, headers ...string) *httptest.ResponseRecorder {
	req, w := httptest.NewRequestWithContext(f.t.Context(), method, "http://"+url, body), httptest.NewRecorder()
	req.RemoteAddr = f.peer
	for header := range slices.Chunk(headers, 2) {
		req.Header.Add(header[0], header[1])
	}
	f.router.Server(HTTPPort).Handler.ServeHTTP(duplexRecorder{w}, req)
	return w
}

// get returns the body of a 200, or else the status and any location.
func (f *fixture) get(url string, headers ...string) string {
	w := f.send(http.MethodGet, url, nil, headers...)
	if w.Code == http.StatusOK {
		return w.Body.String()
	}
	return strings.TrimSpace(fmt.Sprint(w.Code, " ", w.Header().Get("Location")))
}
