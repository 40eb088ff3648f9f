package router

import (
	"context"
	"errors"
	"io"
	"maps"
	"net/http"
	"net/http/httptrace"
	"net/textproto"
	"reflect"
	"sync"
	"sync/atomic"
	"time"
)

// continueTimeout is how long a backend has to accept or refuse a body. Some ignore Expect, so clients such as curl wait as long.
const continueTimeout = time.Second

// maxQueuedInterim is how many 1xx responses of an HTTP/2 backend may wait for the client to take them.
const maxQueuedInterim = 64

var (
	errBodyRefused    = errors.New("the backend did not ask for the body")
	errTooManyInterim = errors.New("the backend sends 1xx responses faster than the client takes them")
)

// interim is the state of a request's 1xx responses. They arrive on a transport's goroutine, or on a timer's.
type interim struct {
	hooks httptrace.ClientTrace
	// held is nil unless the client waits for 100 Continue.
	held *heldBody
	// queued counts the responses that queueInterim has yet to relay. lastRelayed is closed once it has relayed the latest.
	queued      atomic.Int32
	lastRelayed atomic.Pointer[chan struct{}]

	mu sync.Mutex
	// ended is set once the final response is due, after which the writer belongs to the handler alone.
	ended bool
}

// expectsContinue reports whether the client waits for 100 Continue before it sends its body.
func (x *exchange) expectsContinue() bool {
	if x.ProtoMajor == 1 {
		// The server has refused any other expectation. An auth filter may have read the body already.
		return x.ProtoMinor > 0 && x.Header.Get("Expect") != "" && x.isUploading()
	}
	// Go's HTTP/2 server removes the header, and keeps the fact only in a private field of the body.
	body := reflect.Indirect(reflect.ValueOf(x.Body))
	if body.Kind() != reflect.Struct {
		return false
	}
	field := body.FieldByName("needsContinue")
	return field.Kind() == reflect.Bool && field.Bool()
}

// queueInterim calls relayInterim in order, without waiting for it. An HTTP/2 backend's 1xx responses arrive
// on the goroutine that reads the connection, so a client that reads nothing would hold up all who share that.
func (x *exchange) queueInterim(status int, received textproto.MIMEHeader) error {
	if status == http.StatusSwitchingProtocols {
		return errUnexpectedSwitch
	}
	if x.interim.queued.Add(1) > maxQueuedInterim {
		x.interim.queued.Add(-1)
		return errTooManyInterim
	}
	relayed := make(chan struct{})
	previous := x.interim.lastRelayed.Swap(&relayed)
	go func() {
		if previous != nil {
			<-*previous
		}
		_ = x.relayInterim(status, received)
		x.interim.queued.Add(-1)
		close(relayed)
	}()
	return nil
}

// relayInterim passes a 1xx response on to the client.
func (x *exchange) relayInterim(status int, received textproto.MIMEHeader) error {
	x.interim.mu.Lock()
	defer x.interim.mu.Unlock()
	if x.interim.ended || !x.ProtoAtLeast(1, 1) {
		return nil
	}
	if held := x.interim.held; held != nil && status == http.StatusContinue {
		if held.isReleased() {
			return nil
		}
		defer close(held.released)
		if x.ProtoMajor == 2 {
			return nil // The HTTP/2 server sends its own when the body is read, whether or not one has been sent.
		}
	}
	// Headers that an auth server has set are for the final response.
	header := x.writer.Header()
	final := maps.Clone(header)
	clear(header)
	copyEndToEnd(header, http.Header(received))
	// Go's HTTP/2 server may still be reading the map after WriteHeader, if the client resets
	// the stream just then. Clearing it would crash the process. This key makes the server take a copy.
	header["Content-Length"] = nil
	x.writer.WriteHeader(status)
	clear(header)
	maps.Copy(header, final)
	return nil
}

// endInterim is called with the final response, or with nil if there is none.
func (x *exchange) endInterim(res *http.Response) {
	if relayed := x.interim.lastRelayed.Load(); relayed != nil {
		<-*relayed
	}
	x.interim.mu.Lock()
	x.interim.ended = true
	x.interim.mu.Unlock()
	if held := x.interim.held; held != nil && res != nil && held.isReleased() && x.ProtoMajor == 2 {
		held.askClient() // 100 Continue must not come after the final response.
	}
}

// releaseAfterAnswer lets an HTTP/1 client send its body to a backend that has begun a successful response without asking for it.
// Call it after WriteHeader, when a read no longer sends 100 Continue.
func (x *exchange) releaseAfterAnswer() {
	if held := x.interim.held; held != nil && x.ProtoMajor == 1 && x.status < http.StatusMultipleChoices && !held.isReleased() {
		close(held.released)
	}
}

// heldBody is not read until the backend has asked for it, because Go's server answers the first read with 100 Continue.
type heldBody struct {
	io.ReadCloser

	released chan struct{}
	// await returns once the body is released or the request has ended. askClient makes the first read.
	await, askClient func()
}

func (x *exchange) holdUntilContinue(ctx context.Context, body io.ReadCloser, timeout time.Duration) *heldBody {
	held := &heldBody{ReadCloser: body, released: make(chan struct{})}
	held.askClient = sync.OnceFunc(func() { _, _ = body.Read(nil) })
	held.await = sync.OnceFunc(func() {
		defer time.AfterFunc(timeout, func() { _ = x.relayInterim(http.StatusContinue, nil) }).Stop()
		select {
		case <-held.released:
		case <-ctx.Done():
		}
	})
	x.interim.held = held
	return held
}

func (b *heldBody) isReleased() bool {
	select {
	case <-b.released:
		return true
	default:
		return false
	}
}

func (b *heldBody) Read(p []byte) (int, error) {
	if b.await(); !b.isReleased() {
		return 0, errBodyRefused
	}
	b.askClient()
	return b.ReadCloser.Read(p)
}
