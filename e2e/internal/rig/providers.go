package rig

import (
	"net"
	"net/http"
	"time"

	"github.com/warren-operator/warren/e2e/internal/sim/cloudflaresim"
	"github.com/warren-operator/warren/e2e/internal/sim/ngroksim"
)

// Zone is the DNS zone that every simulated Cloudflare account starts with.
const Zone = "example.com"

// Cloudflare is a running simulator with one account and one zone.
type Cloudflare struct {
	*cloudflaresim.Server
	// URL is the API's base URL.
	URL     string
	Account *cloudflaresim.Account
	Zone    *cloudflaresim.Zone
}

func (r *Rig) startCloudflare() (Cloudflare, error) {
	server := cloudflaresim.New(time.Now)
	account := server.AddAccount("example")
	address, err := r.serve(&http.Server{Handler: server, ReadHeaderTimeout: Patience})
	return Cloudflare{Server: server, URL: address + cloudflaresim.BasePath, Account: account, Zone: account.AddZone(Zone)}, err
}

// Ngrok is a running simulator with one account.
type Ngrok struct {
	*ngroksim.Server
	// URL is the API's base URL.
	URL string
	// AgentAddr is the host and port that agents connect to.
	AgentAddr string
	Account   *ngroksim.Account
}

func (r *Rig) startNgrok() (Ngrok, error) {
	server := ngroksim.New(time.Now)
	r.onClose(server.Close)
	agents, err := net.ListenTCP("tcp4", &net.TCPAddr{IP: loopback})
	if err != nil {
		return Ngrok{}, err
	}
	go server.ServeAgents(agents)
	address, err := r.serve(&http.Server{Handler: server, ReadHeaderTimeout: Patience})
	return Ngrok{Server: server, URL: address, AgentAddr: agents.Addr().String(), Account: server.AddAccount()}, err
}
