package reconcile

import (
	"cmp"
	"context"
	"reflect"
	"slices"
	"sync"
	"time"

	"github.com/go-logr/logr"
	discoveryv1 "k8s.io/api/discovery/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/metadata"
	toolscache "k8s.io/client-go/tools/cache"
	"k8s.io/utils/clock"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/cluster"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/warren-operator/warren/pkg/fleet"
	"github.com/warren-operator/warren/pkg/internal/keylock"
	"github.com/warren-operator/warren/pkg/internal/relist"
)

// rewatchAfter keeps a watch that fails at once from spinning.
const rewatchAfter = 2 * time.Second

// minWatchTimeout is the least that a watch is asked to last. Each gets up to twice that, so that they end apart.
const minWatchTimeout = 5 * time.Minute

// References caches the objects that Scope.Lookup has read, and no others of their kinds.
// One metadata watch for each kind and cluster, which stores nothing, says when to read an object again.
type References struct {
	// A reading lasts while its object has subscribers, and a watch while its stream has.
	objects  Tracker[reference]
	streams  Tracker[stream]
	starting keylock.Locks[stream]
	clock    clock.WithDelayedExecution

	// readings maps a reference to its *reading, and watches maps a stream to its *openWatch.
	readings, watches sync.Map
}

// stream names a watch. Its namespace is empty unless the cluster is namespace-scoped.
type stream struct {
	cluster   cluster.Cluster
	kind      schema.GroupVersionKind
	namespace string
}

type reference struct {
	stream

	key client.ObjectKey
}

type openWatch struct{ stop context.CancelFunc }

// reading is the cached result of a read. It is empty while that read is under way.
type reading struct {
	object runtime.Object
	err    error
	// watch was open before the read. The reading is valid under no other, which may have missed a change.
	watch *openWatch
	// release stops counting the object as cached for its cluster. It is nil if there is no object.
	release func()
}

// discard is called once, by whoever removes the reading from References or fails to store it there.
func (r *reading) discard() {
	if r.release != nil {
		r.release()
	}
}

// NewReferences returns References that hold nothing.
func NewReferences() *References {
	r := &References{clock: clock.RealClock{}}
	r.objects.OnLastUnsubscribe, r.streams.OnLastUnsubscribe = r.forget, r.stopWatching
	return r
}

// Lookup reads an object of a kind that is not cached, such as a user's Secret,
// and requeues the reconciled object when that object is created, changed or deleted.
func (s *Scope) Lookup(ctx context.Context, key client.ObjectKey, obj client.Object) error {
	return s.readReference(ctx, obj, key, obj, func(into runtime.Object) error { return s.APIReader.Get(ctx, key, into.(client.Object)) })
}

// HasReadyEndpoint reports whether a Service has somewhere to send a request, and
// requeues the reconciled object when its endpoints change.
func (s *Scope) HasReadyEndpoint(ctx context.Context, service client.ObjectKey) (bool, error) {
	all, err := s.EndpointSlices(ctx, service)
	return slices.ContainsFunc(all, func(slice discoveryv1.EndpointSlice) bool {
		return slices.ContainsFunc(slice.Endpoints, func(e discoveryv1.Endpoint) bool { return ptr.Deref(e.Conditions.Ready, true) })
	}), err
}

// EndpointSlices returns a Service's EndpointSlices, and requeues the reconciled object when they change.
func (s *Scope) EndpointSlices(ctx context.Context, service client.ObjectKey) ([]discoveryv1.EndpointSlice, error) {
	list := &discoveryv1.EndpointSliceList{}
	err := s.readReference(ctx, &discoveryv1.EndpointSlice{}, service, list, func(into runtime.Object) error {
		return s.APIReader.List(ctx, into.(client.ObjectList), client.InNamespace(service.Namespace), client.MatchingLabels{discoveryv1.LabelServiceName: service.Name})
	})
	return list.Items, err
}

// readReference fills into from References, and calls read only if the key has no valid reading there.
func (s *Scope) readReference(ctx context.Context, kind client.Object, key client.ObjectKey, into runtime.Object, read func(runtime.Object) error) error {
	if s.references == nil {
		return read(into)
	}
	gvk, err := s.Client.GroupVersionKindFor(kind)
	if err != nil {
		return err
	}
	ref := reference{stream{cluster: s.cluster, kind: gvk}, key}
	if len(s.Member.Spec.Namespaces) > 0 {
		ref.namespace = key.Namespace
	}
	watching, err := s.references.subscribe(ctx, s, ref)
	if err != nil {
		return err
	}
	stored, _ := s.references.readings.LoadOrStore(ref, &reading{})
	last := stored.(*reading)
	if last.watch != watching || reflect.TypeOf(last.object) != reflect.TypeOf(into) {
		fresh := &reading{object: into.DeepCopyObject(), watch: watching}
		if fresh.err = read(fresh.object); fresh.err != nil && !apierrors.IsNotFound(fresh.err) {
			return fresh.err
		}
		fresh.release = fleet.CountAsCached(ctx, fresh.object)
		if s.references.readings.CompareAndSwap(ref, last, fresh) {
			last.discard()
		} else {
			fresh.discard() // The object changed meanwhile.
		}
		last = fresh
	}
	if last.err == nil {
		reflect.ValueOf(into).Elem().Set(reflect.ValueOf(last.object.DeepCopyObject()).Elem())
	}
	return last.err
}

// subscribe returns the watch that would notice any change to the referenced object, and first opens one if need be.
func (r *References) subscribe(ctx context.Context, scope *Scope, ref reference) (*openWatch, error) {
	r.objects.Subscribe(scope, ref)
	r.streams.Subscribe(scope, ref.stream)
	unlock, err := r.starting.Lock(ctx, ref.stream)
	if err != nil {
		return nil, err
	}
	defer unlock()
	if open, found := r.watches.Load(ref.stream); found {
		return open.(*openWatch), nil
	}
	return r.watch(ctx, ref.stream)
}

func (r *References) forget(ref reference) {
	if last, found := r.readings.LoadAndDelete(ref); found {
		last.(*reading).discard()
	}
}

func (r *References) stopWatching(s stream) {
	if open, found := r.watches.LoadAndDelete(s); found {
		open.(*openWatch).stop()
	}
}

// watch starts a watch from the current resource version, and resumes it each time that it times out.
func (r *References) watch(ctx context.Context, s stream) (*openWatch, error) {
	mapping, err := s.cluster.GetRESTMapper().RESTMapping(s.kind.GroupKind(), s.kind.Version)
	if err != nil {
		return nil, err
	}
	all, err := metadata.NewForConfigAndClient(s.cluster.GetConfig(), s.cluster.GetHTTPClient())
	if err != nil {
		return nil, err
	}
	resource := all.Resource(mapping.Resource).Namespace(s.namespace)
	// The source refuses to resume a watch that was cut short, which would miss what a restore of the cluster's etcd undid.
	source := relist.AfterInterruption(&toolscache.ListWatch{
		ListWithContextFunc: func(ctx context.Context, _ metav1.ListOptions) (runtime.Object, error) {
			return resource.List(ctx, metav1.ListOptions{Limit: 1})
		},
		WatchFuncWithContext: resource.Watch,
	}, r.clock)
	listed, err := source.ListWithContext(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, err
	}
	version := listed.(metav1.ListInterface).GetResourceVersion()
	// The watch outlives this reconcile, and ends with its last subscriber. client-go would log that end as an error.
	watching, stop := context.WithCancel(log.IntoContext(context.Background(), logr.Discard()))
	watchFrom := func(version string) (watch.Interface, error) {
		// Bookmarks keep the version recent enough to resume at, and a proxy from closing the watch as idle.
		timeout := int64(wait.Jitter(minWatchTimeout, 1).Seconds())
		return source.WatchWithContext(watching, metav1.ListOptions{ResourceVersion: version, AllowWatchBookmarks: true, TimeoutSeconds: &timeout})
	}
	stopWaiting := context.AfterFunc(ctx, stop)
	changes, err := watchFrom(version)
	if interrupted := !stopWaiting(); interrupted || err != nil {
		stop()
		return nil, cmp.Or(err, ctx.Err())
	}
	open := &openWatch{stop}
	r.watches.Store(s, open)
	go func() {
		defer stop()
		for err == nil && r.relay(s, changes, &version) {
			changes, err = watchFrom(version)
		}
		select {
		case <-watching.Done():
		case <-time.After(rewatchAfter):
			// Anything may have changed unseen. The next lookup starts another watch, under which it reads again.
			r.watches.CompareAndDelete(s, open)
			r.streams.Notify(s)
		}
	}()
	return open, nil
}

// relay forgets the objects that a watch reports changed, requeues their subscribers, and advances version.
// It reports whether the watch ended with no error.
func (r *References) relay(s stream, changes watch.Interface, version *string) bool {
	defer changes.Stop()
	for change := range changes.ResultChan() {
		changed, ok := change.Object.(*metav1.PartialObjectMetadata)
		if !ok {
			return false
		}
		if *version = changed.ResourceVersion; change.Type == watch.Bookmark {
			continue
		}
		ref := reference{s, client.ObjectKeyFromObject(changed)}
		if s.kind.Group == discoveryv1.GroupName {
			ref.key.Name = changed.Labels[discoveryv1.LabelServiceName]
		}
		r.forget(ref)
		r.objects.Notify(ref)
	}
	return true
}
