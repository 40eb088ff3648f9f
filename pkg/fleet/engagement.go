package fleet

import (
	"context"
	"maps"
	"reflect"
	"sync/atomic"

	"k8s.io/apimachinery/pkg/api/equality"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/multicluster-runtime/pkg/multicluster"

	"github.com/warren-operator/warren/pkg/internal/sharding/gate"
)

// engagement is one stay in the phase serving, in which the cluster is engaged, as multicluster-runtime calls it: controllers
// run on it and may write.
type engagement struct {
	term *gate.LeaseTerm
	conn *connection
	// member is replaced when the MemberCluster's labels or spec change.
	member *atomic.Pointer[Member]
	// ctx ends with the lease term or the connection, without waiting for the worker's next step.
	ctx    context.Context
	cancel context.CancelFunc
}

// engage enters the phase serving. In that phase, it passes changes of the MemberCluster on to the running controllers.
func (w *clusterWorker) engage(ctx context.Context, term *gate.LeaseTerm, state clusterState) error {
	member, conn := state.member(), state.conn
	if e := w.engagement.Load(); e != nil && e.term == term && e.conn == conn && e.member.Load().Primary == member.Primary {
		if member.Since = e.member.Load().Since; !sameSettings(e.member.Load(), member) {
			e.member.Store(member)
			conn.cache.Replay()
			w.fleet.hubEvents.replay(multicluster.ClusterName(w.name))
		}
		return nil
	}
	w.disengage()
	writeCtx, cancel := hubWriteContext(ctx, term)
	defer cancel()
	if err := w.storeEpoch(writeCtx, term, state.memberCluster); err != nil {
		return err
	}

	member.Since = w.fleet.clock.Now()
	e := &engagement{term: term, conn: conn}
	ctx, e.member = withMember(log.IntoContext(term.Context(), log.FromContext(ctx)), member)
	e.ctx, e.cancel = context.WithCancel(context.WithValue(ctx, cacheLimitKey{}, conn.cacheMemory))
	stop := context.AfterFunc(conn.ctx, e.cancel)
	context.AfterFunc(e.ctx, func() { stop() })
	conn.engagement.Store(e)
	conn.hubLeases.changed.Store(true)
	w.engagement.Store(e)
	return nil
}

// disengage leaves the phase serving, which stops the controllers and their writes.
func (w *clusterWorker) disengage() {
	if e := w.engagement.Swap(nil); e != nil {
		e.conn.engagement.Store(nil)
		e.cancel()
	}
}

// withMember returns a context for MemberFrom, and the place to store a later Member for it.
func withMember(ctx context.Context, member *Member) (context.Context, *atomic.Pointer[Member]) {
	current := &atomic.Pointer[Member]{}
	current.Store(member)
	return context.WithValue(ctx, memberKey{}, current), current
}

func sameSettings(a, b *Member) bool {
	// Semantic equality takes an empty list for a missing one, but an empty pod setting overrides the hub's.
	return maps.Equal(a.Labels, b.Labels) && equality.Semantic.DeepEqual(a.Spec, b.Spec) && reflect.DeepEqual(a.Spec.PodSettings, b.Spec.PodSettings)
}
