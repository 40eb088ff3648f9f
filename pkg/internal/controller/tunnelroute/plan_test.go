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
	"github.com/warren-operator/warren/pkg/apis/cloudflare/v1alpha2"
	"github.com/warren-operator/warren/pkg/internal/cloudflare"
	"github.com/warren-operator/warren/pkg/internal/stamp"
)

type subject = v1alpha1.SubjectSpec

func bound(name string, subjects ...subject) *v1alpha1.TunnelBinding {
	b := &v1alpha1.TunnelBinding{ObjectMeta: metav1.ObjectMeta{Name: name}, TunnelRef: v1alpha1.TunnelRef{Kind: TunnelKind, Name: "edge"}}
	for _, spec := range subjects {
		b.Subjects = append(b.Subjects, v1alpha1.Subject{Name: "web", Spec: spec})
	}
	return b
}

func given(bindings ...*v1alpha1.TunnelBinding) inputs {
	return inputs{
		zone: "example.com", address: "id.cfargotunnel.com", bindings: bindings,
		tunnel:  &v1alpha2.Tunnel{ObjectMeta: metav1.ObjectMeta{Name: "edge"}},
		marksOf: func(tunnel string) marks { return marks{tunnel, "formerly " + tunnel} },
		services: map[string]*corev1.Service{"web": {
			ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "web"},
			Spec:       corev1.ServiceSpec{Ports: []corev1.ServicePort{{Port: 443, Protocol: corev1.ProtocolTCP}}},
		}},
	}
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
	p := decide(in)

	assert.Equal(t, []cloudflare.Rule{{Hostname: "web.example.com", Service: "https://web.shop.svc:443"}, {Service: "http_status:404"}}, p.config.Ingress)
	assert.Equal(t, []cloudflare.Record{{Type: "CNAME", Name: "web.example.com", Content: in.address, Proxied: true, TTL: 1, Comment: "edge"}}, p.write)
	in = applied(in, p)
	assert.True(t, decide(in).changesNothing(in))
}

func TestTheSpecificRuleWinsWhateverTheOrderOfBindings(t *testing.T) {
	bindings := []*v1alpha1.TunnelBinding{
		bound("a", subject{FQDN: "*.example.com"}),
		bound("b", subject{FQDN: "*.eu.example.com"}, subject{FQDN: "shop.example.com"}),
		bound("c", subject{FQDN: "shop.example.com", Path: "/api"}, subject{FQDN: "example.com"}),
		bound("d", subject{FQDN: "shop.example.com", Path: "/api/v2"}),
	}
	random := rand.New(rand.NewPCG(1, 1))
	for range 20 {
		random.Shuffle(len(bindings), func(i, j int) { bindings[i].Name, bindings[j].Name = bindings[j].Name, bindings[i].Name })
		assert.Equal(t, []string{
			"shop.example.com/api/v2", "shop.example.com/api", "shop.example.com", "example.com", "*.eu.example.com", "*.example.com", "",
		}, matchesOf(decide(given(bindings...))))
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
		p := decide(given(bound("a", bad, subject{FQDN: "good.example.com"})))
		require.ErrorContains(t, p.Routes["a"][0].Err, cause)
		require.NoError(t, p.Routes["a"][1].Err)
		assert.Equal(t, []string{"good.example.com", ""}, matchesOf(p))
	}
}

func TestAMistakeInAWorkingBindingTakesNothingDown(t *testing.T) {
	for _, mistake := range []subject{{Target: "web:80"}, {Path: "("}, {FQDN: "https://web.example.com"}} {
		in := given(bound("a", subject{}))
		in = applied(in, decide(in))
		in.bindings[0].Subjects[0].Spec = mistake
		in.bindings[0].Status.Services = []v1alpha1.ServiceInfo{{Hostname: "web.example.com"}}
		in.tunnel.Spec.FallbackTarget = "404"

		p := decide(in)
		assert.True(t, p.changesNothing(in), mistake)
		require.Error(t, p.Routes["a"][0].Err)
		assert.Equal(t, "web.example.com", p.Routes["a"][1].Hostname, "the status must keep naming it")
		require.ErrorContains(t, p.TunnelErr, "fallbackTarget")
	}
}

func TestAMovingBindingLeavesARecordThatItsOldTunnelStillNeeds(t *testing.T) {
	moving, staying := bound("moving", subject{}), bound("staying", subject{Path: "/api"})
	staying.TunnelRef.Name, moving.Status.Tunnel = "old", "old"
	staying.Status.Services = []v1alpha1.ServiceInfo{{Hostname: "web.example.com"}}
	in := given(moving, staying)
	in.records = []cloudflare.Record{{ID: "1", Type: "CNAME", Name: "web.example.com", Comment: "old"}}
	assert.Empty(t, decide(in).write)

	in.bindings = in.bindings[:1]
	assert.Equal(t, "1", decide(in).write[0].ID)
}

func TestTheOlderBindingKeepsAContestedRoute(t *testing.T) {
	older, newer := bound("z", subject{Target: "http://older"}), bound("a", subject{Target: "http://newer"})
	newer.CreationTimestamp = metav1.NewTime(time.Unix(1, 0))
	p := decide(given(newer, older))
	assert.Equal(t, "http://older", p.config.Ingress[0].Service)
	require.ErrorContains(t, p.Routes["a"][0].Err, "TunnelBinding z")
}

func TestARecordGoesWithTheLastBindingThatNamesIt(t *testing.T) {
	in := given(bound("a", subject{}), bound("b", subject{Path: "/api"}))
	in = applied(in, decide(in))

	in.bindings = in.bindings[1:]
	assert.Empty(t, decide(in).remove)
	in.bindings[0].TunnelRef.DisableDNSUpdates = true
	assert.Empty(t, decide(in).remove)
	in.bindings = nil
	assert.Equal(t, in.records, decide(in).remove)
}

func TestOnlyOwnRecordsAreEverChanged(t *testing.T) {
	in := given(bound("a", subject{FQDN: "taken.example.com"}, subject{FQDN: "example.com"}, subject{FQDN: "moved.example.com"}))
	in.records = []cloudflare.Record{
		{ID: "1", Type: "A", Name: "taken.example.com"},
		{ID: "2", Type: "TXT", Name: "example.com"},
		{ID: "3", Type: "CNAME", Name: "other.example.com", Content: in.address},
		{ID: "4", Type: "CNAME", Name: "moved.example.com", Content: in.address, Proxied: true, TTL: 1, Comment: "formerly edge"},
	}
	p := decide(in)

	require.ErrorContains(t, p.Routes["a"][0].Err, "Warren did not create")
	assert.Empty(t, p.remove)
	require.Len(t, p.write, 2)
	assert.Equal(t, []string{"", "example.com", "4", "edge"}, []string{p.write[0].ID, p.write[0].Name, p.write[1].ID, p.write[1].Comment})
}

func TestDetachedRoutesStayUntilABindingNamesThemAgain(t *testing.T) {
	in := given(bound("a", subject{}))
	in = applied(in, decide(in))
	in.bindings, in.tunnel.Status.DetachedHostnames = nil, []string{"web.example.com"}
	p := decide(in)
	assert.True(t, p.changesNothing(in))
	assert.Equal(t, in.tunnel.Status.DetachedHostnames, p.Detached)

	in.bindings = []*v1alpha1.TunnelBinding{bound("b", subject{Target: "http://new"})}
	p = decide(in)
	assert.Empty(t, p.Detached)
	assert.Equal(t, []string{"web.example.com", ""}, matchesOf(p))
}

func TestAMissingServiceAnswers404AndKeepsItsName(t *testing.T) {
	in := given(bound("a", subject{}))
	in.services = nil
	p := decide(in)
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
	const untidy = " Shop.Example.COM. "
	for typed, want := range map[string]string{
		untidy:               "shop.example.com",
		"*.Example.com":      "*.example.com",
		"bücher.example.com": "xn--bcher-kva.example.com",
		"_acme.example.com":  "_acme.example.com",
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
