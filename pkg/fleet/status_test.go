package fleet

import (
	"context"
	"crypto/x509"
	"errors"
	"net"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/warren-operator/warren/pkg/apis/warren/v1alpha1"
	"github.com/warren-operator/warren/pkg/internal/memlimit"
	"github.com/warren-operator/warren/pkg/internal/sharding/shard"
)

// servedCluster returns the state of a cluster that is connected and engaged, and whose status has no conditions yet.
func servedCluster() clusterState {
	cluster := &v1alpha1.MemberCluster{Status: v1alpha1.MemberClusterStatus{ClusterID: "id"}}
	return clusterState{
		registryEntry: registryEntry{secret: &clusterSecret{}, memberCluster: cluster, effective: cluster, precedence: precedence{primary: true}},
		valid:         true, conn: &connection{id: "id"}, hubLease: hubLeaseState{held: true}, owned: true, engaged: true,
	}
}

func TestAClustersStateDecidesItsConditionItsControllersAndWhetherItCanBeTakenOver(t *testing.T) {
	const connected, connecting = v1alpha1.ReasonConnected, v1alpha1.ReasonConnecting
	missingCRD := featureState{FeatureStatus: v1alpha1.FeatureStatus{State: v1alpha1.FeatureCRDMissing}, awaitsInstall: true}
	unreachable := &clusterFailure{Reason: v1alpha1.ReasonUnreachable}
	for name, c := range map[string]struct {
		change    func(*clusterState)
		reason    string
		mayEngage bool
		caches    shard.CacheState
	}{
		"served":            {func(*clusterState) {}, connected, true, shard.Warm},
		"first dial":        {func(s *clusterState) { s.conn, s.engaged = nil, false }, connecting, false, shard.Cold},
		"ID not published":  {func(s *clusterState) { s.conn.id, s.engaged = "new", false }, connecting, false, shard.Warm},
		"caches syncing":    {func(s *clusterState) { s.features = []featureState{{}} }, connecting, true, shard.Cold},
		"CRD to install":    {func(s *clusterState) { s.features = []featureState{missingCRD} }, connecting, true, shard.Warm},
		"hub Lease not yet": {func(s *clusterState) { s.hubLease.held = false }, connecting, true, shard.Warm},
		"unreachable":       {func(s *clusterState) { s.conn, s.failure = nil, unreachable }, unreachable.Reason, false, shard.Unreachable},
		"throttled for long": {
			func(s *clusterState) { s.failure = describeFailure("https://east", errBusy) }, v1alpha1.ReasonThrottled, true, shard.Warm,
		},
		"throttled with no caches": {
			func(s *clusterState) { s.conn, s.failure = nil, describeFailure("https://east", errBusy) }, v1alpha1.ReasonThrottled, false, shard.Cold,
		},
		"suspended": {func(s *clusterState) { s.memberCluster.Spec.Suspend = true }, v1alpha1.ReasonSuspended, false, shard.Warm},
		"overlap":   {func(s *clusterState) { s.precedence.overlaps = "older" }, v1alpha1.ReasonOverlap, false, shard.Warm},
		"newer one stopping": {
			func(s *clusterState) { s.precedence.waitsFor, s.engaged = "newer", false }, connecting, false, shard.Warm,
		},
		"newer one arriving": {func(s *clusterState) { s.precedence.waitsFor = "newer" }, connected, true, shard.Warm},
		"CRD for the primary to install": {
			func(s *clusterState) { s.features, s.precedence.primary = []featureState{missingCRD}, false }, connected, true, shard.Warm,
		},
		"no replica could connect": {
			func(s *clusterState) { s.conn, s.failure = nil, stalled(v1alpha1.ReasonInvalidKubeconfig, "") }, v1alpha1.ReasonInvalidKubeconfig, false, shard.Warm,
		},
	} {
		t.Run(name, func(t *testing.T) {
			state := servedCluster()
			c.change(&state)
			assert.Equal(t, c.reason, state.status("a", 1, time.Now()).Conditions[0].Reason)
			assert.Equal(t, c.mayEngage, state.mayEngage())
			assert.Equal(t, c.caches, state.cacheState())
		})
	}
}

func TestOnlyTheOwnerOfAConnectedClusterServesIt(t *testing.T) {
	for want, change := range map[phase]func(*clusterState){
		phaseInvalid:    func(s *clusterState) { s.valid, s.conn = false, nil },
		phaseConnecting: func(s *clusterState) { s.conn = nil },
		phaseStandby:    func(s *clusterState) { s.owned = false },
		phaseServing:    func(*clusterState) {},
	} {
		state := servedCluster()
		change(&state)
		assert.Equal(t, want, state.phase())
	}
}

func TestReadyDoesNotFlapWhileANewOwnerConnects(t *testing.T) {
	state := servedCluster()
	state.memberCluster.Status = state.status("a", 1, time.Now())
	state.conn, state.engaged = nil, false

	status := state.status("b", 2, time.Now())

	assert.Equal(t, state.memberCluster.Status.Conditions, status.Conditions)
	assert.Equal(t, "b", status.Owner)
}

func TestTheNamespacesServedAreThoseThatEveryListAllows(t *testing.T) {
	for name, c := range map[string]struct {
		spec, secret, hub, want []string
		noneLeft                bool
	}{
		"no list":      {},
		"spec alone":   {spec: []string{"a"}, want: []string{"a"}},
		"hub alone":    {hub: []string{"a"}, want: []string{"a"}},
		"all three":    {spec: []string{"a", "b", "c"}, secret: []string{"b", "c"}, hub: []string{"a", "c"}, want: []string{"c"}},
		"disjoint two": {secret: []string{"a"}, hub: []string{"b"}, noneLeft: true},
	} {
		served, err := servedNamespaces(c.spec, c.secret, c.hub)
		assert.Equal(t, c.want, served, name)
		assert.Equal(t, c.noneLeft, err != nil, name)
	}
}

func TestEachFailureToConnectGetsItsReasonAndRemedy(t *testing.T) {
	forbidden := apierrors.NewForbidden(corev1.Resource("namespaces"), "kube-system", errors.New("no"))
	for _, c := range []struct {
		server         string
		err            error
		reason, remedy string
	}{
		{"https://east", apierrors.NewUnauthorized(""), v1alpha1.ReasonUnauthorized, "put a current one in the Secret"},
		{"https://east", forbidden, v1alpha1.ReasonForbidden, "grant that"},
		{"http://east", forbidden, v1alpha1.ReasonUnauthorized, "use its https:// address"},
		{"https://east", x509.CertificateInvalidError{Reason: x509.Expired}, v1alpha1.ReasonUnreachable, "renew it"},
		{"https://east", context.DeadlineExceeded, v1alpha1.ReasonUnreachable, "did not answer in time"},
		{"https://east", &net.DNSError{Name: "east"}, v1alpha1.ReasonUnreachable, "cannot resolve east"},
		{"https://east", &memlimit.Error{What: "it", Bytes: memlimit.MiB}, v1alpha1.ReasonLimitExceeded, "serve less of it"},
	} {
		failure := describeFailure(c.server, c.err)
		assert.Equal(t, c.reason, failure.Reason, c.err)
		assert.Contains(t, failure.Message, c.remedy)
		assert.Equal(t, c.reason == v1alpha1.ReasonLimitExceeded, failure.Stalled, c.err)
	}
}
