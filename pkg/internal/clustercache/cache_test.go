package clustercache

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/kubernetes/scheme"
	toolscache "k8s.io/client-go/tools/cache"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/warren-operator/warren/pkg/internal/memlimit"
	"github.com/warren-operator/warren/pkg/internal/wake"
)

// The tests of package fleet run the cache on a real API server. These script one that sends what a real one will not, on
// the clock of a synctest bubble.

// server answers for Secrets, a page for each of pages, and has one watch for each namespace.
type server struct {
	client.WithWatch

	mu      sync.Mutex
	pages   [][]corev1.Secret
	failure error
	// stalled, if set, holds the last page back until it is closed.
	stalled chan struct{}
	watches map[string]*watch.RaceFreeFakeWatcher
}

func (*server) Scheme() *runtime.Scheme { return scheme.Scheme }

func (*server) RESTMapper() meta.RESTMapper {
	mapper := meta.NewDefaultRESTMapper(nil)
	mapper.Add(corev1.SchemeGroupVersion.WithKind("Secret"), meta.RESTScopeNamespace)
	return mapper
}

func (s *server) List(ctx context.Context, list client.ObjectList, opts ...client.ListOption) error {
	options := (&client.ListOptions{}).ApplyOptions(opts)
	s.mu.Lock()
	pages, failure, stalled := s.pages, s.failure, s.stalled
	s.mu.Unlock()
	list.SetResourceVersion("10")
	n := len(options.Continue)
	if failure != nil || len(pages) == 0 {
		return failure
	}
	if n+1 < len(pages) {
		list.SetContinue(options.Continue + ".")
	} else if stalled != nil {
		select {
		case <-stalled:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	switch list := list.(type) {
	case *corev1.SecretList:
		list.Items = (&corev1.SecretList{Items: pages[n]}).DeepCopy().Items
	case *metav1.PartialObjectMetadataList:
		list.Items = make([]metav1.PartialObjectMetadata, len(pages[n]))
	}
	return nil
}

func (s *server) Watch(_ context.Context, _ client.ObjectList, opts ...client.ListOption) (watch.Interface, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.failure != nil {
		return nil, s.failure
	}
	w := watch.NewRaceFreeFake()
	s.watches[(&client.ListOptions{}).ApplyOptions(opts).Namespace] = w
	return w, nil
}

// set changes the server and cuts its watches.
func (s *server) set(change func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	change()
	for _, w := range s.watches {
		w.Stop()
	}
}

func (s *server) send(kind watch.EventType, obj corev1.Secret) {
	s.mu.Lock()
	w := s.watches[""]
	s.mu.Unlock()
	w.Action(kind, &obj)
	synctest.Wait()
}

func secret(namespace, name, version string) corev1.Secret {
	return corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name, ResourceVersion: version}}
}

func oneMebibyte(name string) corev1.Secret {
	s := secret("a", name, "1")
	s.Data = map[string][]byte{"key": make([]byte, memlimit.MiB)}
	return s
}

type fixture struct {
	*Cache

	t       *testing.T
	server  *server
	secrets Kind

	mu       sync.Mutex
	exceeded error
}

// inBubble gives a test a cache that may hold 3 MiB, and 6 MiB during a listing.
func inBubble(t *testing.T, options Options, test func(*testing.T, *fixture)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		f := &fixture{t: t, server: &server{watches: map[string]*watch.RaceFreeFakeWatcher{}}}
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		options.TotalMemory = memlimit.New("all", 6*memlimit.MiB, func(err error) {
			f.mu.Lock()
			defer f.mu.Unlock()
			f.exceeded = err
			cancel()
		})
		options.CacheMemory = options.TotalMemory.Child("the cache", 3*memlimit.MiB)
		options.Client, options.Clock, options.Indexes = f.server, clock.RealClock{}, &Indexes{}
		options.OnChange, options.OnLargeListing = func(error) {}, func() {}
		f.Cache = New(ctx, options)
		var err error
		f.secrets, err = KindOf(&corev1.Secret{}, scheme.Scheme)
		require.NoError(t, err)
		test(t, f)
	})
}

func (f *fixture) pass(d time.Duration) {
	wake.Sleep(f.t.Context(), clock.RealClock{}, d)
	synctest.Wait()
}

func (f *fixture) names(opts ...client.ListOption) (names []string) {
	f.t.Helper()
	var list corev1.SecretList
	require.NoError(f.t, f.List(f.t.Context(), &list, opts...))
	for _, item := range list.Items {
		names = append(names, item.Namespace+"/"+item.Name)
	}
	return slices.Sorted(slices.Values(names))
}

func (f *fixture) mebibytes() (cached, total int64) {
	return f.options.CacheMemory.Used() / memlimit.MiB, f.options.TotalMemory.Used() / memlimit.MiB
}

func (f *fixture) limitError() error {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.exceeded
}

// record adds a handler, and returns a function that takes the events that it has seen.
func record(s *Store) (take func() []string) {
	events := make(chan string, 100)
	name := func(obj any) string { return obj.(client.Object).GetName() }
	s.AddHandler(toolscache.ResourceEventHandlerDetailedFuncs{
		AddFunc:    func(obj any, initial bool) { events <- fmt.Sprint("add ", name(obj), " initial=", initial) },
		UpdateFunc: func(_, obj any) { events <- "update " + name(obj) },
		DeleteFunc: func(obj any) { events <- "delete " + name(obj) },
	})
	return func() (seen []string) {
		for synctest.Wait(); len(events) > 0; {
			seen = append(seen, <-events)
		}
		return seen
	}
}

func TestAListIsByNamespaceLabelAndIndex(t *testing.T) {
	inBubble(t, Options{}, func(t *testing.T, f *fixture) {
		tls, labelled := secret("a", "tls", "1"), secret("b", "labelled", "1")
		tls.Type, labelled.Type, labelled.Labels = corev1.SecretTypeTLS, corev1.SecretTypeTLS, map[string]string{"app": "web"}
		f.server.pages = [][]corev1.Secret{{secret("a", "plain", "1"), tls}, {labelled}}
		require.NoError(t, f.options.Indexes.Add(f.secrets, "type", func(obj client.Object) []string { return []string{string(obj.(*corev1.Secret).Type)} }))
		isTLS := client.MatchingFields{"type": string(corev1.SecretTypeTLS)}

		assert.Equal(t, []string{"a/plain", "a/tls", "b/labelled"}, f.names())
		assert.Equal(t, []string{"a/plain", "a/tls"}, f.names(client.InNamespace("a")))
		assert.Equal(t, []string{"b/labelled"}, f.names(client.MatchingLabels{"app": "web"}))
		assert.Equal(t, []string{"a/tls", "b/labelled"}, f.names(isTLS))
		assert.Equal(t, []string{"a/tls"}, f.names(isTLS, client.InNamespace("a")))
		assert.Len(t, f.names(client.Limit(2)), 2)

		require.NoError(t, f.IndexField(t.Context(), &corev1.Secret{}, "name", func(obj client.Object) []string { return []string{obj.GetName()} }))
		assert.Equal(t, []string{"a/tls"}, f.names(client.MatchingFields{"type": string(corev1.SecretTypeTLS), "name": "tls"}))
		require.ErrorContains(t, f.List(t.Context(), &corev1.SecretList{}, client.MatchingFields{"colour": "blue"}), "no index for the field colour")

		var read corev1.Secret
		require.NoError(t, f.Get(t.Context(), client.ObjectKeyFromObject(&labelled), &read))
		read.Labels["app"] = "edited"
		assert.Equal(t, []string{"b/labelled"}, f.names(client.MatchingLabels{"app": "web"}), "a read is a copy")
		assert.True(t, apierrors.IsNotFound(f.Get(t.Context(), client.ObjectKey{Namespace: "a", Name: "labelled"}, &read)))
	})
}

func TestAnObjectOutsideTheServedNamespacesIsNeitherCachedNorCalledMissing(t *testing.T) {
	inBubble(t, Options{Namespaces: []string{"a", "b"}}, func(t *testing.T, f *fixture) {
		f.server.pages = [][]corev1.Secret{{secret("a", "x", "1"), secret("b", "y", "1"), secret("c", "z", "1")}}

		assert.Equal(t, []string{"a/x", "b/y"}, f.names())
		require.ErrorContains(t, f.Get(t.Context(), client.ObjectKey{Namespace: "c", Name: "z"}, &corev1.Secret{}), "not served")
	})
}

func TestAHandlerSeesWhatExistsThenEachChangeAndWhatABrokenWatchMissed(t *testing.T) {
	inBubble(t, Options{}, func(t *testing.T, f *fixture) {
		f.server.pages = [][]corev1.Secret{{secret("a", "old", "1")}}
		informer := f.Ensure(f.secrets, false)
		f.pass(time.Second)
		f.server.send(watch.Added, secret("a", "recent", "11"))

		events := record(informer.Store)
		assert.ElementsMatch(t, []string{"add old initial=true", "add recent initial=false"}, events())

		f.server.send(watch.Modified, secret("a", "old", "12"))
		f.server.send(watch.Deleted, secret("a", "recent", "13"))
		assert.Equal(t, []string{"update old", "delete recent"}, events())

		f.server.set(func() { f.server.pages = [][]corev1.Secret{{secret("a", "restored", "2")}} })
		f.pass(time.Second)
		assert.Equal(t, []string{"add restored initial=false", "delete old"}, events())
	})
}

func TestAReadReturnsTheErrorOfAnInformerThatKeepsFailing(t *testing.T) {
	forbidden := apierrors.NewForbidden(corev1.Resource("secrets"), "", errors.New("no"))
	inBubble(t, Options{}, func(t *testing.T, f *fixture) {
		get := func() error { return f.Get(t.Context(), client.ObjectKey{Namespace: "a", Name: "x"}, &corev1.Secret{}) }
		failFor := func(d time.Duration, err error) {
			f.server.set(func() { f.server.failure = err })
			f.pass(d)
		}
		f.server.pages = [][]corev1.Secret{{secret("a", "x", "1")}}
		require.NoError(t, get())
		f.pass(time.Minute)

		failFor(time.Second/2, forbidden)
		require.NoError(t, get(), "a server that has just started refuses everyone")
		failFor(time.Minute, forbidden)
		require.ErrorIs(t, get(), forbidden)

		failFor(time.Minute, apierrors.NewNotFound(corev1.Resource("secrets"), ""))
		assert.True(t, meta.IsNoMatchError(get()), "a kind that has gone must not look like an object that has")

		failFor(time.Minute, nil)
		failFor(time.Minute, apierrors.NewTooManyRequests("busy", 1))
		require.NoError(t, get())
	})
}

func TestAStrictReaderStartsNoInformerAndRetainStopsThoseThatNobodyUses(t *testing.T) {
	inBubble(t, Options{ReaderFailOnMissingInformer: true}, func(t *testing.T, f *fixture) {
		expectNotCached := func() {
			var notCached *cache.ErrResourceNotCached
			require.ErrorAs(t, f.List(t.Context(), &corev1.SecretList{}), &notCached)
		}
		expectNotCached()

		informer := f.Ensure(f.secrets, false)
		handler, err := informer.AddEventHandler(toolscache.ResourceEventHandlerFuncs{})
		require.NoError(t, err)
		<-handler.HasSyncedChecker().Done()
		f.Retain(nil)
		assert.Empty(t, f.names())

		require.NoError(t, informer.RemoveEventHandler(handler))
		f.Retain(nil)
		assert.True(t, informer.IsStopped())
		expectNotCached()
	})
}

func TestALazyInformerWatchesOnceItIsReadOrFindsAnObject(t *testing.T) {
	for name, trigger := range map[string]func(*fixture){
		"read":    func(f *fixture) { assert.Equal(f.t, []string{"a/x"}, f.names()) },
		"recheck": func(f *fixture) { f.pass(2 * recheckPeriod) },
	} {
		t.Run(name, func(t *testing.T) {
			inBubble(t, Options{}, func(t *testing.T, f *fixture) {
				informer := f.Ensure(f.secrets, true)
				events := record(informer.Store)
				f.pass(time.Hour)
				require.NoError(t, f.Current().List(t.Context(), &corev1.SecretList{}))
				f.server.set(func() {
					require.Empty(t, f.server.watches)
					f.server.pages = [][]corev1.Secret{{secret("a", "x", "1")}}
				})

				trigger(f)

				assert.Equal(t, []string{"add x initial=true"}, events())
			})
		})
	}
}

func TestEachPageOfAListingCountsAsItArrives(t *testing.T) {
	inBubble(t, Options{}, func(t *testing.T, f *fixture) {
		f.server.pages, f.server.stalled = slices.Repeat([][]corev1.Secret{{oneMebibyte("same")}}, 4), make(chan struct{})

		f.Ensure(f.secrets, false)
		synctest.Wait()

		require.EqualError(t, f.limitError(), "the cache passed the limit of 3 MiB")
	})
}

func TestAWatchedObjectCountsOnceAndUntilItIsDeleted(t *testing.T) {
	inBubble(t, Options{}, func(t *testing.T, f *fixture) {
		f.Ensure(f.secrets, false)
		synctest.Wait()
		mebibytesAfter := func(kind watch.EventType, name string) int64 {
			f.server.send(kind, oneMebibyte(name))
			cached, _ := f.mebibytes()
			return cached
		}

		assert.EqualValues(t, 1, mebibytesAfter(watch.Added, "a"))
		assert.EqualValues(t, 1, mebibytesAfter(watch.Modified, "a"))
		assert.EqualValues(t, 2, mebibytesAfter(watch.Added, "b"))
		assert.EqualValues(t, 1, mebibytesAfter(watch.Deleted, "a"))
		f.Retain(nil)
		synctest.Wait()
		assert.Zero(t, f.options.TotalMemory.Used())
	})
}

func TestTheOldObjectsCountOnlyTowardsTheTotalUntilANewListingIsComplete(t *testing.T) {
	inBubble(t, Options{}, func(t *testing.T, f *fixture) {
		expect := func(cached, total int64) {
			t.Helper()
			gotCached, gotTotal := f.mebibytes()
			assert.Equal(t, []int64{cached, total}, []int64{gotCached, gotTotal})
		}
		f.server.pages = [][]corev1.Secret{{oneMebibyte("a")}, {oneMebibyte("b")}}
		f.Ensure(f.secrets, false)
		f.pass(time.Minute)
		expect(2, 2)

		stalled := make(chan struct{})
		f.server.set(func() { f.server.stalled = stalled })
		f.pass(time.Minute)
		expect(1, 3)
		f.pass(3 * listTimeout)
		expect(1, 3) // A listing that was abandoned is forgotten.

		close(stalled)
		f.pass(time.Minute)
		expect(2, 2)
		require.NoError(t, f.limitError())
	})
}

func TestAHandlerMayReadItsOwnKindWhileNamespacesAreStillBeingListed(t *testing.T) {
	inBubble(t, Options{Namespaces: []string{"a", "b"}}, func(t *testing.T, f *fixture) {
		f.server.pages, f.server.stalled = [][]corev1.Secret{{secret("a", "x", "1"), secret("b", "y", "1")}}, make(chan struct{})
		seen := make(chan []string, 2)
		f.Ensure(f.secrets, false).AddHandler(toolscache.ResourceEventHandlerFuncs{AddFunc: func(any) { seen <- f.names() }})

		close(f.server.stalled)

		assert.Equal(t, []string{"a/x", "b/y"}, <-seen)
		assert.Equal(t, []string{"a/x", "b/y"}, <-seen)
	})
}

func TestAnInformerThatIsThrottledBeforeItsFirstListingSaysSoInTheEnd(t *testing.T) {
	inBubble(t, Options{}, func(t *testing.T, f *fixture) {
		f.server.failure = apierrors.NewTooManyRequests("busy", 1)
		informer := f.Ensure(f.secrets, false)

		f.pass(listTimeout / 2)
		require.NoError(t, informer.Status().Err)
		f.pass(listTimeout)
		require.ErrorIs(t, informer.Status().Err, f.server.failure)
	})
}
