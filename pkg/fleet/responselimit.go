package fleet

import (
	"io"
	"mime"
	"net/http"
	"sync"

	"github.com/prometheus/client_golang/prometheus/promhttp"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/warren-operator/warren/pkg/internal/memlimit"
)

// limitResponses counts what a cluster sends until the client is done with it: a response until it is closed, and a watch
// event until it is complete.
func limitResponses(base http.RoundTripper, limit *memlimit.Limit) promhttp.RoundTripperFunc {
	return func(req *http.Request) (*http.Response, error) {
		resp, err := base.RoundTrip(req)
		if err == nil {
			resp.Body = &limitedBody{ReadCloser: resp.Body, limit: limit, events: eventScannerFor(req, resp)}
		}
		return resp, err
	}
}

type limitedBody struct {
	io.ReadCloser

	limit *memlimit.Limit
	// events is nil unless the body is that of a watch.
	events eventScanner

	// mu is needed because a watch is closed while it is being read.
	mu      sync.Mutex
	counted int64
	closed  bool
}

func (b *limitedBody) Read(buffer []byte) (int, error) {
	n, err := b.ReadCloser.Read(buffer)
	if tooLarge := b.count(buffer[:n]); tooLarge != nil {
		return 0, tooLarge
	}
	return n, err
}

func (b *limitedBody) count(data []byte) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.closed {
		return nil
	}
	pending := b.counted + int64(len(data))
	if b.events != nil {
		if pending = b.events.scan(data); pending > maxEventBytes {
			tooLarge := &memlimit.Error{What: "one watch event", Bytes: maxEventBytes}
			b.limit.OnExceeded(tooLarge)
			return tooLarge
		}
	}
	growth := pending - b.counted
	b.counted = pending
	return b.limit.Add(growth)
}

func (b *limitedBody) Close() error {
	b.mu.Lock()
	b.limit.Release(b.counted)
	b.counted, b.closed = 0, true
	b.mu.Unlock()
	return b.ReadCloser.Close()
}

// eventScanner finds where a watch's events end, as the client's decoder will, and keeps none of them.
type eventScanner interface {
	// scan takes the next piece of the stream, and returns how many bytes of an incomplete event have arrived.
	scan(data []byte) int64
}

// eventScannerFor returns nil for a response that the client reads whole.
func eventScannerFor(req *http.Request, resp *http.Response) eventScanner {
	if req.URL.Query().Get("watch") != "true" || resp.StatusCode != http.StatusOK {
		return nil
	}
	if mediaType, _, _ := mime.ParseMediaType(resp.Header.Get("Content-Type")); mediaType == runtime.ContentTypeProtobuf {
		return &protobufScanner{}
	}
	return &jsonScanner{}
}

// jsonScanner matches braces. Line ends would not do, as JSON allows them within an event.
type jsonScanner struct {
	length            int64
	depth             int
	inString, escaped bool
}

func (s *jsonScanner) scan(data []byte) int64 {
	for _, c := range data {
		s.length++
		switch {
		case s.escaped:
			s.escaped = false
		case s.inString:
			s.inString, s.escaped = c != '"', c == '\\'
		case c == '"':
			s.inString = true
		case c == '{', c == '[':
			s.depth++
		case c == '}', c == ']':
			if s.depth--; s.depth == 0 {
				s.length = 0
			}
		}
	}
	return s.length
}

// protobufScanner follows frames that each begin with their size, as four big-endian bytes.
type protobufScanner struct {
	// length includes those four bytes, and size does not.
	length, size int64
}

func (s *protobufScanner) scan(data []byte) int64 {
	const prefix = 4
	for len(data) > 0 {
		n := int64(1)
		if s.length < prefix {
			s.size = s.size<<8 | int64(data[0])
		} else {
			n = min(int64(len(data)), prefix+s.size-s.length)
		}
		data, s.length = data[n:], s.length+n
		if s.length == prefix+s.size {
			s.length, s.size = 0, 0
		}
	}
	return s.length
}
