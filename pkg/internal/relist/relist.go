// Package relist keeps an informer right when the etcd behind its API server is restored.
//
// An informer resumes a broken watch at the last resource version that it saw. After a restore
// with no revision bump the API server accepts that version, reports nothing of what the restore
// undid, and holds new events back until its own versions have caught up. No reply shows this, so
// the only safe course is to list again whenever a watch was cut short. The hub, the agent and the proxy
// build their informers on [AfterInterruption]. Errors go to the informer, which retries.
//
// Such an informer always lists in pages. A streamed listing ends with a bookmark, which some proxies drop.
package relist

import (
	"cmp"
	"context"
	"errors"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"
	"k8s.io/utils/clock"
	"k8s.io/utils/ptr"
)

// timeoutSlack is how far from its timeout a watch may end and still count as having timed out.
const timeoutSlack = 5 * time.Second

// maxThrottledGap is how long a watch may be put off by HTTP 429 and still be resumed. A longer gap could hide a restore.
const maxThrottledGap = 5 * time.Minute

// pageSize keeps a page under the hub's limit on the size of responses, even if each object has the 256 KiB of annotations
// that Kubernetes allows.
const pageSize = 200

// AfterInterruption wraps the source of one informer. The informer then resumes only a
// watch that ran until its timeout, and otherwise lists what the API server has now.
func AfterInterruption(source cache.ListerWatcher, clock clock.PassiveClock) Source {
	s := &relistingSource{source: cache.ToListerWatcherWithContext(source), clock: clock}
	return Source{&cache.ListWatch{ListWithContextFunc: s.list, WatchFuncWithContext: s.watch}}
}

// Source is what an informer or a reflector lists and watches.
type Source struct{ *cache.ListWatch }

// IsWatchListSemanticsUnSupported tells client-go not to ask for a streamed listing.
func (Source) IsWatchListSemanticsUnSupported() bool { return true }

// relistingSource needs no lock, because an informer makes one call at a time.
type relistingSource struct {
	source cache.ListerWatcherWithContext
	clock  clock.PassiveClock

	// justListed says that the last call was a list that succeeded.
	justListed bool
	// timesOutAt is when the last watch is due to end. It is zero if that watch did not start.
	timesOutAt time.Time
	// throttledSince is set while a watch that would miss nothing is refused with HTTP 429.
	throttledSince time.Time
}

func (s *relistingSource) list(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
	// The latest state is asked for, because a restored API server may not reach the version that the informer last saw
	// for hours. At version "0" it may ignore the page size.
	options.ResourceVersion, options.Limit = "", pageSize
	list, err := s.source.ListWithContext(ctx, options)
	s.justListed = err == nil
	if options.Continue != "" && apierrors.IsResourceExpired(err) {
		// The error is not wrapped. On an expiry the informer would ask for all objects in one response, and take the first
		// page for the whole list.
		return nil, errors.New("the listing expired before its last page: " + err.Error())
	}
	return list, err
}

func (s *relistingSource) watch(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
	missesNothing, gapBegan := s.mayResume(), cmp.Or(s.throttledSince, s.clock.Now())
	s.justListed, s.timesOutAt, s.throttledSince = false, time.Time{}, time.Time{}

	// The watch is tried even if it will be discarded, so that during an outage the informer backs off as usual.
	started, err := s.source.WatchWithContext(ctx, options)
	if missesNothing && apierrors.IsTooManyRequests(err) {
		s.throttledSince = gapBegan
	}
	if err != nil {
		return nil, err
	}
	started = drainOnStop{started}
	if !missesNothing {
		started.Stop()
		return expired(), nil
	}
	// The timeout runs from now, since the client may have waited out a Retry-After.
	s.timesOutAt = s.clock.Now().Add(time.Duration(ptr.Deref(options.TimeoutSeconds, 0)) * time.Second)
	return started, nil
}

// mayResume reports whether a watch from the informer's last version would miss nothing.
func (s *relistingSource) mayResume() bool {
	timedOut := s.clock.Since(s.timesOutAt).Abs() <= timeoutSlack
	return s.justListed || timedOut || s.clock.Since(s.throttledSince) <= maxThrottledGap
}

// drainOnStop empties a watch when it is stopped. controller-runtime passes metadata watches through watch.Filter, whose
// goroutine would otherwise wait for ever to deliver the error of a closed connection.
type drainOnStop struct{ watch.Interface }

func (w drainOnStop) Stop() {
	w.Interface.Stop()
	for open := true; open; {
		_, open = <-w.ResultChan()
	}
}

// expired returns a watch with the event by which an API server tells an informer to list again.
func expired() watch.Interface {
	w := watch.NewRaceFreeFake()
	w.Error(&apierrors.NewResourceExpired("the watch was interrupted").ErrStatus)
	return w
}
