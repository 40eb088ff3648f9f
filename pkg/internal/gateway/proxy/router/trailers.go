package router

import (
	"errors"
	"io"
	"net/http"

	"golang.org/x/net/http/httpguts"
)

// attachTrailers makes a request for a backend end with the client's trailers.
func (x *exchange) attachTrailers(out *http.Request) {
	// An HTTP/2 request may have both a length and trailers. In HTTP/1.1 only a chunked one has trailers.
	out.TransferEncoding = []string{"chunked"}
	out.Trailer = http.Header{}
	x.copyTrailers(out.Trailer) // Until the body has ended, this copies only the names that were announced.
	out.Body = &trailerBody{ReadCloser: out.Body, from: x, to: out.Trailer}
}

// copyTrailers leaves out the fields that a client may not choose. Some
// servers merge trailers into the header, where those would pass for the proxy's own.
func (x *exchange) copyTrailers(to http.Header) {
	if len(x.Trailer) == 0 {
		return
	}
	for name, values := range x.Trailer {
		if httpguts.ValidHeaderFieldName(name) && httpguts.ValidTrailerHeader(name) {
			to[name] = values
		}
	}
	removeHeaders(to, forwardingHeaders)
	removeHeaders(to, realIPHeaders)
	for _, f := range x.filters {
		removeHeaders(to, f.Request.Remove)
		for _, set := range f.Request.Set {
			removeHeaders(to, []string{set.Name})
		}
	}
}

// trailerBody copies a request's trailers at the end of its body, which is when the server has them.
type trailerBody struct {
	io.ReadCloser

	from *exchange
	to   http.Header
}

func (b *trailerBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	if errors.Is(err, io.EOF) {
		b.from.copyTrailers(b.to)
	}
	return n, err
}
