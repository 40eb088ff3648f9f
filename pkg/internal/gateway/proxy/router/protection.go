package router

import (
	"context"
	"net/http"

	"google.golang.org/grpc/codes"

	"github.com/warren-operator/warren/pkg/internal/gateway/proxy/snapshot"
)

var (
	closed          = &errorResponse{http.StatusServiceUnavailable, codes.Unavailable, "the route is closed"}
	forbidden       = &errorResponse{http.StatusForbidden, codes.PermissionDenied, "access is denied"}
	unauthenticated = &errorResponse{http.StatusUnauthorized, codes.Unauthenticated, "authentication is required"}
	overLimit       = &errorResponse{http.StatusServiceUnavailable, codes.ResourceExhausted, "there are too many requests"}
	failedCheck     = &errorResponse{http.StatusInternalServerError, codes.Unavailable, "access could not be checked"}
)

// admit makes the checks that need only the visitor's address. If there is no error, call done when the request ends.
func (r *Router) admit(x *exchange, p *snapshot.Protection) (done func(), _ *errorResponse) {
	if p.Closed || (p.SignIn != nil && !p.SignIn.IsInForce(x.host)) {
		return nil, closed
	}
	if p.SignIn != nil && x.origin != viaCloudflare && x.origin != viaTunnel {
		return nil, forbidden
	}
	visitor := x.visitor()
	if len(p.Allow)+len(p.Deny) > 0 {
		mayAuthenticate := p.SatisfyAny && (p.Basic != nil || p.External != nil)
		allowed := len(p.Allow) == 0 || mayAuthenticate || inRanges(p.Allow, visitor)
		if !visitor.IsValid() || !allowed || inRanges(p.Deny, visitor) {
			return nil, forbidden
		}
	}
	if p.Limits == nil || inRanges(p.Limits.Exempt, visitor) {
		return func() {}, nil
	}
	return r.limiter.admit(clientOf(x, visitor), p.Limits)
}

// authenticate reports whether a request may go on. If not, it has been answered.
func (r *Router) authenticate(ctx context.Context, x *exchange, p *snapshot.Protection) bool {
	if p.SatisfyAny && inRanges(p.Allow, x.visitor()) {
		if p.External != nil {
			x.copyAuthHeaders(nil, p.External.ResponseHeaders) // The client still may not send the auth server's headers itself.
		}
		return true
	}
	if p.Basic != nil {
		if failed := r.passwords.check(ctx, x, p.Basic); failed != nil {
			x.respondError(failed)
			return false
		}
	}
	return (p.External == nil || r.askAuthServer(ctx, x, p.External)) && r.askAuthFilters(ctx, x)
}
