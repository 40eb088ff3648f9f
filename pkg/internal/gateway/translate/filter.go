package translate

import (
	"cmp"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"golang.org/x/net/http/httpguts"
	"k8s.io/utils/ptr"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/warren-operator/warren/pkg/internal/gateway/proxy/snapshot"
)

const defaultCORSMaxAge = 5

var supportedFilters = []gatewayv1.HTTPRouteFilterType{
	gatewayv1.HTTPRouteFilterRequestHeaderModifier, gatewayv1.HTTPRouteFilterResponseHeaderModifier,
	gatewayv1.HTTPRouteFilterRequestRedirect, gatewayv1.HTTPRouteFilterURLRewrite,
	gatewayv1.HTTPRouteFilterRequestMirror, gatewayv1.HTTPRouteFilterCORS, gatewayv1.HTTPRouteFilterExternalAuth,
}

func (r *translatedRules) canRun(filters []gatewayv1.HTTPRouteFilter) bool {
	for _, filter := range filters {
		// The standard channel's CRDs drop the settings of an ExternalAuth filter that was stored under the experimental channel's.
		lacksSettings := filter.Type == gatewayv1.HTTPRouteFilterExternalAuth && !isAuthFilter(filter)
		if lacksSettings || !slices.Contains(supportedFilters, filter.Type) {
			r.unresolved = cmp.Or(r.unresolved, problemOf(gatewayv1.RouteReasonInvalidKind,
				"a filter of type %s is not supported, so the requests that it would see fail", filter.Type))
			return false
		}
		if isAuthFilter(filter) && r.targets[&filter.ExternalAuth.BackendRef] == nil {
			return false
		}
	}
	return true
}

// readFilters relies on the CRD's validation, which allows only one filter of each type, except for mirrors.
func (r *translatedRules) readFilters(specs []gatewayv1.HTTPRouteFilter) (filters snapshot.Filters, err error) {
	for _, spec := range specs {
		switch {
		case spec.RequestHeaderModifier != nil:
			filters.Request, err = headerEdits(spec.RequestHeaderModifier)
		case spec.ResponseHeaderModifier != nil:
			filters.Response, err = headerEdits(spec.ResponseHeaderModifier)
		case spec.URLRewrite != nil:
			filters.Rewrite = rewrite(spec.URLRewrite.Hostname, spec.URLRewrite.Path)
		case spec.RequestRedirect != nil:
			filters.Redirect = redirect(spec.RequestRedirect)
		case spec.CORS != nil:
			filters.CORS = cors(spec.CORS)
		case spec.RequestMirror != nil:
			if target := r.targets[&spec.RequestMirror.BackendRef]; target != nil {
				filters.Mirrors = append(filters.Mirrors, snapshot.Mirror{Target: *target, Share: share(spec.RequestMirror)})
			}
		}
		if err != nil {
			return filters, err
		}
	}
	return filters, nil
}

func headerEdits(spec *gatewayv1.HTTPHeaderFilter) (snapshot.HeaderEdits, error) {
	convert := func(h gatewayv1.HTTPHeader) snapshot.Header {
		// A block scalar in YAML ends with a newline, and HTTP ignores space around a value.
		return snapshot.Header{Name: string(h.Name), Value: strings.TrimSpace(h.Value)}
	}
	edits := snapshot.HeaderEdits{Remove: spec.Remove, Set: mapSlice(spec.Set, convert), Add: mapSlice(spec.Add, convert)}
	for _, h := range slices.Concat(edits.Set, edits.Add) {
		if !httpguts.ValidHeaderFieldValue(h.Value) {
			return edits, fmt.Errorf("the value of header %s has a line break or another control character", h.Name)
		}
	}
	return edits, nil
}

func rewrite(hostname *gatewayv1.PreciseHostname, path *gatewayv1.HTTPPathModifier) snapshot.Rewrite {
	rewrite := snapshot.Rewrite{Hostname: string(ptr.Deref(hostname, ""))}
	if path != nil {
		rewrite.Path, rewrite.Prefix = path.ReplaceFullPath, path.ReplacePrefixMatch
	}
	return rewrite
}

func redirect(spec *gatewayv1.HTTPRequestRedirectFilter) *snapshot.Redirect {
	return &snapshot.Redirect{
		Rewrite: rewrite(spec.Hostname, spec.Path),
		Status:  ptr.Deref(spec.StatusCode, http.StatusFound), Scheme: ptr.Deref(spec.Scheme, ""), Port: ptr.Deref(spec.Port, 0),
	}
}

func cors(spec *gatewayv1.HTTPCORSFilter) *snapshot.CORS {
	return &snapshot.CORS{
		Origins: toStrings(spec.AllowOrigins), Methods: toStrings(spec.AllowMethods), Headers: toStrings(spec.AllowHeaders), Expose: toStrings(spec.ExposeHeaders),
		Credentials: ptr.Deref(spec.AllowCredentials, false), MaxAge: cmp.Or(spec.MaxAge, defaultCORSMaxAge),
	}
}

func share(spec *gatewayv1.HTTPRequestMirrorFilter) float64 {
	if fraction := spec.Fraction; fraction != nil {
		return float64(fraction.Numerator) / float64(max(1, ptr.Deref(fraction.Denominator, 100)))
	}
	return float64(ptr.Deref(spec.Percent, 100)) / 100
}

func toStrings[Text ~string](texts []Text) []string {
	return mapSlice(texts, func(text Text) string { return string(text) })
}
