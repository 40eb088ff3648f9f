package sim

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"mime"
	"net/http"
	"strings"
)

// Why ReadJSON refused a body, for providers that give each cause its own code.
var (
	ErrContentType  = errors.New("the content type must be application/json")
	ErrUnknownField = errors.New("unknown field")
)

// ReadJSON decodes a request's body. It refuses unknown fields, so that a
// misspelt one fails a test rather than being ignored.
func ReadJSON[T any](r *http.Request) (T, error) {
	var body T
	if mediaType, _, err := mime.ParseMediaType(r.Header.Get("Content-Type")); err != nil || mediaType != "application/json" {
		return body, ErrContentType
	}
	decoder := json.NewDecoder(r.Body)
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(&body); err != nil {
		// encoding/json has no type for this error.
		if field, found := strings.CutPrefix(err.Error(), "json: unknown field "); found {
			return body, fmt.Errorf("%w %s", ErrUnknownField, field)
		}
		return body, err
	}
	if _, err := decoder.Token(); !errors.Is(err, io.EOF) {
		return body, errors.New("the body continues after its JSON value")
	}
	return body, nil
}

// WriteJSON sends body as the reply.
func WriteJSON(w http.ResponseWriter, status int, body any) {
	encoded, err := json.Marshal(body)
	if err != nil {
		panic(err)
	}
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_, _ = w.Write(encoded)
}
