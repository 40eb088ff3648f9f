package rig

import (
	"context"
	"io"
	"net"
	"net/http"
	"strings"
	"sync"

	"k8s.io/client-go/tools/clientcmd"
)

// egressHost stands for loopback, to which Go would never go through a proxy.
const egressHost = "rig.localhost"

// Egress is one replica's HTTPS proxy. All replicas read the same kubeconfig
// Secrets, so only here can one of them alone be cut off from a cluster. It
// connects to nothing but loopback.
type Egress struct {
	url string

	mu sync.Mutex
	// routes are by the address that clients ask for.
	routes map[string]route
}

// route ends its tunnels, and takes no new ones, once it is cut.
type route struct {
	ctx context.Context
	cut context.CancelFunc
}

// NewEgress starts an Egress that blocks nothing.
func (r *Rig) NewEgress() (e *Egress, err error) {
	e = &Egress{routes: map[string]route{}}
	e.url, err = r.serve(&http.Server{Handler: http.HandlerFunc(e.tunnel), ReadHeaderTimeout: Patience})
	return e, err
}

// EgressKubeconfig is like Kubeconfig, for replicas that have an Egress.
func (a Account) EgressKubeconfig() ([]byte, error) {
	config, err := clientcmd.Load(a.At("https://" + egressAddress(a.Server)).Kubeconfig())
	if err != nil {
		return nil, err
	}
	config.Clusters[a.Cluster].TLSServerName = loopback.String()
	return clientcmd.Write(*config)
}

func egressAddress(serverURL string) string {
	return egressHost + strings.TrimPrefix(serverURL, "https://"+loopback.String())
}

// Block cuts the way to a server until unblock is called.
func (e *Egress) Block(serverURL string) (unblock func()) {
	address := egressAddress(serverURL)
	e.routeTo(address).cut()
	return func() {
		e.mu.Lock()
		defer e.mu.Unlock()
		delete(e.routes, address)
	}
}

func (e *Egress) routeTo(address string) route {
	e.mu.Lock()
	defer e.mu.Unlock()
	found, exists := e.routes[address]
	if !exists {
		found.ctx, found.cut = context.WithCancel(context.Background())
		e.routes[address] = found
	}
	return found
}

func (e *Egress) tunnel(w http.ResponseWriter, r *http.Request) {
	if r.Method != http.MethodConnect || r.URL.Hostname() != egressHost {
		http.Error(w, "only tunnels to "+egressHost, http.StatusForbidden)
		return
	}
	open := e.routeTo(r.URL.Host).ctx
	server, err := new(net.Dialer).DialContext(open, "tcp4", net.JoinHostPort(loopback.String(), r.URL.Port()))
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadGateway)
		return
	}
	defer server.Close()
	defer context.AfterFunc(open, func() { _ = server.Close() })()

	client, _, err := http.NewResponseController(w).Hijack()
	if err != nil {
		return
	}
	defer client.Close()
	go func() {
		defer server.Close()
		_, _ = io.Copy(server, client)
	}()
	_, _ = io.Copy(client, io.MultiReader(strings.NewReader("HTTP/1.1 200 OK\r\n\r\n"), server))
}
