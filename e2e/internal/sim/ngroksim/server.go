// Package ngroksim simulates ngrok's REST API for reserved TCP addresses.
//
// It follows ngrok's documentation, not observation of the live service. Most
// error codes have no documented HTTP status; those answer 400, or 401 and 403
// for credentials.
package ngroksim

import (
	"crypto/rand"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/warren-operator/warren/e2e/internal/sim"
)

// Server is the API, served from the root path. It is safe for concurrent use.
type Server struct {
	*sim.Tap

	now func() time.Time

	mu       sync.Mutex
	accounts []*Account
	// issued counts the addresses ever reserved, in all accounts.
	issued int
}

// New returns a simulator with no accounts that reads the time from now.
func New(now func() time.Time) *Server {
	s := &Server{now: now}
	mux := http.NewServeMux()
	mux.Handle("POST /reserved_addrs", s.endpoint(http.StatusCreated, createAddress))
	mux.Handle("GET /reserved_addrs", s.endpoint(http.StatusOK, listAddresses))
	mux.Handle("GET /reserved_addrs/{id}", s.endpoint(http.StatusOK, getAddress))
	mux.Handle("PATCH /reserved_addrs/{id}", s.endpoint(http.StatusOK, patchAddress))
	mux.Handle("DELETE /reserved_addrs/{id}", s.endpoint(http.StatusNoContent, deleteAddress))
	mux.HandleFunc("/", func(w http.ResponseWriter, _ *http.Request) { writeStatus(w, http.StatusNotFound) })
	s.Tap = sim.NewTap(now, mux, writeStatus)
	return s
}

// An operation runs with the server locked, and returns the reply's body.
type operation func(*Account, *http.Request) (any, error)

func (s *Server) endpoint(success int, run operation) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		s.mu.Lock()
		defer s.mu.Unlock()

		account, err := s.admit(r)
		if err != nil {
			writeError(w, err)
			return
		}
		body, err := run(account, r)
		if err != nil {
			writeError(w, err)
			return
		}
		stampOperation(w)
		if success == http.StatusNoContent {
			w.WriteHeader(success)
			return
		}
		sim.WriteJSON(w, success, body)
	}
}

// admit applies the checks that every call goes through.
func (s *Server) admit(r *http.Request) (*Account, error) {
	account, err := s.authenticate(r.Header.Get("Authorization"))
	if err != nil {
		return nil, err
	}
	if !account.window.Admit(s.now()) {
		return nil, errRateLimited
	}
	switch version := r.Header.Get("Ngrok-Version"); version {
	case "2":
		return account, nil
	case "":
		return nil, badRequest(codeNoVersion, "the Ngrok-Version header is missing")
	default:
		return nil, badRequest(codeBadVersion, "there is no API version %q", version)
	}
}

func (s *Server) authenticate(authorization string) (*Account, error) {
	if authorization == "" {
		return nil, errNoAuthorization
	}
	key, isBearer := strings.CutPrefix(authorization, "Bearer ")
	if !isBearer {
		return nil, errMalformedKey
	}
	for _, account := range s.accounts {
		switch key {
		case account.APIKey:
			return account, nil
		case account.Authtoken:
			return nil, errAuthtokenAsKey
		}
	}
	return nil, errUnknownKey
}

// stampOperation gives the reply the ID by which ngrok's support finds a call.
func stampOperation(w http.ResponseWriter) string {
	id := "op_" + randomText(idLength)
	w.Header().Set("Ngrok-Operation-Id", id)
	return id
}

// idLength is the length of an ID after its prefix.
const idLength = 27

func randomText(length int) string {
	return (rand.Text() + rand.Text())[:length]
}
