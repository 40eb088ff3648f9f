package ngroksim

import (
	"crypto/rand"
	"errors"
	"fmt"
	"net/http"
	"net/netip"
	"slices"
	"strings"

	"github.com/google/cel-go/cel"
	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"
	"github.com/google/cel-go/common/types/traits"
)

const (
	oauth         = "oauth"
	openIDConnect = "openid-connect"
	sessionCookie = "session"
)

var (
	// managedProviders have an application of ngrok's, and customProviders need the user's own.
	managedProviders = []string{"github", "gitlab", "google", "linkedin", "microsoft", "twitch"}
	customProviders  = []string{"amazon", "facebook"}

	redirectToSignIn = verdict{status: http.StatusFound, location: "https://idp.ngrok.com/oauth2/authn"}
)

// signInConfig has the settings of oauth and openid-connect.
type signInConfig struct {
	Provider     string   `json:"provider"`
	IssuerURL    string   `json:"issuer_url"`
	AuthID       string   `json:"auth_id"`
	ClientID     string   `json:"client_id"`
	ClientSecret string   `json:"client_secret"`
	Scopes       []string `json:"scopes"`
}

// check takes the action's type.
func (c signInConfig) check(kind string) error {
	hasApplication := c.ClientID != "" && c.ClientSecret != ""
	switch {
	case kind == openIDConnect && (c.IssuerURL == "" || !hasApplication):
		return errors.New("openid-connect needs issuer_url, client_id and client_secret")
	case kind != oauth:
	case !slices.Contains(slices.Concat(managedProviders, customProviders), c.Provider):
		return fmt.Errorf("there is no OAuth provider %q", c.Provider)
	case !hasApplication && (len(c.Scopes) > 0 || slices.Contains(customProviders, c.Provider)):
		return errors.New("this provider or these scopes need client_id and client_secret")
	}
	return nil
}

// identity is someone who has signed in, for the actions with one auth_id.
type identity struct{ authID, email string }

// SignIn plays a visitor's round trip to the identity provider, for the actions with an auth_id. It returns the session's cookie.
func (a *Account) SignIn(authID, email string) *http.Cookie {
	cookie := &http.Cookie{Name: sessionCookie, Value: rand.Text(), Secure: true, HttpOnly: true, SameSite: http.SameSiteLaxMode}
	a.identities.Store(cookie.Value, identity{authID, email})
	return cookie
}

// authenticate applies oauth or openid-connect. If the visitor has a session, it sets the action's result variables.
func (a *Account) authenticate(act action, request *http.Request, variables document) bool {
	for _, cookie := range request.CookiesNamed(sessionCookie) {
		if who, found := a.identities.Load(cookie.Value); found && who.(identity).authID == act.Config.AuthID {
			namespace := map[string]string{oauth: "oauth", openIDConnect: "oidc"}[act.Type]
			variables["actions"] = document{"ngrok": document{namespace: document{"identity": document{"email": who.(identity).email}}}}
			return true
		}
	}
	return false
}

// macros are those of ngrok's additions to CEL that the simulator has.
var macros = []cel.EnvOption{
	cel.Function("lower", cel.MemberOverload("string_lower", []*cel.Type{cel.StringType}, cel.StringType,
		cel.UnaryBinding(func(text ref.Val) ref.Val { return types.String(strings.ToLower(string(text.(types.String)))) }))),
	cel.Function("inCidrRanges", cel.Overload("in_cidr_ranges", []*cel.Type{cel.StringType, cel.ListType(cel.StringType)}, cel.BoolType,
		cel.BinaryBinding(inCIDRRanges))),
}

// inCIDRRanges ignores the ranges that are invalid.
func inCIDRRanges(ip, ranges ref.Val) ref.Val {
	address, _ := netip.ParseAddr(string(ip.(types.String)))
	for items := ranges.(traits.Lister).Iterator(); items.HasNext() == types.True; {
		if prefix, err := netip.ParsePrefix(fmt.Sprint(items.Next().Value())); err == nil && prefix.Contains(address) {
			return types.True
		}
	}
	return types.False
}
