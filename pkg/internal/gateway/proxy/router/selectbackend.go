package router

import (
	"crypto/sha256"
	"encoding/hex"
	"net/http"
	"strconv"
	"strings"
	"time"
)

// chooseBackend goes by a canary's header and cookie, then by the affinity token, and then by weight.
func (x *exchange) chooseBackend() *backend {
	r := x.match.rule
	if r.Canary != nil && len(r.backends) > 0 {
		switch x.canaryChoice() {
		case always:
			return &r.backends[len(r.backends)-1]
		case never:
			return &r.backends[0]
		}
	}
	if r.Affinity != nil && !r.Affinity.Reweigh {
		token := x.affinityToken()
		for i := range r.backends {
			b := &r.backends[i]
			withdrawn := b.weight == 0 && !r.Affinity.OutlastsWeight
			if !withdrawn && b.target.pool != nil && b.target.pool.byToken(token) != "" {
				return b
			}
		}
	}
	return r.pickBackend()
}

// The values by which a request chooses or avoids a canary.
const (
	always = "always"
	never  = "never"
)

func (x *exchange) canaryChoice() string {
	r := x.match.rule
	if value, ok := x.header(http.CanonicalHeaderKey(r.Canary.Header)); ok {
		if r.canaryValue.value == "" && (value == always || value == never) {
			return value
		}
		if r.canaryValue.value != "" && r.canaryValue.matches(value) {
			return always
		}
	}
	return x.cookie(r.Canary.Cookie)
}

func (x *exchange) cookie(name string) string {
	if cookie, err := x.Cookie(name); err == nil {
		return cookie.Value
	}
	return ""
}

// nextEndpoint returns the address for a try. The first try goes to the endpoint in the affinity token, if that is ready.
func (x *exchange) nextEndpoint(failed []string) (address string, ok bool) {
	if x.match.rule.Affinity != nil && len(failed) == 0 {
		if address = x.target.pool.byToken(x.affinityToken()); address != "" {
			return address, true
		}
	}
	return x.target.pool.next(failed)
}

// affinityToken returns the token that the client sent, or "" if that has outlived the rule's Lifetime. With a Lifetime, a
// dot and the time of issue follow the token. A client that changes that time only prolongs its own stay.
func (x *exchange) affinityToken() string {
	affinity := x.match.rule.Affinity
	sent := x.Header.Get(affinity.Header)
	if affinity.Header == "" {
		sent = x.cookie(affinity.Cookie)
	}
	token, issued, _ := strings.Cut(sent, ".")
	if milliseconds, _ := strconv.ParseInt(issued, 36, 64); affinity.Lifetime > 0 && time.Since(time.UnixMilli(milliseconds)) >= affinity.Lifetime {
		return ""
	}
	return token
}

// rememberEndpoint gives the client an affinity token, unless the client's already names the endpoint that answered.
func (x *exchange) rememberEndpoint(address string) {
	affinity, token := x.match.rule.Affinity, tokenOf(address)
	if x.affinityToken() == token {
		return
	}
	if affinity.Lifetime > 0 {
		token += "." + strconv.FormatInt(time.Now().UnixMilli(), 36)
	}
	if affinity.Header != "" {
		x.writer.Header().Set(affinity.Header, token)
		return
	}
	scheme, _ := x.scheme()
	cookie := http.Cookie{ //nolint:gosec // The rule says which attributes it wants.
		Name: affinity.Cookie, Value: token, Path: affinity.Path, Domain: affinity.Domain, MaxAge: affinity.MaxAge,
		SameSite: affinity.SameSite, Secure: affinity.Secure || scheme == "https", HttpOnly: true,
	}
	if affinity.MaxAge > 0 {
		cookie.Expires = time.Now().Add(time.Duration(affinity.MaxAge) * time.Second)
	}
	x.cookies = append(x.cookies, cookie.String())
}

// tokenOf names an endpoint to a client. It has no key, so that all pods of a proxy agree. A token is only looked up, never dialled.
func tokenOf(address string) string {
	sum := sha256.Sum256([]byte(address))
	return hex.EncodeToString(sum[:12])
}
