package spoke

import (
	"context"
	"encoding/json"
	"encoding/pem"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"path"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-logr/logr/funcr"
	"github.com/hashicorp/yamux"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	clocktesting "k8s.io/utils/clock/testing"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/warren-operator/warren/pkg/internal/relay"
)

// fixture is a relay between stand-ins for its API server and for the hub.
type fixture struct {
	*Relay

	time *clocktesting.FakeClock
	// joinToken is what the Secret with the settings holds, and readings counts how often that was read.
	joinToken atomic.Pointer[string]
	readings  atomic.Int32
	// refusal is the hub's answer. While it is nil the hub admits the relay, and sends its end of the session to sessions.
	refusal  atomic.Pointer[relay.RefusalError]
	sessions chan *yamux.Session
}

func newFixture(t *testing.T) *fixture {
	t.Helper()
	f := &fixture{time: clocktesting.NewFakeClock(time.Now()), sessions: make(chan *yamux.Session, 1)}
	token := f.startHub(t)
	f.joinToken.Store(new(token.Encode()))
	own := readIdentity(&corev1.Secret{}).successor(token, f.time.Now())
	history, err := json.Marshal(own.history)
	require.NoError(t, err)

	api := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		secret := corev1.Secret{
			TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Secret"},
			Data:     map[string][]byte{privateKeyKey: own.key.PEM(), historyKey: history},
		}
		if path.Base(r.URL.Path) == relay.Name {
			f.readings.Add(1)
			secret.Data = map[string][]byte{relay.SettingJoinToken: []byte(*f.joinToken.Load()), relay.SettingServiceAccount: []byte("hub")}
		}
		w.Header().Set("Content-Type", "application/json")
		assert.NoError(t, json.NewEncoder(w).Encode(secret))
	}))
	t.Cleanup(api.Close)
	config := &rest.Config{Host: api.URL, QPS: -1}
	config.CAData = pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: api.Certificate().Raw})
	f.Relay, err = New(config, "relay", f.time)
	require.NoError(t, err)
	return f
}

func (f *fixture) startHub(t *testing.T) relay.JoinToken {
	t.Helper()
	authority := relay.NewKey()
	certificate, err := authority.Certificate()
	require.NoError(t, err)
	hub := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		caller, err := relay.Accept(w, r, certificate)
		if !assert.NoError(t, err) {
			return
		}
		if refusal := f.refusal.Load(); refusal != nil {
			assert.NoError(t, relay.Send(caller, relay.Welcome{Refusal: *refusal}))
			_ = caller.Close()
			return
		}
		assert.NoError(t, relay.Send(caller, relay.Welcome{}))
		session, err := relay.Serve(caller.Conn)
		assert.NoError(t, err)
		f.sessions <- session
	}))
	t.Cleanup(hub.Close)
	return relay.NewJoinToken(hub.Listener.Addr().String(), "east", authority)
}

func TestQuickRetriesReadTheSecretsAgainOnlyIfTheHubRefusesTheKey(t *testing.T) {
	f := newFixture(t)
	readingsIn := func(tries int, refusal relay.RefusalError) int32 {
		f.refusal.Store(&refusal)
		for range tries {
			require.ErrorIs(t, f.sync(t.Context()), refusal)
		}
		return f.readings.Swap(0)
	}
	assert.EqualValues(t, 1, readingsIn(5, relay.ErrNotHere))
	f.time.Step(maxRetryDelay)
	assert.EqualValues(t, 1, readingsIn(5, relay.ErrNotHere), "a new hub address is still noticed")
	assert.EqualValues(t, 4, readingsIn(5, relay.ErrUnknown), "the other pod may have renewed the key")
}

func TestSettingsThatAreDamagedLaterAreReportedOnceAndCutNothing(t *testing.T) {
	f := newFixture(t)
	var lines []string
	ctx := log.IntoContext(t.Context(), funcr.New(func(_, line string) { lines = append(lines, line) }, funcr.Options{}))
	require.NoError(t, f.sync(ctx))
	f.joinToken.Store(new((*f.joinToken.Load())[:40]))
	lines = nil
	for range 3 {
		require.NoError(t, f.sync(ctx))
	}
	assert.True(t, f.connected())
	require.Len(t, lines, 1)
	assert.Contains(t, lines[0], "cut short or damaged")
}

// When a route is slow the hub sends its request by another as well, and keeps whichever answer comes first.
func TestAConnectionThatWasRequestedTwiceStillMovesToTheNextSession(t *testing.T) {
	f := newFixture(t)
	f.apiServer.Address = startEcho(t)
	var current atomic.Pointer[yamux.Session]
	require.NoError(t, f.sync(t.Context()))
	first := <-f.sessions
	current.Store(first)
	moved := make(chan struct{})
	config := &rest.Config{}
	relay.Route(func(ctx context.Context, request relay.Request) (relay.Answer, error) {
		if request.Op == relay.OpResume {
			<-moved
		}
		answer, err := relay.Ask(ctx, current.Load(), request)
		if request.Op == relay.OpDial {
			if late, err := relay.Ask(ctx, current.Load(), request); assert.NoError(t, err) {
				_ = late.Stream.Close()
			}
		}
		return answer, err
	}).Configure(config, f.time)

	conn, err := config.Dial(t.Context(), "tcp", "")
	require.NoError(t, err)
	defer conn.Close()
	expectEcho := func(text string) {
		go func() { _, _ = io.WriteString(conn, text) }()
		echoed := make([]byte, len(text))
		_, err := io.ReadFull(conn, echoed)
		require.NoError(t, err)
		assert.Equal(t, text, string(echoed))
	}
	expectEcho("before")

	f.current.Load().askedToLeave.Store(true)
	require.NoError(t, f.sync(t.Context()))
	current.Store(<-f.sessions)
	close(moved)
	<-first.CloseChan()
	expectEcho("after")
}

func startEcho(t *testing.T) (address string) {
	t.Helper()
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	require.NoError(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	go func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			go func() {
				defer conn.Close()
				_, _ = io.Copy(conn, conn)
			}()
		}
	}()
	return listener.Addr().String()
}
