package ngroksim

import (
	"cmp"
	"math/rand/v2"
	"net/http"
	"net/netip"
)

const maxForwards = 8

// visit is a connection or an HTTP request at the edge.
type visit struct {
	client netip.AddrPort
	// request is nil on TCP and TLS endpoints.
	request *http.Request
}

// verdict is what becomes of a visit. With no tunnel, a connection is closed and a request answered.
type verdict struct {
	tunnel         *tunnel
	terminateTLS   bool
	status         int
	body, location string
}

var offline = verdict{status: http.StatusNotFound, body: "the endpoint is offline: ERR_NGROK_3200"}

// route picks a member of a public pool at random, and tries no other.
func (s *Server) route(at place, v visit) verdict {
	s.mu.Lock()
	defer s.mu.Unlock()
	if pool := s.publicPool(at); len(pool) > 0 {
		return pool[rand.IntN(len(pool))].run(v, 0)
	}
	return offline
}

func (s *Server) publicPool(at place) []Endpoint {
	for _, at.host = range matchingNames(at.host) {
		for _, account := range s.accounts {
			if pool := account.pool(at); len(pool) > 0 {
				return pool
			}
		}
	}
	return nil
}

func (e *Endpoint) run(v visit, forwards int) verdict {
	terminated, variables := false, v.variables()
	for act := range e.policy.actions(variables) {
		switch act.Type {
		case oauth, openIDConnect:
			if !e.account.authenticate(act, v.request, variables) {
				return redirectToSignIn
			}
		case restrictIPs:
			if !e.account.admits(act, v.client.Addr()) {
				return verdict{status: http.StatusForbidden}
			}
		case deny:
			return verdict{status: cmp.Or(act.Config.StatusCode, http.StatusForbidden)}
		case customResponse:
			return verdict{status: cmp.Or(act.Config.StatusCode, http.StatusOK), body: cmp.Or(act.Config.Body, act.Config.Content)}
		case terminateTLS:
			terminated = e.place.scheme == "tls"
		case forwardInternal:
			if result := e.forward(act, v, forwards); result != offline || act.Config.OnError != "continue" {
				result.terminateTLS = result.terminateTLS || terminated
				return result
			}
		}
	}
	if e.tunnel == nil {
		return offline
	}
	return verdict{tunnel: e.tunnel, terminateTLS: terminated}
}

// forward lets TCP and TLS endpoints reach each other, as ngrok-operator relies on.
func (e *Endpoint) forward(act action, v visit, forwards int) verdict {
	target, err := parsePlace(act.Config.URL, nil)
	pool := e.account.pool(target)
	if err != nil || len(pool) == 0 || forwards == maxForwards || target.isHTTP() != e.place.isHTTP() {
		return offline
	}
	return pool[rand.IntN(len(pool))].run(v, forwards+1)
}

func (v visit) variables() document {
	variables := document{"conn": document{"client_ip": v.client.Addr().String()}}
	if r := v.request; r != nil {
		variables["req"] = document{"host": r.Host, "method": r.Method, "url": document{"path": r.URL.Path, "raw_path": r.URL.EscapedPath()}}
	}
	return variables
}
