package clustercache

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/warren-operator/warren/pkg/internal/wake"
)

const (
	firstRetryDelay = 100 * time.Millisecond
	maxRetryDelay   = 15 * time.Second
	// reportFailureAfter is how long requests may fail before the informer counts as failing. An API server that has just
	// started refuses even those who have permission.
	reportFailureAfter = time.Second
	// listTimeout is how long one page of a list may take.
	listTimeout = 2 * time.Minute
	// recheckPeriod is how often an idle informer looks for objects that have appeared although nobody here made them, as
	// by a restore from backup.
	recheckPeriod = 5 * time.Minute
)

// Selection says what an informer caches.
type Selection struct {
	Kind Kind
	// Namespaces are the only ones watched, if there are any and the kind is namespaced.
	Namespaces []string
	Label      labels.Selector
	Field      fields.Selector
	// Names, if there are any, are those of the only objects to cache.
	Names sets.Set[string]
	// Lazy keeps the informer idle, with no watch, until an object exists, the kind is read or Wake is called.
	Lazy bool
}

// Status says whether an informer can be relied on.
type Status struct {
	// Synced is true once the informer has listed every namespace.
	Synced bool
	// Ready is true once the informer has synced or, if it is lazy, has found that there is nothing to list.
	Ready bool
	// Err is why the informer keeps failing, since FailingSince. Once the informer is Ready, an HTTP 429 is only waited out.
	Err          error
	FailingSince time.Time

	namespaced bool
}

// Informer keeps a Store in step with the API server.
type Informer struct {
	*Store

	cache     *Cache
	selection Selection
	ctx       context.Context
	stop      context.CancelFunc
	// synced is closed when Status.Synced becomes true.
	synced chan struct{}
	// hasWatched is true once the API server has accepted a watch.
	hasWatched atomic.Bool

	mu sync.Mutex
	// needed is true once the informer must watch, even if there are no objects.
	needed bool
	// recheck is set while the informer is idle, when it has no goroutine.
	recheck           clock.Timer
	ready, namespaced bool
	// unlisted are the namespaces that have yet to be listed.
	unlisted []string
	// failures has the requests that are failing, by namespace. Those before the first watch are under no namespace.
	failures []failure
	// changed is closed, and replaced, when the Status may have changed.
	changed chan struct{}
}

type failure struct {
	namespace string
	err       error
	since     time.Time
	lasting   bool
}

// NewInformer starts an informer that reads do not find, and that runs for as long as the Cache.
func (c *Cache) NewInformer(selection Selection) *Informer {
	i := &Informer{Store: NewStore(), cache: c, selection: selection, needed: !selection.Lazy, synced: make(chan struct{}), changed: make(chan struct{})}
	i.incomplete = true
	ctx, cancel := context.WithCancel(c.ctx)
	i.ctx, i.stop = ctx, cancel
	// A pending timer would keep the whole cache in memory.
	context.AfterFunc(ctx, func() {
		i.mu.Lock()
		defer i.mu.Unlock()
		if i.recheck != nil {
			i.recheck.Stop()
		}
	})
	go i.start()
	return i
}

// Wake makes a lazy informer list and watch.
func (i *Informer) Wake() {
	i.mu.Lock()
	defer i.mu.Unlock()
	i.needed = true
	i.leaveIdle()
}

func (i *Informer) leaveIdle() {
	if i.recheck != nil {
		i.recheck.Stop()
		i.recheck = nil
		go i.start()
	}
}

// start gives each namespace a reflector, unless the informer can stay idle.
func (i *Informer) start() {
	for failures := 1; i.ctx.Err() == nil; failures++ {
		namespaces, err := i.namespaces()
		empty := false
		if err == nil && !i.isNeeded() {
			empty, err = i.isEmpty(namespaces)
		}
		if i.record(metav1.NamespaceAll, err) == nil {
			i.watchOrIdle(namespaces, empty)
			return
		}
		i.backOff(failures)
	}
}

func (i *Informer) namespaces() ([]string, error) {
	kind := i.selection.Kind
	mapping, err := i.cache.options.Client.RESTMapper().RESTMapping(kind.GroupKind(), kind.Version)
	if err != nil {
		return nil, err
	}
	i.mu.Lock()
	defer i.mu.Unlock()
	if i.namespaced = mapping.Scope.Name() == meta.RESTScopeNameNamespace; !i.namespaced || len(i.selection.Namespaces) == 0 {
		return []string{metav1.NamespaceAll}, nil
	}
	return slices.Compact(slices.Sorted(slices.Values(i.selection.Namespaces))), nil
}

func (i *Informer) isNeeded() bool {
	i.mu.Lock()
	defer i.mu.Unlock()
	return i.needed
}

// isEmpty asks at version "0", which the API server answers from memory. Whoever needs to be sure wakes the informer.
func (i *Informer) isEmpty(namespaces []string) (bool, error) {
	ctx, cancel := context.WithTimeout(i.ctx, listTimeout)
	defer cancel()
	kind := i.selection.Kind
	for _, namespace := range namespaces {
		list := &metav1.PartialObjectMetadataList{}
		list.SetGroupVersionKind(kind.GroupVersion().WithKind(kind.Kind + "List"))
		err := i.cache.options.Client.List(ctx, list, i.listOptions(namespace, metav1.ListOptions{ResourceVersion: "0", Limit: 1}))
		if err != nil || len(list.Items) > 0 || list.Continue != "" {
			return false, err
		}
	}
	return true, nil
}

func (i *Informer) listOptions(namespace string, raw metav1.ListOptions) *client.ListOptions {
	return &client.ListOptions{
		Namespace: namespace, LabelSelector: i.selection.Label, FieldSelector: i.selection.Field, Limit: raw.Limit, Continue: raw.Continue, Raw: &raw,
	}
}

func (i *Informer) watchOrIdle(namespaces []string, empty bool) {
	i.update(nil, func() {
		i.ready = i.ready || empty
		if empty && !i.needed && i.ctx.Err() == nil {
			i.recheck = i.cache.options.Clock.AfterFunc(wait.Jitter(recheckPeriod, 1), func() {
				i.mu.Lock()
				defer i.mu.Unlock()
				i.leaveIdle()
			})
			return
		}
		i.needed, i.unlisted = true, slices.Clone(namespaces)
		for _, namespace := range namespaces {
			go (&namespaceWatch{informer: i, namespace: namespace}).run()
		}
	})
}

// onListed notes that a namespace has been listed, and reports whether it was the last.
func (i *Informer) onListed(namespace string) bool {
	i.update(nil, func() {
		if i.unlisted = slices.DeleteFunc(i.unlisted, func(other string) bool { return other == namespace }); len(i.unlisted) == 0 {
			i.ready = true
			close(i.synced)
		}
	})
	return i.HasSynced()
}

// record notes how a request ended, and returns its error.
func (i *Informer) record(namespace string, err error) error {
	patience := reportFailureAfter
	switch throttled := apierrors.IsTooManyRequests(err); {
	case i.ctx.Err() != nil, throttled && i.Status().Ready:
		return err
	case throttled:
		patience = listTimeout
	case apierrors.IsForbidden(err) && !i.hasWatched.Load():
		patience = 0
	}
	if apierrors.IsNotFound(err) {
		// It is the kind that is missing. A reader must not conclude that an object is.
		err = &meta.NoKindMatchError{GroupKind: i.selection.Kind.GroupKind(), SearchedVersions: []string{i.selection.Kind.Version}}
	}
	now := i.cache.options.Clock.Now()
	i.update(err, func() {
		n, failedBefore := slices.BinarySearchFunc(i.failures, namespace, func(f failure, namespace string) int { return cmp.Compare(f.namespace, namespace) })
		if !failedBefore {
			i.failures = slices.Insert(i.failures, n, failure{namespace: namespace, since: now})
		}
		f := &i.failures[n]
		f.err, f.lasting = err, f.lasting || now.Sub(f.since) >= patience
		if err == nil {
			i.failures = slices.Delete(i.failures, n, n+1)
		}
	})
	return err
}

// update makes a change under the lock. It announces a failed request, and any change of the Status.
func (i *Informer) update(cause error, change func()) {
	i.mu.Lock()
	wasReady, wasSynced, wasFailing := i.ready, i.HasSynced(), len(i.failures) > 0
	change()
	announce := cause != nil || wasFailing || i.ready != wasReady || i.HasSynced() != wasSynced
	if announce {
		close(i.changed)
		i.changed = make(chan struct{})
	}
	i.mu.Unlock()
	if announce {
		i.cache.options.OnChange(cause)
	}
}

func (i *Informer) backOff(failures int) {
	wake.Sleep(i.ctx, i.cache.options.Clock, wake.Backoff(failures, firstRetryDelay, maxRetryDelay))
}

// Status returns the informer's present Status.
func (i *Informer) Status() Status {
	status, _ := i.status()
	return status
}

func (i *Informer) status() (_ Status, changed <-chan struct{}) {
	i.mu.Lock()
	defer i.mu.Unlock()
	status := Status{Synced: isClosed(i.synced), Ready: i.ready, namespaced: i.namespaced}
	if n := slices.IndexFunc(i.failures, func(f failure) bool { return f.lasting }); n >= 0 {
		status.Err, status.FailingSince = i.failures[n].err, i.failures[n].since
	}
	return status, i.changed
}

// WaitForSync returns nil once the informer has synced, or its error if it keeps failing.
func (i *Informer) WaitForSync(ctx context.Context) error {
	return i.await(ctx, func(s Status) bool { return s.Synced })
}

func (i *Informer) await(ctx context.Context, done func(Status) bool) error {
	for {
		status, changed := i.status()
		if status.Err != nil || done(status) {
			return status.Err
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return ctx.Err()
		case <-i.ctx.Done():
			return context.Cause(i.ctx)
		}
	}
}
