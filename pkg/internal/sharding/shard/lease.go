package shard

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"strconv"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/utils/ptr"

	"github.com/warren-operator/warren/pkg/internal/names"
)

// Lease is a Kubernetes Lease.
type Lease = coordinationv1.Lease

// The stored format. Replicas of different releases read each other's Leases during an upgrade, so nothing may be removed.
const (
	// KindLabel is on every Lease of the protocol.
	KindLabel     = "warren.dev/lease"
	kindHeartbeat = "replica"
	kindOwnership = "cluster"

	// These are on heartbeats. The identity is stored twice, because revoking a heartbeat clears its holder.
	identityAnnotation = "warren.dev/identity"
	replicaAnnotation  = "warren.dev/replica"
	renewalAnnotation  = "warren.dev/renewal"
	drainingAnnotation = "warren.dev/draining"

	// These are on ownership Leases, whose spec.leaseTransitions is the epoch.
	clusterAnnotation   = "warren.dev/cluster"
	successorAnnotation = "warren.dev/successor"
	offeredAnnotation   = "warren.dev/offered"
)

func newLease(kind, subjectAnnotation, subject string) *Lease {
	return &Lease{ObjectMeta: metav1.ObjectMeta{
		Name:        names.Fit("warren-"+kind+"-"+subject, validation.DNS1123SubdomainMaxLength),
		Labels:      map[string]string{KindLabel: kind},
		Annotations: map[string]string{subjectAnnotation: subject},
	}}
}

func holderOf(lease *Lease) string {
	if lease == nil {
		return ""
	}
	return ptr.Deref(lease.Spec.HolderIdentity, "")
}

func epochOf(lease *Lease) int32 {
	if lease == nil {
		return 0
	}
	return ptr.Deref(lease.Spec.LeaseTransitions, 0)
}

func durationOf(lease *Lease) time.Duration {
	return time.Duration(ptr.Deref(lease.Spec.LeaseDurationSeconds, 0)) * time.Second
}

func isSet(lease *Lease, annotation string) bool { return lease.Annotations[annotation] == "true" }

// annotated returns a copy with the annotation set, or removed if value is empty.
func annotated(lease *Lease, annotation, value string) *Lease {
	lease = lease.DeepCopy()
	lease.Annotations[annotation] = value
	if value == "" {
		delete(lease.Annotations, annotation)
	}
	return lease
}

// renewed returns a heartbeat's next version. Its renewTime is for people; no
// replica compares it with its own clock.
func renewed(lease *Lease, config Config, renewal int, draining bool, now time.Time) *Lease {
	lease = annotated(lease, renewalAnnotation, strconv.Itoa(renewal))
	maps.Copy(lease.Annotations, config.Annotations)
	lease.Annotations[replicaAnnotation] = config.Replica
	if draining {
		lease.Annotations[drainingAnnotation] = "true"
	}
	lease.Spec.HolderIdentity = new(lease.Annotations[identityAnnotation])
	// Rounding up only makes peers wait longer.
	lease.Spec.LeaseDurationSeconds = new(int32(math.Ceil(config.Duration.Seconds())))
	lease.Spec.RenewTime = &metav1.MicroTime{Time: now}
	return lease
}

// revoked returns a heartbeat that can never be renewed.
func revoked(lease *Lease) *Lease {
	lease = lease.DeepCopy()
	lease.Spec.HolderIdentity = nil
	return lease
}

// assigned returns an ownership Lease with a new holder, or with none.
func assigned(lease *Lease, holder string, epoch int32, now time.Time) *Lease {
	lease = annotated(annotated(lease, successorAnnotation, ""), offeredAnnotation, "")
	lease.Spec = coordinationv1.LeaseSpec{LeaseTransitions: &epoch}
	if holder != "" {
		lease.Spec.HolderIdentity = &holder
		lease.Spec.AcquireTime = &metav1.MicroTime{Time: now}
	}
	return lease
}

// Heartbeats returns the labels that select the heartbeats among a hub's Leases.
func Heartbeats() map[string]string { return map[string]string{KindLabel: kindHeartbeat} }

// Replica describes a heartbeat, for the CLI to show.
type Replica struct {
	Name, Identity    string
	Draining, Revoked bool
	// RenewedAt is by the replica's own clock.
	RenewedAt time.Time
	// Duration is how long the heartbeat may go without a renewal.
	Duration time.Duration
	Clusters []string
	// Annotations are the heartbeat's, among them those of Config.Annotations.
	Annotations map[string]string
}

// Replicas describes the heartbeats among a hub's Leases, sorted by name.
func Replicas(leases []Lease) []Replica {
	held := map[string][]string{}
	for i := range leases {
		if lease := &leases[i]; lease.Labels[KindLabel] == kindOwnership {
			held[holderOf(lease)] = append(held[holderOf(lease)], lease.Annotations[clusterAnnotation])
		}
	}
	var replicas []Replica
	for i := range leases {
		lease := &leases[i]
		if lease.Labels[KindLabel] != kindHeartbeat || lease.Spec.RenewTime == nil {
			continue
		}
		identity := lease.Annotations[identityAnnotation]
		replicas = append(replicas, Replica{
			Name: lease.Annotations[replicaAnnotation], Identity: identity,
			Draining: isSet(lease, drainingAnnotation), Revoked: holderOf(lease) != identity,
			RenewedAt: lease.Spec.RenewTime.Time, Duration: durationOf(lease),
			Clusters: slices.Sorted(slices.Values(held[identity])), Annotations: lease.Annotations,
		})
	}
	slices.SortFunc(replicas, func(a, b Replica) int {
		return cmp.Or(cmp.Compare(a.Name, b.Name), cmp.Compare(a.Identity, b.Identity))
	})
	return replicas
}
