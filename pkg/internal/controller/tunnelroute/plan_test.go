package tunnelroute

import (
	"math/rand/v2"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/warren-operator/warren/pkg/apis/cloudflare/v1alpha1"
	"github.com/warren-operator/warren/pkg/internal/cloudflare"
	"github.com/warren-operator/warren/pkg/internal/stamp"
)

type subject = v1alpha1.SubjectSpec

func bound(name string, subjects ...subject) *v1alpha1.TunnelBinding {
	b := &v1alpha1.TunnelBinding{ObjectMeta: metav1.ObjectMeta{Name: name}}
	for _, spec := range subjects {
		b.Subjects = append(b.Subjects, v1alpha1.Subject{Name: "web", Spec: spec})
	}
	return b
}

func given(bindings ...*v1alpha1.TunnelBinding) inputs {
	return inputs{
		zone: "example.com", address: "id.cfargotunnel.com", marks: marks{"ours", "formerly ours"}, bindings: bindings,
		services: map[string]*corev1.Service{"web": {
			ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "web"},
			Spec:       corev1.ServiceSpec{Ports: []corev1.ServicePort{{Port: 443, Protocol: corev1.ProtocolTCP}}},
		}},
	}
}

func decided(t *testing.T, in inputs) plan {
	t.Helper()
	p, err := decide(in)
	require.NoError(t, err)
	return p
}

// applied is the inputs once a plan has been carried out.
func applied(in inputs, p plan) inputs {
	in.config, in.records = p.config, p.write
	return in
}

func matchesOf(p plan) (matches []string) {
	for _, rule := range p.config.Ingress {
		matches = append(matches, rule.Hostname+rule.Path)
	}
	return matches
}

func TestASubjectBecomesARuleAndAMarkedRecordAndThenNothingChanges(t *testing.T) {
	in := given(bound("a", subject{}))
	p := decided(t, in)

	assert.Equal(t, []cloudflare.Rule{{Hostname: "web.example.com", Service: "https://web.shop.svc:443"}, {Service: "http_status:404"}}, p.config.Ingress)
	assert.Equal(t, []cloudflare.Record{{Type: "CNAME", Name: "web.example.com", Content: in.address, Proxied: true, TTL: 1, Comment: "ours"}}, p.write)
	in = applied(in, p)
	assert.True(t, decided(t, in).changesNothing(in))
}

func TestTheSpecificRuleWinsWhateverTheOrderOfBindings(t *testing.T) {
	bindings := []*v1alpha1.TunnelBinding{
		bound("a", subject{FQDN: "*.example.com"}),
		bound("b", subject{FQDN: "*.eu.example.com"}, subject{FQDN: "shop.example.com"}),
		bound("c", subject{FQDN: "shop.example.com", Path: "/api"}, subject{FQDN: "example.com"}),
		bound("d", subject{FQDN: "shop.example.com", Path: "/api/v2"}),
	}
	random := rand.New(rand.NewPCG(1, 1)) //nolint:gosec // Seeded on purpose.
	for range 20 {
		random.Shuffle(len(bindings), func(i, j int) { bindings[i].Name, bindings[j].Name = bindings[j].Name, bindings[i].Name })
		assert.Equal(t, []string{
			"shop.example.com/api/v2", "shop.example.com/api", "shop.example.com", "example.com", "*.eu.example.com", "*.example.com", "",
		}, matchesOf(decided(t, given(bindings...))))
	}
}

func TestABadSubjectIsDroppedAloneWithItsCause(t *testing.T) {
	for bad, cause := range map[subject]string{
		{FQDN: "shop.example.org"}:         "outside the Tunnel's domain",
		{FQDN: "notexample.com"}:           "outside the Tunnel's domain",
		{FQDN: "https://shop.example.com"}: "not a hostname",
		{FQDN: "a.*.example.com"}:          "not a hostname",
		{Path: "("}:                        "regular expression",
		{Target: "http://web/path"}:        "no path",
		{Target: "web:80"}:                 "scheme",
		{Target: "http_status:42"}:         "http_status:CODE",
		{Protocol: "udp"}:                  "only TCP",
		{Protocol: "gopher"}:               "unknown",
		{CAPool: "../../token"}:            "originCaPool",
	} {
		p := decided(t, given(bound("a", bad, subject{FQDN: "good.example.com"})))
		require.ErrorContains(t, p.Routes["a"][0].Err, cause)
		require.NoError(t, p.Routes["a"][1].Err)
		assert.Equal(t, []string{"good.example.com", ""}, matchesOf(p))
	}
}

func TestTheOlderBindingKeepsAContestedRoute(t *testing.T) {
	older, newer := bound("z", subject{Target: "http://older"}), bound("a", subject{Target: "http://newer"})
	newer.CreationTimestamp = metav1.NewTime(time.Unix(1, 0))
	p := decided(t, given(newer, older))
	assert.Equal(t, "http://older", p.config.Ingress[0].Service)
	require.ErrorContains(t, p.Routes["a"][0].Err, "TunnelBinding z")
}

func TestARecordGoesWithTheLastBindingThatNamesIt(t *testing.T) {
	in := given(bound("a", subject{}), bound("b", subject{Path: "/api"}))
	in = applied(in, decided(t, in))

	in.bindings = in.bindings[1:]
	assert.Empty(t, decided(t, in).remove)
	in.bindings[0].TunnelRef.DisableDNSUpdates = true
	assert.Empty(t, decided(t, in).remove)
	in.bindings = nil
	assert.Equal(t, in.records, decided(t, in).remove)
}

func TestOnlyOwnRecordsAreEverChanged(t *testing.T) {
	in := given(bound("a", subject{FQDN: "taken.example.com"}, subject{FQDN: "example.com"}, subject{FQDN: "moved.example.com"}))
	in.records = []cloudflare.Record{
		{ID: "1", Type: "A", Name: "taken.example.com"},
		{ID: "2", Type: "TXT", Name: "example.com"},
		{ID: "3", Type: "CNAME", Name: "other.example.com", Content: in.address},
		{ID: "4", Type: "CNAME", Name: "moved.example.com", Content: in.address, Proxied: true, TTL: 1, Comment: "formerly ours"},
	}
	p := decided(t, in)

	require.ErrorContains(t, p.Routes["a"][0].Err, "Warren did not create")
	assert.Empty(t, p.remove)
	require.Len(t, p.write, 2)
	assert.Equal(t, []string{"", "example.com", "4", "ours"}, []string{p.write[0].ID, p.write[0].Name, p.write[1].ID, p.write[1].Comment})
}

func TestDetachedRoutesStayUntilABindingNamesThemAgain(t *testing.T) {
	in := given(bound("a", subject{}))
	in = applied(in, decided(t, in))
	in.bindings, in.detached = nil, []string{"web.example.com"}
	p := decided(t, in)
	assert.True(t, p.changesNothing(in))
	assert.Equal(t, in.detached, p.Detached)

	in.bindings = []*v1alpha1.TunnelBinding{bound("b", subject{Target: "http://new"})}
	p = decided(t, in)
	assert.Empty(t, p.Detached)
	assert.Equal(t, []string{"web.example.com", ""}, matchesOf(p))
}

func TestAMissingServiceAnswers404AndKeepsItsName(t *testing.T) {
	in := given(bound("a", subject{}))
	in.services = nil
	p := decided(t, in)
	require.ErrorContains(t, p.Routes["a"][0].Err, "Service web")
	assert.Equal(t, "http_status:404", p.config.Ingress[0].Service)
	assert.Len(t, p.write, 1)
}

func TestTheMarkOnRecordsNeverChanges(t *testing.T) {
	mark := marksOf(stamp.Identity{ID: "0123456789abcdef"}, "uid", types.NamespacedName{Namespace: "shop", Name: "edge"}).current()
	assert.Equal(t, "warren/1 hub=0123456789abcdef cluster=17b788a70eeccbdc owner=22d1f53d0728f142", mark)
	assert.LessOrEqual(t, len(mark), 100)
}

func TestHostnamesAsPeopleTypeThem(t *testing.T) {
	for typed, want := range map[string]string{
		" Shop.Example.COM. ": "shop.example.com",
		"*.Example.com":       "*.example.com",
		"bücher.example.com":  "xn--bcher-kva.example.com",
		"_acme.example.com":   "_acme.example.com",
	} {
		got, err := Hostname(typed)
		require.NoError(t, err)
		assert.Equal(t, want, got)
	}
}

func FuzzACleanHostnameOrServiceStaysAsItIs(f *testing.F) {
	for _, text := range []string{" Shop.example.com.", "*.bücher.example", "HTTP://web:80/", "unix:/run/a.sock", "http_status:404"} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		for _, clean := range []func(string) (string, error){Hostname, checkService} {
			if once, err := clean(text); err == nil {
				twice, err := clean(once)
				require.NoError(t, err)
				assert.Equal(t, once, twice)
			}
		}
	})
}
