package shard

import (
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/resourceversion"
)

// view is what the watch has shown of the Leases, and when, by this replica's clock.
type view struct {
	peers  map[string]*peer      // by identity, this replica's included
	owners map[string]*ownership // by cluster
	// clusterOf has the cluster of each ownership Lease by the Lease's name, and holdings how many each identity holds.
	clusterOf map[string]string
	holdings  map[string]int
	// newestVersion is the highest resource version of any Lease that was shown.
	newestVersion string
}

func newView() view {
	return view{peers: map[string]*peer{}, owners: map[string]*ownership{}, clusterOf: map[string]string{}, holdings: map[string]int{}}
}

type peer struct {
	lease     *Lease // nil if there is none
	changedAt time.Time
	duration  time.Duration
	// dead is permanent unless the hub is restored, since an identity is never used again.
	dead bool
}

func (p *peer) alive() bool { return p.lease != nil && !p.dead }

// ownership is what the replica knows of one cluster.
type ownership struct {
	lease *Lease // nil if there is none
	// changedAt is when the Lease or the epoch was last seen to change. Any deletion that the view shows came before.
	changedAt time.Time
	// freeSince is when the cluster was first seen to have no live holder, nor a former one to wait for.
	freeSince time.Time
	// epoch is the highest seen, on a Lease or in the MemberCluster's status.
	epoch int32

	registered bool
	caches     CacheState
	// assignment and unowned are as the last Decision that named the cluster had them.
	assignment Assignment
	unowned    bool
}

// leaseLost reports whether the Lease of the latest epoch was deleted, or undone by a restore. Its holder may not have
// noticed.
func (o *ownership) leaseLost() bool { return epochOf(o.lease) < o.epoch }

// Observe takes a Lease that the watch shows as added or changed.
func (m *Machine) Observe(now time.Time, lease *Lease) {
	m.noteVersion(lease.ResourceVersion)
	identity, cluster := lease.Annotations[identityAnnotation], lease.Annotations[clusterAnnotation]
	switch kind := lease.Labels[KindLabel]; {
	case kind == kindHeartbeat && identity != "":
		p := m.peer(identity, now)
		if sameVersion(p.lease, lease) {
			return
		}
		p.lease, p.changedAt, p.duration = lease, now, max(durationOf(lease), m.config.Duration)
		p.dead = p.dead || holderOf(lease) != identity
		if identity == m.self.identity {
			m.self.confirm(now, lease, m.config)
		}
	case kind == kindOwnership && cluster != "":
		o := m.ownership(cluster)
		if sameVersion(o.lease, lease) {
			return
		}
		if former, known := m.clusterOf[lease.Name]; known && former != cluster {
			m.setLease(now, former, nil) // Someone has edited the Lease to name another cluster.
		}
		m.setLease(now, cluster, lease)
	}
	m.endPendingWrite(lease.Name)
}

// setLease replaces a cluster's ownership Lease. A nil lease says that it is gone.
func (m *Machine) setLease(now time.Time, cluster string, lease *Lease) {
	o := m.owners[cluster]
	from, to := holderOf(o.lease), holderOf(lease)
	if o.lease != nil {
		m.endPendingWrite(o.lease.Name)
		delete(m.clusterOf, o.lease.Name)
		if m.holdings[from]--; m.holdings[from] == 0 {
			delete(m.holdings, from)
		}
	}
	if lease != nil {
		m.clusterOf[lease.Name] = cluster
		m.holdings[to]++
	}
	if o.registered {
		m.placement.holderChanged(cluster, from, to)
		m.fallback.holderChanged(cluster, from, to)
	}
	o.lease, o.changedAt, o.epoch = lease, now, max(o.epoch, epochOf(lease))
	m.agenda.add(cluster)
}

// Deleted takes the name of a Lease that the watch shows as deleted.
func (m *Machine) Deleted(now time.Time, name string) {
	m.forgetHeartbeats(now, func(lease *Lease) bool { return lease.Name == name })
	if cluster, known := m.clusterOf[name]; known {
		m.setLease(now, cluster, nil)
	}
}

// Replace takes a consistent list of all Leases.
func (m *Machine) Replace(now time.Time, leases []Lease) {
	if m.wasRestored(leases) {
		m.resetAfterRestore(now)
	}
	listed := make(map[string]bool, len(leases))
	for i := range leases {
		listed[leases[i].Name] = true
		m.Observe(now, &leases[i])
	}
	m.forget(now, func(lease *Lease) bool { return !listed[lease.Name] })
	for _, o := range m.owners {
		o.changedAt = now // A Lease may have come and gone between two lists.
	}
	m.reconsiderAll()
}

func (m *Machine) forget(now time.Time, gone func(*Lease) bool) {
	m.forgetHeartbeats(now, gone)
	for cluster, o := range m.owners {
		if o.lease != nil && gone(o.lease) {
			m.setLease(now, cluster, nil)
		}
	}
}

func (m *Machine) forgetHeartbeats(now time.Time, gone func(*Lease) bool) {
	for _, p := range m.peers {
		if p.lease != nil && gone(p.lease) {
			m.endPendingWrite(p.lease.Name)
			p.lease, p.changedAt = nil, now
		}
	}
}

// peer returns what is known of an identity. An identity with no heartbeat is taken to have lost it just now.
func (m *Machine) peer(identity string, now time.Time) *peer {
	if m.peers[identity] == nil {
		m.peers[identity] = &peer{changedAt: now, duration: m.config.Duration}
	}
	return m.peers[identity]
}

func (v *view) ownership(cluster string) *ownership {
	if v.owners[cluster] == nil {
		v.owners[cluster] = &ownership{}
	}
	return v.owners[cluster]
}

// leaseOf returns a cluster's ownership Lease, or nil.
func (v *view) leaseOf(cluster string) *Lease {
	if o := v.owners[cluster]; o != nil {
		return o.lease
	}
	return nil
}

// candidates returns the identities that can be given clusters.
func (v *view) candidates() []string {
	var identities []string
	for identity, p := range v.peers {
		if p.alive() && !isSet(p.lease, drainingAnnotation) {
			identities = append(identities, identity)
		}
	}
	slices.Sort(identities)
	return identities
}

// holdsAny reports whether any ownership Lease names the identity as its holder.
func (v *view) holdsAny(identity string) bool { return v.holdings[identity] > 0 }

// holders returns the holder of each registered cluster, which is empty if it has none.
func (v *view) holders() map[string]string {
	holders := make(map[string]string, len(v.owners))
	for cluster, o := range v.owners {
		if o.registered {
			holders[cluster] = holderOf(o.lease)
		}
	}
	return holders
}

func (v *view) liveHeartbeats() map[string]*Lease {
	heartbeats := make(map[string]*Lease, len(v.peers))
	for identity, p := range v.peers {
		if p.alive() {
			heartbeats[identity] = p.lease
		}
	}
	return heartbeats
}

func sameVersion(known, seen *Lease) bool {
	return known != nil && known.ResourceVersion == seen.ResourceVersion
}

// epochsSkipped is more changes of owner than a replica is likely to have missed before a restore.
const epochsSkipped = 1000

// wasRestored reports whether a list shows that the hub's etcd has gone back to a snapshot. The view has seen every change
// up to its newest version, so without a restore each listed Lease up to that version would match the view.
func (v *view) wasRestored(leases []Lease) bool {
	known := map[string]*Lease{}
	for _, p := range v.peers {
		if p.lease != nil {
			known[p.lease.Name] = p.lease
		}
	}
	for _, o := range v.owners {
		if o.lease != nil {
			known[o.lease.Name] = o.lease
		}
	}
	return slices.ContainsFunc(leases, func(lease Lease) bool {
		order, err := resourceversion.CompareResourceVersion(lease.ResourceVersion, v.newestVersion)
		return err == nil && order <= 0 && followsProtocol(&lease) && !sameVersion(known[lease.Name], &lease)
	})
}

// followsProtocol is false for a Lease that only has the label, which the view leaves out.
func followsProtocol(lease *Lease) bool {
	kind := lease.Labels[KindLabel]
	return (kind == kindHeartbeat && lease.Annotations[identityAnnotation] != "") ||
		(kind == kindOwnership && lease.Annotations[clusterAnnotation] != "")
}

// resetAfterRestore gives up this replica's identity, as after a crash, because the restored Leases may name it for
// clusters that it has since given away. Epochs continue from well above those seen, since the restore may have undone
// later ones.
func (m *Machine) resetAfterRestore(now time.Time) {
	m.forget(now, func(*Lease) bool { return true })
	for _, p := range m.peers {
		// The restore may have undone a revocation, and that peer may be renewing again.
		p.dead, p.changedAt = false, now
	}
	for _, o := range m.owners {
		o.epoch += epochsSkipped
	}
	m.newestVersion, m.self.abandoned = "", true
}

func (v *view) noteVersion(version string) {
	if order, err := resourceversion.CompareResourceVersion(version, v.newestVersion); err != nil || order > 0 {
		v.newestVersion = version
	}
}
