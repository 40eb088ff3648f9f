package router

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/warren-operator/warren/pkg/internal/gateway/proxy/snapshot"
)

// Table is a snapshot compiled for lookups. It is immutable.
type Table struct {
	ports   map[int32]*port
	routes  map[string]struct{}
	permits permits
	// tunnelPeers are the pods whose forwarding headers are trusted, except for untrustedHeaders.
	tunnelPeers      []*Pool
	untrustedHeaders []string
	tunnelServerName string
	cloudflare       bool

	secure secureTransports
	// byPolicy has the transports of each BackendTLSPolicy.
	byPolicy map[string]*transports
	keyPairs map[snapshot.KeyPair]tls.Certificate
	// earlier is the table whose transports and key pairs are reused. It is set only while this one is built.
	earlier *Table
}

type port struct {
	listeners byHost[listener]
	// certificates are those of all the port's listeners. A port without TLS has none.
	certificates []tls.Certificate
	// clients is nil unless they are asked for a certificate.
	clients *clientValidation
}

type listener struct {
	name         string
	certificates []tls.Certificate
	virtualHosts byHost[virtualHost]
}

type rule struct {
	*snapshot.Rule

	route       string
	realIP      bool
	ofGRPCRoute bool
	filters     filters
	backends    []backend
	totalWeight int64
	canaryValue text
}

type backend struct {
	weight int64
	// target has no pool if the reference is invalid.
	target  target
	filters filters
}

type target struct {
	pool *Pool
	h2c  bool
	// secure is nil unless the backend speaks TLS.
	secure *transports
	// permit is nil for a mirror or an auth server, whose requests are short.
	permit *permit
}

type filters struct {
	*snapshot.Filters

	// mirrors are the targets of Filters.Mirrors.
	mirrors []target
	auth    []authFilter
}

// Pools finds the Pool of a Source.
type Pools func(snapshot.Source) *Pool

// NewTable fails unless the whole snapshot can be served.
func NewTable(s *snapshot.Snapshot, pools Pools) (*Table, error) { return newTable(s, pools, &Table{}) }

// NextTable is NewTable for a table that is to follow the current one, whose TLS connections and parsed keys it keeps.
func (r *Router) NextTable(s *snapshot.Snapshot, pools Pools) (*Table, error) {
	return newTable(s, pools, r.table.Load())
}

func newTable(s *snapshot.Snapshot, pools Pools, earlier *Table) (*Table, error) {
	t := &Table{
		ports: map[int32]*port{}, routes: make(map[string]struct{}, len(s.Routes)), permits: make(permits, len(s.Routes)),
		untrustedHeaders: untrustedHeaders(s.Tunnel), tunnelServerName: s.Tunnel.ServerName, cloudflare: s.Tunnel.Cloudflare,
		secure: secureTransports{}, keyPairs: map[snapshot.KeyPair]tls.Certificate{}, earlier: earlier,
	}
	for _, peers := range s.Tunnel.Peers {
		t.tunnelPeers = append(t.tunnelPeers, pools(peers))
	}
	if err := t.addBackendTLSPolicies(s.BackendTLSPolicies); err != nil {
		return nil, err
	}
	matches := make([][]*match, len(s.Routes))
	for i, route := range s.Routes {
		var err error
		if matches[i], err = t.matchesOf(route, pools); err != nil {
			return nil, fmt.Errorf("%s: %w", route.Name, err)
		}
		t.routes[route.Name] = struct{}{}
	}
	for _, l := range s.Listeners {
		if err := t.addListener(l, matches); err != nil {
			return nil, fmt.Errorf("listener %s: %w", l.Name, err)
		}
	}
	if err := t.addClientValidations(s.ClientValidations); err != nil {
		return nil, err
	}
	t.earlier = nil
	return t, nil
}

func (t *Table) matchesOf(route snapshot.Route, pools Pools) ([]*match, error) {
	var matches []*match
	for i := range route.Rules {
		r, err := t.newRule(route.Name, &route.Rules[i], pools)
		if err != nil {
			return nil, err
		}
		r.realIP, r.ofGRPCRoute = route.RealIP, route.IsGRPC()
		for j := range r.Matches {
			m, err := newMatch(&r.Matches[j], r)
			if err != nil {
				return nil, err
			}
			// Cloudflare Tunnel does not carry GRPCRoutes, even on a hostname that is published for an HTTPRoute.
			m.direct = m.direct || (r.ofGRPCRoute && t.cloudflare)
			matches = append(matches, m)
		}
	}
	return matches, nil
}

func (t *Table) newRule(route string, spec *snapshot.Rule, pools Pools) (_ *rule, err error) {
	r := &rule{Rule: spec, route: route, backends: make([]backend, len(spec.Backends))}
	if r.filters, err = t.newFilters(&spec.Filters, pools); err != nil {
		return nil, err
	}
	for i := range spec.Backends {
		if r.backends[i], err = t.newBackend(route, &spec.Backends[i], pools); err != nil {
			return nil, err
		}
		r.totalWeight += r.backends[i].weight
	}
	if spec.Protection != nil {
		if err := t.addAuthFilters(r, pools); err != nil {
			return nil, err
		}
	}
	if spec.Canary != nil {
		r.canaryValue.value = spec.Canary.Value.Value
		r.canaryValue.regex, err = spec.Canary.Value.Compile()
	}
	return r, err
}

func (t *Table) newBackend(route string, spec *snapshot.Backend, pools Pools) (b backend, err error) {
	b.weight = int64(max(spec.Weight, 0))
	if b.filters, err = t.newFilters(&spec.Filters, pools); err != nil || spec.Target == nil {
		return b, err
	}
	b.target, err = t.newTarget(spec.Target, pools)
	b.target.permit = t.permits.getOrCreate(route, b.target.pool)
	return b, err
}

func (t *Table) newFilters(spec *snapshot.Filters, pools Pools) (filters, error) {
	f := filters{Filters: spec}
	for i := range spec.Mirrors {
		mirror, err := t.newTarget(&spec.Mirrors[i].Target, pools)
		if err != nil {
			return f, err
		}
		f.mirrors = append(f.mirrors, mirror)
	}
	return f, nil
}

func (t *Table) addListener(spec snapshot.Listener, matches [][]*match) error {
	if t.ports[spec.Port] == nil {
		t.ports[spec.Port] = &port{}
	}
	p := t.ports[spec.Port]
	l := p.listeners.getOrCreate(spec.Hostname)
	l.name = spec.Name
	for _, pair := range spec.Certificates {
		certificate, err := t.parseKeyPair(pair)
		if err != nil {
			return err
		}
		l.certificates, p.certificates = append(l.certificates, certificate), append(p.certificates, certificate)
	}
	return l.attach(spec.Attachments, matches)
}

func (l *listener) attach(attachments []snapshot.Attachment, matches [][]*match) error {
	// hasPages has the hosts of all routes but GRPCRoutes.
	hasPages, protected := make(map[*virtualHost]bool, len(attachments)), map[*virtualHost]struct{}{}
	var grpc []grpcMatch
	for _, attachment := range attachments {
		if attachment.Route < 0 || attachment.Route >= len(matches) {
			return fmt.Errorf("there is no route %d", attachment.Route)
		}
		for _, hostname := range attachment.Hostnames {
			host := l.virtualHosts.getOrCreateWith(hostname, attachment.OneLabel)
			host.exclusive = host.exclusive || attachment.Exclusive
			for _, m := range matches[attachment.Route] {
				if m.rule.Protection != nil {
					protected[host] = struct{}{}
				}
				if m.rule.ofGRPCRoute {
					grpc = append(grpc, grpcMatch{m, hostname, host})
					continue
				}
				host.add(m)
				hasPages[host] = true
			}
		}
	}
	l.addGRPC(grpc, hasPages)
	for host := range protected {
		host.indexNormalized()
	}
	return nil
}

// grpcMatch is a GRPCRoute's match on one of its hostnames.
type grpcMatch struct {
	*match

	hostname string
	host     *virtualHost
}

// addGRPC adds the matches of GRPCRoutes. One that names no service would match any path, so it takes only gRPC
// calls on a hostname that has pages too. Otherwise it takes any request, since a backend may speak Connect beside gRPC.
func (l *listener) addGRPC(matches []grpcMatch, hasPages map[*virtualHost]bool) {
	for _, m := range matches {
		added := *m.match
		for host := range l.virtualHosts.matching(m.hostname) {
			added.grpcOnly = added.grpcOnly || (hasPages[host] && m.prefix == "")
		}
		m.host.add(&added)
	}
}

func trueFirst(a, b bool) int {
	switch {
	case a == b:
		return 0
	case a:
		return -1
	}
	return 1
}

// Ports returns the ports to listen on.
func (t *Table) Ports() []int32 { return slices.Sorted(maps.Keys(t.ports)) }

func (p *port) speaksTLS() bool { return p != nil && len(p.certificates) > 0 }

// route returns either a request's match or the error to respond with.
func (l *listener) route(r *request) (*match, *errorResponse) {
	for host := range l.virtualHosts.matching(r.host) {
		if len(r.path) > maxScannedPath && (host.normalized != nil || len(host.patterns) > 0) {
			return nil, pathTooLong
		}
		m := host.find(r)
		if host.normalized != nil {
			if failed := host.checkAmbiguousPath(r, m); failed != nil {
				return nil, failed
			}
		}
		if m != nil {
			return m, nil
		}
		if host.exclusive {
			break
		}
	}
	return nil, noRoute
}

// pickBackend chooses a backend at random, by weight. It returns nil if no backend has any weight.
func (r *rule) pickBackend() *backend {
	if r.totalWeight == 0 {
		return nil
	}
	remaining := rand.Int64N(r.totalWeight) //nolint:gosec // It only spreads load.
	for i := range r.backends {
		if remaining -= r.backends[i].weight; remaining < 0 {
			return &r.backends[i]
		}
	}
	return nil
}

// permitGrace is how long a stream may go on after its route has lost its backend.
const permitGrace = 30 * time.Second

var errWithdrawn = errors.New("the route no longer leads to this backend")

// permit allows one route's streams to use one backend. Each table inherits it from the previous table.
// Without permits, a stream could outlast the withdrawal of a ReferenceGrant for ever.
type permit struct {
	ctx context.Context
	end context.CancelFunc
}

type permitKey struct {
	route string
	pool  *Pool
}

type permits map[permitKey]*permit

// getOrCreate returns a permit, which cannot be used until inherit has filled it in.
func (p permits) getOrCreate(route string, pool *Pool) *permit {
	key := permitKey{route, pool}
	if p[key] == nil {
		p[key] = &permit{}
	}
	return p[key]
}

// inherit continues the earlier table's permits that this table has too, and ends the others after the grace period.
func (p permits) inherit(earlier permits, grace time.Duration) {
	for key, next := range p {
		if last := earlier[key]; last != nil {
			*next = *last
		} else {
			next.ctx, next.end = context.WithCancel(context.Background()) //nolint:gosec // A later table ends it.
		}
	}
	for key, last := range earlier {
		if p[key] == nil {
			time.AfterFunc(grace, last.end)
		}
	}
}
