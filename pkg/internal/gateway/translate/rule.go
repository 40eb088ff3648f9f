package translate

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"k8s.io/utils/ptr"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/warren-operator/warren/pkg/internal/gateway/proxy/snapshot"
)

const (
	defaultRetries = 2
	maxRetries     = 10
	defaultBackoff = 25 * time.Millisecond
	// maxRouteCost bounds what one route's regular expressions compile to, at about 1 MiB.
	maxRouteCost = 20_000
)

// translatedRules are not changed once readRules has returned them, since a Cache may hand them out again.
type translatedRules struct {
	// name is the route's in the snapshot.
	name string
	kept []snapshot.Rule
	// cost is the size that the kept rules' regular expressions compile to.
	cost int
	// unresolved is the first reference that could not be resolved, and dropped the first rule that cannot be served.
	unresolved, dropped *problem

	// The rules follow from these alone.
	generation  int64
	unprotected bool
	backends    []*resolution

	// targets has the target of each valid reference to a backend, while the rules are read.
	targets map[*gatewayv1.BackendObjectReference]*snapshot.Target
}

// readRules translates a route's rules. If unprotected is set, every rule keeps its matches and fails its requests.
func (t *translation) readRules(route *Route, unprotected bool) *translatedRules {
	if cached := t.cachedRules(route, unprotected); cached != nil {
		return cached
	}
	r := &translatedRules{
		name: route.String(), generation: route.GetGeneration(), unprotected: unprotected,
		targets: map[*gatewayv1.BackendObjectReference]*snapshot.Target{},
	}
	for written, ref := range route.Backends() {
		found := t.resolve(backendRef{route.Kind, route.GetNamespace(), ref, ptr.Deref(written.Port, 0)})
		if r.backends = append(r.backends, found); found.isValid {
			r.targets[written] = &found.target
		}
		if r.unresolved == nil && found.problem != (problem{}) {
			r.unresolved = &found.problem
		}
	}
	for i := range route.rules {
		r.addRule(i, &route.rules[i], route.matches(i))
	}
	r.targets = nil
	t.Cache.put(route, r)
	return r
}

func (r *translatedRules) addRule(index int, spec *gatewayv1.HTTPRouteRule, matches []snapshot.Match) {
	costBefore, hasAuth := r.cost, anyFilters(spec, func(filters []gatewayv1.HTTPRouteFilter) bool { return slices.ContainsFunc(filters, isAuthFilter) })
	matches, err := r.checkMatches(matches)
	widened := err != nil
	rule := snapshot.Rule{Matches: matches}
	if err == nil && !r.unprotected {
		rule, err = r.readActions(index, spec, matches)
	}
	switch {
	case err == nil:
		r.kept = append(r.kept, rule)
	case hasAuth || (!widened && anyFilters(spec, func(filters []gatewayv1.HTTPRouteFilter) bool { return !r.canRun(filters) })):
		// Dropping the rule would pass its requests to a broader rule, unchecked. An unsupported filter may be a check too.
		failing := snapshot.Rule{Matches: matches}
		if hasAuth {
			failing.Protection = &snapshot.Protection{} // This has the proxy refuse other spellings of the rule's paths.
		}
		r.kept = append(r.kept, failing)
		r.unresolved = cmp.Or(r.unresolved, problemOf(gatewayv1.RouteReasonUnsupportedValue, "the requests of spec.rules[%d] fail: %v", index, err))
	default:
		// Gateway API prescribes the first two words.
		r.cost, r.dropped = costBefore, cmp.Or(r.dropped, problemOf(gatewayv1.RouteReasonUnsupportedValue, "Dropped Rule spec.rules[%d]: %v", index, err))
	}
}

// anyFilters reports whether the filters of a rule, or those of one of its backends, meet a test.
func anyFilters(spec *gatewayv1.HTTPRouteRule, test func([]gatewayv1.HTTPRouteFilter) bool) bool {
	return test(spec.Filters) || slices.ContainsFunc(spec.BackendRefs, func(ref gatewayv1.HTTPBackendRef) bool { return test(ref.Filters) })
}

// readActions reads what a rule does with the requests that it matches.
func (r *translatedRules) readActions(index int, spec *gatewayv1.HTTPRouteRule, matches []snapshot.Match) (rule snapshot.Rule, err error) {
	rule.Matches, rule.Protection = matches, r.readAuthFilters(spec)
	if rule.Affinity, err = r.readSessionPersistence(index, spec, matches); err != nil {
		return rule, err
	}
	if err := readTimeoutsAndRetry(spec, &rule); err != nil {
		return rule, err
	}
	// If a filter cannot run, its requests must fail rather than match another rule.
	if !r.canRun(spec.Filters) {
		return rule, nil
	}
	if rule.Filters, err = r.readFilters(spec.Filters); err != nil {
		return rule, err
	}
	for i := range spec.BackendRefs {
		ref := &spec.BackendRefs[i]
		backend := snapshot.Backend{Weight: ptr.Deref(ref.Weight, 1)}
		if r.canRun(ref.Filters) {
			backend.Target = r.targets[&ref.BackendObjectReference]
			if backend.Filters, err = r.readFilters(ref.Filters); err != nil {
				return rule, err
			}
		}
		rule.Backends = append(rule.Backends, backend)
	}
	return rule, nil
}

// checkMatches returns the error of the first regular expression that cannot be used. It widens each such one to match any value.
func (r *translatedRules) checkMatches(matches []snapshot.Match) (_ []snapshot.Match, first error) {
	if len(matches) == 0 {
		return []snapshot.Match{{Prefix: "/"}}, nil
	}
	for i := range matches {
		m := &matches[i]
		m.Headers, m.Query = firstOfEachName(m.Headers), firstOfEachName(m.Query)
		texts := []*snapshot.Text{&m.Path, &m.Service, &m.Procedure}
		for _, fields := range [][]snapshot.Field{m.Headers, m.Query} {
			for j := range fields {
				texts = append(texts, &fields[j].Text)
			}
		}
		for _, text := range texts {
			if err := r.addRegexCost(*text); err != nil {
				text.Value, first = "(?s).*", cmp.Or(first, err)
			}
		}
	}
	return matches, first
}

func (r *translatedRules) addRegexCost(text snapshot.Text) error {
	if text.Regex && text.Value == "" {
		return errors.New("a regular expression is empty")
	}
	cost, err := text.Cost()
	if err != nil {
		return fmt.Errorf("%w; the syntax is RE2's", err)
	}
	if r.cost+cost > maxRouteCost {
		return fmt.Errorf("the route's regular expressions expand to over %d instructions; use fewer, or smaller counts in {}", maxRouteCost)
	}
	r.cost += cost
	return nil
}

func firstOfEachName(fields []snapshot.Field) (first []snapshot.Field) {
	for _, field := range fields {
		if !slices.ContainsFunc(first, func(earlier snapshot.Field) bool { return earlier.Name == field.Name }) {
			first = append(first, field)
		}
	}
	return first
}

func readTimeoutsAndRetry(spec *gatewayv1.HTTPRouteRule, rule *snapshot.Rule) error {
	var errs []error
	read := func(written *gatewayv1.Duration, fallback time.Duration) time.Duration {
		if written == nil {
			return fallback
		}
		duration, err := time.ParseDuration(string(*written))
		errs = append(errs, err)
		return duration
	}
	if timeouts := spec.Timeouts; timeouts != nil {
		rule.Timeout, rule.TryTimeout = read(timeouts.Request, 0), read(timeouts.BackendRequest, 0)
	}
	if retry := spec.Retry; retry != nil {
		rule.Retry = snapshot.Retry{
			Attempts: ptr.Deref(retry.Attempts, defaultRetries), Backoff: read(retry.Backoff, defaultBackoff),
			Codes: mapSlice(retry.Codes, func(code gatewayv1.HTTPRouteRetryStatusCode) int { return int(code) }),
		}
		if rule.Retry.Attempts > maxRetries {
			errs = append(errs, fmt.Errorf("retry.attempts is %d, and the limit is %d", rule.Retry.Attempts, maxRetries))
		}
	}
	return errors.Join(errs...)
}
