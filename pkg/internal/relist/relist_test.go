package relist

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/tools/pager"
	testingclock "k8s.io/utils/clock/testing"
)

const watchTimeout = 5 * time.Minute

// server answers each watch with one bookmark, and notes the versions that it is asked for.
type server struct {
	down     error
	versions []string
}

func (s *server) source() *cache.ListWatch {
	return &cache.ListWatch{
		ListWithContextFunc: func(_ context.Context, options metav1.ListOptions) (runtime.Object, error) {
			s.versions = append(s.versions, options.ResourceVersion)
			return &corev1.SecretList{}, s.down
		},
		WatchFuncWithContext: func(_ context.Context, options metav1.ListOptions) (watch.Interface, error) {
			s.versions = append(s.versions, options.ResourceVersion)
			w := watch.NewRaceFreeFake()
			w.Action(watch.Bookmark, &corev1.Secret{})
			return w, s.down
		},
	}
}

func resumes(t *testing.T, source Source) bool {
	t.Helper()
	w, err := source.WatchWithContext(t.Context(), metav1.ListOptions{ResourceVersion: "7", TimeoutSeconds: new(int64(watchTimeout.Seconds()))})
	require.NoError(t, err)
	first := <-w.ResultChan()
	return first.Type != watch.Error || !apierrors.IsResourceExpired(apierrors.FromObject(first.Object))
}

func TestOnlyAWatchThatRanUntilItsTimeoutIsResumed(t *testing.T) {
	for name, c := range map[string]struct {
		after  time.Duration
		outage bool
		want   bool
	}{
		"timed out":                      {after: watchTimeout + time.Second, want: true},
		"cut short":                      {after: time.Minute},
		"timed out during an outage":     {after: watchTimeout, outage: true},
		"ended while the process paused": {after: 2 * watchTimeout},
	} {
		t.Run(name, func(t *testing.T) {
			api, clock := &server{}, testingclock.NewFakeClock(time.Now())
			source := AfterInterruption(api.source(), clock)
			_, err := source.ListWithContext(t.Context(), metav1.ListOptions{})
			require.NoError(t, err)
			require.True(t, resumes(t, source), "the watch that follows a list")

			clock.Step(c.after)
			if c.outage {
				api.down = errors.New("connection refused")
				_, err := source.WatchWithContext(t.Context(), metav1.ListOptions{})
				require.ErrorIs(t, err, api.down)
				api.down = nil
			}
			assert.Equal(t, c.want, resumes(t, source))
		})
	}
}

func TestAWatchThatIsPutOffByThrottlingIsStillResumed(t *testing.T) {
	for name, c := range map[string]struct {
		ranFor, throttledFor time.Duration
		want                 bool
	}{
		"for a while":                    {watchTimeout, maxThrottledGap, true},
		"for long enough for a restore":  {watchTimeout, maxThrottledGap + time.Minute, false},
		"after a watch that was cut off": {time.Minute, time.Minute, false},
	} {
		t.Run(name, func(t *testing.T) {
			api, clock := &server{}, testingclock.NewFakeClock(time.Now())
			source := AfterInterruption(api.source(), clock)
			_, err := source.ListWithContext(t.Context(), metav1.ListOptions{})
			require.NoError(t, err)
			require.True(t, resumes(t, source))
			clock.Step(c.ranFor)

			api.down = apierrors.NewTooManyRequests("busy", 1)
			for range c.throttledFor / time.Minute {
				_, err := source.WatchWithContext(t.Context(), metav1.ListOptions{})
				require.ErrorIs(t, err, api.down)
				clock.Step(time.Minute)
			}
			api.down = nil

			assert.Equal(t, c.want, resumes(t, source))
		})
	}
}

func TestListingAgainAsksForNoVersionThatARestoreMayHaveUndone(t *testing.T) {
	api := &server{}
	source := AfterInterruption(api.source(), testingclock.NewFakeClock(time.Now()))
	for _, version := range []string{"0", "900"} {
		_, err := source.ListWithContext(t.Context(), metav1.ListOptions{ResourceVersion: version})
		require.NoError(t, err)
	}
	assert.Equal(t, []string{"", ""}, api.versions)
}

func TestAnInformerNeedsNoBookmarkToSync(t *testing.T) {
	informer := cache.NewSharedIndexInformer(AfterInterruption(&cache.ListWatch{
		ListWithContextFunc: func(context.Context, metav1.ListOptions) (runtime.Object, error) {
			return &corev1.SecretList{Items: []corev1.Secret{{ObjectMeta: metav1.ObjectMeta{Name: "listed"}}}}, nil
		},
		WatchFuncWithContext: func(_ context.Context, options metav1.ListOptions) (watch.Interface, error) {
			assert.Nil(t, options.SendInitialEvents)
			return watch.NewRaceFreeFake(), nil
		},
	}, testingclock.NewFakeClock(time.Now())), &corev1.Secret{}, 0, nil)
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()

	go informer.RunWithContext(ctx)

	require.True(t, cache.WaitFor(ctx, "", informer.HasSyncedChecker()))
	assert.Equal(t, []string{"listed"}, informer.GetStore().ListKeys())
}

func TestAListingIsAlwaysPagedAndNeverPassesForCompleteWhenItExpires(t *testing.T) {
	source := AfterInterruption(&cache.ListWatch{ListWithContextFunc: func(_ context.Context, options metav1.ListOptions) (runtime.Object, error) {
		assert.EqualValues(t, pageSize, options.Limit)
		if options.Continue != "" {
			return nil, apierrors.NewResourceExpired("too old")
		}
		return &corev1.SecretList{ListMeta: metav1.ListMeta{Continue: "more"}}, nil
	}}, testingclock.NewFakeClock(time.Now()))
	pages := pager.New(source.ListWithContext)
	pages.PageSize = 0 // An informer lists again with no limit.

	_, _, err := pages.List(t.Context(), metav1.ListOptions{ResourceVersion: "900"})

	require.ErrorContains(t, err, "too old")
}
