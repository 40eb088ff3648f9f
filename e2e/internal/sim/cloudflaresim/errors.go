package cloudflaresim

import (
	"fmt"
	"net/http"
)

// Codes that Cloudflare documents or that its users have reported.
const (
	codeThrottled           = 971
	codeDNSValidation       = 1004
	codeTunnelNameTaken     = 1013
	codeTunnelConnected     = 1022
	codeTunnelDeleted       = 1055
	codeBadConfig           = 1056
	codeBadAuthHeader       = 6003
	codeTooManyTags         = 9300
	codeCommentTooLong      = 9313
	codeAuthentication      = 10000
	codeTooManyAuthFailures = 10502
	codeApplicationExists   = 11010
	codeNoSuchApplication   = 11021
	codeInvalidAccess       = 12130
	codeServiceTokenInUse   = 12139
	codeNoSuchRecord        = 81044
	codeRecordQuota         = 81045
	codeHostTaken           = 81053
	codeDuplicateRecord     = 81058
)

// Codes that the simulator chose for want of a source. Clients must not rely on them.
const (
	codeUnspecified   = 1000
	codeBadValue      = 1001
	codeNoSuchTunnel  = 1003
	codeMalformedBody = 6007
	codeNoRoute       = 7003
	codeBadRecord     = 9000
	codeDelegated     = 81056
)

var (
	errThrottled         = refuse(http.StatusTooManyRequests, codeThrottled, "too many requests")
	errBadAuthHeader     = badRequest(codeBadAuthHeader, "the authentication headers are missing or malformed")
	errUnknownCredential = refuse(http.StatusUnauthorized, codeAuthentication, "Authentication error")
	errForbidden         = refuse(http.StatusForbidden, codeAuthentication, "Authentication error")
	errLockedOut         = refuse(http.StatusTooManyRequests, codeTooManyAuthFailures, "too many authentication failures")
	errTunnelDeleted     = refuse(http.StatusNotFound, codeTunnelDeleted, "the tunnel has no configuration")
	errNoRoute           = refuse(http.StatusNotFound, codeNoRoute, "no route for that method and path")
	errNoSuchTunnel      = refuse(http.StatusNotFound, codeNoSuchTunnel, "the tunnel does not exist")
	errNoSuchRecord      = refuse(http.StatusNotFound, codeNoSuchRecord, "the record does not exist")
	errApplicationExists = refuse(http.StatusConflict, codeApplicationExists, "access.api.error.application_already_exists")
	errNoSuchApplication = refuse(http.StatusNotFound, codeNoSuchApplication, "access.api.error.unknown_application")
	errNoSuchPolicy      = refuse(http.StatusNotFound, codeUnspecified, "the policy does not exist")
)

type apiError struct {
	status  int
	Code    int         `json:"code"`
	Message string      `json:"message"`
	Chain   []*apiError `json:"error_chain,omitempty"`
}

func (e *apiError) Error() string {
	text := fmt.Sprintf("%s (%d)", e.Message, e.Code)
	if len(e.Chain) > 0 {
		text += ": " + e.Chain[0].Error()
	}
	return text
}

func refuse(status, code int, format string, args ...any) *apiError {
	return &apiError{status: status, Code: code, Message: fmt.Sprintf(format, args...)}
}

func badRequest(code int, format string, args ...any) *apiError {
	return refuse(http.StatusBadRequest, code, format, args...)
}

func invalidAccessRequest(why string) *apiError {
	return badRequest(codeInvalidAccess, "access.api.error.invalid_request: %s", why)
}

// invalidRecord puts the real cause one level down, as the DNS API does.
func invalidRecord(code int, format string, args ...any) *apiError {
	err := badRequest(codeDNSValidation, "DNS Validation Error")
	err.Chain = []*apiError{badRequest(code, format, args...)}
	return err
}
