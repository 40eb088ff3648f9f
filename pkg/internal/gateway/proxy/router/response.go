package router

import (
	"context"
	"errors"
	"io"
	"maps"
	"net/http"
	"slices"
	"strings"
	"sync"

	"github.com/warren-operator/warren/pkg/internal/gateway/proxy/http1"
)

const bufferSize = 32 << 10

var buffers = sync.Pool{New: func() any { return new([bufferSize]byte) }}

// relayResponse sends a backend's final response to the client.
func (r *Router) relayResponse(x *exchange, res *http.Response) {
	if res.ContentLength < 0 {
		delete(res.Header, "Content-Length") // An HTTP/2 backend may have sent several, or one that is no number.
	}
	header := x.acceptResponse(res)
	// Go adds these unless their keys are there. It may add Content-Length: 0, which keeps a gRPC error in one piece on a later HTTP/1.1 hop.
	for _, name := range [...]string{"Content-Type", "Date"} {
		if header[name] == nil {
			header[name] = nil
		}
	}
	if len(res.Trailer) > 0 {
		header["Trailer"] = []string{strings.Join(slices.Sorted(maps.Keys(res.Trailer)), ", ")}
	}
	if x.ProtoMajor == 1 {
		x.adaptToHTTP1(header, res)
	}
	x.writer.WriteHeader(res.StatusCode)
	x.releaseAfterAnswer()

	if res.ContentLength < 0 {
		defer context.AfterFunc(x.target.permit.ctx, x.cancel)()
	}
	if err := r.relayBody(x, res); err != nil {
		x.abort() // The client must not take what it has got for the whole response.
	}
	for name, values := range res.Trailer {
		delete(header, name) // The server would repeat a header of the same name.
		header[http.TrailerPrefix+name] = values
	}
	x.judgeResponse(res)
}

// acceptResponse returns the header for the client, with filters applied.
func (x *exchange) acceptResponse(res *http.Response) http.Header {
	x.status, x.response = res.StatusCode, res
	if x.match.rule.Affinity != nil {
		x.rememberEndpoint(res.Request.URL.Host)
	}
	header := x.writer.Header()
	copyEndToEnd(header, res.Header)
	x.filterResponse(header)
	return header
}

func (x *exchange) adaptToHTTP1(header http.Header, res *http.Response) {
	if len(res.Trailer) > 0 && x.Method != http.MethodHead {
		delete(header, "Content-Length") // Only a chunked response can have trailers.
	}
	switch res.StatusCode {
	case http.StatusNotModified:
		// Go drops these from a 304, but only in their canonical spelling.
		for _, name := range []string{"Content-Type", "Content-Length"} {
			header[strings.ToLower(name)] = header[name]
		}
	case http.StatusUpgradeRequired:
		if offered := res.Header["Upgrade"]; offered != nil {
			header["Connection"], header["Upgrade"] = []string{"Upgrade"}, offered
		}
	}
	x.closeIfUploading()
}

// isUploading reports whether the body of an HTTP/1 request is still arriving.
func (x *exchange) isUploading() bool {
	return x.ProtoMajor == 1 && x.body != nil && !x.body.ended.Load()
}

// closeIfUploading lets a response begin before its request's body has ended. The rest may be left unread, so the connection cannot be reused.
func (x *exchange) closeIfUploading() {
	if x.isUploading() {
		x.writer.Header().Set("Connection", "close")
		_ = http.NewResponseController(x.writer).EnableFullDuplex()
	}
}

// relayBody holds nothing back while it waits for the backend. Yet a response that has
// arrived whole leaves in one piece, which a gRPC error must: it is a single frame.
func (r *Router) relayBody(x *exchange, res *http.Response) error {
	if x.Method == http.MethodHead || res.StatusCode == http.StatusNotModified {
		return nil
	}
	w := x.writer
	if x.ProtoMajor == 2 {
		stream := &writeTimeoutStream{ResponseWriter: w, limit: r.stallLimit}
		defer stream.release()
		w = stream
	}
	buffer := buffers.Get().(*[bufferSize]byte)
	defer buffers.Put(buffer)
	for control := http.NewResponseController(w); ; {
		if res.ContentLength != 0 && !http1.Ready(res.Body) {
			if err := control.Flush(); err != nil {
				return err
			}
		}
		x.renewHalfClose()
		n, readErr := res.Body.Read(buffer[:])
		x.pauseHalfClose()
		if n > 0 {
			if _, err := w.Write(buffer[:n]); err != nil {
				return err
			}
		}
		switch {
		case errors.Is(readErr, io.EOF):
			return nil
		case readErr != nil:
			x.judgeBrokenResponse(res)
			_ = control.Flush()
			return readErr
		}
	}
}
