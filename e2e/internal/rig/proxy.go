package rig

import (
	"bytes"
	"context"
	"crypto/tls"
	"io"
	"log"
	"net/http"
	"net/http/httputil"
	"net/url"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/client-go/rest"
)

// Proxy stands in front of a cluster, to serve it under a path or to impair the way to it.
type Proxy struct {
	// URL is the server address for a kubeconfig. The cluster's CA and tokens work there.
	URL string

	forward http.Handler
	held    atomic.Int64

	mu          sync.Mutex
	impairments []*activeImpairment
	// open has what ends each request in progress.
	open map[*http.Request]context.CancelFunc
	// resumes lift what Hang and HangWrites imposed.
	resumes []func()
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
	p := &Proxy{open: map[*http.Request]context.CancelFunc{}}
	// Clients that give up are routine here.
	quiet := log.New(io.Discard, "", 0)
	p.forward = &httputil.ReverseProxy{
		Rewrite:       func(r *httputil.ProxyRequest) { r.SetURL(&url.URL{Scheme: "https", Host: c.addr.String()}) },
		Transport:     transport,
		FlushInterval: -1,
		ErrorLog:      quiet,
		ModifyResponse: func(response *http.Response) error {
			response.Body = heldBody{ReadCloser: response.Body, hold: func() { p.holdReply(response.Request) }}
			return nil
		},
	}
	address, err := c.rig.serve(&http.Server{
		Handler:           http.StripPrefix(path, http.HandlerFunc(p.serve)),
		TLSConfig:         &tls.Config{Certificates: []tls.Certificate{certificate}},
		ReadHeaderTimeout: Patience,
		ErrorLog:          quiet,
	})
	p.URL = address + path
	return p, err
}

// Hang leaves connections open but answers nothing, open watches included.
func (p *Proxy) Hang() {
	p.hang(nil)
}

// HangWrites answers only reads and watches.
func (p *Proxy) HangWrites() {
	p.hang(IsWrite)
}

func (p *Proxy) hang(only func(*http.Request) bool) {
	resume := p.Impair(Impairment{Only: only, Hang: true})
	p.mu.Lock()
	defer p.mu.Unlock()
	p.resumes = append(p.resumes, resume)
}

// Resume lets through what Hang and HangWrites hold.
func (p *Proxy) Resume() {
	p.mu.Lock()
	resumes := p.resumes
	p.resumes = nil
	p.mu.Unlock()
	for _, resume := range resumes {
		resume()
	}
}

// Held counts the requests that are being kept back and may yet be passed on.
func (p *Proxy) Held() int64 {
	return p.held.Load()
}

func (p *Proxy) serve(w http.ResponseWriter, r *http.Request) {
	parent := r.Context()
	if slices.ContainsFunc(p.impairmentsOf(r), func(i *activeImpairment) bool { return i.OutliveClient }) {
		body, err := io.ReadAll(r.Body)
		if err != nil {
			return
		}
		parent, r.Body = context.WithoutCancel(parent), io.NopCloser(bytes.NewReader(body))
	}
	ctx, cancel := context.WithCancel(parent)
	defer cancel()
	r = r.WithContext(ctx)
	defer p.track(r, cancel)()

	for _, impairment := range p.impairmentsOf(r) {
		if impairment.rejects() {
			impairment.reject(w, r)
			return
		}
	}
	if slices.ContainsFunc(p.impairmentsOf(r), func(i *activeImpairment) bool { return i.DropBookmarks }) {
		r.URL = withoutBookmarks(r.URL)
	}
	p.hold(r, p.impairmentsOf(r))
	p.forward.ServeHTTP(w, r)
}

// withoutBookmarks turns a streamed listing into a plain watch, which sends the same events except for bookmarks. That
// works even where the API server's etcd is too old for it to stream listings.
func withoutBookmarks(address *url.URL) *url.URL {
	changed, query := *address, address.Query()
	if query.Has("sendInitialEvents") {
		query.Del("sendInitialEvents")
		query.Del("resourceVersionMatch")
		// With such an etcd, the server cannot prove that its cache of a quiet resource is the latest.
		query.Set("resourceVersion", "0")
	}
	query.Del("allowWatchBookmarks")
	changed.RawQuery = query.Encode()
	return &changed
}

func (p *Proxy) track(r *http.Request, cancel context.CancelFunc) (untrack func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.open[r] = cancel
	return func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		delete(p.open, r)
	}
}

func (p *Proxy) holdReply(r *http.Request) {
	p.hold(r, slices.DeleteFunc(p.impairmentsOf(r), func(i *activeImpairment) bool { return i.SpareReplies }))
}

// hold keeps a request, or a piece of its reply, back for as long as the impairments ask.
func (p *Proxy) hold(r *http.Request, impairments []*activeImpairment) {
	for _, impairment := range impairments {
		var delayed <-chan time.Time
		if !impairment.Hang {
			delayed = time.After(impairment.Delay)
		}
		p.held.Add(1)
		select {
		case <-delayed:
		case <-impairment.lifted:
		case <-r.Context().Done():
		}
		p.held.Add(-1)
	}
}

// heldBody keeps back what it has read for as long as the proxy holds it.
type heldBody struct {
	io.ReadCloser
	hold func()
}

func (b heldBody) Read(buffer []byte) (int, error) {
	defer b.hold()
	return b.ReadCloser.Read(buffer)
}
