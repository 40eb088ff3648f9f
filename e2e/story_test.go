package e2e

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/warren-operator/warren/e2e/internal/rig"
)

// syncPeriod is short enough to watch, and long enough for the providers' rate limits.
const syncPeriod = "2s"

// story is one test's installation of Warren. However it goes, it ends with the
// checks in expectInvariants.
type story struct {
	*rig.Hub
	t           *testing.T
	hub         place
	spokes      []*spoke
	stopped     []*rig.Replica
	credentials []string
}

// newStory starts the named replicas, with ngrok open to every spoke.
func newStory(t *testing.T, replicas ...string) *story {
	t.Helper()
	s := openStory(t, hubServer)
	s.startReplicas(replicas...)
	s.addNgrokAccount()
	return s
}

// openStory starts no replica.
func openStory(t *testing.T, server *rig.Cluster) *story {
	t.Helper()
	s := &story{t: t, hub: newPlace(t, server, "warren")}
	var err error
	s.Hub, err = server.NewHub(t.Context(), s.hub.namespace)
	require.NoError(t, err)
	s.Flags = []string{"--sync-period=" + syncPeriod}
	s.keepSecret(s.Account.Token, s.Cloudflare.Account.Token, s.Ngrok.Account.APIKey, s.Ngrok.Account.Authtoken)
	t.Cleanup(s.end)
	return s
}

// startServer starts an API server that no other story uses.
func startServer(t *testing.T) *rig.Cluster {
	t.Helper()
	servers, err := fleet.StartClusters(t.Context(), unique("server"))
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, servers[0].Kill()) })
	return servers[0]
}

func (s *story) end() {
	defer s.showLogsOnFailure()
	for _, replica := range s.Replicas() {
		assert.True(s.t, replica.Running() || slices.Contains(s.stopped, replica), "replica %s ended by itself", replica.Name)
		require.NoError(s.t, replica.Kill())
	}
	s.expectInvariants()
}

func (s *story) showLogsOnFailure() {
	if !s.t.Failed() {
		return
	}
	for _, replica := range s.Replicas() {
		s.t.Logf("Log of replica %s:\n%s", replica.Name, s.logOf(replica))
	}
}

func (s *story) logOf(replica *rig.Replica) string {
	s.t.Helper()
	log, err := replica.Log()
	require.NoError(s.t, err)
	return string(log)
}

func (s *story) startReplicas(names ...string) {
	s.t.Helper()
	require.NoError(s.t, s.StartReplicas(s.t.Context(), names...))
}

func (s *story) terminate(name string) {
	s.t.Helper()
	require.NoError(s.t, s.markStopped(name).Terminate(s.t.Context()))
}

func (s *story) kill(name string) {
	s.t.Helper()
	require.NoError(s.t, s.markStopped(name).Kill())
}

func (s *story) markStopped(name string) *rig.Replica {
	s.t.Helper()
	replica, err := s.RunningReplica(name)
	require.NoError(s.t, err)
	s.stopped = append(s.stopped, replica)
	return replica
}

// metrics scrapes every running replica.
func (s *story) metrics(t require.TestingT) rig.Metrics {
	var all rig.Metrics
	for _, replica := range s.RunningReplicas() {
		metrics, err := replica.Metrics(s.t.Context())
		require.NoError(t, err)
		all = append(all, metrics...)
	}
	return all
}

// joinTwoSpokes joins east and west, and waits until they have different owners.
func (s *story) joinTwoSpokes() []*spoke {
	s.t.Helper()
	spokes := []*spoke{s.join("east", eastServer), s.join("west", westServer)}
	placement, err := s.AwaitPlacement(s.t.Context(), len(spokes))
	require.NoError(s.t, err)
	require.Len(s.t, placement, len(spokes))
	return spokes
}

// joinWitness joins a spoke with one placeholder, whose sync rounds show the
// hub at work while another spoke is expected to lie idle.
func (s *story) joinWitness() *spoke {
	s.t.Helper()
	witness := s.join("witness", westServer)
	witness.create(placeholderClass("vault"))
	return witness
}

func (s *story) addNgrokAccount() {
	s.t.Helper()
	ngrok := ngrokAccount()
	s.hub.create(secretWith(ngrok.Spec.SecretRef.Name, "NGROK_API_KEY", s.Ngrok.Account.APIKey), ngrok)
	s.hub.awaitReady(ngrok)
}
