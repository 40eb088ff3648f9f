package translate

import (
	"cmp"
	"strings"

	"k8s.io/utils/ptr"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/warren-operator/warren/pkg/internal/gateway/proxy/snapshot"
)

func isAuthFilter(filter gatewayv1.HTTPRouteFilter) bool { return filter.ExternalAuth != nil }

// readAuthFilters returns nil unless the rule or one of its backends has an ExternalAuth filter.
// It leaves out a filter whose server is invalid, because canRun fails the requests of such a filter.
func (r *translatedRules) readAuthFilters(spec *gatewayv1.HTTPRouteRule) (protection *snapshot.Protection) {
	add := func(filters []gatewayv1.HTTPRouteFilter, backend *int) {
		for _, filter := range filters {
			if !isAuthFilter(filter) {
				continue
			}
			protection = cmp.Or(protection, &snapshot.Protection{})
			if server := r.targets[&filter.ExternalAuth.BackendRef]; server != nil {
				protection.AuthFilters = append(protection.AuthFilters, authFilter(filter.ExternalAuth, *server, backend))
			}
		}
	}
	add(spec.Filters, nil)
	// A rule whose own filters cannot run has no backends in the snapshot.
	for i := 0; i < len(spec.BackendRefs) && r.canRun(spec.Filters); i++ {
		add(spec.BackendRefs[i].Filters, new(i))
	}
	return protection
}

func authFilter(spec *gatewayv1.HTTPExternalAuthFilter, server snapshot.Target, backend *int) snapshot.AuthFilter {
	filter := snapshot.AuthFilter{Backend: backend, Server: server, MaxBody: int64(ptr.Deref(spec.ForwardBody, gatewayv1.ForwardBodyConfig{}).MaxSize)}
	trim := func(names []string) []string { return mapSlice(names, strings.TrimSpace) }
	if spec.ExternalAuthProtocol == gatewayv1.HTTPRouteExternalAuthGRPCProtocol {
		filter.GRPC, filter.Server.H2C = true, true
		filter.RequestHeaders = trim(ptr.Deref(spec.GRPCAuthConfig, gatewayv1.GRPCAuthConfig{}).AllowedRequestHeaders)
	} else if settings := spec.HTTPAuthConfig; settings != nil {
		filter.RequestHeaders, filter.ResponseHeaders = trim(settings.AllowedRequestHeaders), trim(settings.AllowedResponseHeaders)
		filter.PathPrefix = strings.TrimSuffix("/"+strings.TrimPrefix(settings.Path, "/"), "/")
	}
	return filter
}
