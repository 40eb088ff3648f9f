// Package cloudflaresim simulates the parts of Cloudflare's v4 API that manage
// tunnels, DNS and Access, and the edge's choice of origin for a request.
//
// It follows Cloudflare's documentation and public reports, not observation of
// the live service. Where they leave a choice it takes the stricter one, and it
// refuses body fields and query parameters that it does not know.
package cloudflaresim

import (
	"crypto/rand"
	"encoding/hex"
	"net/http"
	"sync"
	"time"

	"github.com/warren-operator/warren/e2e/internal/sim"
)

// BasePath follows the server's address in a client's base URL.
const BasePath = "/client/v4"

// Server is the API. It is safe for concurrent use.
type Server struct {
	*sim.Tap
	Listings sim.Listings

	now func() time.Time

	mu          sync.Mutex
	accounts    []*Account
	credentials map[credentialKey]*credential
	// failures counts the calls of each credential that is not known.
	failures  map[credentialKey]*sim.Window
	observers []*func(State)
}

// New returns a simulator with no accounts that reads the time from now.
func New(now func() time.Time) *Server {
	s := &Server{now: now, credentials: map[credentialKey]*credential{}, failures: map[credentialKey]*sim.Window{}}
	mux := http.NewServeMux()
	route := func(method, path string, run operation) {
		mux.Handle(method+" "+BasePath+path, s.endpoint(run))
	}
	const (
		tunnels = "/accounts/{account}/cfd_tunnel"
		records = "/zones/{zone}/dns_records"
	)

	route("GET", "/accounts", listAccounts)
	route("GET", "/accounts/{account}", inAccount(AccountRead, getAccount))
	route("GET", "/zones", listZones)
	route("GET", "/zones/{zone}", inZone(getZone))

	route("POST", tunnels, inAccount(TunnelEdit, createTunnel))
	route("GET", tunnels, inAccount(TunnelRead, listTunnels))
	route("GET", tunnels+"/{tunnel}", inAccount(TunnelRead, getTunnel))
	route("PATCH", tunnels+"/{tunnel}", onLiveTunnel(patchTunnel))
	route("DELETE", tunnels+"/{tunnel}", onLiveTunnel(deleteTunnel))
	route("GET", tunnels+"/{tunnel}/token", onLiveTunnel(getTunnelToken))
	route("GET", tunnels+"/{tunnel}/configurations", inAccount(TunnelRead, getConfiguration))
	route("PUT", tunnels+"/{tunnel}/configurations", onLiveTunnel(putConfiguration))
	route("GET", tunnels+"/{tunnel}/connections", withLiveTunnel(TunnelRead, listConnectors))
	route("DELETE", tunnels+"/{tunnel}/connections", onLiveTunnel(deleteConnectors))

	route("GET", records, inZone(listRecords))
	route("POST", records, inZone(writeRecord((*Zone).createRecord)))
	route("POST", records+"/batch", inZone(runBatch))
	route("GET", records+"/{record}", inZone(getRecord))
	route("PATCH", records+"/{record}", inZone(writeRecord((*Zone).patchRecord)))
	route("PUT", records+"/{record}", inZone(writeRecord((*Zone).replaceRecord)))
	route("DELETE", records+"/{record}", inZone(deleteRecord))

	routeAccess(route)

	mux.Handle("/", s.endpoint(func(*credential, *http.Request) (any, error) { return nil, errNoRoute }))
	s.Tap = sim.NewTap(now, s.Listings.Wrap(mux, spoilListing), writeStatus)
	return s
}

// An operation runs with the server locked, and returns the envelope's result or a page.
type operation func(*credential, *http.Request) (any, error)

func (s *Server) endpoint(run operation) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		s.mu.Lock()
		defer s.mu.Unlock()

		caller, err := s.authenticate(r.Header)
		if err != nil {
			writeError(w, err)
			return
		}
		if !caller.budget.spend(s.now(), w.Header()) {
			writeError(w, errThrottled)
			return
		}
		result, err := run(caller, r)
		if r.Method != http.MethodGet {
			s.notifyObservers()
		}
		if err != nil {
			writeError(w, err)
			return
		}
		writeResult(w, result)
	}
}

// timestamp is the current time as the API reports it.
func (s *Server) timestamp() time.Time {
	return s.now().UTC().Truncate(time.Microsecond)
}

// newID makes the ID of an account, zone or record.
func newID() string {
	return hex.EncodeToString(randomBytes(16))
}

func randomBytes(n int) []byte {
	b := make([]byte, n)
	rand.Read(b)
	return b
}
