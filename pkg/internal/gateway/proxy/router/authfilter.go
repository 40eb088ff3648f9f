package router

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/warren-operator/warren/pkg/internal/gateway/proxy/snapshot"
)

// maxAuthAnswer is how much of an auth server's body is read.
const maxAuthAnswer = 1 << 20

// framingHeaders describe one message or connection, so they are copied from an auth server's answer to no other message.
var framingHeaders = []string{"Host", "Connection", "Keep-Alive", "Proxy-Connection", "Te", "Trailer", "Transfer-Encoding", "Upgrade", "Content-Length"}

// authFilter is a compiled snapshot.AuthFilter.
type authFilter struct {
	*snapshot.AuthFilter

	server target
}

// denial is the response that an auth server wants a client to get.
type denial struct {
	status int
	header http.Header
	body   []byte
}

// addAuthFilters puts each of a rule's auth filters among its own filters or its backend's.
func (t *Table) addAuthFilters(r *rule, pools Pools) error {
	for i := range r.Protection.AuthFilters {
		spec, into := &r.Protection.AuthFilters[i], &r.filters
		if spec.Backend != nil {
			if *spec.Backend < 0 || *spec.Backend >= len(r.backends) {
				return fmt.Errorf("there is no backend %d", *spec.Backend)
			}
			into = &r.backends[*spec.Backend].filters
		}
		server, err := t.newTarget(&spec.Server, pools)
		if err != nil {
			return err
		}
		into.auth = append(into.auth, authFilter{spec, server})
	}
	return nil
}

// askAuthFilters reports whether a request may go on. If not, it has been answered.
func (r *Router) askAuthFilters(ctx context.Context, x *exchange) bool {
	for _, f := range x.filters {
		for _, filter := range f.auth {
			if !r.askAuthFilter(ctx, x, filter) {
				return false
			}
		}
	}
	return true
}

func (r *Router) askAuthFilter(ctx context.Context, x *exchange, filter authFilter) bool {
	body, failed := x.bufferBody(filter.MaxBody)
	if x.Header[authMarker] != nil {
		failed = failedCheck
	} else if filter.PathPrefix != "" && leavesPrefix(filter.PathPrefix, x.path) {
		failed = ambiguous // Any page of the server's that answers 200, such as its health check, would admit the request.
	}
	if failed != nil {
		x.respondError(failed)
		return false
	}
	ctx, cancel := context.WithTimeout(ctx, authTimeout)
	defer cancel()
	check := r.checkOverHTTP
	if filter.GRPC {
		check = r.checkOverGRPC
	}
	denied, err := check(ctx, x, filter, body)
	switch {
	case err != nil:
		r.logger.V(1).Info("An auth server did not answer", "route", x.route(), "error", err.Error())
		x.respondError(failedCheck)
	case denied != nil:
		x.respondDenial(denied)
	}
	return err == nil && denied == nil
}

// bufferBody reads a body of up to limit bytes, and leaves it to be read again. With a limit of zero it reads nothing.
func (x *exchange) bufferBody(limit int64) ([]byte, *errorResponse) {
	if limit == 0 || x.ContentLength == 0 {
		return nil, nil
	}
	if x.ContentLength > limit {
		return nil, tooLarge
	}
	source := x.Body
	if x.body != nil {
		source = x.body
	}
	content, err := io.ReadAll(io.LimitReader(source, limit+1))
	switch {
	case err != nil:
		return nil, stalledClient
	case int64(len(content)) > limit:
		return nil, tooLarge
	}
	if again := io.NopCloser(bytes.NewReader(content)); x.body != nil {
		x.body.ReadCloser = again
	} else {
		x.Body = again
	}
	return content, nil
}

// headerForAuthFilter returns the named headers as an auth server is to see them, or all if there are no names. What earlier filters have set is among them.
func (x *exchange) headerForAuthFilter(names, responseHeaders []string) http.Header {
	// A server may need to read a header, such as Authorization, that it also replaces.
	withheld := slices.DeleteFunc(slices.Clone(responseHeaders), func(name string) bool { return containsFold(names, name) })
	described := &http.Request{Header: x.describeToAuthServer(withheld, x.uri())}
	x.passAuthHeaders(described)
	delete(described.Header, "Host") // An HTTP/2 client may send it beside the authority that was matched.
	maps.DeleteFunc(described.Header, func(name string, _ []string) bool {
		return len(names) > 0 && name != authMarker && !containsFold(names, name)
	})
	return described.Header
}

func containsFold(names []string, name string) bool {
	return slices.ContainsFunc(names, func(other string) bool { return strings.EqualFold(other, name) })
}

// checkOverHTTP sends the server the request with the filter's prefix before its path. Only a 200 allows it.
func (r *Router) checkOverHTTP(ctx context.Context, x *exchange, filter authFilter, body []byte) (*denial, error) {
	req := &http.Request{
		Method: x.Method, Host: x.Host, URL: &url.URL{RawQuery: x.URL.RawQuery},
		Header: x.headerForAuthFilter(append(slices.Clip(filter.RequestHeaders), "Authorization"), filter.ResponseHeaders),
	}
	setPath(req.URL, filter.PathPrefix+x.path)
	if req.Header["User-Agent"] == nil {
		req.Header.Set("User-Agent", "") // Otherwise Go would send its own.
	}
	res, answer, err := r.sendToAuthServer(ctx, req, body, filter.server) //nolint:bodyclose // It has been read and closed.
	switch {
	case err != nil:
		return nil, err
	case res.StatusCode >= http.StatusInternalServerError:
		return nil, fmt.Errorf("it failed with status %d", res.StatusCode)
	case res.StatusCode != http.StatusOK:
		return &denial{res.StatusCode, res.Header, answer}, nil
	}
	x.cookies = append(x.cookies, res.Header["Set-Cookie"]...)
	names := slices.Clone(filter.ResponseHeaders)
	if len(names) == 0 {
		// These would describe the server's answer, and not the client's request.
		removeHeaders(res.Header, []string{"Set-Cookie", "Content-Type", "Content-Encoding", "Date"})
		names = slices.Collect(maps.Keys(res.Header))
	}
	x.copyAuthHeaders(res.Header, slices.DeleteFunc(names, func(name string) bool { return containsFold(framingHeaders, name) }))
	return nil, nil
}

// sendToAuthServer returns the response and its body. As with a backend, other endpoints are tried if one cannot be dialled.
func (r *Router) sendToAuthServer(ctx context.Context, req *http.Request, body []byte, server target) (*http.Response, []byte, error) {
	var failed []string
	for {
		address, ok := server.pool.next(failed)
		if !ok {
			return nil, nil, errNoEndpoints
		}
		attempt := req.Clone(ctx)
		attempt.URL.Scheme, attempt.URL.Host = "http", address
		if len(body) > 0 {
			attempt.GetBody = func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(body)), nil }
			attempt.Body, attempt.ContentLength = io.NopCloser(bytes.NewReader(body)), int64(len(body))
		}
		res, err := r.transports.send(attempt, server)
		if isDialError(err) && len(failed) < maxRedials {
			failed = append(failed, address)
			continue
		} else if err != nil {
			return nil, nil, err
		}
		answer, err := io.ReadAll(io.LimitReader(res.Body, maxAuthAnswer))
		return res, answer, errors.Join(err, res.Body.Close())
	}
}

// respondDenial passes on an auth server's response, which may lead to a sign-in page. One that would look like a success, or that a gRPC client cannot read, is replaced.
func (x *exchange) respondDenial(denied *denial) {
	switch isRefusal := denied.status >= http.StatusMultipleChoices && denied.status < 600; {
	case x.grpc && denied.status == http.StatusUnauthorized:
		x.respondError(unauthenticated)
	case x.grpc || !isRefusal:
		x.respondError(forbidden)
	default:
		removeHeaders(denied.header, framingHeaders)
		x.writer.Header()["Content-Type"] = nil // Without the key, Go would guess a type.
		maps.Copy(x.writer.Header(), denied.header)
		x.writeHeader(denied.status)
		_, _ = x.writer.Write(denied.body)
	}
}
