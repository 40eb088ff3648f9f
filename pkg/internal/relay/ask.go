package relay

import (
	"context"
	"errors"
	"strings"
	"time"
	"unicode"

	"github.com/hashicorp/yamux"
)

// AskTimeout is the time that a relay has to answer. It is below the deadline of the fleet's probe, so that the cause that is shown is the relay.
const AskTimeout = 4 * time.Second

// ErrAbsent says that no relay of a cluster could be reached.
var ErrAbsent = errors.New("no relay of this cluster is connected to the hub; check the spoke's link, and the log of its Deployment " + Name)

// FailureError is a failure that a relay reported.
type FailureError struct{ Text string }

func (e FailureError) Error() string { return "the relay reports that " + e.Text }

// Answer is a Reply that reports success, and the stream that it came in. The caller must close the stream.
type Answer struct {
	Reply

	Stream *yamux.Stream
}

// Route is a way to a cluster's relay. Its errors are ErrAbsent or a FailureError.
type Route func(context.Context, Request) (Answer, error)

// Ask sends a request in a new stream of a session.
func Ask(ctx context.Context, session *yamux.Session, request Request) (Answer, error) {
	ctx, cancel := context.WithTimeout(ctx, AskTimeout)
	defer cancel()
	type result struct {
		answer Answer
		err    error
	}
	// Opening a stream takes no context, and waits while the session is stuck.
	done := make(chan result)
	go func() {
		answer, err := exchange(session, request)
		select {
		case done <- result{answer, err}:
		case <-ctx.Done():
			if err == nil {
				_ = answer.Stream.Close()
			}
		}
	}()
	select {
	case r := <-done:
		return r.answer, r.err
	case <-ctx.Done():
		return Answer{}, ErrAbsent
	}
}

func exchange(session *yamux.Session, request Request) (Answer, error) {
	stream, err := session.OpenStream()
	if err != nil {
		return Answer{}, ErrAbsent
	}
	_ = stream.SetDeadline(time.Now().Add(AskTimeout))
	var reply Reply
	if err = Send(stream, request); err == nil {
		reply, err = Receive[Reply](stream)
	}
	switch {
	case err != nil || reply.Absent:
		err = ErrAbsent
	case reply.Failure != "":
		err = FailureError{plain(reply.Failure)}
	default:
		_ = stream.SetDeadline(time.Time{})
		return Answer{reply, stream}, nil
	}
	_ = stream.Close()
	return Answer{}, err
}

// plain makes a spoke's text fit to show in a status and a terminal.
func plain(text string) string {
	const longest = 400
	return strings.Map(func(r rune) rune {
		if !unicode.IsPrint(r) {
			return ' '
		}
		return r
	}, strings.ToValidUTF8(text[:min(len(text), longest)], ""))
}

// ReplyFor returns the Reply from which Ask makes an error again.
func ReplyFor(err error) Reply {
	if failure, ok := errors.AsType[FailureError](err); ok {
		return Reply{Failure: failure.Text}
	}
	return Reply{Absent: true}
}

// ReceiveRequest reads the request that begins a stream.
func ReceiveRequest(stream *yamux.Stream) (Request, error) {
	_ = stream.SetReadDeadline(time.Now().Add(AskTimeout))
	defer stream.SetReadDeadline(time.Time{}) //nolint:errcheck // It never fails.
	return Receive[Request](stream)
}

// Call makes a request that needs only a Reply.
func (r Route) Call(ctx context.Context, op Op) (Reply, error) {
	answer, err := r(ctx, Request{Op: op})
	if err != nil {
		return Reply{}, err
	}
	_ = answer.Stream.Close()
	return answer.Reply, nil
}
