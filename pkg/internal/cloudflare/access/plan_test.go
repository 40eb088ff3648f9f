package access

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/clock"

	"github.com/warren-operator/warren/pkg/apis/warren/v1alpha1"
	cloudflareapi "github.com/warren-operator/warren/pkg/internal/cloudflare/api"
	"github.com/warren-operator/warren/pkg/internal/hub/accesspolicy"
	"github.com/warren-operator/warren/pkg/internal/hub/providerapi"
	"github.com/warren-operator/warren/pkg/internal/hublease"
)

// fakeAccount applies plans one step at a time, and writes the policies' statuses.
type fakeAccount struct {
	inputs

	t      *testing.T
	all    []v1alpha1.AccessPolicy
	refuse func(step) error
	calls  int
}

func newFakeAccount(t *testing.T) *fakeAccount {
	return &fakeAccount{t: t, refuse: func(step) error { return nil }, inputs: inputs{
		hub: hublease.Identity{ID: "hub", Former: []string{"former"}}, accountID: "account", teamName: "acme",
		zones: []cloudflareapi.Zone{{ID: "zone", Name: "example.com"}}, records: map[string][]cloudflareapi.Record{"zone": nil},
		demand: demand{uses: map[string][]use{}}, refused: map[string]error{},
	}}
}

// addPolicy adds a policy that lists some hostnames, which a tunnel publishes.
func (a *fakeAccount) addPolicy(name string, hostnames ...string) *v1alpha1.AccessPolicySpec {
	a.all = append(a.all, v1alpha1.AccessPolicy{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: v1alpha1.AccessPolicySpec{Allow: v1alpha1.AccessAllow{EmailDomains: []string{name + ".example"}}}})
	for _, host := range hostnames {
		a.demand.uses[host] = []use{{v1alpha1.PolicyInForce{Name: name, Pattern: host}, true}}
	}
	return &a.all[len(a.all)-1].Spec
}

func (a *fakeAccount) addForeign(name string, uris ...string) {
	a.applications = append(a.applications, cloudflareapi.Application{ID: name, AUD: name, Name: name, URIs: uris})
}

func (a *fakeAccount) converge() {
	a.t.Helper()
	s := &syncer{in: &a.inputs}
	s.begin()
	for steps := 0; ; steps++ {
		require.Less(a.t, steps, 200, "the plans never end")
		a.policies = accesspolicy.NewSet(a.all...)
		p := decide(&a.inputs)
		if len(p.steps) == 0 {
			for i := range a.all {
				status := p.statuses[a.all[i].Name]
				status.AccountID = a.accountID
				a.all[i].Status.Cloudflare = []v1alpha1.CloudflareAccessStatus{status}
			}
			return
		}
		a.calls++
		err := a.refuse(p.steps[0])
		if s.noteOutcome(p.steps[0], err); err == nil {
			a.apply(p.steps[0])
		}
	}
}

func (a *fakeAccount) apply(next step) {
	id := fmt.Sprintf("id-%03d", a.calls)
	switch {
	case next.savePolicy != nil && next.savePolicy.ID == "":
		next.savePolicy.ID = id
		a.reusable = append(a.reusable, *next.savePolicy)
	case next.savePolicy != nil:
		a.reusable[slices.IndexFunc(a.reusable, func(p cloudflareapi.AccessPolicy) bool { return p.ID == next.savePolicy.ID })] = *next.savePolicy
	case next.saveApplication != nil:
		app := *next.saveApplication
		a.applications = slices.DeleteFunc(a.applications, func(other cloudflareapi.Application) bool { return other.ID == app.ID })
		require.LessOrEqual(a.t, len(app.URIs), cloudflareapi.MaxDestinations)
		for _, other := range a.applications {
			require.False(a.t, slices.ContainsFunc(app.URIs, func(uri string) bool { return slices.Contains(other.URIs, uri) }), "a destination is taken")
		}
		if app.ID == "" {
			app.ID, app.AUD = id, "aud of "+id
		}
		a.applications = append(a.applications, app)
	default:
		a.applications = slices.DeleteFunc(a.applications, func(app cloudflareapi.Application) bool { return app.ID == next.deleteApplication })
		a.reusable = slices.DeleteFunc(a.reusable, func(p cloudflareapi.AccessPolicy) bool { return p.ID == next.deletePolicy })
		require.Empty(a.t, slices.DeleteFunc(slices.Clone(a.applications), func(app cloudflareapi.Application) bool { return !slices.Contains(app.PolicyIDs, next.deletePolicy) }))
	}
}

// auds returns the AUD with which each of a policy's hostnames is served.
func (a *fakeAccount) auds(policy int) map[string]string {
	auds := map[string]string{}
	for _, app := range a.all[policy].Status.Cloudflare[0].Applications {
		for _, name := range app.Hostnames {
			auds[name] = app.AUD
		}
	}
	return auds
}

// problems returns each of the first policy's problems as its reason and hostnames.
func (a *fakeAccount) problems() (problems []string) {
	for _, problem := range a.all[0].Status.Cloudflare[0].Problems {
		problems = append(problems, strings.Join(append([]string{problem.Reason}, problem.Hostnames...), " "))
	}
	return problems
}

func numbered(count int) (names []string) {
	for i := range count {
		names = append(names, fmt.Sprintf("n%03d.example.com", i))
	}
	return names
}

func TestHostnamesAreGroupedByPolicyAndKeepTheirAUD(t *testing.T) {
	a, names := newFakeAccount(t), numbered(101)
	a.addPolicy("staff", names[:100]...)
	a.converge()
	assert.Equal(t, 3, a.calls, "one policy and two applications")
	a.addPolicy("admins", names[100])
	a.converge()
	before := a.auds(0)
	assert.Len(t, before, 100)
	for _, aud := range before {
		require.NotEqual(t, a.auds(1)[names[100]], aud)
	}

	a.demand.uses[names[0]] = a.demand.uses[names[100]]
	a.demand.uses[names[1]] = []use{{holdsClaim: true}}
	a.converge()
	delete(before, names[0])
	delete(before, names[1])
	assert.Equal(t, before, a.auds(0))
	assert.Equal(t, a.auds(1)[names[100]], a.auds(1)[names[0]])

	clear(a.demand.uses)
	a.converge()
	assert.Empty(t, a.applications)
	assert.Empty(t, a.reusable)
}

func TestPastTheLimitNothingIsServedAndThePolicySaysSo(t *testing.T) {
	a, names := newFakeAccount(t), numbered(3)
	for i := range cloudflareapi.MaxApplications - 1 {
		a.addForeign(fmt.Sprint("theirs", i))
	}
	a.addPolicy("staff", names...).Cloudflare.HostnamesPerApplication = 2
	a.converge()
	assert.Len(t, a.auds(0), 2)
	assert.Equal(t, []string{"TooManyApplications " + names[2]}, a.problems())
}

func TestOneRefusedHostnameHoldsUpNoOther(t *testing.T) {
	a, names := newFakeAccount(t), numbered(40)
	a.addPolicy("staff", names...)
	a.refuse = func(next step) error {
		if slices.Contains(next.added, names[17]) {
			return providerapi.Failure("create", &providerapi.RefusalError{Status: http.StatusBadRequest})
		}
		return nil
	}
	a.converge()
	assert.Len(t, a.auds(0), 39)
	assert.Equal(t, []string{"ProviderRefused " + names[17]}, a.problems())
}

func TestWhileAChangeOfWhoMayEnterFailsNothingNewIsServed(t *testing.T) {
	a := newFakeAccount(t)
	a.addPolicy("staff", "a.example.com")
	a.converge()
	a.all[0].Spec.Allow.EmailDomains = []string{"fewer.example"}
	a.demand.uses["b.example.com"] = a.demand.uses["a.example.com"]
	a.addPolicy("admins", "c.example.com")
	a.refuse = func(next step) error {
		if next.policy == "staff" {
			return providerapi.Failure("change", &providerapi.RefusalError{Status: http.StatusBadGateway})
		}
		return nil
	}
	a.converge()
	assert.Len(t, a.auds(0), 1)
	assert.Contains(t, a.auds(0), "a.example.com")
	assert.Equal(t, []string{"ProviderUnavailable"}, a.problems())
	assert.Len(t, a.auds(1), 1, "another policy goes on")

	a.all[0].Status = v1alpha1.AccessPolicyStatus{}
	a.converge()
	assert.Empty(t, a.auds(0), "a new policy of the same name does not inherit whom the old one admitted")
}

func TestOthersApplicationsAreLeftAloneUnlessNamed(t *testing.T) {
	a := newFakeAccount(t)
	a.addForeign("Theirs", "a.example.com/*")
	a.addForeign(mark{"staff", roleSignIn, "another"}.String(), "b.example.com")
	theirs := slices.Clone(a.applications)
	a.addPolicy("staff", "a.example.com", "b.example.com")
	a.converge()
	assert.ElementsMatch(t, []string{"ForeignApplication a.example.com", "ForeignApplication b.example.com"}, a.problems())
	assert.Empty(t, a.auds(0))

	a.all[0].Spec.Cloudflare.Application = " theirs\n"
	a.converge()
	assert.Equal(t, map[string]string{"a.example.com": "Theirs"}, a.auds(0))
	assert.Equal(t, []string{"HostnameNotCovered b.example.com"}, a.problems())
	assert.Equal(t, theirs, a.applications)
	assert.Zero(t, a.calls)
}

func TestAnAnnotationPutsNoSignInBeforeOthersHostnames(t *testing.T) {
	a, asked := newFakeAccount(t), v1alpha1.PolicyInForce{Name: "staff"}
	a.addPolicy("staff")
	a.addForeign("company", "*.corp.example.com")
	a.records["zone"] = []cloudflareapi.Record{{Name: "www.example.com", Proxied: true}}
	a.demand.uses = map[string][]use{
		"www.example.com": {{asked, false}}, "*.example.com": {{asked, true}}, "x.corp.example.com": {{asked, true}}, "*.team.example.com": {{asked, true}},
	}
	a.converge()
	assert.ElementsMatch(t, []string{
		"AccessPolicyNotEnforceable www.example.com", "AccessPolicyNotEnforceable *.example.com", "ForeignApplication x.corp.example.com",
	}, a.problems())
	assert.Len(t, a.auds(0), 1)
}

func TestAnApplicationOutlastsItsClaimsAndItsPolicyWhileItIsNeeded(t *testing.T) {
	a := newFakeAccount(t)
	a.addPolicy("staff", "a.example.com")
	a.converge()
	uses, before := a.demand.uses, slices.Clone(a.applications)
	a.demand.uses = nil
	a.records["zone"] = []cloudflareapi.Record{{Name: "a.example.com", Content: "x.cfargotunnel.com"}}
	assert.Equal(t, []string{"zone"}, a.zonesToRead())
	a.converge()
	assert.Equal(t, before, a.applications, "its record still leads to a tunnel")

	a.demand.uses, a.all = uses, nil
	a.converge()
	require.Len(t, a.applications, 1)
	assert.Equal(t, before[0].AUD, a.applications[0].AUD)
	assert.Empty(t, a.reusable, "a deleted policy admits nobody")
}

func TestAFormerHubsApplicationIsTakenOver(t *testing.T) {
	a := newFakeAccount(t)
	a.addForeign(mark{"staff", roleSignIn, "former"}.String(), "a.example.com")
	aud := a.applications[0].AUD
	a.addPolicy("staff", "a.example.com")
	a.converge()
	assert.Equal(t, map[string]string{"a.example.com": aud}, a.auds(0))
	assert.Equal(t, "staff [warren/1 hub=hub]", a.applications[0].Name)
}

func TestWhoMayEnter(t *testing.T) {
	issued := v1alpha1.ServiceToken{Name: "ci", Secret: &v1alpha1.ServiceTokenSecret{}}
	for want, spec := range map[string]v1alpha1.AccessPolicySpec{
		"":                            {},
		"allow [{everyone }]":         {Allow: v1alpha1.AccessAllow{Everyone: true}},
		"allow [{group g1}]":          {Allow: v1alpha1.AccessAllow{Groups: []string{"ops", "unknown"}}},
		"non_identity [{ip ::1/128}]": {Allow: v1alpha1.AccessAllow{Everyone: true, IPRanges: []string{"::1"}}, IdentityProviders: []string{"unknown"}},
		"non_identity [{service_token t0} {service_token t1}]": {Allow: v1alpha1.AccessAllow{ServiceTokens: []v1alpha1.ServiceToken{{ID: "t0"}, issued}}},
		"bypass [{everyone }]":                                 {ExemptPaths: []string{"/healthz"}},
	} {
		a := newFakeAccount(t)
		a.groups = []cloudflareapi.Named{{ID: "g1", Name: "Ops"}}
		*a.addPolicy("staff", "a.example.com") = spec
		a.all[0].Status.ServiceTokens = []v1alpha1.ServiceTokenStatus{{Name: "ci", AccountID: "account", ID: "t1"}, {Name: "removed", AccountID: "account", ID: "t2"}}
		a.converge()
		var got []string
		for _, policy := range a.reusable {
			got = append(got, fmt.Sprint(policy.Decision, " ", policy.Include))
		}
		assert.Equal(t, want, strings.Join(got, "; "))
		assert.Len(t, a.auds(0), 1, want)
	}
}

func TestAChangeKeepsWhatWarrenDoesNotSet(t *testing.T) {
	var app cloudflareapi.Application
	require.NoError(t, json.Unmarshal([]byte(`{"id":"1","type":"self_hosted","domain":"A.example.com","self_hosted_domains":["a.example.com"],
		"custom_deny_url":"https://example.com","session_duration":"24h","policies":[{"id":"second","precedence":2},{"id":"first","precedence":1}]}`), &app))
	assert.Equal(t, 24*time.Hour, app.Session)
	app.URIs = append(app.URIs, "b.example.com")
	written, err := json.Marshal(app)
	require.NoError(t, err)
	assert.JSONEq(t, `{"id":"1","type":"self_hosted","name":"","domain":"a.example.com","custom_deny_url":"https://example.com","session_duration":"24h0m0s",
		"destinations":[{"type":"public","uri":"a.example.com"},{"type":"public","uri":"b.example.com"}],"policies":["first","second"],"allowed_idps":[]}`, string(written))
}

func TestAccessFailingHoldsUpNoOtherCallAndAShortListingIsNotBelieved(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch {
		case strings.HasSuffix(r.URL.Path, "/organizations"):
			w.WriteHeader(http.StatusUnauthorized)
		case strings.HasSuffix(r.URL.Path, "/apps/known"):
			fmt.Fprint(w, `{"success":true,"result":{"id":"known"}}`)
		default:
			fmt.Fprint(w, `{"success":true,"result":[]}`)
		}
	}))
	defer server.Close()
	api := cloudflareapi.New(server.URL, clock.RealClock{}, providerapi.Settings{}).Client(cloudflareapi.Credential{Token: "token"}, time.Time{})
	_, err := api.Access("account").Applications().List(t.Context(), "known")
	require.ErrorContains(t, err, "the listing lacks known")
	_, err = api.Access("account").TeamName(t.Context())
	require.ErrorContains(t, err, "it needs Access: Organizations")
	_, err = api.Zones(t.Context())
	assert.NoError(t, err)
}
