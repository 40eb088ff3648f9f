package shard

import (
	"context"
	"errors"
	"net/http"
	"net/http/httptest"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus/testutil"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/rand"
	"k8s.io/apimachinery/pkg/watch"
	coordinationclient "k8s.io/client-go/kubernetes/typed/coordination/v1"
	"k8s.io/utils/clock"

	"github.com/warren-operator/warren/pkg/internal/sharding/gate"
	"github.com/warren-operator/warren/pkg/internal/telemetry"
)

const soleCluster = "east"

// leaseServer serves a store to Drivers. client-go's fake compares no versions.
type leaseServer struct {
	mu      sync.Mutex
	store   *store
	history []watch.Event
	// watchers are never told of anything again once they are dropped from here.
	watchers []*watch.RaceFreeFakeWatcher
}

func newLeaseServer() *leaseServer {
	s := &leaseServer{}
	s.store = newStore(func(event watch.EventType, lease *Lease) {
		s.history = append(s.history, watch.Event{Type: event, Object: lease})
		for _, watcher := range s.watchers {
			watcher.Action(event, lease)
		}
	})
	return s
}

func (s *leaseServer) locked(do func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	do()
}

// leaseClient is one Driver's connection.
type leaseClient struct {
	coordinationclient.LeaseInterface

	server *leaseServer
	hangs  atomic.Bool
	// listed is how much of the history the last list covered.
	listed int
}

func (c *leaseClient) call(ctx context.Context, do func() error) (err error) {
	if c.hangs.Load() {
		<-ctx.Done()
		return ctx.Err()
	}
	c.server.locked(func() { err = do() })
	return err
}

func (c *leaseClient) Create(ctx context.Context, lease *Lease, _ metav1.CreateOptions) (*Lease, error) {
	return c.Update(ctx, lease, metav1.UpdateOptions{})
}

func (c *leaseClient) Update(ctx context.Context, lease *Lease, _ metav1.UpdateOptions) (*Lease, error) {
	return lease, c.call(ctx, func() error { return c.server.store.apply(Write{Lease: lease}) })
}

func (c *leaseClient) Delete(ctx context.Context, name string, options metav1.DeleteOptions) error {
	lease := &Lease{ObjectMeta: metav1.ObjectMeta{Name: name, ResourceVersion: *options.Preconditions.ResourceVersion}}
	return c.call(ctx, func() error { return c.server.store.apply(Write{Lease: lease, Delete: true}) })
}

func (c *leaseClient) List(ctx context.Context, _ metav1.ListOptions) (*coordinationv1.LeaseList, error) {
	list := &coordinationv1.LeaseList{}
	return list, c.call(ctx, func() error {
		list.Items, c.listed = c.server.store.list(), len(c.server.history)
		return nil
	})
}

func (c *leaseClient) Watch(ctx context.Context, _ metav1.ListOptions) (watch.Interface, error) {
	watcher := watch.NewRaceFreeFake()
	context.AfterFunc(ctx, watcher.Stop)
	return watcher, c.call(ctx, func() error {
		for _, event := range c.server.history[c.listed:] {
			watcher.Action(event.Type, event.Object)
		}
		c.server.watchers = append(c.server.watchers, watcher)
		return nil
	})
}

// drivenReplica is a running Driver, and its Runtime, which has one warm cluster.
type drivenReplica struct {
	*Driver
	client      *leaseClient
	leave, done chan struct{}
	assigned    atomic.Pointer[gate.LeaseTerm]
	// calls counts the calls of the Runtime's methods.
	calls atomic.Int64
}

func startDriver(t *testing.T, server *leaseServer) *drivenReplica {
	r := &drivenReplica{client: &leaseClient{server: server}, leave: make(chan struct{}), done: make(chan struct{})}
	r.Driver = NewDriver(Config{Duration: leaseDuration, NewIdentity: func() string { return rand.String(10) }}, r.client, clock.RealClock{}, r)
	r.Wake(soleCluster)
	go func() {
		defer close(r.done)
		r.Run(t.Context(), r.leave)
	}()
	elapse(time.Second)
	return r
}

func (r *drivenReplica) Cluster(name string) (Cluster, bool) {
	r.calls.Add(1)
	return Cluster{Caches: Warm}, name == soleCluster
}

func (r *drivenReplica) Assign(_ string, term *gate.LeaseTerm) {
	r.calls.Add(1)
	r.assigned.Store(term)
}

func (r *drivenReplica) Unassign(name string) { r.Assign(name, nil) }

func (r *drivenReplica) term() *gate.LeaseTerm { return r.assigned.Load() }

// RoundTrip is what lies beyond the gate.
func (r *drivenReplica) RoundTrip(*http.Request) (*http.Response, error) { return nil, errPassed }

var errPassed = errors.New("passed the gate")

func (r *drivenReplica) mayWrite(t *testing.T) bool {
	transport := gate.Transport{Base: r, Term: func(context.Context) *gate.LeaseTerm { return r.term() }}
	_, err := transport.RoundTrip(httptest.NewRequestWithContext(t.Context(), http.MethodPut, "/", nil)) //nolint:bodyclose // There is never a reply.
	return errors.Is(err, errPassed)
}

// elapse moves the bubble's clock, and takes no real time.
func elapse(d time.Duration) {
	<-time.After(d)
	synctest.Wait()
}

func TestADriverIsReadyOnlyOnceItsHeartbeatShows(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server := newLeaseServer()
		idle := NewDriver(Config{Duration: leaseDuration, NewIdentity: func() string { return "idle" }}, nil, clock.RealClock{}, nil)
		require.Error(t, idle.Joined())

		require.NoError(t, startDriver(t, server).Joined())
	})
}

func TestAnIdleDriverLeavesItsRuntimeAlone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := startDriver(t, newLeaseServer())
		r.calls.Store(0)

		elapse(time.Minute)
		assert.Zero(t, r.calls.Load())
		assert.True(t, r.mayWrite(t))

		r.Wake(soleCluster)
		synctest.Wait()
		assert.EqualValues(t, 1, r.calls.Load(), "it asks about the cluster, and assigns nothing anew")
	})
}

func TestDriversLearnFromTheirHeartbeatsWhoUsesABudget(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server := newLeaseServer()
		first, second, _ := startDriver(t, server), startDriver(t, server), startDriver(t, server)
		users := func(r *drivenReplica) int {
			users, _ := r.UseBudget("token", time.Minute)
			return users
		}
		assert.Equal(t, 3, users(first))
		elapse(leaseDuration)
		assert.Equal(t, 1, users(first))

		assert.Equal(t, 3, users(second))
		elapse(time.Second)
		assert.Equal(t, 2, users(first))

		second.client.hangs.Store(true)
		elapse(leaseDuration)
		assert.Equal(t, 1, users(first), "its heartbeat is revoked")
	})
}

func TestAHungHubClosesTheGateAndKeepsTheLeaseTermForItsReturn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := startDriver(t, newLeaseServer())
		term := r.term()
		require.True(t, r.mayWrite(t))

		r.client.hangs.Store(true)
		elapse(leaseDuration)
		assert.False(t, r.mayWrite(t))
		assert.Zero(t, testutil.ToFloat64(telemetry.Replicas), "the alert rests on this")
		elapse(5 * time.Minute)
		require.NoError(t, r.Running(), "a restart would not help")

		r.client.hangs.Store(false)
		elapse(leaseDuration + time.Second)
		assert.True(t, r.mayWrite(t))
		assert.Same(t, term, r.term())
		assert.InDelta(t, 1, testutil.ToFloat64(telemetry.Replicas), 0)
	})
}

func TestADriverReplacesAWatchThatHasGoneSilent(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server := newLeaseServer()
		r := startDriver(t, server)
		server.locked(func() { server.watchers = nil })
		for range 2 * leaseDuration / tick {
			elapse(tick)
			require.True(t, r.mayWrite(t))
		}
	})
}

func TestADeletedLeaseEndsTheLeaseTermAtOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server := newLeaseServer()
		r := startDriver(t, server)
		first := r.term()

		server.locked(func() { server.store.delete(ownershipName(soleCluster)) })
		synctest.Wait()
		assert.True(t, first.Over())

		elapse(leaseDuration + time.Second)
		require.True(t, r.mayWrite(t))
		assert.Greater(t, r.term().Epoch, first.Epoch)
	})
}

func TestALeavingDriverFinishesItsWorkBeforeItsSuccessorStarts(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server := newLeaseServer()
		leaver, successor := startDriver(t, server), startDriver(t, server)
		finish, ok := leaver.term().Begin(t.Context())
		require.True(t, ok)

		close(leaver.leave)
		elapse(drainGrace / 2)
		assert.True(t, leaver.mayWrite(t))
		assert.False(t, successor.mayWrite(t))

		finish()
		synctest.Wait()
		assert.False(t, leaver.mayWrite(t))
		assert.True(t, successor.mayWrite(t), "with no time passed, so no timer was waited for")
		<-leaver.done
	})
}

func TestWritesStopAndTheSuccessorStartsEvenIfShutdownHangs(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server := newLeaseServer()
		leaver, successor := startDriver(t, server), startDriver(t, server)
		_, ok := leaver.term().Begin(t.Context())
		require.True(t, ok)

		close(leaver.leave)
		elapse(drainGrace + tick)

		assert.False(t, leaver.mayWrite(t))
		assert.True(t, successor.mayWrite(t))
		<-leaver.done
	})
}
