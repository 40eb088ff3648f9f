package fleetgateway

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/multicluster-runtime/pkg/multicluster"

	"github.com/warren-operator/warren/pkg/apis/warren/v1alpha1"
	"github.com/warren-operator/warren/pkg/fleet"
	"github.com/warren-operator/warren/pkg/internal/gateway/dataplane"
	"github.com/warren-operator/warren/pkg/internal/hub/account"
	"github.com/warren-operator/warren/pkg/internal/retry"
)

// memory is what one reconcile leaves for the next. All of it can be read again, or costs only time to lose.
type memory struct {
	// since tells this replica's present work on the cluster from earlier work, after which another owner may have written.
	since time.Time
	// record is the one in the MemberCluster, or nil. The hub's cache may not show it yet.
	record  *v1alpha1.InstalledGateway
	applied dataplane.Applied
	// holders has the namespace of each hostname, including those whose publications the cache has yet to show.
	holders map[string]string
	// classless has the Ingresses with no class whose hostnames the last snapshot had.
	classless sets.Set[types.UID]
	// retries counts the reconciles in a row that failed for some Ingress or route.
	retries int
	// hasRoutes says that the last snapshot had routes of Gateway API.
	hasRoutes bool
	// failures is nil until it has been read from the spoke. warned has the warnings that each Ingress has events for.
	failures map[types.UID]Failure
	warned   map[types.UID]string
}

// memories has a memory for each cluster and FleetGateway. Only the reconcile of that FleetGateway uses it.
type memories struct {
	mu        sync.Mutex
	byCluster map[string]map[string]*memory
}

func (m *memories) get(cluster, name string) *memory {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.byCluster[cluster][name]
}

func (m *memories) put(cluster, name string, remembered *memory) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.byCluster == nil {
		m.byCluster = map[string]map[string]*memory{}
	}
	if m.byCluster[cluster] == nil {
		m.byCluster[cluster] = map[string]*memory{}
	}
	m.byCluster[cluster][name] = remembered
}

func (m *memories) forget(cluster, name string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	delete(m.byCluster[cluster], name)
}

func (m *memories) forgetCluster(cluster multicluster.ClusterName) {
	m.mu.Lock()
	defer m.mu.Unlock()
	delete(m.byCluster, cluster.String())
}

// recall returns the FleetGateway's memory, and starts one from the hub's record if there is none.
func (r *reconciliation) recall(ctx context.Context) (*memory, error) {
	member := r.scope.Member
	if known := r.memories.get(member.Name, r.name); known != nil && known.since.Equal(member.Since) {
		return known, nil
	}
	stored, err := r.liveMember(ctx)
	if err != nil {
		return nil, err
	}
	fresh := &memory{since: member.Since, record: account.RecordOf(stored, r.name)}
	r.memories.put(member.Name, r.name, fresh)
	return fresh, nil
}

// store writes the record, or removes it if it is nil. It makes no request while nothing has changed.
func (r *reconciliation) store(ctx context.Context, record *v1alpha1.InstalledGateway) error {
	same := equality.Semantic.DeepEqual
	if !same(record, r.memory.record) || !same(record, account.RecordOf(r.cachedMember(ctx), r.name)) {
		if err := retry.OnConflict(func() error { return r.writeRecord(ctx, record) }); err != nil {
			return fmt.Errorf("writing the status of MemberCluster %s: %w", r.scope.Member.Name, err)
		}
	}
	if r.memory.record = record.DeepCopy(); record == nil {
		r.memories.forget(r.scope.Member.Name, r.name)
	}
	return nil
}

func (r *reconciliation) writeRecord(ctx context.Context, record *v1alpha1.InstalledGateway) error {
	member, err := r.liveMember(ctx)
	if err != nil {
		return err
	}
	stored, all := account.RecordOf(member, r.name), &member.Status.FleetGateways
	changed := record != nil && record.Reason != "" && (stored == nil || stored.Reason != record.Reason)
	switch {
	case equality.Semantic.DeepEqual(stored, record):
		return nil
	case record == nil:
		*all = slices.DeleteFunc(*all, func(g v1alpha1.InstalledGateway) bool { return g.Name == r.name })
	case stored == nil:
		*all = append(*all, *record)
	default:
		changed, *stored = changed || stored.Ready != record.Ready, *record
	}
	if err = r.Hub.Status().Update(ctx, member); err == nil && changed {
		log.FromContext(ctx).Info("Readiness changed", "ready", record.Ready, "reason", record.Reason, "message", record.Message)
	}
	return err
}

func (c *controller) memberKey(ctx context.Context) client.ObjectKey {
	member, _ := fleet.MemberFrom(ctx)
	return client.ObjectKey{Namespace: c.Accounts.Namespace, Name: member.Name}
}

func (c *controller) liveMember(ctx context.Context) (*v1alpha1.MemberCluster, error) {
	member := &v1alpha1.MemberCluster{}
	return member, c.Hub.Get(ctx, c.memberKey(ctx), member)
}

// cachedMember returns the cache's own MemberCluster, which must not be changed. It is empty while there is none.
func (c *controller) cachedMember(ctx context.Context) *v1alpha1.MemberCluster {
	member := &v1alpha1.MemberCluster{}
	_ = c.Accounts.Hub.Get(ctx, c.memberKey(ctx), member, client.UnsafeDisableDeepCopy) // The cache has synced before any cluster is served.
	return member
}

// recorded names the FleetGateways that a cluster has a record of. Some may have gone while no replica was running.
func (c *controller) recorded(ctx context.Context) (keys []types.NamespacedName, _ error) {
	for _, installed := range c.cachedMember(ctx).Status.FleetGateways {
		keys = append(keys, types.NamespacedName{Name: installed.Name})
	}
	return keys, nil
}
