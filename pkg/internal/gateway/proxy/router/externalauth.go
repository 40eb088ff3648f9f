package router

import (
	"cmp"
	"context"
	"errors"
	"io"
	"maps"
	"net"
	"net/http"
	"net/netip"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/warren-operator/warren/pkg/internal/gateway/proxy/snapshot"
)

const (
	authTimeout = 30 * time.Second
	// authMarker is on each request to an auth server. It ends the loop that arises if the server's URL is behind the same check.
	authMarker = "X-Warren-Auth-Request"
)

var (
	errLocalAddress = errors.New("an auth server may not have a loopback, link-local or metadata address")

	// metadataRanges are the clouds' metadata services that are not link-local.
	metadataRanges = []netip.Prefix{
		netip.MustParsePrefix("fd00:ec2::/32"), netip.MustParsePrefix("fd20:ce::254/128"),
		netip.MustParsePrefix("100.100.100.200/32"), netip.MustParsePrefix("168.63.129.16/32"),
	}
	// notForAuthServer are the client's headers that are about its connection or body, or that auth servers trust the proxy to have set.
	notForAuthServer = []string{
		"Connection", "Keep-Alive", "Proxy-Connection", "Te", "Trailer", "Upgrade", "Expect", "Content-Length",
		"X-Original-Uri", "X-Original-Host", "X-Original-Forwarded-For", "X-Forwarded-Ssl", "X-Forwarded-Scheme", "X-Scheme",
		// An auth server may itself be behind Cloudflare, which refuses a request that seems to have passed through it already.
		"Cf-Connecting-Ip", "Cf-Connecting-Ipv6", "Cdn-Loop",
	}
)

// AllowLoopback lets auth servers be on loopback, for a proxy that itself listens only there. Call it before serving.
func (r *Router) AllowLoopback() { r.onLoopback = true }

// mayDialAuthServer keeps a tenant's URL from reaching the proxy's own pod or its node's metadata service.
func (r *Router) mayDialAuthServer(address netip.Addr) bool {
	if address = address.Unmap().WithZone(""); address.IsLoopback() {
		return r.onLoopback
	}
	return address.IsGlobalUnicast() && !inRanges(metadataRanges, address)
}

func (r *Router) newAuthTransport() *http.Transport {
	// The address is checked after the name is resolved, so that DNS cannot get around the check.
	dialer := &net.Dialer{Timeout: dialTimeout, Control: func(_, address string, _ syscall.RawConn) error {
		if parsed, err := netip.ParseAddrPort(address); err != nil || !r.mayDialAuthServer(parsed.Addr()) {
			return errLocalAddress
		}
		return nil
	}}
	t := newTransport((*http.Protocols).SetHTTP1, dialer.DialContext)
	t.MaxIdleConns, t.MaxResponseHeaderBytes = maxIdlePerEndpoint, maxHeaderBytes
	return t
}

// askAuthServer reports whether a request may go on. If not, it has been answered.
func (r *Router) askAuthServer(ctx context.Context, x *exchange, auth *snapshot.ExternalAuth) bool {
	status, header := r.authAnswer(ctx, x, auth)
	x.cookies = append(x.cookies, header["Set-Cookie"]...)
	switch {
	case status/100 == 2:
		x.copyAuthHeaders(header, auth.ResponseHeaders)
		return true
	case status == http.StatusUnauthorized && auth.SignIn != "" && !x.grpc:
		x.redirectTo(x.expand(auth.SignIn), http.StatusFound)
	case status == http.StatusUnauthorized:
		x.writer.Header()["Www-Authenticate"] = header["Www-Authenticate"]
		x.respondError(unauthenticated)
	case status == http.StatusForbidden:
		x.respondError(forbidden)
	default:
		x.respondError(failedCheck)
	}
	return false
}

// authAnswer returns a status of zero if the server gave no answer. Redirects are not followed.
func (r *Router) authAnswer(ctx context.Context, x *exchange, auth *snapshot.ExternalAuth) (status int, _ http.Header) {
	ctx, cancel := context.WithTimeout(ctx, authTimeout)
	defer cancel()
	req, err := http.NewRequestWithContext(ctx, cmp.Or(auth.Method, http.MethodGet), x.expand(auth.URL), nil)
	if err != nil || x.Header[authMarker] != nil {
		return 0, nil
	}
	req.Header = x.headerForAuthServer(auth)
	res, err := r.authTransport.RoundTrip(req)
	if err != nil {
		r.logger.V(1).Info("An auth server did not answer", "route", x.route(), "error", err.Error())
		return 0, nil
	}
	defer res.Body.Close()
	_, _ = io.CopyN(io.Discard, res.Body, bufferSize) // A connection is reused only if its body was read.
	return res.StatusCode, res.Header
}

func (x *exchange) headerForAuthServer(auth *snapshot.ExternalAuth) http.Header {
	return x.describeToAuthServer(auth.ResponseHeaders, cmp.Or(x.expand(auth.ReturnTo), x.uri()))
}

// describeToAuthServer returns the client's headers, without those that the server is to answer with, and with the proxy's own account of the request.
func (x *exchange) describeToAuthServer(responseHeaders []string, returnTo string) http.Header {
	header := x.Header.Clone()
	removeHeaders(header, notForAuthServer)
	removeHeaders(header, responseHeaders)
	own := http.Header{}
	x.setForwardingHeaders(own)
	own.Set(authMarker, "1")
	own.Set("X-Original-Url", x.url())
	own.Set("X-Original-Method", x.Method)
	own.Set("X-Forwarded-Uri", x.uri())
	own.Set("X-Forwarded-Method", x.Method)
	own.Set("X-Auth-Request-Redirect", returnTo)
	// Auth servers read the first address of the list, so they are given only the one that the visitor cannot choose.
	address := "unknown"
	if visitor := x.visitor(); visitor.IsValid() {
		address = visitor.String()
	}
	own.Set("X-Real-Ip", address)
	own.Set("X-Forwarded-For", address)
	removeHeaders(header, slices.Collect(maps.Keys(own)))
	maps.Copy(header, own)
	return header
}

// copyAuthHeaders notes the named headers of an auth server's answer for the backend. A name that the answer lacks is noted with no values.
func (x *exchange) copyAuthHeaders(answer http.Header, names []string) {
	if x.authHeader == nil {
		x.authHeader = http.Header{}
	}
	for _, name := range names {
		x.authHeader[http.CanonicalHeaderKey(name)] = answer.Values(name)
	}
}

// passAuthHeaders gives the backend the auth servers' headers, and none that the client sent under their names.
func (x *exchange) passAuthHeaders(out *http.Request) {
	removeHeaders(out.Header, slices.Collect(maps.Keys(x.authHeader)))
	out.Trailer = nil // Trailers arrive too late to be checked.
	for name, values := range x.authHeader {
		if len(values) > 0 {
			out.Header[name] = values
		}
	}
}

// removeHeaders removes headers under any spelling, since many servers read X_User as X-User.
func removeHeaders(header http.Header, names []string) {
	maps.DeleteFunc(header, func(sent string, _ []string) bool {
		sent = strings.ReplaceAll(sent, "_", "-")
		return slices.ContainsFunc(names, func(name string) bool { return strings.EqualFold(strings.ReplaceAll(name, "_", "-"), sent) })
	})
}
