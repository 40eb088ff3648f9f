package testcloud

import (
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"
)

// The service accounts that Google has.
const (
	// HubAccount is the hub's own.
	HubAccount = "warren@hub.iam.gserviceaccount.com"
	// SpokeAccount lets HubAccount impersonate it.
	SpokeAccount = "warren@spoke.iam.gserviceaccount.com"
)

const (
	platformScope = "https://www.googleapis.com/auth/cloud-platform"
	emailScope    = "https://www.googleapis.com/auth/userinfo.email"
	poolProvider  = "//iam.googleapis.com/projects/1/locations/global/workloadIdentityPools/fleet/providers/hub"
	poolPrincipal = "principal"
)

// Google stands in for GKE's metadata server, Google's STS and the IAM Credentials API.
type Google struct {
	// URL serves all three.
	URL    string
	issuer issuer
	// grants has a grant for each access token.
	grants sync.Map
}

type grant struct {
	account string
	scopes  []string
}

// NewGoogle starts the stand-in, until the test ends.
func NewGoogle(tb testing.TB) *Google {
	tb.Helper()
	g, mux := &Google{issuer: newIssuer(tb)}, http.NewServeMux()
	mux.HandleFunc("GET /computeMetadata/v1/instance/service-accounts/default/token", g.serveMetadata)
	mux.HandleFunc("POST /v1/token", g.exchange)
	mux.HandleFunc("POST /v1/projects/-/serviceAccounts/{call}", g.impersonate)
	server := httptest.NewServer(mux)
	tb.Cleanup(server.Close)
	g.URL = server.URL
	return g
}

// OnGKE returns the environment of a pod on GKE, with the stand-in as its metadata server.
func (g *Google) OnGKE() []string {
	return []string{"GCE_METADATA_HOST=" + strings.TrimPrefix(g.URL, "http://")}
}

// Federated returns the environment of a pod elsewhere, whose projected token has the given audience. Empty means the right one.
func (g *Google) Federated(audience string) []string {
	if audience == "" {
		audience = "https:" + poolProvider
	}
	configuration := fmt.Appendf(nil, `{"type": "external_account", "audience": %q, "subject_token_type": "urn:ietf:params:oauth:token-type:jwt",
		"token_url": %q, "service_account_impersonation_url": %q, "credential_source": {"file": %q}}`,
		poolProvider, g.URL+"/v1/token", g.URL+"/v1/projects/-/serviceAccounts/"+HubAccount+":generateAccessToken", g.issuer.project(audience))
	return append(g.OnGKE(), "GOOGLE_APPLICATION_CREDENTIALS="+writeFile(g.issuer.tb, configuration))
}

func (g *Google) issue(account string, scopes []string) string {
	token := "ya29." + rand.Text()
	g.grants.Store(token, grant{account, scopes})
	return token
}

func (g *Google) grantOf(r *http.Request) grant {
	stored, _ := g.grants.Load(bearer(r))
	found, _ := stored.(grant)
	return found
}

func (g *Google) serveMetadata(w http.ResponseWriter, r *http.Request) {
	if r.Header.Get("Metadata-Flavor") != "Google" {
		http.Error(w, "Missing Metadata-Flavor:Google header", http.StatusForbidden)
		return
	}
	token := g.issue(HubAccount, strings.Split(r.URL.Query().Get("scopes"), ","))
	reply(w, http.StatusOK, map[string]any{"access_token": token, "expires_in": 3599, "token_type": "Bearer"})
}

func (g *Google) exchange(w http.ResponseWriter, r *http.Request) {
	r.Body = http.MaxBytesReader(w, r.Body, 1<<20)
	if r.FormValue("grant_type") != "urn:ietf:params:oauth:grant-type:token-exchange" || r.FormValue("audience") != poolProvider ||
		!g.issuer.accepts(r.FormValue("subject_token"), "https:"+poolProvider) {
		reply(w, http.StatusBadRequest, map[string]any{"error": "invalid_grant", "error_description": rand.Text()})
		return
	}
	token := g.issue(poolPrincipal, strings.Fields(r.FormValue("scope")))
	reply(w, http.StatusOK, map[string]any{"access_token": token, "expires_in": 3599, "token_type": "Bearer"})
}

func (g *Google) impersonate(w http.ResponseWriter, r *http.Request) {
	var request struct {
		Scope []string `json:"scope"`
	}
	account, isCall := strings.CutSuffix(r.PathValue("call"), ":generateAccessToken")
	caller, mayBecome := g.grantOf(r), map[string]string{poolPrincipal: HubAccount, HubAccount: SpokeAccount}
	if !isCall || json.NewDecoder(r.Body).Decode(&request) != nil || mayBecome[caller.account] != account || !slices.Contains(caller.scopes, platformScope) {
		reply(w, http.StatusForbidden, map[string]any{"error": map[string]any{"code": http.StatusForbidden, "status": "PERMISSION_DENIED"}})
		return
	}
	reply(w, http.StatusOK, map[string]any{"accessToken": g.issue(account, request.Scope), "expireTime": time.Now().Add(time.Hour).UTC().Format(time.RFC3339)})
}

// Authenticate does what a GKE cluster does with a request's token, and returns the user's name.
func (g *Google) Authenticate(r *http.Request) (string, error) {
	switch found := g.grantOf(r); {
	case !slices.Contains(found.scopes, platformScope):
		return "", errors.New("the token is unknown, or lacks the scope cloud-platform")
	case !slices.Contains(found.scopes, emailScope):
		return "104721058113260219834", nil // The account's unique ID.
	default:
		return found.account, nil
	}
}
