package e2e

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	coordinationv1 "k8s.io/api/coordination/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/warren-operator/warren/e2e/internal/rig"
)

// joinBusySpokes joins spokes whose owners always have something to write, so
// that a second writer would show.
func (s *story) joinBusySpokes(count int) {
	s.t.Helper()
	servers := []*rig.Cluster{eastServer, westServer}
	for i := range count {
		s.join(fmt.Sprint("spoke-", i), servers[i%len(servers)]).keepBreaking()
	}
}

// expectAllServed waits for an even placement on which statuses, metrics and
// Leases agree, and then has every spoke do some work.
func (s *story) expectAllServed() {
	s.t.Helper()
	eventually(s.t, func(c *assert.CollectT) {
		placement, err := s.AwaitPlacement(s.t.Context(), len(s.spokes))
		require.NoError(c, err)
		for _, replica := range s.RunningReplicas() {
			metrics, err := replica.Metrics(s.t.Context())
			require.NoError(c, err)
			assert.ElementsMatch(c, placement[replica.Name], ownedClusters(metrics), replica.Name)
			assert.Equal(c, len(placement), metrics.Select("warren_replicas", nil).Total(), replica.Name)
			assert.Zero(c, metrics.Select("warren_clusters_unowned", nil).Total(), replica.Name)
		}
		var leases coordinationv1.LeaseList
		require.NoError(c, s.Cluster.List(s.t.Context(), &leases,
			client.InNamespace(s.Namespace), client.MatchingLabels{"warren.dev/lease": "cluster"}))
		assert.Len(c, leases.Items, len(s.spokes))
	})
	for _, sp := range s.spokes {
		sp.expectServed()
	}
}

func ownedClusters(metrics rig.Metrics) []string {
	var owned []string
	for _, sample := range metrics.Select("warren_cluster_owned", nil) {
		if sample.Value == 1 {
			owned = append(owned, string(sample.Metric["cluster"]))
		}
	}
	return owned
}

// expectWriters checks how many replicas have written to spokes. That none of
// them interleaved is checked at the end of every story.
func (s *story) expectWriters(atLeast int) {
	s.t.Helper()
	writers := map[string]bool{}
	for _, sp := range s.spokes {
		for _, stamp := range sp.stamps() {
			writers[stamp.Replica] = true
		}
	}
	assert.GreaterOrEqual(s.t, len(writers), atLeast)
}

func TestEveryClusterIsServedAfterScalingFromOneReplicaToThree(t *testing.T) {
	t.Parallel()
	s := newStory(t, "a")
	s.joinBusySpokes(6)
	s.expectAllServed()

	s.startReplicas("b", "c")

	s.expectAllServed()
	s.expectWriters(3)
}

func TestEveryClusterIsServedAfterSIGTERM(t *testing.T) {
	t.Parallel()
	// A Lease that outlasts the test's patience shows that the clusters are handed over, not taken.
	s := openStory(t, hubServer)
	s.Flags = append(s.Flags, "--lease-duration="+(3*rig.Patience).String())
	s.startReplicas("a", "b", "c")
	s.joinBusySpokes(6)
	s.expectAllServed()

	s.terminate("b")
	s.expectAllServed()

	s.terminate("a")
	s.expectAllServed()
	s.expectWriters(3)
}

func TestEveryClusterIsServedAfterSIGKILL(t *testing.T) {
	t.Parallel()
	s := newStory(t, "a", "b", "c")
	s.joinBusySpokes(6)
	s.expectAllServed()

	s.kill("b")
	s.expectAllServed()

	// A container comes back under the name that it had.
	s.kill("a")
	s.startReplicas("a")
	s.expectAllServed()
	s.expectWriters(4)
}

func TestWritesStopWhileTheHubIsDownAndResumeByThemselves(t *testing.T) {
	t.Parallel()
	const leaseDuration = 5 * time.Second
	s := openStory(t, startServer(t))
	s.Flags = append(s.Flags, "--lease-duration="+leaseDuration.String())
	s.startReplicas("a", "b")
	s.joinBusySpokes(2)
	s.expectAllServed()

	require.NoError(t, s.Cluster.Kill())
	leasesEnd := time.Now().Add(leaseDuration)

	// The spokes stay broken all along, so silence can only be the gate's doing.
	eventually(t, func(c *assert.CollectT) { assert.Greater(c, time.Since(leasesEnd), leaseDuration) })
	for _, sp := range s.spokes {
		for _, stamp := range sp.stamps() {
			assert.True(t, stamp.Admitted.Before(leasesEnd), "%+v was admitted after its Lease ran out", stamp)
		}
	}

	require.NoError(t, s.Cluster.Start(t.Context()))
	s.expectAllServed()
}
