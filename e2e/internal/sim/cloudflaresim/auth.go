package cloudflaresim

import (
	"crypto/rand"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/warren-operator/warren/e2e/internal/sim"
)

// Permission is something that a token may be allowed to do in its account.
type Permission string

// The permissions, as the dashboard names them.
const (
	AccountRead Permission = "Account Settings Read"
	ZoneRead    Permission = "Zone Read"
	// TunnelRead does not cover a tunnel's token.
	TunnelRead Permission = "Cloudflare Tunnel Read"
	TunnelEdit Permission = "Cloudflare Tunnel Edit"
	// DNSEdit covers every zone of the account, and lets a token see those zones.
	DNSEdit Permission = "DNS Edit"

	AccessAppsRead         Permission = "Access: Apps and Policies Read"
	AccessAppsEdit         Permission = "Access: Apps and Policies Edit"
	AccessOrganizationRead Permission = "Access: Organizations, Identity Providers, and Groups Read"
	ServiceTokensRead      Permission = "Access: Service Tokens Read"
	ServiceTokensEdit      Permission = "Access: Service Tokens Edit"
)

// includedIn has the permission that includes another.
var includedIn = map[Permission]Permission{TunnelRead: TunnelEdit, ZoneRead: DNSEdit, AccessAppsRead: AccessAppsEdit, ServiceTokensRead: ServiceTokensEdit}

// Users report a lockout after repeated failures to authenticate. The numbers are the simulator's choice.
const (
	maxAuthFailures   = 8
	authFailureWindow = 5 * time.Minute
)

var allPermissions = []Permission{AccountRead, TunnelEdit, DNSEdit, AccessAppsEdit, AccessOrganizationRead, ServiceTokensEdit}

// credentialKey is a token, or a global key and its email address.
type credentialKey struct{ token, email, globalKey string }

type credential struct {
	account     *Account
	permissions []Permission
	budget      *budget
}

// AddUserToken issues a token of the account's owner. It shares its rate limit with their other tokens and their global key.
func (a *Account) AddUserToken(permissions ...Permission) string {
	token := a.AddToken(permissions...)
	a.server.mu.Lock()
	defer a.server.mu.Unlock()
	a.server.credentials[credentialKey{token: token}].budget = a.server.credentials[credentialKey{email: a.Email, globalKey: a.GlobalKey}].budget
	return token
}

// AddToken issues another account-owned token, which has a rate limit of its own.
func (a *Account) AddToken(permissions ...Permission) string {
	a.server.mu.Lock()
	defer a.server.mu.Unlock()
	token := rand.Text()
	a.grant(credentialKey{token: token}, slices.Clone(permissions))
	return token
}

// SetPermissions changes what a token may do.
func (a *Account) SetPermissions(token string, permissions ...Permission) {
	a.server.mu.Lock()
	defer a.server.mu.Unlock()
	a.server.credentials[credentialKey{token: token}].permissions = slices.Clone(permissions)
}

// RevokeToken makes a token worthless.
func (a *Account) RevokeToken(token string) {
	a.server.mu.Lock()
	defer a.server.mu.Unlock()
	delete(a.server.credentials, credentialKey{token: token})
}

func (a *Account) grant(key credentialKey, permissions []Permission) {
	a.server.credentials[key] = &credential{account: a, permissions: permissions, budget: newBudget()}
}

func (c *credential) may(permission Permission) bool {
	return slices.Contains(c.permissions, permission) || slices.Contains(c.permissions, includedIn[permission])
}

func (s *Server) authenticate(header http.Header) (*credential, error) {
	key := credentialKey{email: header.Get("X-Auth-Email"), globalKey: header.Get("X-Auth-Key")}
	wellFormed := key.email != "" && key.globalKey != ""
	if authorization := header.Get("Authorization"); authorization != "" {
		token, isBearer := strings.CutPrefix(authorization, "Bearer ")
		key, wellFormed = credentialKey{token: token}, isBearer && !strings.ContainsAny(token, " \t\"")
	}
	if !wellFormed {
		return nil, errBadAuthHeader
	}
	caller, found := s.credentials[key]
	if found {
		return caller, nil
	}
	if s.failures[key] == nil {
		s.failures[key] = &sim.Window{Limit: maxAuthFailures, Length: authFailureWindow}
	}
	if !s.failures[key].Admit(s.now()) {
		return nil, errLockedOut
	}
	return nil, errUnknownCredential
}

// inAccount runs an operation on the account in the path, if the caller may.
func inAccount(needed Permission, run func(*Account, *http.Request) (any, error)) operation {
	return func(caller *credential, r *http.Request) (any, error) {
		if r.PathValue("account") != caller.account.ID || !caller.may(needed) {
			return nil, errForbidden
		}
		return run(caller.account, r)
	}
}

// onLiveTunnel runs an operation on the tunnel in the path, if the caller may edit tunnels.
func onLiveTunnel(run func(*tunnel, *http.Request) (any, error)) operation {
	return withLiveTunnel(TunnelEdit, run)
}

func withLiveTunnel(needed Permission, run func(*tunnel, *http.Request) (any, error)) operation {
	return inAccount(needed, func(account *Account, r *http.Request) (any, error) {
		t, err := account.liveTunnel(r.PathValue("tunnel"))
		if err != nil {
			return nil, err
		}
		return run(t, r)
	})
}

// inZone runs an operation on the zone in the path, if the caller may.
func inZone(run func(*Zone, *http.Request) (any, error)) operation {
	return func(caller *credential, r *http.Request) (any, error) {
		for _, zone := range caller.account.zones {
			if zone.ID == r.PathValue("zone") && caller.may(DNSEdit) {
				return run(zone, r)
			}
		}
		return nil, errForbidden
	}
}
