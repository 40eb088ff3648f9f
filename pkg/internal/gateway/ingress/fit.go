package ingress

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	networkingv1 "k8s.io/api/networking/v1"

	"github.com/warren-operator/warren/pkg/internal/gateway/proxy/snapshot"
)

// These bound what regular expressions compile to, in one Ingress and in a class. The second is about 50 MiB.
const (
	maxIngressCost = 20_000
	maxClassCost   = 1_000_000
)

const (
	// maxClassBytes bounds a snapshot's estimated size before it is encoded. Each rule has a copy of its
	// Ingress's settings, so a large Secret and many paths could otherwise take all of the hub's memory.
	maxClassBytes = 32 << 20
	// entryBytes is about the size of a route or a rule that has no settings.
	entryBytes = 150
)

// sizePerRule returns about how many bytes the settings add to each rule.
func (s *settings) sizePerRule() int {
	rule, _ := json.Marshal(&s.rule) //nolint:errchkjson // Encode reports any error.
	tls := s.upstream.tls
	size := len(rule) + len(tls.ServerName) + len(tls.Authorities) + len(tls.Client.Certificate) + len(tls.Client.Key)
	if c := s.canary; c != nil {
		size += len(c.Header) + len(c.Value.Value) + len(c.Cookie)
	}
	if s.appRoot != nil {
		size += len(s.appRoot.URL)
	}
	return size
}

// eviction leaves an Ingress, or only its certificates, out of a snapshot that is too large.
type eviction struct {
	ingress      *networkingv1.Ingress
	certificates bool
}

// Fit translates, adds the result to a copy of base, which has the tunnel and any Gateway routes, and encodes that.
// If the snapshot is too large, it leaves out the largest certificates and Ingresses of the namespaces that take most.
// There is a Result and a Snapshot even if there is an error.
func Fit(in *Input, base snapshot.Snapshot) (*Result, *snapshot.Snapshot, []byte, error) {
	best := translate(in, nil)
	whole, stored, err := best.encode(base)
	if !errors.Is(err, snapshot.ErrTooLarge) {
		return &best.result, whole, stored, err
	}
	order := best.evictionOrder()
	// Search for the fewest evictions, between tooFew and enough. The cause is usually a few Ingresses, so the count starts small.
	for tooFew, enough := 0, len(order)+1; tooFew+1 < enough; {
		count, evicted := min(2*tooFew+1, (tooFew+enough)/2), map[eviction]bool{}
		for _, e := range order[:count] {
			evicted[e] = true
		}
		trial := translate(in, evicted)
		if trialWhole, encoded, trialErr := trial.encode(base); trialErr == nil {
			best, whole, stored, err, enough = trial, trialWhole, encoded, nil, count
		} else {
			tooFew = count
		}
	}
	return &best.result, whole, stored, err
}

func (t *translation) encode(base snapshot.Snapshot) (*snapshot.Snapshot, []byte, error) {
	t.result.AddTo(&base)
	cost, size := 0, 0
	for _, s := range t.sources {
		cost, size = cost+s.regexCost, size+s.routeBytes+s.certificateBytes
	}
	if size > maxClassBytes {
		return &base, nil, fmt.Errorf("%w: its Ingresses take about %d bytes", snapshot.ErrTooLarge, size)
	}
	if cost > maxClassCost {
		return &base, nil, fmt.Errorf("%w: its regular expressions expand to %d instructions", snapshot.ErrTooLarge, cost)
	}
	stored, err := snapshot.Encode(&base)
	return &base, stored, err
}

// evictionOrder ranks each eviction by its own size plus that of the smaller ones in its
// namespace, largest first, so that one tenant's many small Ingresses cannot crowd out another's.
func (t *translation) evictionOrder() []eviction {
	var order []eviction
	sizes := map[eviction]int{}
	add := func(e eviction, size int) {
		if size > 0 {
			order, sizes[e] = append(order, e), size
		}
	}
	for _, s := range t.sources {
		add(eviction{ingress: s.Ingress}, s.regexCost+s.routeBytes)
		add(eviction{ingress: s.Ingress, certificates: true}, s.certificateBytes)
	}
	bySize := func(a, b eviction) int { return cmp.Compare(sizes[a], sizes[b]) }
	slices.SortStableFunc(order, bySize)
	namespaceTotal := map[string]int{}
	for _, e := range order {
		namespaceTotal[e.ingress.Namespace] += sizes[e]
		sizes[e] = namespaceTotal[e.ingress.Namespace]
	}
	slices.SortStableFunc(order, bySize)
	slices.Reverse(order)
	return order
}

// evict closes the whole of the Ingress's hosts, since there is no room to list its paths and they must not fall to other rules.
func (s *source) evict() {
	s.Refusal = &Problem{Reason: ReasonTooLarge, Message: "the proxy's configuration is too large, and this Ingress is among " +
		"the largest of the namespace that takes most; shrink its Ingresses, or move some to another class"}
	for _, h := range s.hosts {
		h.closedBy = s
	}
}

// chargeRegex counts a regular expression against the Ingress's budget, or returns why it cannot be used.
func (s *source) chargeRegex(cost int, invalid error) error {
	if invalid != nil {
		return errors.New("is not an RE2 expression, which has no lookaround or backreferences")
	}
	if s.regexCost+cost > maxIngressCost {
		return errors.New("makes the Ingress's regular expressions too large")
	}
	s.regexCost += cost
	return nil
}
