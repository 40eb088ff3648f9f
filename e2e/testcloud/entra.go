package testcloud

import (
	"crypto/rand"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
)

// What Entra has.
const (
	Tenant = "0a0a0a0a-0000-4000-8000-00000000000a"
	// HubClient is the identity that the hub's ServiceAccount is annotated with.
	HubClient = "1b1b1b1b-0000-4000-8000-00000000000b"
	// AKSServer is the application that every AKS cluster takes tokens for.
	AKSServer = "6dae42f8-4368-4678-94ff-3960e28e3630"
)

const exchangeAudience = "api://AzureADTokenExchange"

// Entra stands in for Microsoft Entra's token endpoint.
type Entra struct {
	server *httptest.Server
	issuer issuer
	// clients has a func() string for each identity that is federated with the hub's ServiceAccount.
	clients sync.Map
	// Issued counts the access tokens.
	Issued atomic.Int64
}

// NewEntra starts the stand-in, until the test ends.
func NewEntra(tb testing.TB) *Entra {
	tb.Helper()
	e, mux := &Entra{issuer: newIssuer(tb)}, http.NewServeMux()
	mux.HandleFunc("GET /{tenant}/v2.0/.well-known/openid-configuration", e.serveConfiguration)
	mux.HandleFunc("POST /"+Tenant+"/oauth2/v2.0/token", e.serveToken)
	e.server = httptest.NewTLSServer(mux)
	tb.Cleanup(e.server.Close)
	return e
}

// Federate lets the hub's ServiceAccount sign in as a client. token returns that client's access token for AKS, and may block.
func (e *Entra) Federate(client string, token func() string) { e.clients.Store(client, token) }

// WorkloadIdentity returns the environment that Azure's webhook gives a pod, and what makes a Go program on Linux trust the stand-in.
func (e *Entra) WorkloadIdentity() []string {
	return []string{
		"AZURE_AUTHORITY_HOST=" + e.server.URL + "/", "AZURE_TENANT_ID=" + Tenant, "AZURE_CLIENT_ID=" + HubClient,
		"AZURE_FEDERATED_TOKEN_FILE=" + e.issuer.project(exchangeAudience), "SSL_CERT_FILE=" + writeFile(e.issuer.tb, Authority(e.server)),
	}
}

func refuseAsEntra(w http.ResponseWriter, status int, name string, code int) {
	reply(w, status, map[string]any{"error": name, "error_codes": []int{code}, "error_description": "Trace ID: " + rand.Text()})
}

func (e *Entra) serveConfiguration(w http.ResponseWriter, r *http.Request) {
	if r.PathValue("tenant") != Tenant {
		refuseAsEntra(w, http.StatusBadRequest, "invalid_tenant", 90002)
		return
	}
	tenant := e.server.URL + "/" + Tenant
	reply(w, http.StatusOK, map[string]any{
		"issuer": tenant + "/v2.0", "authorization_endpoint": tenant + "/oauth2/v2.0/authorize", "token_endpoint": tenant + "/oauth2/v2.0/token",
	})
}

func (e *Entra) serveToken(w http.ResponseWriter, r *http.Request) {
	r.Body = http.MaxBytesReader(w, r.Body, 1<<20)
	resources := slices.DeleteFunc(strings.Fields(r.FormValue("scope")), func(scope string) bool {
		return scope == "openid" || scope == "profile" || scope == "offline_access"
	})
	token, known := e.clients.Load(r.FormValue("client_id"))
	switch {
	case r.FormValue("grant_type") != "client_credentials" || r.FormValue("client_assertion_type") != "urn:ietf:params:oauth:client-assertion-type:jwt-bearer":
		refuseAsEntra(w, http.StatusBadRequest, "invalid_request", 900144)
	case !known:
		refuseAsEntra(w, http.StatusBadRequest, "unauthorized_client", 700016)
	case !e.issuer.accepts(r.FormValue("client_assertion"), exchangeAudience):
		refuseAsEntra(w, http.StatusUnauthorized, "invalid_client", 700213)
	case !slices.Equal(resources, []string{AKSServer + "/.default"}):
		refuseAsEntra(w, http.StatusBadRequest, "invalid_scope", 70011)
	default:
		e.Issued.Add(1)
		reply(w, http.StatusOK, map[string]any{"token_type": "Bearer", "expires_in": 3599, "access_token": token.(func() string)()})
	}
}
