package fleet

import (
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/warren-operator/warren/pkg/apis/warren/v1alpha1"
	"github.com/warren-operator/warren/pkg/internal/conditions"
	"github.com/warren-operator/warren/pkg/internal/sharding/shard"
)

// clusterState is all that is known of a cluster at one moment. Its methods decide what follows from that, with no I/O.
type clusterState struct {
	registryEntry

	// owned is true during a lease term, and engaged while controllers run and may write.
	owned, engaged bool
	// valid is true if the registration says how to connect.
	valid bool
	// conn and failure are both nil while the first attempt to connect is under way. Both are set while a cluster that is
	// connected answers only with HTTP 429.
	conn       *connection
	failure    *clusterFailure
	namespaces []string
	hubLease   hubLeaseState
	features   []featureState
	// token is nil unless the hub is to renew the cluster's token.
	token *tokenState
}

// phase is a state of a cluster's state machine.
type phase int

const (
	// In phaseInvalid there is nothing to connect to, until the Secret or the MemberCluster changes.
	phaseInvalid phase = iota
	// In phaseConnecting the worker dials, with backoff.
	phaseConnecting
	// In phaseStandby the caches run, and nothing is written to the spoke. The replica may be warming up for a handover, or
	// the cluster may be suspended or served by others.
	phaseStandby
	// In phaseServing the cluster is engaged: controllers run, and may write.
	phaseServing
)

func (s clusterState) phase() phase {
	switch {
	case !s.valid:
		return phaseInvalid
	case s.conn == nil:
		return phaseConnecting
	case s.owned && s.mayEngage():
		return phaseServing
	}
	return phaseStandby
}

// member describes a connected cluster to its controllers.
func (s clusterState) member() *Member {
	m := &Member{Name: s.memberCluster.Name, ID: s.conn.id, Primary: s.precedence.primary, Labels: labelsOf(s.memberCluster, s.secret), Spec: s.memberCluster.Spec}
	m.Spec.Namespaces = s.namespaces
	return m
}

// cacheState tells the shard driver whether this replica is ready to take the cluster.
func (s clusterState) cacheState() shard.CacheState {
	switch {
	case s.failure != nil && s.failure.Stalled:
		return shard.Warm // No other replica could do better.
	// An unreachable cluster is offered to other replicas, whose lists would only make a throttled one busier.
	case s.failure != nil && s.failure.Reason != v1alpha1.ReasonThrottled:
		return shard.Unreachable
	case s.conn == nil || slices.ContainsFunc(s.features, featureState.starting):
		return shard.Cold
	}
	return shard.Warm
}

// idPublished reports whether the MemberCluster's status has the connected cluster's ID. Each registration publishes the
// ID before it starts work, so that of two overlapping registrations at least one sees the other.
func (s clusterState) idPublished() bool {
	return s.conn != nil && s.clusterID() == string(s.conn.id)
}

// mayEngage reports whether controllers may run.
func (s clusterState) mayEngage() bool {
	servedByOthers := s.precedence.overlaps != "" || s.hubLease.otherHub != nil
	// A cluster that is already engaged need not wait: the newer registration cannot have started meanwhile.
	mustWait := s.precedence.waitsFor != "" && !s.engaged
	return s.idPublished() && !s.memberCluster.Spec.Suspend && !servedByOthers && !mustWait
}

// featuresSettled reports whether the engaged cluster's features have reached the state that they will stay in.
func (s clusterState) featuresSettled() bool {
	return s.hubLease.held && !slices.ContainsFunc(s.features, func(f featureState) bool {
		return f.starting() || (f.awaitsInstall && s.precedence.primary)
	})
}

func (s clusterState) status(owner string, epoch int32, now time.Time) v1alpha1.MemberClusterStatus {
	status := *s.memberCluster.Status.DeepCopy()
	status.Owner, status.Epoch, status.Namespaces = owner, epoch, s.namespaces
	if s.secret == nil || s.secret.relay == nil {
		status.Relay = nil // Whoever provides Options.Relay keeps this field, but only while the cluster dials out.
	}
	if s.conn != nil {
		status.KubernetesVersion = s.conn.version
		if id := string(s.conn.id); status.ClusterID != id {
			status.FormerClusterID = formerClusterID(status, id)
			status.ClusterID, status.IdentifiedAt = id, &metav1.MicroTime{Time: now}
		}
	}
	s.token.setCondition(&status.Conditions, s.memberCluster.Generation, now)

	ready, stalled := s.readiness()
	connecting := ready.Status == metav1.ConditionUnknown
	if connecting && status.ClusterID == s.memberCluster.Status.ClusterID && describesAPIServer(readyCondition(s.memberCluster)) {
		return status // Ready must not flap on a handover, or when the credential is rotated.
	}
	status.Features, status.SecretVersion = nil, ""
	if ready.Status == metav1.ConditionTrue {
		for _, f := range s.features {
			if f.Name != "" {
				status.Features = append(status.Features, f.FeatureStatus)
			}
		}
	}
	if s.secret != nil && !connecting {
		status.SecretVersion = s.secret.version
	}
	ready.ObservedGeneration, ready.LastTransitionTime = s.memberCluster.Generation, metav1.NewTime(now)
	conditions.SetReady(&status.Conditions, ready, stalled)
	return status
}

func readyCondition(cluster *v1alpha1.MemberCluster) *metav1.Condition {
	return meta.FindStatusCondition(cluster.Status.Conditions, v1alpha1.ConditionReady)
}

// describesAPIServer reports whether a stored Ready condition is about the API server, as opposed to the registration.
// Such a condition stands until the next attempt to connect shows otherwise.
func describesAPIServer(ready *metav1.Condition) bool {
	return ready != nil && slices.Contains([]string{
		v1alpha1.ReasonConnected, v1alpha1.ReasonUnreachable, v1alpha1.ReasonUnauthorized, v1alpha1.ReasonForbidden, v1alpha1.ReasonLimitExceeded,
		v1alpha1.ReasonThrottled, v1alpha1.ReasonKubernetesTooOld,
	}, ready.Reason)
}

func (s clusterState) readiness() (ready metav1.Condition, stalled bool) {
	if failure := s.blocker(); failure != nil {
		return metav1.Condition{Status: metav1.ConditionFalse, Reason: failure.Reason, Message: failure.Message}, failure.Stalled
	}
	if s.engaged && s.featuresSettled() {
		return metav1.Condition{Status: metav1.ConditionTrue, Reason: v1alpha1.ReasonConnected, Message: "the cluster is connected and served"}, false
	}
	return metav1.Condition{Status: metav1.ConditionUnknown, Reason: v1alpha1.ReasonConnecting, Message: "connecting to the cluster"}, false
}

// blocker returns the first thing that keeps the cluster from being served, or nil.
func (s clusterState) blocker() *clusterFailure {
	switch {
	case s.secret == nil:
		return stalled(v1alpha1.ReasonSecretMissing, fmt.Sprintf(
			"there is no Secret %s/%s with the label %s=true; create or label it, or delete this MemberCluster",
			s.memberCluster.Namespace, s.memberCluster.Name, v1alpha1.KubeconfigLabel))
	case s.failure != nil:
		return s.failure
	case s.idPublished() && s.precedence.overlaps != "":
		return stalled(v1alpha1.ReasonOverlap, fmt.Sprintf(
			"MemberCluster %s already covers some of these namespaces on the same API server; give both disjoint spec.namespaces, or remove one",
			s.precedence.overlaps))
	case s.hubLease.otherHub != nil:
		return s.hubLease.otherHub
	case s.hubLease.writeFailure != nil && !s.hubLease.held:
		return s.hubLease.writeFailure
	case s.memberCluster.Spec.Suspend && s.conn != nil:
		return &clusterFailure{Reason: v1alpha1.ReasonSuspended, Message: "nothing is written while spec.suspend is set"}
	}
	return nil
}
