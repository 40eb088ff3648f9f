package router

import (
	"context"
	"io"
	"net"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/net/http/httpguts"
	"google.golang.org/grpc/codes"

	"github.com/warren-operator/warren/pkg/internal/gateway/proxy/snapshot"
)

// exchange is the state of one request and its response.
type exchange struct {
	request

	writer http.ResponseWriter
	// body is nil unless the request's body has a read timeout.
	body *readTimeoutBody
	port int32
	peer string
	grpc bool
	// claimsHTTPS is set if X-Forwarded-Proto said so, whoever sent it.
	claimsHTTPS bool
	// limitedBody is nil unless the body has a limit and no known length.
	limitedBody *limitedBody

	listener string
	match    *match
	// filters are the rule's and then the backend's. filterSpace backs the slice, to save an allocation.
	filters     []*filters
	filterSpace [2]*filters
	target      target
	// rewritten is the rule's RewriteTo, expanded.
	rewritten string
	// authHeader has what auth servers that allowed the request set on it. A name with no values is removed.
	authHeader http.Header
	// cookies are added to the response.
	cookies []string
	// endTry cancels the context of the last try at a backend.
	endTry context.CancelFunc
	// cancel ends all work on the request.
	cancel    context.CancelFunc
	halfClose halfClose
	interim   interim
	// endpoint is the address of the last try, and avoided counts the endpoints that are avoided because of this request.
	endpoint string
	avoided  int

	// status is zero if the client left first. response is nil unless a backend gave one.
	status   int
	response *http.Response
}

// Forwarding headers say who the client is and what it asked for. Anyone can send them,
// and a tunnel passes on a visitor's values for each header that its edge does not write.
var (
	tunnelHeaders     = []string{"X-Forwarded-For", "X-Forwarded-Proto"}
	cloudflareHeaders = []string{"Cf-Connecting-Ip", "Cf-Connecting-Ipv6", "Cf-Ipcountry", "Cf-Visitor", "Cf-Access-Authenticated-User-Email"}
	visitorHeaders    = []string{"Forwarded", "X-Forwarded-Host", "X-Forwarded-Port", "X-Forwarded-Prefix", "X-Real-Ip", "True-Client-Ip"}

	forwardingHeaders = slices.Concat(tunnelHeaders, cloudflareHeaders, visitorHeaders)
)

// untrustedHeaders returns the forwarding headers that a visitor can forge through the tunnel.
func untrustedHeaders(tunnel snapshot.Tunnel) []string {
	if tunnel.Cloudflare {
		return visitorHeaders
	}
	return slices.Concat(cloudflareHeaders, visitorHeaders)
}

func newExchange(w http.ResponseWriter, req *http.Request, port int32, table *Table) *exchange {
	x := &exchange{
		request: request{Request: req, host: hostOf(req.Host), path: normalPath(sentPath(req.URL))},
		writer:  w, port: port, grpc: strings.HasPrefix(req.Header.Get("Content-Type"), "application/grpc"),
	}
	x.peer, _, _ = net.SplitHostPort(req.RemoteAddr)
	// A backend that accepted the upgrade to h2c would get requests that no route has matched.
	if httpguts.HeaderValuesContainsToken(req.Header["Upgrade"], "h2c") {
		delete(req.Header, "Upgrade")
	}
	// Untrusted forwarding headers are removed before matching, since a route may match on them.
	untrusted := forwardingHeaders
	x.origin, x.claimsHTTPS = table.originOf(x), lastOf(req.Header["X-Forwarded-Proto"]) == "https"
	if x.origin == viaCloudflare || x.origin == viaTunnel {
		untrusted = table.untrustedHeaders
	}
	for _, name := range untrusted {
		delete(req.Header, name)
	}
	return x
}

// isMalformed reports whether a request cannot be routed, or could not be written to an HTTP/1.1 backend as it was matched.
func (x *exchange) isMalformed() bool {
	if x.URL.Opaque != "" || !strings.HasPrefix(x.path, "/") || len(x.host) > maxHostLength || x.Method == http.MethodConnect {
		return true
	}
	// Go's HTTP/1 server has made the checks below, unless the host comes from a target that is a whole URL.
	if x.ProtoMajor == 1 && x.URL.Host == "" {
		return false
	}
	// A method has the syntax of a header's name.
	return !httpguts.ValidHeaderFieldName(x.Method) || !httpguts.ValidHostHeader(x.Host) || strings.Contains(x.URL.RawQuery, " ")
}

// scheme returns the scheme that the client used, and whether a tunnel reported it.
func (x *exchange) scheme() (scheme string, reported bool) {
	if values := x.Header["X-Forwarded-Proto"]; len(values) > 0 {
		if last := values[len(values)-1]; last == "http" || last == "https" {
			return last, true
		}
	}
	if x.TLS != nil {
		return "https", false
	}
	return "http", false
}

func (x *exchange) setForwardingHeaders(header http.Header) {
	scheme, _ := x.scheme()
	clients := x.peer
	if earlier := x.Header["X-Forwarded-For"]; len(earlier) > 0 {
		clients = strings.Join(earlier, ", ") + ", " + x.peer
	}
	values := []string{clients, x.Host, scheme}
	header["X-Forwarded-For"], header["X-Forwarded-Host"], header["X-Forwarded-Proto"] = values[0:1:1], values[1:2:2], values[2:]
}

// errorResponse is an error that the proxy itself answers with, in its HTTP and gRPC forms.
type errorResponse struct {
	status  int
	code    codes.Code
	message string
}

var (
	malformed      = &errorResponse{http.StatusBadRequest, codes.InvalidArgument, "the request is malformed"}
	noRoute        = &errorResponse{http.StatusNotFound, codes.Unimplemented, "no route matches"}
	stalledClient  = &errorResponse{http.StatusRequestTimeout, codes.DeadlineExceeded, "the request body stopped arriving"}
	pathTooLong    = &errorResponse{http.StatusRequestURITooLong, codes.InvalidArgument, "the path is too long"}
	misdirected    = &errorResponse{http.StatusMisdirectedRequest, codes.Unavailable, "this connection is for another host"}
	invalidBackend = &errorResponse{http.StatusInternalServerError, codes.Unavailable, "the route has no valid backend"}
	failedBackend  = &errorResponse{http.StatusBadGateway, codes.Unavailable, "the backend failed"}
	noEndpoints    = &errorResponse{http.StatusServiceUnavailable, codes.Unavailable, "the backend has no ready endpoints"}
	timedOut       = &errorResponse{http.StatusGatewayTimeout, codes.DeadlineExceeded, "the backend took too long"}
)

func (x *exchange) respondError(why *errorResponse) {
	header := x.writer.Header()
	if x.grpc {
		// gRPC clients map HTTP status codes to gRPC codes poorly.
		header.Set("Content-Type", "application/grpc")
		header.Set("Grpc-Status", strconv.Itoa(int(why.code)))
		header.Set("Grpc-Message", why.message)
		x.writeHeader(http.StatusOK)
		return
	}
	header.Set("Content-Type", "text/plain; charset=utf-8")
	x.writeHeader(why.status)
	_, _ = io.WriteString(x.writer, why.message+"\n")
}

func (x *exchange) writeHeader(status int) {
	x.status = status
	x.filterResponse(x.writer.Header())
	x.writer.WriteHeader(status)
}

// abort ends the handler, and cuts the client's connection or stream.
func (x *exchange) abort() {
	if x.isUploading() {
		x.body.interrupt() // The server would wait for the rest of the body before it hung up.
	}
	panic(http.ErrAbortHandler)
}

// grpcStatus is empty until the response has ended, and for anything but gRPC.
func (x *exchange) grpcStatus() string {
	if !x.grpc {
		return ""
	}
	if x.response != nil && len(x.response.Trailer) > 0 {
		return x.response.Trailer.Get("Grpc-Status")
	}
	return x.writer.Header().Get("Grpc-Status")
}
