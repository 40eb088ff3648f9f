package rig

import (
	"crypto/tls"
	"io"
	"log"
	"net/http"
	"net/http/httputil"
	"net/url"
	"sync"
	"sync/atomic"

	"k8s.io/client-go/rest"
)

// Proxy stands in front of a cluster, to serve it under a path or to make it hang.
type Proxy struct {
	// URL is the server address for a kubeconfig. The cluster's CA and tokens work there.
	URL string

	held atomic.Int64

	mu sync.Mutex
	// hangs is nil unless the proxy hangs, which it does until resumed closes.
	hangs   func(*http.Request) bool
	resumed chan struct{}
}

// NewProxy serves the cluster at another address, under path if that is not empty.
func (c *Cluster) NewProxy(path string) (*Proxy, error) {
	certificate, err := tls.X509KeyPair(c.rig.identity.certificates, c.rig.identity.key)
	if err != nil {
		return nil, err
	}
	transport, err := rest.TransportFor(rest.AnonymousClientConfig(c.admin))
	if err != nil {
		return nil, err
	}
	p := &Proxy{}
	// Clients that give up are routine here.
	quiet := log.New(io.Discard, "", 0)
	forward := &httputil.ReverseProxy{
		Rewrite:       func(r *httputil.ProxyRequest) { r.SetURL(&url.URL{Scheme: "https", Host: c.addr.String()}) },
		Transport:     transport,
		FlushInterval: -1,
		ErrorLog:      quiet,
		ModifyResponse: func(response *http.Response) error {
			response.Body = heldBody{ReadCloser: response.Body, hold: func() { p.hold(response.Request) }}
			return nil
		},
	}
	address, err := c.rig.serve(&http.Server{
		Handler: http.StripPrefix(path, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			p.hold(r)
			forward.ServeHTTP(w, r)
		})),
		TLSConfig:         &tls.Config{Certificates: []tls.Certificate{certificate}},
		ReadHeaderTimeout: Patience,
		ErrorLog:          quiet,
	})
	p.URL = address + path
	return p, err
}

// Hang leaves connections open but answers nothing, open watches included.
func (p *Proxy) Hang() {
	p.hang(func(*http.Request) bool { return true })
}

// HangWrites answers only reads and watches.
func (p *Proxy) HangWrites() {
	p.hang(func(r *http.Request) bool { return r.Method != http.MethodGet })
}

func (p *Proxy) hang(hangs func(*http.Request) bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.hangs == nil {
		p.resumed = make(chan struct{})
	}
	p.hangs = hangs
}

// Resume lets through what is held.
func (p *Proxy) Resume() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.hangs != nil {
		close(p.resumed)
	}
	p.hangs = nil
}

// Held counts the requests that hang now, and whose clients still wait.
func (p *Proxy) Held() int64 {
	return p.held.Load()
}

func (p *Proxy) hold(r *http.Request) {
	p.mu.Lock()
	hangs, resumed := p.hangs, p.resumed
	p.mu.Unlock()
	if hangs == nil || !hangs(r) {
		return
	}
	p.held.Add(1)
	defer p.held.Add(-1)
	select {
	case <-resumed:
	case <-r.Context().Done():
	}
}

// heldBody keeps back what it has read for as long as the proxy hangs.
type heldBody struct {
	io.ReadCloser
	hold func()
}

func (b heldBody) Read(buffer []byte) (int, error) {
	defer b.hold()
	return b.ReadCloser.Read(buffer)
}
