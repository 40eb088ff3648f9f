package accessrules

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/warren-operator/warren/pkg/apis/warren/v1alpha1"
	"github.com/warren-operator/warren/pkg/internal/hub/accesspolicy"
	"github.com/warren-operator/warren/pkg/internal/ngrok/trafficpolicy"
)

// plainName matches the names that cannot end an interpolation early, however ngrok looks for its end.
var plainName = regexp.MustCompile(`^[\w .:/@-]+$`)

// signInRule returns the rule that has a visitor sign in, and the variable that then has the visitor's email address.
func signInRule(policy *accesspolicy.Policy, session time.Duration) (signIn rule, email string, _ error) {
	// With an auth_id of its own, a policy does not share its session with another, or with the user's own sign-in.
	signIn = rule{Name: policy.Name, Config: map[string]any{"auth_id": trafficpolicy.AuthIDPrefix + policy.Name, "max_session_duration": session.String()}}
	var (
		texts  map[string]string
		scopes []string
		secret *v1alpha1.NgrokVaultSecret
	)
	switch oauth, oidc := policy.Spec.Ngrok.OAuth, policy.Spec.Ngrok.OpenIDConnect; {
	case oauth != nil:
		signIn.Action, email = "oauth", "actions.ngrok.oauth.identity.email"
		texts, scopes, secret = map[string]string{"provider": strings.ToLower(oauth.Provider), "client_id": oauth.ClientID}, oauth.Scopes, oauth.ClientSecret
	case oidc != nil:
		signIn.Action, email = "openid-connect", "actions.ngrok.oidc.identity.email"
		texts, scopes, secret = map[string]string{"issuer_url": oidc.IssuerURL, "client_id": oidc.ClientID}, append([]string{"openid", "email"}, oidc.Scopes...), &oidc.ClientSecret
	default:
		return signIn, "", errors.New("it does not say how people sign in at ngrok; set its spec.ngrok")
	}
	isInterpolated := func(text string) bool { return strings.Contains(text, "${") }
	anyInterpolated := slices.ContainsFunc(scopes, isInterpolated)
	for key, text := range texts {
		if anyInterpolated = anyInterpolated || isInterpolated(text); strings.TrimSpace(text) != "" {
			signIn.Config[key] = strings.TrimSpace(text)
		}
	}
	if anyInterpolated {
		return signIn, "", errors.New("ngrok would take ${ in its spec.ngrok for the start of an expression; remove that")
	}
	if len(scopes) > 0 {
		signIn.Config["scopes"] = slices.Compact(slices.Sorted(slices.Values(strings.Fields(strings.Join(scopes, " ")))))
	}
	if secret != nil {
		vault, name := strings.TrimSpace(secret.Vault), strings.TrimSpace(secret.Name)
		if !plainName.MatchString(vault) || !plainName.MatchString(name) {
			return signIn, "", errors.New("the vault and the name of its clientSecret may have only letters, digits, blanks and . : / @ _ -")
		}
		signIn.Config["client_secret"] = fmt.Sprintf("${secrets.get(%s, %s)}", quote(vault), quote(name))
	}
	return signIn, email, nil
}
