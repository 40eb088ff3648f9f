package translate

import (
	"cmp"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/net/http/httpguts"
	"k8s.io/utils/ptr"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/warren-operator/warren/pkg/internal/gateway/proxy/snapshot"
	"github.com/warren-operator/warren/pkg/internal/names"
)

// readSessionPersistence returns nil if the rule asks for none.
func (r *translatedRules) readSessionPersistence(index int, rule *gatewayv1.HTTPRouteRule, matches []snapshot.Match) (_ *snapshot.Affinity, err error) {
	spec := rule.SessionPersistence
	if spec == nil {
		return nil, nil
	}
	// Each rule has its own sessions. Those of a named rule outlast a change of the rules' order.
	ownName := "warren-session-" + names.Digest(r.name, cmp.Or(string(ptr.Deref(rule.Name, "")), strconv.Itoa(index)))
	name := cmp.Or(strings.TrimSpace(ptr.Deref(spec.SessionName, "")), ownName)
	if !httpguts.ValidHeaderFieldName(name) {
		return nil, fmt.Errorf("sessionName %q cannot be the name of a cookie or a header", name)
	}
	affinity := &snapshot.Affinity{OutlastsWeight: true}
	if spec.AbsoluteTimeout != nil {
		if affinity.Lifetime, err = time.ParseDuration(string(*spec.AbsoluteTimeout)); err != nil {
			return nil, err
		}
	}
	if ptr.Deref(spec.Type, "") == gatewayv1.HeaderBasedSessionPersistence {
		affinity.Header = name
		return affinity, nil
	}
	affinity.Cookie, affinity.Path, affinity.SameSite = name, cookiePath(matches), http.SameSiteLaxMode
	if spec.CookieConfig != nil && ptr.Deref(spec.CookieConfig.LifetimeType, "") == gatewayv1.PermanentCookieLifetimeType {
		affinity.MaxAge = int((affinity.Lifetime + time.Second - 1) / time.Second)
	}
	return affinity, nil
}

// cookiePath returns the path that all of a rule's matches have, or else the root. Rules that share a sessionName then keep their cookies apart.
func cookiePath(matches []snapshot.Match) string {
	pathOf := func(m snapshot.Match) string { return strings.TrimRight(cmp.Or(m.Path.Value, m.Prefix), "/") }
	path := pathOf(matches[0])
	if strings.Contains(path, ";") || slices.ContainsFunc(matches, func(m snapshot.Match) bool { return m.Path.Regex || pathOf(m) != path }) {
		return "/"
	}
	return cmp.Or(path, "/")
}
