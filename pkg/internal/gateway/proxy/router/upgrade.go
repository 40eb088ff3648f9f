package router

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"

	"golang.org/x/net/http/httpguts"

	"github.com/warren-operator/warren/pkg/internal/gateway/proxy/http1"
)

var errUnexpectedSwitch = errors.New("the backend switched to a protocol that was not offered, or before the request had ended")

func (x *exchange) wantsUpgrade() bool {
	return x.Header["Upgrade"] != nil && httpguts.HeaderValuesContainsToken(x.Header["Connection"], "Upgrade")
}

// offered reports whether the client asked for the protocol that a backend has switched to.
func (x *exchange) offered(protocol string) bool {
	return protocol != "" && x.wantsUpgrade() &&
		(strings.EqualFold(x.Header.Get("Upgrade"), protocol) || httpguts.HeaderValuesContainsToken(x.Header["Upgrade"], protocol))
}

// relayUpgrade joins the client and the backend after a 101. A rule's timeouts bound only the handshake, so none applies here.
func (r *Router) relayUpgrade(ctx context.Context, x *exchange, res *http.Response) {
	backend, ok := res.Body.(*http1.Upgraded)
	// A connection cannot be taken from the server while the request's body is being read from it.
	if !ok || !x.offered(res.Header.Get("Upgrade")) || x.isUploading() {
		r.respondToFailure(ctx, x, errUnexpectedSwitch)
		return
	}
	x.judgeResponse(res)
	header := x.acceptResponse(res)
	header["Connection"], header["Upgrade"] = res.Header["Connection"], res.Header["Upgrade"]
	client, buffered, err := http.NewResponseController(x.writer).Hijack()
	if err != nil {
		x.abort()
	}
	closeBoth := func() { _, _ = backend.Close(), client.Close() }
	defer closeBoth()
	defer context.AfterFunc(x.target.permit.ctx, closeBoth)()
	if writeSwitch(buffered.Writer, header) != nil {
		return
	}

	// The server may have read past the request.
	early := io.LimitReader(buffered, int64(buffered.Reader.Buffered()))
	ended := make(chan error, 2)
	go func() { ended <- relayHalf(backend, io.MultiReader(early, client)) }()
	go func() { ended <- relayHalf(client.(halfCloser), backend) }()
	if <-ended == nil {
		<-ended
	}
}

func writeSwitch(w *bufio.Writer, header http.Header) error {
	// A bufio.Writer keeps its first error for Flush.
	fmt.Fprint(w, "HTTP/1.1 101 Switching Protocols\r\n")
	_ = header.Write(w)
	fmt.Fprint(w, "\r\n")
	return w.Flush()
}

type halfCloser interface {
	io.Writer
	CloseWrite() error
}

// relayHalf copies one direction of a connection, and then its end.
func relayHalf(to halfCloser, from io.Reader) error {
	if _, err := io.Copy(to, from); err != nil {
		return err
	}
	return to.CloseWrite()
}
