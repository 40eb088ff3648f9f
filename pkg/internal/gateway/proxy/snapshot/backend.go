package snapshot

import (
	"net/http"
	"time"
)

// BackendTLS says how to speak TLS to a backend.
type BackendTLS struct {
	ServerName string `json:"serverName,omitempty"`
	// Unverified accepts any certificate. Otherwise it must be for ServerName, and
	// signed by one of Authorities, in PEM, or by the system's if there are none.
	Unverified  bool   `json:"unverified,omitempty"`
	Authorities string `json:"authorities,omitempty"`
	// Client is the proxy's own certificate, if it has one.
	Client KeyPair `json:"client,omitzero"`
}

// BackendTLSPolicy is a BackendTLS that may name the backend by more than its ServerName.
type BackendTLSPolicy struct {
	BackendTLS
	// If there are Hostnames or URIs, the certificate must have one of them, and need not be for ServerName.
	Hostnames []string `json:"hostnames,omitempty"`
	URIs      []string `json:"uris,omitempty"`
}

// BackendTimeouts has the connect, send and read timeouts. Each bounds one wait for a backend, not the whole request. Zero keeps the default.
type BackendTimeouts struct {
	Connect time.Duration `json:"connect,omitempty"`
	// Send is how long a backend may take no more of a request's body, and Read how long it may send nothing.
	Send time.Duration `json:"send,omitempty"`
	Read time.Duration `json:"read,omitempty"`
}

// Canary lets a request choose or avoid the last of a rule's backends, whatever the weights say.
type Canary struct {
	// Header chooses the canary if it matches Value. With no Value, it is read as Cookie is.
	Header string `json:"header,omitempty"`
	Value  Text   `json:"value,omitzero"`
	// Cookie chooses the canary with the value "always", and avoids it with "never". Header comes first.
	Cookie string `json:"cookie,omitempty"`
}

// Affinity keeps a client with one endpoint for as long as that is ready, by a token in a cookie or else in a header.
type Affinity struct {
	Cookie string `json:"cookie"`
	Header string `json:"header,omitempty"`
	Path   string `json:"path,omitempty"`
	Domain string `json:"domain,omitempty"`
	// MaxAge is in seconds. Zero means until the browser closes.
	MaxAge   int           `json:"maxAge,omitempty"`
	SameSite http.SameSite `json:"sameSite,omitempty"`
	// Secure marks the cookie so even if the visitor did not use HTTPS.
	Secure bool `json:"secure,omitempty"`
	// Reweigh picks the backend by weight for each request, so that the cookie only chooses among its endpoints.
	Reweigh bool `json:"reweigh,omitempty"`
	// OutlastsWeight keeps a client with a backend whose weight has gone to zero.
	OutlastsWeight bool `json:"outlastsWeight,omitempty"`
	// Lifetime is how long the proxy honours a token. Zero means for ever.
	Lifetime time.Duration `json:"lifetime,omitempty"`
}
