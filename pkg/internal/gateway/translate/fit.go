package translate

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/warren-operator/warren/pkg/internal/gateway/proxy/snapshot"
)

// maxGatewayCost bounds what all routes' regular expressions compile to, at about 50 MiB.
const maxGatewayCost = 1_000_000

var tooLarge = problemOf("TooLarge", "the Gateway's configuration is too large, and this route is among the largest of the namespace that takes most; "+
	"shrink its routes, or move some to another Gateway")

// Fit translates a Gateway and encodes its snapshot. If the snapshot is too large, it refuses as few
// routes as it must, so that no tenant can hold up another's changes.
// There is a Result even if there is an error.
func Fit(in *Input) (*Result, []byte, error) {
	best := translate(in, nil)
	stored, err := best.encode()
	if !errors.Is(err, snapshot.ErrTooLarge) {
		return &best.result, stored, err
	}
	order := best.evictionOrder()
	// Search for the fewest routes to evict, between tooFew and enough. The cause is usually a few routes, so the count starts small.
	for tooFew, enough := 0, len(order)+1; tooFew+1 < enough; {
		count := min(2*tooFew+1, (tooFew+enough)/2)
		trial := translate(in, order[:count])
		if encoded, trialErr := trial.encode(); trialErr == nil {
			best, stored, err, enough = trial, encoded, nil, count
		} else {
			tooFew = count
		}
	}
	return &best.result, stored, err
}

func (t *translation) encode() ([]byte, error) {
	cost := 0
	for _, rules := range t.servedRoutes {
		cost += rules.cost
	}
	if cost > maxGatewayCost {
		return nil, fmt.Errorf("%w: its regular expressions expand to %d instructions", snapshot.ErrTooLarge, cost)
	}
	return t.Cache.encode(t.result.Snapshot)
}

// evictionOrder ranks each route by its own size plus that of the smaller routes in its namespace,
// largest first, so that one tenant's many small routes cannot crowd out another tenant's.
func (t *translation) evictionOrder() []*Route {
	routes, sizes := make([]*Route, len(t.servedRoutes)), map[*Route]int{}
	for i, rules := range t.servedRoutes {
		plain, _ := json.Marshal(rules.kept) //nolint:errchkjson // It would have failed in Encode already.
		routes[i], sizes[rules.route] = rules.route, len(plain)+rules.cost
		for _, backend := range rules.backends {
			sizes[rules.route] += len(t.result.Snapshot.BackendTLSPolicies[backend.target.TLSPolicy].Authorities)
		}
	}
	for _, l := range t.result.Snapshot.Listeners {
		for _, attached := range l.Attachments {
			for _, hostname := range attached.Hostnames {
				sizes[t.servedRoutes[attached.Route].route] += len(hostname)
			}
		}
	}
	bySize := func(a, b *Route) int { return cmp.Compare(sizes[a], sizes[b]) }
	slices.SortStableFunc(routes, bySize)
	namespaceTotal := map[string]int{}
	for _, route := range routes {
		namespaceTotal[route.GetNamespace()] += sizes[route]
		sizes[route] = namespaceTotal[route.GetNamespace()]
	}
	slices.SortStableFunc(routes, bySize)
	slices.Reverse(routes)
	return routes
}
