package routing

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"
)

// BenchmarkAFullTunnel measures the two parts of a reconcile that go over all of a tunnel's bindings.
func BenchmarkAFullTunnel(b *testing.B) {
	east := newFakeCloudflare(b).addCluster("east")
	for i := range maxRules {
		east.view.bindings = append(east.view.bindings, newBinding(fmt.Sprint("site-", i), subject{FQDN: fmt.Sprintf("site-%d.example.com", i)}))
	}
	p := east.plan()
	for ; !p.changesNothing(); p = east.plan() {
		for _, change := range p.claims {
			east.claims[change.key] = east.claimOn(change.key).DeepCopy()
			require.NoError(b, change.change(east.claims[change.key]))
		}
		if p.config != nil {
			east.config = *p.config
		}
		for _, change := range p.recordsArriving {
			east.change(change)
		}
	}
	require.Len(b, east.records, maxRules)

	b.Run("desired state", func(b *testing.B) {
		for b.Loop() {
			east.view.desiredState()
		}
	})
	b.Run("plan", func(b *testing.B) {
		for b.Loop() {
			decide(p.rules.in)
		}
	})
}
