package cloudflaresim

import (
	"errors"
	"net/http"

	"github.com/warren-operator/warren/e2e/internal/sim"
)

// envelope wraps every reply.
type envelope struct {
	Success    bool        `json:"success"`
	Errors     []*apiError `json:"errors"`
	Messages   [0]string   `json:"messages"`
	Result     any         `json:"result"`
	ResultInfo *pageInfo   `json:"result_info,omitempty"`
}

func writeResult(w http.ResponseWriter, result any) {
	reply := envelope{Success: true, Errors: []*apiError{}, Result: result}
	if p, ok := result.(page); ok {
		reply.Result, reply.ResultInfo = p.items, &p.info
	}
	sim.WriteJSON(w, http.StatusOK, reply)
}

func writeError(w http.ResponseWriter, err error) {
	refusal, ok := errors.AsType[*apiError](err)
	if !ok {
		refusal = refuse(http.StatusInternalServerError, codeUnspecified, "%v", err)
	}
	sim.WriteJSON(w, refusal.status, envelope{Errors: []*apiError{refusal}})
}

// writeStatus writes the error that usually goes with an HTTP status.
func writeStatus(w http.ResponseWriter, status int) {
	switch status {
	case http.StatusTooManyRequests:
		// An injected 429 starts no lockout, so the wait is the shortest there is.
		w.Header().Set("Retry-After", "1")
		writeError(w, errThrottled)
	case http.StatusUnauthorized:
		writeError(w, errUnknownCredential)
	case http.StatusForbidden:
		writeError(w, errForbidden)
	default:
		writeError(w, refuse(status, codeUnspecified, "%s", http.StatusText(status)))
	}
}

func readBody[T any](r *http.Request) (T, error) {
	body, err := sim.ReadJSON[T](r)
	if err != nil {
		return body, badRequest(codeMalformedBody, "malformed request body: %v", err)
	}
	return body, nil
}
