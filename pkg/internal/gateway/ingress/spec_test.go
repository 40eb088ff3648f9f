package ingress

import (
	"crypto/tls"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/client-go/util/cert"
)

func TestPathsAndHostsMatchAsKubernetesDefines(t *testing.T) {
	f := newFixture(t, "one", "two", "three")
	f.add("exact Exact /foo one", "mixed Prefix /foo one", "mixed Exact /foo two", "slash Prefix /aaa/bbb/ one", "slash Exact /foo/ two",
		"prefix Prefix /foo one", "prefix Prefix /aaa two", "prefix Prefix /aaa/bbb three", "foo.bar.com Prefix / one", "*.foo.com Prefix / two")
	f.load()
	for url, want := range map[string]string{
		"exact/foo": "one", "exact/foo/": "404", "exact/FOO": "404", "exact/bar": "404",
		"prefix/foo": "one", "prefix/foo/": "one", "prefix/FOO": "404", "prefix/aaa/bbb": "three", "prefix/aaa/bbb/ccc": "three",
		"prefix/aaa/ccc": "two", "prefix/aaaccc": "404", "mixed/foo/": "one", "mixed/foo": "two",
		"slash/aaa/bbb": "one", "slash/aaa/bbb/": "one", "slash/foo": "404",
		"foo.bar.com/": "one", "sub.bar.com/": "404", "bar.foo.com/": "two", "baz.bar.foo.com/": "404", "foo.com/": "404",
	} {
		assert.Equal(t, want, strings.Fields(f.get(url))[0], url)
	}
}

func TestAHostWithTLSHasItsCertificateAndAlsoPlainHTTP(t *testing.T) {
	f := newFixture(t, "web")
	certificate, key, err := cert.GenerateSelfSignedCertKey("shop.test", nil, nil)
	require.NoError(t, err)
	f.secret("tls", map[string][]byte{"tls.crt": certificate, "tls.key": key})
	f.add("shop.test Prefix / web").Spec.TLS = []networkingv1.IngressTLS{{Hosts: []string{"shop.test"}, SecretName: "tls"}}
	f.load()
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	require.NoError(t, err)
	server := f.router.Server(HTTPSPort)
	defer server.Close()
	go func() { _ = server.Serve(f.router.WrapListener(listener, HTTPSPort)) }()

	roots, err := cert.NewPoolFromBytes(certificate)
	require.NoError(t, err)
	req, err := http.NewRequestWithContext(t.Context(), http.MethodGet, "https://"+listener.Addr().String(), nil)
	require.NoError(t, err)
	req.Host = "shop.test"
	res, err := (&http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots, ServerName: req.Host}}).RoundTrip(req)
	require.NoError(t, err)
	defer res.Body.Close()
	assert.Equal(t, http.StatusOK, res.StatusCode)
	assert.Equal(t, "web /", f.get("shop.test/"))

	f.peer = connector
	assert.Equal(t, "308 https://shop.test/a?b", f.get("shop.test/a?b", "X-Forwarded-Proto", "http"))
	assert.Equal(t, "web /", f.get("shop.test/", "X-Forwarded-Proto", "https"))
}

func TestADefaultBackendAloneTakesEveryDirectRequest(t *testing.T) {
	f := newFixture(t, "web")
	f.add().Spec.DefaultBackend = backendOf("web")
	assert.Empty(t, f.load().Hosts)
	for _, request := range []string{"GET my-host /", "GET my-host /sub", "POST other /", "PUT 127.0.0.1 /item", "DELETE other /item", "PATCH my-host /item"} {
		words := strings.Fields(request)
		w := f.send(words[0], words[1]+words[2], nil)
		assert.Equal(t, "web "+words[2], w.Body.String())
		assert.Equal(t, words[0]+" "+words[1]+" HTTP/1.1", w.Header().Get("Got"))
		assert.NotEmpty(t, w.Header().Get("Server"))
	}
	f.peer = connector
	assert.Equal(t, "404", f.get("my-host/"))
}

func TestAnotherClassIsNotOurs(t *testing.T) {
	ing := newFixture(t).add()
	assert.True(t, BelongsTo(ing, "warren", true))
	assert.False(t, BelongsTo(ing, "warren", false))
	ing.Annotations[ClassAnnotation] = "warren"
	assert.True(t, BelongsTo(ing, "warren", false))
	ing.Spec.IngressClassName = new("other")
	assert.False(t, BelongsTo(ing, "warren", true))
}

func TestRequestsReachEveryPodUnlessACookieNamesOne(t *testing.T) {
	f := newFixture(t)
	for range 10 {
		f.endpoint("web", httptest.NewServer(echo("web")))
	}
	f.add("shop Prefix / web", "affinity: cookie")
	f.load()
	pods := func(headers ...string) map[string]bool {
		seen := map[string]bool{}
		for range 100 {
			seen[f.send(http.MethodGet, "shop/", nil, headers...).Header().Get("Server")] = true
		}
		return seen
	}
	assert.Len(t, pods(), 10)
	first := f.send(http.MethodGet, "shop/", nil).Header()
	cookie, _, _ := strings.Cut(first.Get("Set-Cookie"), ";")
	assert.Equal(t, map[string]bool{first.Get("Server"): true}, pods("Cookie", cookie))
}
