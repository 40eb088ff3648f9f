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

	"github.com/warren-operator/warren/pkg/internal/memlimit"
)

// cannedResponse answers every request with the same body.
type cannedResponse struct {
	contentType string
	body        []byte
}

func (c cannedResponse) RoundTrip(*http.Request) (*http.Response, error) {
	return &http.Response{StatusCode: http.StatusOK, Header: http.Header{"Content-Type": {c.contentType}}, Body: io.NopCloser(bytes.NewReader(c.body))}, nil
}

func (c cannedResponse) read(t *testing.T, url string, reading *memlimit.Limit) (io.Closer, error) {
	t.Helper()
	resp, err := limitResponses(c, reading).RoundTrip(httptest.NewRequestWithContext(t.Context(), http.MethodGet, url, nil))
	require.NoError(t, err)
	_, err = io.Copy(io.Discard, resp.Body)
	return resp.Body, err
}

func mebibytes(n int64) *memlimit.Limit { return memlimit.New("it", n*memlimit.MiB, func(error) {}) }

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
		"one in protobuf":      {cannedResponse{protobuf, protobufFrame(maxEventBytes + memlimit.MiB)}, true},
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
	reading, reply := memlimit.New("replies", 3*memlimit.MiB, func(err error) { endedWith = err }), cannedResponse{body: make([]byte, 2*memlimit.MiB)}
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
	return &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: name}, Data: map[string][]byte{"key": make([]byte, memlimit.MiB)}}
}

func TestAnObjectIsMeasuredAsItIsInMemory(t *testing.T) {
	assert.Greater(t, memlimit.SizeOf(&corev1.Pod{Spec: corev1.PodSpec{Containers: make([]corev1.Container, 1000)}}), int64(300_000))
}

func TestWhatAReconcilerCachesCountsUntilItIsReleased(t *testing.T) {
	cached := mebibytes(3)
	release := CountAsCached(context.WithValue(t.Context(), cacheLimitKey{}, cached), secretOfOneMebibyte("a"))
	assert.Greater(t, cached.Used(), int64(memlimit.MiB))
	release()
	assert.Zero(t, cached.Used())
}
