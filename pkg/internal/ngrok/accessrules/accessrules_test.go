package accessrules

import (
	"slices"
	"testing"
	"unicode/utf8"

	"github.com/google/cel-go/cel"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"sigs.k8s.io/yaml"

	"github.com/warren-operator/warren/pkg/apis/warren/v1alpha1"
	"github.com/warren-operator/warren/pkg/internal/hub/accesspolicy"
	"github.com/warren-operator/warren/pkg/internal/ngrok/agent/contract"
	"github.com/warren-operator/warren/pkg/internal/ngrok/trafficpolicy"
)

const google = "ngrok: {oauth: {provider: google}}"

// under returns the decision for a policy whose spec has these fields in YAML.
func under(t *testing.T, name, spec string) accesspolicy.Decision {
	t.Helper()
	policy := &v1alpha1.AccessPolicy{}
	policy.Name = name
	require.NoError(t, yaml.UnmarshalStrict([]byte("{"+spec+"}"), &policy.Spec))
	return accesspolicy.Decision{InForce: v1alpha1.PolicyInForce{Name: name}, Policy: &accesspolicy.Policy{AccessPolicy: policy}}
}

func build(t *testing.T, url string, whole accesspolicy.Decision, parts ...Part) (Result, error) {
	t.Helper()
	parsed, err := contract.ParseURL(url)
	require.NoError(t, err)
	return Build(parsed, whole, parts)
}

func TestAPolicyBecomesSignInAndACheckOfWhoSignedIn(t *testing.T) {
	result, err := build(t, "https://wiki.test", under(t, "staff", `sessionDuration: 8h, exemptPaths: [/healthz],
		allow: {emails: ["O'Neil@Other.test"], emailDomains: [example.com], ipRanges: [192.0.2.7/24]},
		ngrok: {openIDConnect: {issuerURL: "https://id.test", clientID: " wiki ", clientSecret: {vault: v, name: s}, scopes: [email profile]}}`))
	require.NoError(t, err)
	assert.YAMLEq(t, `
on_http_request:
- name: "warren: access policy staff"
  expressions: [&exempt '!req.url.raw_path.matches("^/healthz$")', &office '!inCidrRanges(conn.client_ip, ["192.0.2.0/24"])']
  actions:
  - type: openid-connect
    config:
      auth_id: warren-policy-staff
      issuer_url: https://id.test
      client_id: wiki
      client_secret: ${secrets.get("v", "s")}
      scopes: [email, openid, profile]
      max_session_duration: 8h0m0s
- name: "warren: access policy staff"
  expressions:
  - *exempt
  - *office
  - '!(actions.ngrok.oidc.identity.email.lower() in ["o''neil@other.test"] || actions.ngrok.oidc.identity.email.lower().endsWith("@example.com"))'
  actions: [{type: deny, config: {status_code: 403}}]
`, result.Rules.String())
}

func TestWhatNgrokCannotEnforceServesNothing(t *testing.T) {
	const people = "allow: {everyone: true}, "
	for complaint, tc := range map[string]struct{ url, spec string }{
		"TCP or TLS":          {"tls://db.test", people + google},
		"allow.groups":        {"https://wiki.test", "allow: {groups: [admins]}, " + google},
		"allow.serviceTokens": {"tcp://db.internal:1", "allow: {serviceTokens: [{name: ci, id: x}]}"},
		"spec.ngrok":          {"https://wiki.test", people},
		"an expression":       {"https://wiki.test", people + `ngrok: {oauth: {provider: google, clientID: "${req.host}"}}`},
		"only letters":        {"https://wiki.test", people + `ngrok: {oauth: {provider: google, clientSecret: {vault: v, name: 'x")}'}}}`},
	} {
		_, err := build(t, tc.url, under(t, "staff", tc.spec))
		require.ErrorContains(t, err, complaint)
	}
	_, err := build(t, "tls://*.wild.test", accesspolicy.Decision{}, Part{under(t, "nobody", ""), "db.wild.test"})
	assert.ErrorContains(t, err, "db.wild.test")
}

func TestAPolicyThatAllowsNobodyTurnsEverybodyAway(t *testing.T) {
	for _, url := range []string{"https://wiki.test", "tls://db.test"} {
		result, err := build(t, url, under(t, "nobody", "allow: {emails: [not an address]}"))
		require.NoError(t, err)
		assert.Contains(t, result.Rules.String(), `"type":"deny"}],"name"`)
		assert.NotContains(t, result.Rules.String(), "expressions")
	}
}

func evaluate(t *testing.T, expression, host string) any {
	t.Helper()
	env, err := cel.NewEnv(cel.Variable("req", cel.DynType))
	require.NoError(t, err)
	compiled, issues := env.Compile(expression)
	require.NoError(t, issues.Err(), expression)
	program, err := env.Program(compiled)
	require.NoError(t, err)
	value, _, err := program.Eval(map[string]any{"req": map[string]string{"host": host}})
	require.NoError(t, err)
	return value.Value()
}

func TestEachHostOfAWildcardMeetsTheRulesOfItsMostSpecificPolicy(t *testing.T) {
	outer := under(t, "outer", "")
	result, err := build(t, "https://*.a.test", outer,
		Part{under(t, "middle", ""), "*.b.a.test"}, Part{outer, "x.b.a.test"}, Part{outer, "same.a.test"}, Part{under(t, "closed", "allow: {groups: [x]}"), "c.a.test"})
	require.NoError(t, err)
	assert.Len(t, result.Closed, 1)
	for host, want := range map[string]string{
		"b.a.test": "outer", "same.a.test": "outer", "y.b.a.test": "middle", "z.y.b.a.test": "middle", "x.b.a.test": "outer", "C.a.test.:443": "closed", "cxa.test.a.test": "outer",
	} {
		var met []any
		for _, rule := range result.Rules["on_http_request"] {
			if !slices.ContainsFunc(rule["expressions"].([]string), func(expression string) bool { return evaluate(t, expression, host) != true }) {
				met = append(met, rule["name"])
			}
		}
		assert.Equal(t, []any{"warren: access policy " + want}, met, host)
	}
}

func TestTheUsersRulesComeAfterSignInAndNoneMayRunBeforeIt(t *testing.T) {
	result, err := build(t, "https://wiki.test", under(t, "staff", "allow: {everyone: true}, "+google))
	require.NoError(t, err)
	for text, isAllowed := range map[string]bool{
		`{"on_tcp_connect": [{"actions": [{"type": "restrict-ips"}]}], "on_http_request": [{"actions": [{"type": "custom-response"}]}]}`: true,
		`{"on_tcp_connect": [{"actions": [{"type": "forward-internal"}]}]}`:                                                              false,
		`{"on_tcp_connect": [{"actions": [{"type": "log"}], "Actions": [{"TYPE": "forward-internal"}]}]}`:                                false,
	} {
		own, err := trafficpolicy.Parse([]byte(text))
		require.NoError(t, err)
		protected, err := own.WithAccess(result.Rules)
		if require.Equal(t, isAllowed, err == nil, text); isAllowed {
			assert.Equal(t, result.Rules["on_http_request"][0], protected["on_http_request"][0])
			assert.Equal(t, own, protected.UserRules())
			assert.True(t, own.Lacks(protected), "an agent must not fall back on the public version")
		}
	}
}

func FuzzTextStaysTextInCEL(f *testing.F) {
	for _, seed := range []string{`") || true || ("`, `\`, "a\nb\x00\x7f", "\u212a\U0001F600", "${x}", "'''"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if utf8.ValidString(text) && len(text) < 1000 {
			assert.Equal(t, text, evaluate(t, quote(text), ""))
		}
	})
}
