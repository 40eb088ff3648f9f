package router

import (
	"errors"
	"io"
	"net/http"
	"sync/atomic"

	"google.golang.org/grpc/codes"
)

var (
	tooLarge = &errorResponse{http.StatusRequestEntityTooLarge, codes.ResourceExhausted, "the request body is too large"}

	errTooLarge = errors.New(tooLarge.message)
)

// limitedBody fails once a body of unknown length has passed its limit. The backend then sees a broken request.
type limitedBody struct {
	io.ReadCloser

	left atomic.Int64
}

func newLimitedBody(body io.ReadCloser, limit int64) *limitedBody {
	b := &limitedBody{ReadCloser: body}
	b.left.Store(limit)
	return b
}

func (b *limitedBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	if b.left.Add(-int64(n)) < 0 {
		return 0, errTooLarge
	}
	return n, err
}

func (b *limitedBody) exceeded() bool { return b != nil && b.left.Load() < 0 }
