package clustercache

import (
	"context"
	"errors"
	"maps"
	"sync"
	"time"

	toolscache "k8s.io/client-go/tools/cache"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/cache"

	"github.com/warren-operator/warren/pkg/internal/wake"
)

// This file makes an Informer one of controller-runtime's, to which sources add their event handlers.
var _ cache.Informer = &Informer{}

// AddEventHandler implements cache.Informer.
func (i *Informer) AddEventHandler(handler toolscache.ResourceEventHandler) (toolscache.ResourceEventHandlerRegistration, error) {
	return i.AddEventHandlerWithResyncPeriod(handler, 0)
}

// AddEventHandlerWithOptions implements cache.Informer.
func (i *Informer) AddEventHandlerWithOptions(handler toolscache.ResourceEventHandler, options toolscache.HandlerOptions) (toolscache.ResourceEventHandlerRegistration, error) {
	return i.AddEventHandlerWithResyncPeriod(handler, ptr.Deref(options.ResyncPeriod, 0))
}

// AddEventHandlerWithResyncPeriod implements cache.Informer.
func (i *Informer) AddEventHandlerWithResyncPeriod(handler toolscache.ResourceEventHandler, period time.Duration) (toolscache.ResourceEventHandlerRegistration, error) {
	r := i.AddHandler(handler)
	if period > 0 {
		go i.resync(r, max(period, time.Second))
	}
	return &handlerHandle{Registration: r, informer: i}, nil
}

// resync tells a handler at intervals that each object was updated to what it already was.
func (i *Informer) resync(r *Registration, period time.Duration) {
	for wake.Sleep(i.ctx, i.cache.options.Clock, period) && !r.removed.Load() {
		i.change(func([]*Registration) {
			for _, obj := range i.Objects() {
				notify([]*Registration{r}, obj, obj, false)
			}
		})
	}
}

// RemoveEventHandler implements cache.Informer.
func (i *Informer) RemoveEventHandler(registration toolscache.ResourceEventHandlerRegistration) error {
	handle, ok := registration.(*handlerHandle)
	if !ok {
		return errors.New("the event handler was added to another informer")
	}
	handle.Remove()
	i.cache.options.OnChange(nil)
	return nil
}

// AddIndexers implements cache.Informer.
func (i *Informer) AddIndexers(indexers toolscache.Indexers) error {
	i.Store.mu.Lock()
	defer i.Store.mu.Unlock()
	if err := i.objects.AddIndexers(indexers); err != nil {
		return err
	}
	maps.Copy(i.indexers, indexers)
	return nil
}

// HasSynced implements cache.Informer.
func (i *Informer) HasSynced() bool { return isClosed(i.synced) }

// HasSyncedChecker implements cache.Informer.
func (i *Informer) HasSyncedChecker() toolscache.DoneChecker {
	return doneChecker{i.selection.Kind.Kind, i.synced}
}

// IsStopped implements cache.Informer.
func (i *Informer) IsStopped() bool { return i.ctx.Err() != nil }

// handlerHandle says whether a handler has seen an informer's first listing.
type handlerHandle struct {
	*Registration

	informer *Informer
	once     sync.Once
	synced   chan struct{}
}

func (h *handlerHandle) HasSynced() bool { return isClosed(h.HasSyncedChecker().Done()) }

// HasSyncedChecker starts its goroutine only when it is asked, which most sources never do.
func (h *handlerHandle) HasSyncedChecker() toolscache.DoneChecker {
	h.once.Do(func() {
		h.synced = make(chan struct{})
		go h.closeOnceSynced(h.informer.ctx)
	})
	return doneChecker{h.informer.selection.Kind.Kind, h.synced}
}

func (h *handlerHandle) closeOnceSynced(ctx context.Context) {
	select {
	case <-h.informer.synced:
		// A change waits for the delivery of the listing, and for any replay.
		h.informer.change(func([]*Registration) { close(h.synced) })
	case <-ctx.Done():
	}
}

type doneChecker struct {
	name string
	done <-chan struct{}
}

func (c doneChecker) Name() string { return c.name }

func (c doneChecker) Done() <-chan struct{} { return c.done }
