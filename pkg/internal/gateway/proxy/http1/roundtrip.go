package http1

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"net/http"
	"net/http/httptrace"
	"net/textproto"
	"sync/atomic"
	"time"
)

// uploadGrace is how long after the end of a response its request may still be written, if the connection is to be reused.
const uploadGrace = 50 * time.Millisecond

// call is one request on a conn. It is also the body of the response.
type call struct {
	conn *conn
	ctx  context.Context
	// stopCancel and stopHalfClose report whether they came in time. The latter may be nil.
	stopCancel, stopHalfClose func() bool

	// uploaded is nil unless the request has a body. It is closed once writeErr is set.
	uploaded chan struct{}
	writeErr error
	// bodyErr is set if the request's own body failed.
	bodyErr atomic.Pointer[error]

	body                io.Reader
	hasLength, reusable bool
	ended               atomic.Bool
}

func (c *conn) roundTrip(req *http.Request, halfClose context.Context) (*http.Response, error) { //nolint:revive // The request has the call's context.
	k := &call{conn: c, ctx: req.Context()}
	c.answered = false
	k.stopCancel = context.AfterFunc(k.ctx, c.close)
	if req.Body == nil {
		k.write(req)
	} else {
		// A backend may answer before it has read the body.
		k.uploaded = make(chan struct{})
		go func() {
			defer close(k.uploaded)
			k.write(req)
		}()
	}
	if halfClose != nil {
		k.stopHalfClose = context.AfterFunc(halfClose, k.closeWrite)
	}

	res, err := c.readHead(req)
	switch {
	case err != nil:
		k.end(false)
		return nil, k.explain(err)
	case res.StatusCode == http.StatusSwitchingProtocols:
		k.stopWatching()
		res.Body = &Upgraded{conn: c}
	case res.Body == http.NoBody:
		k.end(!res.Close)
	default:
		k.body, k.hasLength, k.reusable = res.Body, res.ContentLength >= 0, !res.Close
		res.Body = k
	}
	return res, nil
}

// write leaves the connection open if only writing to it fails, since the backend's answer may be there to read.
func (k *call) write(req *http.Request) {
	if req.Body == nil && req.Header["Content-Length"] != nil {
		// Go writes a length of zero for methods such as DELETE only if it is asked in this way.
		req = req.WithContext(k.ctx)
		req.Body, req.TransferEncoding = http.NoBody, []string{"identity"}
	}
	if k.writeErr = req.Write(k.conn.writer); k.writeErr == nil {
		k.writeErr = k.conn.writer.Flush()
	}
	if k.writeErr != nil && !k.conn.writeFailed {
		k.bodyErr.Store(&k.writeErr)
		k.conn.close()
	}
}

func (k *call) closeWrite() {
	if k.uploaded != nil {
		<-k.uploaded
	}
	_ = k.conn.closeWrite()
}

// readHead returns the final response, or a 101. Any 1xx responses that no hook takes count towards the size of its head.
func (c *conn) readHead(req *http.Request) (*http.Response, error) {
	c.readLimit = maxHeadBytes
	for {
		res, err := http.ReadResponse(c.reader, req)
		switch {
		case err != nil:
			return nil, fmt.Errorf("reading the response: %w", err)
		case res.StatusCode < http.StatusContinue:
			return nil, fmt.Errorf("the response has the status %d", res.StatusCode)
		case res.StatusCode >= http.StatusOK, res.StatusCode == http.StatusSwitchingProtocols:
			c.readLimit = math.MaxInt64
			return res, nil
		}
		if trace := httptrace.ContextClientTrace(req.Context()); trace != nil && trace.Got1xxResponse != nil {
			if err := trace.Got1xxResponse(res.StatusCode, textproto.MIMEHeader(res.Header)); err != nil {
				return nil, err
			}
			c.readLimit = maxHeadBytes
		}
	}
}

// explain replaces the error of a read with the reason why the connection was closed under it, if it was.
func (k *call) explain(err error) error {
	if bodyErr := k.bodyErr.Load(); bodyErr != nil {
		err = *bodyErr
	}
	return cmp.Or(context.Cause(k.ctx), err)
}

func (k *call) Read(p []byte) (int, error) {
	n, err := k.body.Read(p)
	switch {
	case errors.Is(err, io.EOF):
		k.end(k.reusable)
	case err != nil:
		k.end(false)
		err = k.explain(err)
	}
	return n, err
}

// Close may be called during a Read, which it interrupts.
func (k *call) Close() error {
	k.end(false)
	return nil
}

// Ready reports whether the next Read of a response's body is sure not to wait for the backend.
func Ready(body io.Reader) bool {
	k, ok := body.(*call)
	return ok && k.hasLength && !k.ended.Load() && k.conn.reader.Buffered() > 0
}

func (k *call) stopWatching() (inTime bool) {
	inTime = k.stopCancel()
	return (k.stopHalfClose == nil || k.stopHalfClose()) && inTime
}

// end keeps or closes the connection. Only its first call counts.
func (k *call) end(reusable bool) {
	if k.ended.Swap(true) {
		return
	}
	if !k.stopWatching() || !reusable {
		k.conn.close()
		return
	}
	if k.uploaded != nil {
		select {
		case <-k.uploaded:
		default:
			go k.keepOnceUploaded()
			return
		}
	}
	k.keep()
}

func (k *call) keepOnceUploaded() {
	select {
	case <-k.uploaded:
		k.keep()
	case <-time.After(uploadGrace):
		k.conn.close()
	}
}

func (k *call) keep() {
	if k.writeErr != nil {
		k.conn.close()
		return
	}
	k.conn.transport.putIdle(k.conn)
}
