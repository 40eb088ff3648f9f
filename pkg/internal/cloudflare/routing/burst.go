package routing

import (
	"hash/maphash"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"github.com/warren-operator/warren/pkg/apis/cloudflare/v1alpha1"
	cloudflareapi "github.com/warren-operator/warren/pkg/internal/cloudflare/api"
)

const (
	// A burst of changes ends with a quiet period, or when it has gone on for long enough.
	quietPeriod, longestBurst = 150 * time.Millisecond, time.Second
	// Where a write restarts the connectors, it is worth waiting for longer.
	restartingQuietPeriod, restartingLongestBurst = 2 * time.Second, 30 * time.Second
	// So it is for new hostnames under an AccessPolicy, where each round costs two writes of the rules and one for each application.
	signInQuietPeriod, signInLongestBurst = 400 * time.Millisecond, 4 * time.Second
)

// burst gathers changes to a tunnel's bindings, so that they cost one plan and one write.
type burst struct {
	// bindings and routes are as they were last seen. Each is zero until it has been.
	bindings, routes fingerprint
	began, changed   time.Time
	// awaitsSignIn says that the last plan would only have added hostnames that have yet to get their Access application.
	awaitsSignIn bool
}

// noteBindings starts the quiet period again if the bindings have changed.
func (b *burst) noteBindings(bindings fingerprint, now time.Time) {
	if b.began.IsZero() {
		b.began = now
	}
	if bindings != b.bindings {
		b.bindings, b.changed = bindings, now
	}
}

// noteRoutes starts the quiet period again if the routes have changed, as they do with their Services.
// The first routes of a burst are no further change, because they follow from the bindings that have been noted.
func (b *burst) noteRoutes(routes fingerprint, now time.Time) {
	if b.routes != 0 && routes != b.routes {
		b.changed = now
	}
	b.routes = routes
}

// wait returns how much longer to gather changes.
func (b *burst) wait(now time.Time, restarts bool) time.Duration {
	quiet, longest := quietPeriod, longestBurst
	if restarts {
		quiet, longest = restartingQuietPeriod, restartingLongestBurst
	} else if b.awaitsSignIn {
		quiet, longest = signInQuietPeriod, signInLongestBurst
	}
	return min(b.changed.Add(quiet).Sub(now), b.began.Add(longest).Sub(now))
}

// onlyAwaitsSignIn reports whether all that a plan adds is the 503 rules of new hostnames that have
// yet to get their Access application. Putting that off leaves nothing open, and holds up no public hostname.
func (p *plan) onlyAwaitsSignIn() bool {
	if p.config == nil || !p.onlyAdds() || len(p.recordsArriving) > 0 || p.rules.signIn.isUnused() {
		return false
	}
	current, pending := p.rules.in.config, sets.New[match]()
	hasBroadRule := slices.ContainsFunc(current.Ingress, isBroad)
	for _, route := range p.admitted {
		needed := p.rules.signIn.of(route.rule.Hostname)
		// The hub keeps a policy's own hostnames out of a wildcard by itself. One that opts in has only this plan for that.
		isExposed := p.rules.routed.Has(route.rule.Hostname) || (hasBroadRule && needed.InForce.Pattern == "")
		if route.hasRule() && needed.closed != nil && !isExposed && !p.rules.derived.has(route.rule) {
			pending.Insert(matchOf(route.rule))
		}
	}
	rest := *p.config
	rest.Ingress = slices.DeleteFunc(slices.Clone(rest.Ingress), func(rule cloudflareapi.Rule) bool { return pending.Has(matchOf(rule)) })
	return rest.Equal(*current)
}

// fingerprint changes with each change that a burst should gather. It decides only when a plan is made, never what is in it.
// It is a sum of hashes, because a cache lists in no fixed order.
type fingerprint uint64

var fingerprintSeed = maphash.MakeSeed()

func hashOf[T comparable](value T) fingerprint {
	return fingerprint(maphash.Comparable(fingerprintSeed, value))
}

func fingerprintOfBindings(bindings []*v1alpha1.TunnelBinding) fingerprint {
	type version struct {
		uid          types.UID
		generation   int64
		hasFinalizer bool
	}
	sum := hashOf(len(bindings))
	for _, b := range bindings {
		sum += hashOf(version{b.UID, b.Generation, controllerutil.ContainsFinalizer(b, Finalizer)})
	}
	return sum
}

func fingerprintOfRoutes(tunnelGeneration int64, routes []desiredRoute) fingerprint {
	type summary struct {
		binding                 types.NamespacedName
		hostname, path, service string
		ready                   bool
	}
	sum := hashOf(tunnelGeneration)
	for i := range routes {
		route := &routes[i]
		sum += hashOf(summary{route.binding, route.rule.Hostname, route.rule.Path, route.rule.Service, route.ready})
	}
	return sum
}
