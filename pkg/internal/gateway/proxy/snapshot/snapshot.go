// Package snapshot has the configuration that the hub stores for a Gateway's proxy, and the proxy's report.
// The hub encodes, and refuses routes on ErrTooLarge. The proxy decodes, and keeps its last snapshot on an error.
//
// A proxy may be older than its hub, and refuses a field that it does not know.
// So a new field must be omitted wherever its feature is not in use.
package snapshot

import (
	"regexp"
	"regexp/syntax"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"
)

// AdminPort serves a proxy's /readyz, /healthz and /metrics, so no listener can have it.
const AdminPort = 19000

// Snapshot is everything that one Gateway serves, apart from the addresses of pods.
type Snapshot struct {
	Listeners []Listener `json:"listeners,omitempty"`
	// Routes are oldest first, which breaks ties between matches.
	Routes []Route `json:"routes,omitempty"`
	Tunnel Tunnel  `json:"tunnel,omitzero"`
	// ClientValidations has an entry for each port whose clients are asked for a certificate.
	ClientValidations []ClientValidation `json:"clientValidations,omitempty"`
	// BackendTLSPolicies are those that targets name, by NAMESPACE/NAME.
	BackendTLSPolicies map[string]BackendTLSPolicy `json:"backendTLSPolicies,omitempty"`
	// AccessLog asks for a line of JSON on standard output for each request.
	AccessLog bool `json:"accessLog,omitempty"`
}

// Tunnel describes the connectors or agents that bring traffic from the internet.
type Tunnel struct {
	// Peers select the connectors' or agents' pods. Forwarding headers are trusted only from those.
	Peers []Source `json:"peers,omitempty"`
	// Cloudflare is set if every peer is a Cloudflare connector, so that the Cf-* headers are trusted too.
	Cloudflare bool `json:"cloudflare,omitempty"`
	// ServerName is the name that peers send in a TLS handshake, whichever host a request is for.
	ServerName string `json:"serverName,omitempty"`
}

// Listener is a hostname on a port. It speaks TLS if it has certificates.
type Listener struct {
	Name string `json:"name"`
	Port int32  `json:"port"`
	// Hostname may start with "*.". Empty means any.
	Hostname     string       `json:"hostname,omitempty"`
	Certificates []KeyPair    `json:"certificates,omitempty"`
	Attachments  []Attachment `json:"attachments,omitempty"`
}

// ClientValidation says which certificates the clients of a port must have.
type ClientValidation struct {
	Port int32 `json:"port"`
	// Authorities are in PEM.
	Authorities string `json:"authorities"`
	// Optional admits a client whatever certificate it has, or with none.
	Optional bool `json:"optional,omitempty"`
}

// KeyPair is a chain of certificates and its key, in PEM.
type KeyPair struct {
	Certificate string `json:"certificate"`
	Key         string `json:"key"`
}

// Attachment puts a route on a listener.
type Attachment struct {
	// Route is an index into Snapshot.Routes.
	Route int `json:"route"`
	// Hostnames have the form of Listener.Hostname.
	Hostnames []string `json:"hostnames"`
	// OneLabel makes the asterisk of a wildcard stand for exactly one label.
	OneLabel bool `json:"oneLabel,omitempty"`
	// Exclusive keeps a request for these hostnames that meets no match from going on to a broader hostname.
	Exclusive bool `json:"exclusive,omitempty"`
}

// Route is an HTTPRoute, a GRPCRoute, or what an Ingress has on one host.
type Route struct {
	// Name is KIND/NAMESPACE/NAME.
	Name  string `json:"name"`
	Rules []Rule `json:"rules,omitempty"`
	// RealIP gives backends the forwarding headers that ingress-nginx sends: the visitor's address
	// alone in X-Real-IP and X-Forwarded-For, and X-Forwarded-Port, X-Forwarded-Scheme and X-Scheme.
	RealIP bool `json:"realIP,omitempty"`
}

// IsGRPC reports whether the route is a GRPCRoute.
func (r *Route) IsGRPC() bool { return strings.HasPrefix(r.Name, "GRPCRoute/") }

// Rule says what happens to requests that meet any of its matches.
type Rule struct {
	Matches  []Match   `json:"matches"`
	Filters  Filters   `json:"filters,omitzero"`
	Backends []Backend `json:"backends,omitempty"`
	// Timeout bounds the whole request, and TryTimeout each try at a backend.
	Timeout    time.Duration `json:"timeout,omitempty"`
	TryTimeout time.Duration `json:"tryTimeout,omitempty"`
	Retry      Retry         `json:"retry,omitzero"`

	Protection *Protection   `json:"protection,omitempty"`
	ToHTTPS    HTTPSRedirect `json:"toHTTPS,omitempty"`
	// RewriteTo replaces the whole path. A query in it comes before the request's own.
	RewriteTo Template `json:"rewriteTo,omitempty"`
	// MaxBody is the size of the largest request body, in bytes. Zero means any.
	MaxBody         int64            `json:"maxBody,omitempty"`
	BackendTimeouts *BackendTimeouts `json:"backendTimeouts,omitempty"`
	Canary          *Canary          `json:"canary,omitempty"`
	Affinity        *Affinity        `json:"affinity,omitempty"`
}

// HTTPSRedirect says which visitors who use plain HTTP are redirected to HTTPS. The zero value redirects none.
type HTTPSRedirect string

const (
	// RedirectTunnelled redirects those who came through the tunnel.
	RedirectTunnelled HTTPSRedirect = "tunnelled"
	// RedirectAll also redirects those who came to the proxy's own address.
	RedirectAll HTTPSRedirect = "all"
)

// Match is met by a request that meets all of its fields.
type Match struct {
	// Path matches the whole path. If it is empty, Prefix must match the path's leading segments.
	Path   Text   `json:"path,omitzero"`
	Prefix string `json:"prefix,omitempty"`
	Method string `json:"method,omitempty"`
	// Pattern takes the place of Path and Prefix. Among patterns and prefixes, the longest text wins.
	Pattern Pattern `json:"pattern,omitempty"`
	// Direct is met only by requests that did not come through the tunnel.
	Direct bool `json:"direct,omitempty"`
	// Service and Procedure are the two halves of a gRPC call's path.
	Service   Text    `json:"service,omitzero"`
	Procedure Text    `json:"procedure,omitzero"`
	Headers   []Field `json:"headers,omitempty"`
	Query     []Field `json:"query,omitempty"`
}

// Text matches a whole value, as a literal or an RE2 expression. The zero Text matches anything.
type Text struct {
	Value string `json:"value"`
	Regex bool   `json:"regex,omitempty"`
}

// Field matches a header or a query parameter.
type Field struct {
	Name string `json:"name"`
	Text
}

// Filters change a request or its response.
type Filters struct {
	Request  HeaderEdits `json:"request,omitzero"`
	Response HeaderEdits `json:"response,omitzero"`
	Rewrite  Rewrite     `json:"rewrite,omitzero"`
	Redirect *Redirect   `json:"redirect,omitempty"`
	Mirrors  []Mirror    `json:"mirrors,omitempty"`
	CORS     *CORS       `json:"cors,omitempty"`
}

// HeaderEdits are applied in the order of the fields.
type HeaderEdits struct {
	Remove []string `json:"remove,omitempty"`
	Set    []Header `json:"set,omitempty"`
	Add    []Header `json:"add,omitempty"`
}

// Header is one line of a header.
type Header struct {
	Name  string `json:"name"`
	Value string `json:"value"`
}

// Rewrite replaces parts of a URL.
type Rewrite struct {
	Hostname string `json:"hostname,omitempty"`
	// Path replaces the whole path, and Prefix the part that matched.
	Path   *string `json:"path,omitempty"`
	Prefix *string `json:"prefix,omitempty"`
}

// Redirect answers with the request's URL, changed.
type Redirect struct {
	Rewrite
	Status int    `json:"status"`
	Scheme string `json:"scheme,omitempty"`
	Port   int32  `json:"port,omitempty"`
	// URL takes the place of all other parts of the location. KeepQuery adds the request's query to it.
	URL       Template `json:"url,omitempty"`
	KeepQuery bool     `json:"keepQuery,omitempty"`
}

// Mirror copies a share of requests, between 0 and 1, and ignores the responses.
type Mirror struct {
	Target Target  `json:"target"`
	Share  float64 `json:"share"`
}

// CORS is a policy for cross-origin requests. Each list may hold "*".
type CORS struct {
	Origins     []string `json:"origins,omitempty"`
	Methods     []string `json:"methods,omitempty"`
	Headers     []string `json:"headers,omitempty"`
	Expose      []string `json:"expose,omitempty"`
	Credentials bool     `json:"credentials,omitempty"`
	MaxAge      int32    `json:"maxAge,omitempty"`
	// Narrow answers the origin "*" with "*", for which browsers send no credentials, and gives a wildcard origin one label.
	Narrow bool `json:"narrow,omitempty"`
}

// Retry repeats a try that failed to connect, timed out or got one of the codes.
type Retry struct {
	// Attempts does not count the first try.
	Attempts int           `json:"attempts"`
	Codes    []int         `json:"codes,omitempty"`
	Backoff  time.Duration `json:"backoff,omitempty"`
}

// Backend takes a share of a rule's requests.
type Backend struct {
	Weight int32 `json:"weight"`
	// Target is nil if the reference is invalid. The backend's share of requests then fails.
	Target  *Target `json:"target,omitempty"`
	Filters Filters `json:"filters,omitzero"`
}

// Target is where to send requests, and how.
type Target struct {
	Source
	// H2C asks for HTTP/2, which is in clear text unless TLS is set.
	H2C bool `json:"h2c,omitempty"`
	// TLS is for an Ingress's backend. A route's has TLSPolicy, a key of Snapshot.BackendTLSPolicies, since many may share one.
	TLS       *BackendTLS `json:"tls,omitempty"`
	TLSPolicy string      `json:"tlsPolicy,omitempty"`
}

// Source selects one port of some EndpointSlices.
type Source struct {
	Namespace string `json:"namespace"`
	// Import names a ServiceImport. If no slice has its label, the slices of Service are used.
	Import  string `json:"import,omitempty"`
	Service string `json:"service,omitempty"`
	// Port is a name, which is empty for a Service's only port.
	Port string `json:"port,omitempty"`
}

// Sources returns each distinct Source that the snapshot names.
func (s *Snapshot) Sources() sets.Set[Source] {
	sources := sets.New(s.Tunnel.Peers...)
	for i := range s.Routes {
		for _, target := range s.Routes[i].Targets() {
			sources.Insert(target.Source)
		}
	}
	return sources
}

// Targets returns everywhere that the route sends requests: its backends, mirrors and auth servers.
func (r *Route) Targets() (targets []*Target) {
	addMirrors := func(filters *Filters) {
		for i := range filters.Mirrors {
			targets = append(targets, &filters.Mirrors[i].Target)
		}
	}
	for i := range r.Rules {
		rule := &r.Rules[i]
		addMirrors(&rule.Filters)
		for j := range rule.Backends {
			if addMirrors(&rule.Backends[j].Filters); rule.Backends[j].Target != nil {
				targets = append(targets, rule.Backends[j].Target)
			}
		}
		for j := 0; rule.Protection != nil && j < len(rule.Protection.AuthFilters); j++ {
			targets = append(targets, &rule.Protection.AuthFilters[j].Server)
		}
	}
	return targets
}

// Compile returns the anchored expression, or nil for a literal.
func (t Text) Compile() (*regexp.Regexp, error) {
	if _, err := t.Cost(); err != nil || !t.Regex {
		return nil, err
	}
	return regexp.Compile(t.anchored())
}

// Cost estimates the number of instructions that Compile would produce, and fails if Compile would.
// It does not expand repetitions, since a few bytes of them can compile to megabytes.
func (t Text) Cost() (int, error) {
	if !t.Regex {
		return 0, nil
	}
	// The expression is parsed without anchors first, or a stray bracket could escape them.
	if _, err := syntax.Parse(t.Value, syntax.Perl); err != nil {
		return 0, err
	}
	parsed, err := syntax.Parse(t.anchored(), syntax.Perl)
	if err != nil {
		return 0, err
	}
	return cost(parsed), nil
}

func (t Text) anchored() string { return `^(?:` + t.Value + `)$` }

func cost(re *syntax.Regexp) int {
	// An instruction takes about as much memory as this many bounds of a class.
	const boundsPerInstruction = 10
	total := 1 + len(re.Rune)
	if re.Op == syntax.OpCharClass {
		total = 1 + len(re.Rune)/boundsPerInstruction
	}
	for _, part := range re.Sub {
		total += cost(part)
	}
	if re.Op == syntax.OpRepeat {
		total *= max(re.Min, re.Max, 1)
	}
	return total
}
