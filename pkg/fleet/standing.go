package fleet

import (
	"cmp"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"

	"github.com/warren-operator/warren/pkg/apis/warren/v1alpha1"
)

// standing is a registration's place among those of the same API server.
type standing struct {
	primary bool
	// overlaps names the older registration because of which this one is refused.
	overlaps string
	// awaits names a refused one that may still be working where this one would.
	awaits string
}

// standings admits the registrations of one API server from oldest to newest,
// and refuses each that shares a namespace with one already admitted.
func standings(rivals []*v1alpha1.MemberCluster) map[string]standing {
	since := seniority(rivals)
	slices.SortFunc(rivals, func(a, b *v1alpha1.MemberCluster) int {
		return cmp.Or(
			since(a).Compare(since(b)),
			a.CreationTimestamp.Compare(b.CreationTimestamp.Time),
			identifiedAt(a).Compare(identifiedAt(b)),
			cmp.Compare(a.Name, b.Name),
		)
	})
	result := make(map[string]standing, len(rivals))
	var admitted []*v1alpha1.MemberCluster
	// taken spares hundreds of registrations from being compared in pairs.
	taken := map[string]bool{}
	for i, candidate := range rivals {
		namespaces := candidate.Spec.Namespaces
		if i == 0 || (len(namespaces) > 0 && len(taken) > 0 && !slices.ContainsFunc(namespaces, func(n string) bool { return taken[n] })) {
			result[candidate.Name] = standing{primary: i == 0}
			admitted = append(admitted, candidate)
			for _, namespace := range namespaces {
				taken[namespace] = true
			}
			continue
		}
		for _, older := range slices.Backward(admitted) {
			if !overlap(older.Spec.Namespaces, namespaces) {
				continue
			}
			result[candidate.Name] = standing{overlaps: older.Name}
			if mayBeWorking(candidate) {
				result[older.Name] = standing{primary: result[older.Name].primary, awaits: candidate.Name}
			}
		}
	}
	return result
}

// formerClusterID returns the API server that a registration began with, unless it is back there.
func formerClusterID(status v1alpha1.MemberClusterStatus, now string) string {
	if first := cmp.Or(status.FormerClusterID, status.ClusterID); first != now {
		return first
	}
	return ""
}

// seniority dates a registration that came from another API server by its arrival, so that it
// displaces nobody. Those that came from the same one, as after a rebuild, keep their order.
func seniority(rivals []*v1alpha1.MemberCluster) func(*v1alpha1.MemberCluster) time.Time {
	arrivals := map[string]time.Time{}
	for _, rival := range rivals {
		if first, seen := arrivals[rival.Status.FormerClusterID]; !seen || identifiedAt(rival).Before(first) {
			arrivals[rival.Status.FormerClusterID] = identifiedAt(rival)
		}
	}
	return func(cluster *v1alpha1.MemberCluster) time.Time {
		if former := cluster.Status.FormerClusterID; former != "" {
			return arrivals[former]
		}
		return cluster.CreationTimestamp.Time
	}
}

// standsAlike says whether a change to a MemberCluster leaves all standings as they are.
func standsAlike(a, b *v1alpha1.MemberCluster) bool {
	return a.UID == b.UID && identifiedAt(a).Equal(identifiedAt(b)) && mayBeWorking(a) == mayBeWorking(b) && slices.Equal(a.Spec.Namespaces, b.Spec.Namespaces)
}

func mayBeWorking(cluster *v1alpha1.MemberCluster) bool {
	return !meta.IsStatusConditionFalse(cluster.Status.Conditions, v1alpha1.ConditionReady)
}

// overlap takes an empty list to mean every namespace.
func overlap(a, b []string) bool {
	return len(a) == 0 || len(b) == 0 || slices.ContainsFunc(a, func(n string) bool { return slices.Contains(b, n) })
}

func identifiedAt(cluster *v1alpha1.MemberCluster) time.Time {
	if cluster.Status.IdentifiedAt == nil {
		return time.Time{}
	}
	return cluster.Status.IdentifiedAt.Time
}
