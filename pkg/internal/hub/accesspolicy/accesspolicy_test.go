package accesspolicy

import (
	"fmt"
	"path"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/warren-operator/warren/pkg/apis/warren/v1alpha1"
	"github.com/warren-operator/warren/pkg/internal/failure"
)

func policyOf(name string, hostnames ...string) v1alpha1.AccessPolicy {
	return v1alpha1.AccessPolicy{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: v1alpha1.AccessPolicySpec{Hostnames: hostnames}}
}

func TestWhichPolicyANameIsUnder(t *testing.T) {
	staff := policyOf("staff", "\uFEFF*.Corp.example.com.\r\n", "tied.example.com")
	staff.Spec.Unprotect = []string{"*.released.example.com", "a.corp.example.com"}
	set := NewSet(staff, policyOf("admins", "vault.corp.example.com", "*.ops.corp.example.com", "tied.example.com"))
	listed := func(policy, pattern string) v1alpha1.PolicyInForce {
		return v1alpha1.PolicyInForce{Name: policy, Pattern: pattern}
	}
	optedIn := v1alpha1.PolicyInForce{Name: "staff"}

	for name, c := range map[string]struct {
		Request
		want string
	}{
		"no policy":                       {Request{Hostname: "shop.example.com"}, "public"},
		"a wildcard's own domain":         {Request{Hostname: "corp.example.com"}, "public"},
		"any depth":                       {Request{Hostname: "a.b.corp.example.com"}, "staff"},
		"an exact name":                   {Request{Hostname: "vault.corp.example.com"}, "admins"},
		"a deeper wildcard":               {Request{Hostname: "a.ops.corp.example.com"}, "admins"},
		"a published wildcard":            {Request{Hostname: "*.a.corp.example.com"}, "staff"},
		"a tie":                           {Request{Hostname: "tied.example.com"}, "AccessPolicyConflict"},
		"an annotation":                   {Request{Hostname: "shop.example.com", Asked: []string{"", "staff", "none"}}, "staff"},
		"an annotation and no hostname":   {Request{Asked: []string{"staff"}}, "staff"},
		"two annotations":                 {Request{Hostname: "shop.example.com", Asked: []string{"admins", "staff"}}, "AccessPolicyConflict"},
		"a typo":                          {Request{Hostname: "shop.example.com", Asked: []string{"staf"}}, "AccessPolicyNotFound"},
		"a laxer policy on a listed name": {Request{Hostname: "vault.corp.example.com", Asked: []string{"staff"}}, "AccessPolicyConflict"},
		"opting out of a listed name":     {Request{Hostname: "vault.corp.example.com", Asked: []string{"none"}}, "admins"},
		"the spoke's own credential":      {Request{Hostname: "vault.corp.example.com", OwnCredential: true}, "public"},
		"that, with an annotation":        {Request{Hostname: "shop.example.com", Asked: []string{"staff"}, OwnCredential: true}, "AccessPolicyNotEnforceable"},
		"an annotation that has gone":     {Request{Hostname: "shop.example.com", Last: optedIn}, "staff, retained"},
		"opting out":                      {Request{Hostname: "shop.example.com", Asked: []string{"none"}, Last: optedIn}, "public"},
		"a pattern that has gone":         {Request{Hostname: "shop.example.com", Asked: []string{"none"}, Last: listed("staff", "shop.example.com")}, "staff, retained"},
		"a deleted policy":                {Request{Hostname: "b.corp.example.com", Last: listed("gone", "b.corp.example.com")}, "AccessPolicyNotFound"},
		"a pattern that has moved":        {Request{Hostname: "vault.corp.example.com", Last: listed("gone", "vault.corp.example.com")}, "admins"},
		"unprotecting":                    {Request{Hostname: "a.released.example.com", Last: listed("staff", "*.example.com")}, "public"},
		"unprotecting another's":          {Request{Hostname: "a.released.example.com", Last: listed("admins", "*.example.com")}, "admins, retained"},
		"unprotecting a deleted policy's": {Request{Hostname: "a.corp.example.com", Last: listed("gone", "a.corp.example.com")}, "staff"},
	} {
		d := set.Decide(c.Request)
		got := d.InForce.Name
		switch {
		case d.IsPublic():
			got = "public"
		case d.Err != nil:
			got = failure.Classify(d.Err).Reason
		case d.InForce.Retained:
			got += ", retained"
		}
		assert.Equal(t, c.want, got, name)
		assert.Equal(t, d.Err == nil && !d.IsPublic(), d.Policy != nil, name)
		c.Last = d.InForce
		assert.Equal(t, d.InForce, set.Decide(c.Request).InForce, "%s: deciding again changes nothing", name)
	}
	assert.Equal(t, []string{"*.ops.corp.example.com", "vault.corp.example.com"}, set.PatternsBelow("*.corp.example.com"))
}

func TestAnAnnotationThatIsNoNameServesNothingAndIsNotQuoted(t *testing.T) {
	assert.Equal(t, "staff", Asked(map[string]string{v1alpha1.AccessPolicyAnnotation: " Staff\n"}))
	for _, typed := range []string{"", "pasted secret!"} {
		d := NewSet().Decide(Request{Hostname: "a.example.com", Asked: []string{Asked(map[string]string{v1alpha1.AccessPolicyAnnotation: typed})}})
		require.Error(t, d.Err)
		assert.NotContains(t, d.Err.Error(), "pasted")
	}
}

func TestAMistakeAdmitsNobody(t *testing.T) {
	policy := policyOf("staff")
	policy.Spec.Allow = v1alpha1.AccessAllow{
		Emails:       []string{" Staff@Example.com.\n", "staff@example.com", "*@example.com", "example.com", "a@example.com, b@example.com", "A <a@example.com>"},
		EmailDomains: []string{"@Example.org", "*", "*.example.org", "com", ""},
		IPRanges:     []string{"203.0.113.9/24", " 2001:db8::1 ", "10.0.0/8"},
	}
	rules := (&Policy{&policy}).Rules()
	assert.Equal(t, "[staff@example.com] [example.org] [203.0.113.0/24 2001:db8::1/128]", fmt.Sprint(rules.Emails, rules.EmailDomains, rules.IPRanges))
	assert.Equal(t, 9, strings.Count(rules.Err.Error(), "spec.allow."))
}

func TestAllowingEverybodyTakesItsOwnField(t *testing.T) {
	for _, ranges := range [][]string{{"0.0.0.0/0"}, {"::/0"}, {"2000::/3"}, {"0.0.0.0/2", "64.0.0.0/2", "128.0.0.0/2", "192.0.0.0/2"}} {
		policy := policyOf("staff")
		policy.Spec.Allow.IPRanges = ranges
		rules := (&Policy{&policy}).Rules()
		assert.Empty(t, rules.IPRanges)
		require.ErrorContains(t, rules.Err, "spec.allow.everyone")
		policy.Spec.Allow.Everyone = true
		assert.Len(t, (&Policy{&policy}).Rules().IPRanges, len(ranges))
	}
}

func TestAPolicyIsNotReadyWhileANameThatItCoversIsPublicOrHasNoApplication(t *testing.T) {
	set := NewSet(policyOf("staff", "*.corp.example.com"))
	policy := set.Get("staff")
	tunnel := &v1alpha1.FleetClaimSpec{
		Holders: []v1alpha1.ClaimHolder{{Cluster: "east", Account: "main"}},
		Rules:   []v1alpha1.ClaimedRule{{}, {Hostname: "shop.example.com"}, {Hostname: "a.corp.example.com"}},
	}
	check := func(suspended ...string) error {
		return checkInForce(policy, set, []*v1alpha1.FleetClaimSpec{tunnel}, sets.New(suspended...))
	}
	require.EqualError(t, check(), "the policy is not yet in force for a.corp.example.com in cluster east")
	tunnel.Rules[2].AccessPolicy.Name = "staff"
	require.Error(t, check())
	policy.Status.Cloudflare = []v1alpha1.CloudflareAccessStatus{{Applications: []v1alpha1.AccessApplication{{Hostnames: []string{"a.corp.example.com"}}}}}
	require.NoError(t, check())
	require.Error(t, check("east"), "the rule of a suspended cluster lacks the check")
	tunnel.Rules[2].AUD = "aud"
	require.NoError(t, check("east"))
}

func FuzzAnExemptPathMatchesNothingThatResolvesElsewhere(f *testing.F) {
	for _, requested := range []string{"/hooks/git", "/hooks/../admin", "/hooks/..;/admin", "/hooks/%2e%2e/admin", `/hooks/..\admin`, "/hooks//admin", "/hooksx", "/hooks/a\n"} {
		f.Add("/hooks/*", requested)
	}
	for _, typed := range []string{"/", "/*", "", "/a.c", "/a/../b", "/a/*/b", ".*", "/.well-known/*"} {
		f.Add(typed, "/abc")
	}
	f.Fuzz(func(t *testing.T, typed, requested string) {
		exempt, err := ParseExemptPath(typed)
		if err != nil {
			return
		}
		expression := regexp.MustCompile(exempt.Regexp())
		assert.Equal(t, typed, exempt.String())
		assert.Regexp(t, expression, exempt.Path)
		assert.NotRegexp(t, expression, "/")
		if expression.MatchString(requested) {
			assert.True(t, requested == exempt.Path || (exempt.IsPrefix && strings.HasPrefix(requested, exempt.Path)))
			assert.Equal(t, strings.TrimSuffix(requested, "/"), path.Clean(requested))
			assert.False(t, strings.ContainsAny(requested, "%;\\\n"))
		}
	})
}
