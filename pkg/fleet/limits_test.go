package fleet

import (
	"bytes"
	"context"
	"encoding/binary"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	toolscache "k8s.io/client-go/tools/cache"
)

// cannedResponse answers every request with the same body.
type cannedResponse struct {
	contentType string
	body        []byte
}

func (c cannedResponse) RoundTrip(*http.Request) (*http.Response, error) {
	return &http.Response{StatusCode: http.StatusOK, Header: http.Header{"Content-Type": {c.contentType}}, Body: io.NopCloser(bytes.NewReader(c.body))}, nil
}

func (c cannedResponse) read(t *testing.T, url string, reading *memoryLimit) (io.Closer, error) {
	t.Helper()
	resp, err := responseLimiter{c, reading}.RoundTrip(httptest.NewRequestWithContext(t.Context(), http.MethodGet, url, nil))
	require.NoError(t, err)
	_, err = io.Copy(io.Discard, resp.Body)
	return resp.Body, err
}

func mebibytes(n int64) *memoryLimit { return newMemoryLimit("it", n*mebibyte, func(error) {}) }

func protobufFrame(size uint32) []byte {
	return append(binary.BigEndian.AppendUint32(nil, size), make([]byte, size)...)
}

func TestAWatchMayLastForEverButNoneOfItsEventsMay(t *testing.T) {
	const protobuf = runtime.ContentTypeProtobuf + ";stream=watch"
	jsonEvent := []byte(`{"object":{"a":["}\"{\\","` + strings.Repeat("x", 100_000) + `"]}}` + "\n")
	for name, c := range map[string]struct {
		cannedResponse
		tooLarge bool
	}{
		"many in JSON":         {cannedResponse{runtime.ContentTypeJSON, bytes.Repeat(jsonEvent, 120)}, false},
		"many in protobuf":     {cannedResponse{protobuf, bytes.Repeat(slices.Concat(protobufFrame(100_000), protobufFrame(0)), 120)}, false},
		"one over many lines":  {cannedResponse{runtime.ContentTypeJSON, append([]byte(`{"object":[`), bytes.Repeat([]byte("{},\n"), maxEventBytes/4)...)}, true},
		"one of braces quoted": {cannedResponse{runtime.ContentTypeJSON, append([]byte(`{"type":"`), bytes.Repeat([]byte(`\"}{`), maxEventBytes/4)...)}, true},
		"one in protobuf":      {cannedResponse{protobuf, protobufFrame(maxEventBytes + mebibyte)}, true},
	} {
		t.Run(name, func(t *testing.T) {
			_, err := c.read(t, "/api/v1/services?watch=true", mebibytes(10))
			if c.tooLarge {
				require.EqualError(t, err, "one watch event passed the limit of 8 MiB")
			} else {
				require.NoError(t, err)
			}
		})
	}
}

func TestRepliesShareOneLimitUntilTheyAreClosed(t *testing.T) {
	var endedWith error
	reading, reply := newMemoryLimit("replies", 3*mebibyte, func(err error) { endedWith = err }), cannedResponse{body: make([]byte, 2*mebibyte)}
	first, err := reply.read(t, "/api", reading)
	require.NoError(t, err)
	require.NoError(t, first.Close())
	_, err = reply.read(t, "/api", reading)
	require.NoError(t, err)
	require.NoError(t, endedWith)

	_, err = reply.read(t, "/api", reading)

	require.EqualError(t, err, "replies passed the limit of 3 MiB")
	assert.Equal(t, err, endedWith)
}

func secretOfOneMebibyte(name string) *corev1.Secret {
	return &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: name}, Data: map[string][]byte{"key": make([]byte, mebibyte)}}
}

func TestEachPageOfAListingCountsUntilTheNextListing(t *testing.T) {
	meter := newCacheMeter(&toolscache.ListWatch{ListWithContextFunc: func(context.Context, metav1.ListOptions) (runtime.Object, error) {
		return &corev1.SecretList{Items: []corev1.Secret{*secretOfOneMebibyte("same")}}, nil
	}}, mebibytes(3), mebibytes(6))
	for _, token := range []string{"", "next", "", "next"} {
		_, err := meter.list(t.Context(), metav1.ListOptions{Continue: token})
		require.NoError(t, err)
	}
	_, err := meter.list(t.Context(), metav1.ListOptions{Continue: "next"})
	require.EqualError(t, err, "it passed the limit of 3 MiB")
}

func TestAWatchedObjectCountsOnceAndUntilItIsDeleted(t *testing.T) {
	source, cached := watch.NewRaceFreeFake(), mebibytes(3)
	meter := newCacheMeter(&toolscache.ListWatch{
		WatchFuncWithContext: func(context.Context, metav1.ListOptions) (watch.Interface, error) { return source, nil },
	}, cached, mebibytes(6))
	events, err := meter.watch(t.Context(), metav1.ListOptions{})
	require.NoError(t, err)
	defer events.Stop()
	mebibytesAfter := func(kind watch.EventType, name string) int64 {
		source.Action(kind, secretOfOneMebibyte(name))
		<-events.ResultChan()
		return cached.used.Load() / mebibyte
	}

	assert.EqualValues(t, 1, mebibytesAfter(watch.Added, "a"))
	assert.EqualValues(t, 1, mebibytesAfter(watch.Modified, "a"))
	assert.EqualValues(t, 2, mebibytesAfter(watch.Added, "b"))
	assert.EqualValues(t, 1, mebibytesAfter(watch.Deleted, "a"))
	meter.reset()
	assert.Zero(t, cached.used.Load())
}

func TestTheOldObjectsCountUntilANewListingIsComplete(t *testing.T) {
	held, next := mebibytes(3), ""
	cached := held.child("the cache", 2*mebibyte)
	source := &toolscache.ListWatch{
		ListWithContextFunc: func(context.Context, metav1.ListOptions) (runtime.Object, error) {
			return &corev1.SecretList{ListMeta: metav1.ListMeta{Continue: next}, Items: []corev1.Secret{*secretOfOneMebibyte("a")}}, nil
		},
	}
	meter := newCacheMeter(source, cached, held)
	mebibytesAfterPage := func(token string) int64 {
		next = token
		_, err := meter.list(t.Context(), metav1.ListOptions{})
		require.NoError(t, err)
		return held.used.Load() / mebibyte
	}
	assert.EqualValues(t, 1, mebibytesAfterPage(""))
	assert.EqualValues(t, 2, mebibytesAfterPage("more"))
	assert.EqualValues(t, 2, mebibytesAfterPage("more"), "an abandoned listing is forgotten")
	assert.EqualValues(t, 1, mebibytesAfterPage(""))

	mebibytesAfterPage("")
	mebibytesAfterPage("more")
	require.EqualError(t, held.child("replies", 2*mebibyte).add(mebibyte), "it passed the limit of 3 MiB")
}

func TestAnObjectIsMeasuredAsItIsInMemory(t *testing.T) {
	assert.Greater(t, memorySize(&corev1.Pod{Spec: corev1.PodSpec{Containers: make([]corev1.Container, 1000)}}), int64(300_000))
}

func TestWhatAReconcilerCachesCountsUntilItIsReleased(t *testing.T) {
	cached := mebibytes(3)
	release := CountAsCached(context.WithValue(t.Context(), cacheLimitKey{}, cached), secretOfOneMebibyte("a"))
	assert.Greater(t, cached.used.Load(), int64(mebibyte))
	release()
	assert.Zero(t, cached.used.Load())
}
