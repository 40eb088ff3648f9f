package snapshot

import (
	"bytes"
	"encoding/json"
	"net/netip"
)

// Protection says who may use a rule. A request must pass every part that is set, unless SatisfyAny is.
// The proxy also refuses a request for another rule whose path a backend might take for this rule's.
//
// Put every new kind of protection here, because a proxy closes a rule whose Protection it does not
// fully know. An unknown field anywhere else leaves it with its last snapshot, in which the rule may be open.
type Protection struct {
	// Closed answers every request with 503.
	Closed bool `json:"closed,omitempty"`
	// Allow and Deny are matched against the visitor's address. Deny wins, and an empty Allow allows all.
	Allow    []netip.Prefix `json:"allow,omitempty"`
	Deny     []netip.Prefix `json:"deny,omitempty"`
	Limits   *Limits        `json:"limits,omitempty"`
	Basic    *BasicAuth     `json:"basic,omitempty"`
	External *ExternalAuth  `json:"external,omitempty"`
	// AuthFilters are asked in order, and each must allow the request.
	AuthFilters []AuthFilter `json:"authFilters,omitempty"`
	// SatisfyAny makes Allow and authentication alternatives: a visitor in Allow
	// need not authenticate, and any other may. Deny and Limits still apply to all.
	SatisfyAny bool `json:"satisfyAny,omitempty"`
	// SignIn applies whatever SatisfyAny says.
	SignIn *SignIn `json:"signIn,omitempty"`

	// unknown is set if the rule was closed while it was read.
	unknown bool
}

// UnmarshalJSON closes the rule if a later release wrote something that this one cannot enforce.
func (p *Protection) UnmarshalJSON(data []byte) error {
	type fields Protection
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.DisallowUnknownFields()
	if decoder.Decode((*fields)(p)) != nil {
		*p = Protection{Closed: true, unknown: true}
	}
	return nil
}

// RouteWithUnknownProtection names the first route with a rule that Decode had to close, if there is one.
func (s *Snapshot) RouteWithUnknownProtection() (name string, found bool) {
	for _, route := range s.Routes {
		for i := range route.Rules {
			if p := route.Rules[i].Protection; p != nil && p.unknown {
				return route.Name, true
			}
		}
	}
	return "", false
}

// Limits bound what one visitor may ask of one route, in each pod of the proxy. Zero means no limit.
type Limits struct {
	PerSecond int `json:"perSecond,omitempty"`
	PerMinute int `json:"perMinute,omitempty"`
	// BurstFactor times a rate is how many requests may come at once.
	BurstFactor int            `json:"burstFactor,omitempty"`
	Concurrent  int            `json:"concurrent,omitempty"`
	Exempt      []netip.Prefix `json:"exempt,omitempty"`
}

// BasicAuth asks for the password of one of the users.
type BasicAuth struct {
	Realm string `json:"realm,omitempty"`
	Users []User `json:"users"`
}

// User is a line of an htpasswd file.
type User struct {
	Name string `json:"name"`
	Hash string `json:"hash"`
}

// ExternalAuth asks a server about each request. It gets the request's headers, and allows it with any 2xx.
type ExternalAuth struct {
	URL    Template `json:"url"`
	Method string   `json:"method,omitempty"`
	// SignIn is where to send a visitor after a 401.
	SignIn Template `json:"signIn,omitempty"`
	// ReturnTo replaces the request's path in the header X-Auth-Request-Redirect.
	ReturnTo Template `json:"returnTo,omitempty"`
	// ResponseHeaders are copied from the server's answer to the request, in place of any that the client sent.
	ResponseHeaders []string `json:"responseHeaders,omitempty"`
}

// AuthFilter is Gateway API's ExternalAuth filter, which asks a server in either form of Envoy's ext_authz protocol.
type AuthFilter struct {
	// Backend, if set, is the index of the rule's only backend whose requests are checked.
	Backend *int   `json:"backend,omitempty"`
	Server  Target `json:"server"`
	GRPC    bool   `json:"grpc,omitempty"`
	// RequestHeaders go to the server. An HTTP server gets Authorization too, and a gRPC server gets all if there are none.
	RequestHeaders []string `json:"requestHeaders,omitempty"`
	// PathPrefix and ResponseHeaders are for an HTTP server. If there are no ResponseHeaders, all are copied to the request.
	PathPrefix      string   `json:"pathPrefix,omitempty"`
	ResponseHeaders []string `json:"responseHeaders,omitempty"`
	// MaxBody, if not zero, has the body sent to the server, and a larger one refused.
	MaxBody int64 `json:"maxBody,omitempty"`
}
