package router

import (
	"bufio"
	"cmp"
	"context"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"net/http/httptrace"
	"net/http/httputil"
	"net/textproto"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// outcome is all that the backend and the client saw of one script.
type outcome struct {
	Request  message
	Interim  []message
	Response message
	// Broken is set if the client could tell that the response was cut short.
	Broken bool
}

type message struct {
	Method, Host, Target string
	Status               int
	Header, Trailer      http.Header
	Body                 string
}

// stage has a backend that follows scripts, and plays the client's part.
type stage struct {
	t       *testing.T
	address string
	http2   *http.Transport
	current atomic.Pointer[performance]
}

// performance is one playing of a script.
type performance struct {
	*script

	seen chan message
	// received has a value for each step of a slow response that the client has got.
	received chan struct{}
}

func newStage(t *testing.T, f *fixture) *stage {
	t.Helper()
	s := &stage{t: t, http2: &http.Transport{Protocols: &http.Protocols{}, DisableCompression: true, ExpectContinueTimeout: time.Hour}}
	s.http2.Protocols.SetUnencryptedHTTP2(true)
	t.Cleanup(s.http2.CloseIdleConnections)
	s.address = f.backend("shop", func(w http.ResponseWriter, r *http.Request) { s.current.Load().answer(t, w, r) }).Listener.Addr().String()
	return s
}

func (p *performance) answer(t *testing.T, w http.ResponseWriter, r *http.Request) {
	t.Helper()
	seen := message{Method: r.Method, Host: r.Host, Target: r.RequestURI, Header: r.Header.Clone()}
	if !p.refused {
		body, err := io.ReadAll(r.Body)
		assert.NoError(t, err, p.script) //nolint:testifylint // This runs in a handler.
		seen.Body, seen.Trailer = string(body), r.Trailer.Clone()
	}
	p.seen <- seen

	reply, header := &p.reply, w.Header()
	for _, hint := range reply.hints {
		maps.Copy(header, hint)
		w.WriteHeader(http.StatusEarlyHints)
		clear(header)
	}
	header["Date"], header["Content-Type"] = nil, nil // Go would add them.
	maps.Copy(header, reply.header.Clone())
	if reply.asFile {
		http.ServeContent(w, r, "", time.Time{}, strings.NewReader(reply.pieces[0]))
		return
	}
	if reply.announceTrailer {
		header["Trailer"] = slices.Sorted(maps.Keys(reply.trailer))
	}
	w.WriteHeader(reply.status)
	for _, piece := range slices.Concat([]string{""}, reply.pieces) {
		_, _ = io.WriteString(w, piece)
		if reply.slow || reply.trailer != nil {
			_ = http.NewResponseController(w).Flush()
		}
		if reply.slow {
			select {
			case <-p.received:
			case <-t.Context().Done():
			}
		}
	}
	if p.broken {
		panic(http.ErrAbortHandler)
	}
	for name, values := range reply.trailer {
		delete(header, name)
		header[http.TrailerPrefix+name] = values
	}
}

// play fails the test if a part of a slow response is held back, since the client then waits in vain.
func (s *stage) play(script *script, address string) *outcome {
	s.t.Helper()
	ctx, cancel := context.WithTimeout(s.t.Context(), waitLimit)
	defer cancel()
	p := &performance{script: script, seen: make(chan message, 2), received: make(chan struct{}, 1+len(script.reply.pieces))}
	s.current.Store(p)
	send := s.sendHTTP1
	if script.protocol == 2 {
		send = s.sendHTTP2
	}
	res, interim, err := send(ctx, script, address)
	require.NoError(s.t, err, script)
	defer res.Body.Close()

	var body strings.Builder
	if p.received <- struct{}{}; script.reply.slow {
		for _, piece := range script.reply.pieces {
			_, err := io.CopyN(&body, res.Body, int64(len(piece)))
			require.NoError(s.t, err, script)
			p.received <- struct{}{}
		}
	}
	_, err = io.Copy(&body, res.Body)
	require.NoError(s.t, ctx.Err(), script)
	require.Len(s.t, p.seen, 1, "%s got %d", script, res.StatusCode)
	o := &outcome{
		Request: <-p.seen, Interim: interim, Broken: err != nil,
		Response: message{Status: res.StatusCode, Header: res.Header, Trailer: res.Trailer, Body: body.String()},
	}
	// The parts of a response with several ranges have a random boundary.
	if boundary, ok := strings.CutPrefix(res.Header.Get("Content-Type"), "multipart/byteranges; boundary="); ok {
		res.Header.Set("Content-Type", "multipart/byteranges")
		o.Response.Body = strings.ReplaceAll(o.Response.Body, boundary, "")
	}
	return o
}

// sendHTTP1 writes the request by hand, since Go's client would tidy it.
func (s *stage) sendHTTP1(ctx context.Context, script *script, address string) (_ *http.Response, interim []message, _ error) {
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", address)
	if err != nil {
		return nil, nil, err
	}
	context.AfterFunc(ctx, func() { _ = conn.Close() })
	head, body := script.inHTTP1()
	if !script.expect {
		head += body
	}
	_, err = io.WriteString(conn, head)
	if script.halfClose {
		err = cmp.Or(err, conn.(*net.TCPConn).CloseWrite())
	}
	for reader := bufio.NewReader(conn); err == nil; {
		var res *http.Response
		if res, err = http.ReadResponse(reader, &http.Request{Method: script.method}); err != nil || res.StatusCode >= http.StatusOK {
			return res, interim, err
		}
		interim = append(interim, message{Status: res.StatusCode, Header: res.Header})
		if res.StatusCode == http.StatusContinue {
			_, err = io.WriteString(conn, body)
		}
	}
	return nil, nil, err
}

func (s *script) inHTTP1() (head, body string) {
	header, body := s.header.Clone(), s.body
	switch {
	case s.chunked:
		header.Set("Transfer-Encoding", "chunked")
		header["Trailer"] = slices.Sorted(maps.Keys(s.trailer))
		var chunks strings.Builder
		writer := httputil.NewChunkedWriter(&chunks)
		_, _ = io.WriteString(writer, s.body[:len(s.body)/2])
		_, _ = io.WriteString(writer, s.body[len(s.body)/2:])
		_ = writer.Close()
		_ = s.trailer.Write(&chunks)
		body = chunks.String() + "\r\n"
	case s.body != "" || (s.method != http.MethodGet && s.method != http.MethodHead):
		header.Set("Content-Length", fmt.Sprint(len(s.body))) //nolint:gosec // Only the other case is chunked.
	}
	if s.expect {
		header.Set("Expect", "100-continue")
	}
	var lines strings.Builder
	_ = header.Write(&lines)
	return fmt.Sprintf("%s %s%s HTTP/1.1\r\nHost: %s\r\n%s\r\n", s.method, s.path, s.query, s.host, &lines), body
}

func (s *stage) sendHTTP2(ctx context.Context, script *script, address string) (*http.Response, []message, error) {
	var (
		mu      sync.Mutex
		interim []message
	)
	ctx = httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{Got1xxResponse: func(status int, header textproto.MIMEHeader) error {
		mu.Lock()
		defer mu.Unlock()
		interim = append(interim, message{Status: status, Header: http.Header(header)})
		return nil
	}})
	req, err := http.NewRequestWithContext(ctx, script.method, "http://"+address, strings.NewReader(script.body))
	if err != nil {
		return nil, nil, err
	}
	req.URL.Opaque, req.Host, req.Header, req.Trailer = script.path+script.query, script.host, script.header.Clone(), script.trailer
	if script.chunked {
		req.ContentLength = -1
	}
	if script.expect {
		req.Header.Set("Expect", "100-continue")
	}
	if req.Header["User-Agent"] == nil {
		req.Header["User-Agent"] = nil // Go would add its own.
	}
	res, err := s.http2.RoundTrip(req)
	mu.Lock()
	defer mu.Unlock()
	return res, interim, err
}
