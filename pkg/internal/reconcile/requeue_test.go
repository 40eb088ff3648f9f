package reconcile

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"net/url"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/api/meta/testrestmapper"
	"k8s.io/client-go/rest"
	testingclock "k8s.io/utils/clock/testing"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/cluster"
	mcreconcile "sigs.k8s.io/multicluster-runtime/pkg/reconcile"

	"github.com/warren-operator/warren/pkg/internal/failure"
)

func TestADeferredReconcileSaysNothingAndComesBackOnTime(t *testing.T) {
	b := newFixture(t)
	b.failWith(failure.Stalled("Typo", "fix it"))
	b.reconcile("east")
	version := b.service.ResourceVersion

	b.failWith(failure.Defer(42 * time.Second))
	for range 3 {
		assert.Equal(t, 42*time.Second, b.reconcile("east"))
	}
	assert.Equal(t, version, b.service.ResourceVersion)
}

func TestTheShortestRequeueDelayWins(t *testing.T) {
	b := newFixture(t)
	var end error
	b.work = func(scope *Scope, _ *corev1.Service) error {
		for _, within := range []time.Duration{time.Minute, 10 * time.Second, 20 * time.Second} {
			scope.RequeueAfter(within)
		}
		return end
	}
	assert.Equal(t, 10*time.Second, b.reconcile("east"))
	end = errors.New("failed")
	assert.Less(t, b.reconcile("east"), time.Second)

	b.work = func(scope *Scope, _ *corev1.Service) error {
		scope.RequeueAfter(-time.Second)
		return nil
	}
	assert.Equal(t, time.Millisecond, b.reconcile("east"), "a reconcile that is overdue was dropped")
}

func TestGoneIsRetriedUntilItSucceeds(t *testing.T) {
	b := newFixture(t)
	end := errors.New("failed")
	b.controller.Reconciler.(*skeleton[*corev1.Service]).Gone = func(context.Context, *Scope, *corev1.Service) error { return end }
	require.NoError(t, b.client.Delete(t.Context(), b.service))
	assert.Positive(t, b.reconcile("east"))
	end = nil
	assert.Zero(t, b.reconcile("east"))
}

func TestASubscriptionLastsUntilTheNextReconcileEnds(t *testing.T) {
	var abandoned []string
	b, tracker, requeues := newFixture(t), Tracker[string]{OnLastUnsubscribe: func(key string) { abandoned = append(abandoned, key) }}, 0
	subscribe := func(keys ...string) {
		b.work = func(scope *Scope, _ *corev1.Service) error {
			scope.subscriber.requeue = func() { requeues++ }
			for _, key := range keys {
				tracker.Subscribe(scope, key)
			}
			return nil
		}
		b.reconcile("east")
	}
	subscribe("a", "b")
	subscribe("b", "b")
	tracker.Notify("a")
	assert.Zero(t, requeues)
	tracker.Notify("b")
	assert.Equal(t, 1, requeues)
	assert.Equal(t, []string{"a"}, abandoned)

	require.NoError(t, b.client.Delete(t.Context(), b.service))
	subscribe("c")
	assert.ElementsMatch(t, []string{"a", "b", "c"}, abandoned)
	assert.Empty(t, tracker.subscribers)
}

// endOfWatch, sent as an event, has the API server end the watch with no error.
const endOfWatch = ""

// watched is a fixture whose Service looks up a Secret, with an API server that serves only watches.
type watched struct {
	*fixture

	server         *httptest.Server
	references     *References
	events         chan string
	open, requeues atomic.Int32
	refuse         atomic.Bool
	// asked is the query of the latest watch.
	asked atomic.Pointer[url.Values]
	seen  *corev1.Secret
	err   error
}

func newWatched(t *testing.T) *watched {
	t.Helper()
	w := &watched{fixture: newFixture(t), references: NewReferences(), events: make(chan string)}
	w.server = httptest.NewServer(w)
	w.Cluster = watchedCluster{url: w.server.URL, http: w.server.Client(), mapper: testrestmapper.TestOnlyStaticRESTMapper(w.client.Scheme())}
	w.controller.Reconciler.(*skeleton[*corev1.Service]).References = w.references
	w.work = func(scope *Scope, _ *corev1.Service) error {
		scope.subscriber.requeue = func() { w.requeues.Add(1) }
		w.seen = &corev1.Secret{}
		w.err = scope.Lookup(t.Context(), client.ObjectKey{Namespace: "shop", Name: "token"}, w.seen)
		return nil
	}
	t.Cleanup(func() {
		w.controller.Stopped("east")
		w.expectNothingLeft()
		w.server.CloseClientConnections()
		w.server.Close()
	})
	return w
}

type watchedCluster struct {
	cluster.Cluster

	url    string
	http   *http.Client
	mapper meta.RESTMapper
}

func (c watchedCluster) GetConfig() *rest.Config        { return &rest.Config{Host: c.url} }
func (c watchedCluster) GetHTTPClient() *http.Client    { return c.http }
func (c watchedCluster) GetRESTMapper() meta.RESTMapper { return c.mapper }

func (w *watched) ServeHTTP(reply http.ResponseWriter, r *http.Request) {
	reply.Header().Set("Content-Type", "application/json")
	switch {
	case w.refuse.Load():
		reply.WriteHeader(http.StatusForbidden)
		return
	case r.URL.Query().Get("watch") == "":
		fmt.Fprint(reply, `{"apiVersion": "meta.k8s.io/v1", "kind": "PartialObjectMetadataList", "metadata": {"resourceVersion": "1"}}`)
		return
	}
	w.asked.Store(new(r.URL.Query()))
	w.open.Add(1)
	defer w.open.Add(-1)
	for {
		reply.(http.Flusher).Flush()
		select {
		case event := <-w.events:
			if event == endOfWatch {
				return
			}
			fmt.Fprintln(reply, event)
		case <-r.Context().Done():
			return
		}
	}
}

func (w *watched) announce(name string) {
	w.events <- fmt.Sprintf(`{"type": "MODIFIED", "object": {"apiVersion": "meta.k8s.io/v1", "kind": "PartialObjectMetadata",
		"metadata": {"namespace": "shop", "name": %q, "resourceVersion": "2"}}}`, name)
}

func (w *watched) await(count *atomic.Int32, want int32) {
	w.t.Helper()
	require.Eventually(w.t, func() bool { return count.Load() == want }, time.Minute, time.Millisecond)
}

func (w *watched) expectNothingLeft() {
	w.t.Helper()
	w.await(&w.open, 0)
	assert.Empty(w.t, maps.Collect(w.references.watches.Range))
	assert.Empty(w.t, maps.Collect(w.references.readings.Range))
	assert.Empty(w.t, w.references.objects.subscribers)
	assert.Empty(w.t, w.references.streams.subscribers)
}

func TestALookupIsRepeatedOnlyOnceItsObjectHasChanged(t *testing.T) {
	w := newWatched(t)
	w.reconcile("east")
	require.NoError(t, w.client.Create(t.Context(), &corev1.Secret{ObjectMeta: inShop("token")}))
	w.reconcile("east")
	assert.True(t, apierrors.IsNotFound(w.err), w.err)

	w.announce("other")
	w.announce("token")
	w.await(&w.requeues, 1)
	w.reconcile("east")
	require.NoError(t, w.err)
	assert.Equal(t, "token", w.seen.Name)
	assert.EqualValues(t, 1, w.open.Load())

	w.failWith(nil)
	w.reconcile("east")
	w.expectNothingLeft()
}

func TestAWatchThatBreaksInvalidatesEveryLookupAndStartsAgain(t *testing.T) {
	w := newWatched(t)
	w.reconcile("east")
	require.NoError(t, w.client.Create(t.Context(), &corev1.Secret{ObjectMeta: inShop("token")}))

	w.events <- `{"type": "ERROR", "object": {"apiVersion": "v1", "kind": "Status", "status": "Failure", "reason": "Expired", "code": 410}}`
	w.await(&w.requeues, 1)
	w.await(&w.open, 0)
	w.refuse.Store(true)
	w.reconcile("east")
	assert.True(t, apierrors.IsForbidden(w.err), w.err)

	w.refuse.Store(false)
	w.reconcile("east")
	require.NoError(t, w.err)
	w.announce("token")
	w.await(&w.requeues, 2)
}

func TestOnlyAWatchThatRanItsCourseIsResumedWithoutWakingAnyone(t *testing.T) {
	w, clock := newWatched(t), testingclock.NewFakeClock(time.Now())
	w.references.clock = clock
	w.reconcile("east")
	assert.Equal(t, "true", w.asked.Load().Get("allowWatchBookmarks"))
	timeout, err := time.ParseDuration(w.asked.Load().Get("timeoutSeconds") + "s")
	require.NoError(t, err)

	w.events <- `{"type": "BOOKMARK", "object": {"apiVersion": "meta.k8s.io/v1", "kind": "PartialObjectMetadata", "metadata": {"resourceVersion": "9"}}}`
	clock.Step(timeout)
	w.events <- endOfWatch
	require.Eventually(t, func() bool { return w.asked.Load().Get("resourceVersion") == "9" }, time.Minute, time.Millisecond)
	assert.Zero(t, w.requeues.Load())

	w.events <- endOfWatch
	w.await(&w.requeues, 1)
}

func TestAClusterThatLeavesInMidReconcileLeavesNoWatch(t *testing.T) {
	w := newWatched(t)
	w.reconcile("east")
	ctx, leave := context.WithCancel(t.Context())
	defer leave()
	lookUp := w.work
	w.work = func(scope *Scope, s *corev1.Service) error {
		err := lookUp(scope, s)
		w.await(&w.open, 1)
		leave()
		w.controller.Stopped("east")
		return err
	}
	req := mcreconcile.Request{ClusterName: "east"}
	req.NamespacedName = client.ObjectKeyFromObject(w.service)
	_, err := w.controller.Reconciler.Reconcile(ctx, req)
	require.NoError(t, err)
	w.expectNothingLeft()
}
