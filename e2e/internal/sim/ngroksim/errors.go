package ngroksim

import (
	"errors"
	"fmt"
	"net/http"

	"github.com/warren-operator/warren/e2e/internal/sim"
)

// The n of ERR_NGROK_n.
const (
	codeUnparsableBody     = 213
	codeUnknownField       = 214
	codeBadValue           = 215
	codeNoContentType      = 216
	codeBadVersion         = 217
	codeNoVersion          = 218
	codeWrongIDPrefix      = 227
	codeBadRegion          = 500
	codeNotInPlan          = 501
	codeAddressQuota       = 502
	codeDescriptionTooLong = 504
	codeMetadataTooLong    = 505
	codeEmptyPatch         = 506
)

var (
	errNoAuthorization = &apiError{http.StatusUnauthorized, 200, "the Authorization header is missing"}
	errMalformedKey    = &apiError{http.StatusForbidden, 202, "the Authorization header holds no bearer key"}
	errUnknownKey      = &apiError{http.StatusForbidden, 203, "the API key is not valid"}
	errAuthtokenAsKey  = &apiError{http.StatusForbidden, 206, "an agent authtoken is not an API key"}
	errRateLimited     = &apiError{http.StatusTooManyRequests, 226, "the account has made too many requests"}
	errNotFound        = &apiError{status: http.StatusNotFound, message: "resource not found"}
)

type apiError struct {
	status int
	// code is zero for errors that have none.
	code    int
	message string
}

func (e *apiError) Error() string { return e.message }

func badRequest(code int, format string, args ...any) error {
	return &apiError{http.StatusBadRequest, code, fmt.Sprintf(format, args...)}
}

func badBody(err error) error {
	switch {
	case errors.Is(err, sim.ErrContentType):
		return badRequest(codeNoContentType, "%v", err)
	case errors.Is(err, sim.ErrUnknownField):
		return badRequest(codeUnknownField, "%v", err)
	default:
		return badRequest(codeUnparsableBody, "%v", err)
	}
}

type errorBody struct {
	ErrorCode  string `json:"error_code,omitempty"`
	StatusCode int    `json:"status_code"`
	Message    string `json:"msg"`
	Details    struct {
		OperationID string `json:"operation_id"`
	} `json:"details"`
}

func writeError(w http.ResponseWriter, err error) {
	body := errorBody{StatusCode: http.StatusInternalServerError, Message: err.Error()}
	if refusal, ok := errors.AsType[*apiError](err); ok {
		body.StatusCode = refusal.status
		if refusal.code != 0 {
			body.ErrorCode = fmt.Sprintf("ERR_NGROK_%d", refusal.code)
		}
	}
	body.Details.OperationID = stampOperation(w)
	sim.WriteJSON(w, body.StatusCode, body)
}

// writeStatus writes the error that usually goes with an HTTP status.
func writeStatus(w http.ResponseWriter, status int) {
	if status == http.StatusTooManyRequests {
		writeError(w, errRateLimited)
		return
	}
	writeError(w, &apiError{status: status, message: http.StatusText(status)})
}
