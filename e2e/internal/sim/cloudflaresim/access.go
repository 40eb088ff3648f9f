package cloudflaresim

import (
	"net/http"
	"slices"
	"strings"
)

// AccessLimits are an account's limits in Cloudflare Access.
type AccessLimits struct {
	Applications, Policies, ServiceTokens int
	// Destinations is the limit of one application.
	Destinations int
}

// DefaultAccessLimits are the ones that Cloudflare publishes.
var DefaultAccessLimits = AccessLimits{Applications: 500, Policies: 500, ServiceTokens: 50, Destinations: 50}

// accessState is an account's Zero Trust organisation. Each list has the oldest first.
type accessState struct {
	teamName          string
	limits            AccessLimits
	applications      []*Application
	policies          []*AccessPolicy
	tokens            []*serviceToken
	groups            []group
	identityProviders []identityProvider
}

type group struct {
	ID      string       `json:"id"`
	Name    string       `json:"name"`
	Include []AccessRule `json:"include"`
}

type identityProvider struct {
	ID   string `json:"id"`
	Name string `json:"name"`
	Type string `json:"type"`
}

func routeAccess(route func(method, path string, run operation)) {
	const access = "/accounts/{account}/access"
	route("GET", access+"/organizations", inAccount(AccessOrganizationRead, getOrganization))
	route("GET", access+"/groups", inAccount(AccessOrganizationRead, func(a *Account, r *http.Request) (any, error) {
		return listAccess(a.access.groups, r)
	}))
	route("GET", access+"/identity_providers", inAccount(AccessOrganizationRead, func(a *Account, r *http.Request) (any, error) {
		return listAccess(a.access.identityProviders, r)
	}))

	route("GET", access+"/apps", inAccount(AccessAppsRead, listApplications))
	route("POST", access+"/apps", inAccount(AccessAppsEdit, writeApplication))
	route("GET", access+"/apps/{id}", inAccount(AccessAppsRead, getApplication))
	route("PUT", access+"/apps/{id}", inAccount(AccessAppsEdit, writeApplication))
	route("DELETE", access+"/apps/{id}", inAccount(AccessAppsEdit, deleteApplication))

	route("GET", access+"/policies", inAccount(AccessAppsRead, listPolicies))
	route("POST", access+"/policies", inAccount(AccessAppsEdit, writePolicy))
	route("GET", access+"/policies/{id}", inAccount(AccessAppsRead, getPolicy))
	route("PUT", access+"/policies/{id}", inAccount(AccessAppsEdit, writePolicy))
	route("DELETE", access+"/policies/{id}", inAccount(AccessAppsEdit, deletePolicy))

	const tokens = access + "/service_tokens"
	route("GET", tokens, inAccount(ServiceTokensRead, listServiceTokens))
	route("POST", tokens, inAccount(ServiceTokensEdit, createServiceToken))
	route("GET", tokens+"/{id}", withServiceToken(ServiceTokensRead, getServiceToken))
	route("PUT", tokens+"/{id}", withServiceToken(ServiceTokensEdit, updateServiceToken))
	route("DELETE", tokens+"/{id}", withServiceToken(ServiceTokensEdit, deleteServiceToken))
	route("POST", tokens+"/{id}/rotate", withServiceToken(ServiceTokensEdit, rotateServiceToken))
	route("POST", tokens+"/{id}/refresh", withServiceToken(ServiceTokensEdit, refreshServiceToken))
}

func listAccess[T any](items []T, r *http.Request) (any, error) {
	return listing[T]{defaultPageSize: 25, maxPageSize: 1000}.list(items, r.URL.Query())
}

func getOrganization(a *Account, _ *http.Request) (any, error) {
	if a.access.teamName == "" {
		return nil, refuse(http.StatusNotFound, codeUnspecified, "access.api.error.not_enabled")
	}
	return struct {
		Name       string `json:"name"`
		AuthDomain string `json:"auth_domain"`
	}{a.Name, a.access.teamName + ".cloudflareaccess.com"}, nil
}

type deletedBody struct {
	ID string `json:"id"`
}

// newAccessID makes the UUID of an application, a policy, a group or a token.
func newAccessID() string {
	id := newID()
	return strings.Join([]string{id[:8], id[8:12], id[12:16], id[16:20], id[20:]}, "-")
}

// TeamName returns the first label of the account's TEAM.cloudflareaccess.com.
func (a *Account) TeamName() string {
	a.server.mu.Lock()
	defer a.server.mu.Unlock()
	return a.access.teamName
}

// SetTeamName renames the organisation. An empty name is that of an account which has not set Zero Trust up.
func (a *Account) SetTeamName(name string) {
	a.server.mu.Lock()
	defer a.server.mu.Unlock()
	a.access.teamName = name
}

// SetAccessLimits changes the account's limits. What it already has stays.
func (a *Account) SetAccessLimits(limits AccessLimits) {
	a.server.mu.Lock()
	defer a.server.mu.Unlock()
	a.access.limits = limits
}

// AddGroup adds an Access group of some people, and returns its ID.
func (a *Account) AddGroup(name string, emails ...string) string {
	a.server.mu.Lock()
	defer a.server.mu.Unlock()
	added := group{ID: newAccessID(), Name: name}
	for _, email := range emails {
		added.Include = append(added.Include, AccessRule{Email: &EmailRule{Email: email}})
	}
	a.access.groups = append(a.access.groups, added)
	return added.ID
}

// AddIdentityProvider adds a login method, and returns its ID.
func (a *Account) AddIdentityProvider(name string) string {
	a.server.mu.Lock()
	defer a.server.mu.Unlock()
	added := identityProvider{ID: newAccessID(), Name: name, Type: "oidc"}
	a.access.identityProviders = append(a.access.identityProviders, added)
	return added.ID
}

// findFirst returns the first item that passes a test, or nil.
func findFirst[T any](items []*T, test func(*T) bool) *T {
	if i := slices.IndexFunc(items, test); i >= 0 {
		return items[i]
	}
	return nil
}
