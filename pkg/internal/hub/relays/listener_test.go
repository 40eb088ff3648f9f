package relays

import (
	"context"
	"fmt"
	"io"
	"net"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/hashicorp/yamux"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/time/rate"
	"k8s.io/client-go/util/cert"

	"github.com/warren-operator/warren/pkg/apis/warren/v1alpha1"
	"github.com/warren-operator/warren/pkg/internal/kubeconfig"
	"github.com/warren-operator/warren/pkg/internal/relay"
	"github.com/warren-operator/warren/pkg/internal/sharding/shard"
)

func TestOfManyCallersWithOneTokenOnlyOneJoins(t *testing.T) {
	f := newFixture(t)
	token := f.invite("east")
	var joined atomic.Int32
	var callers sync.WaitGroup
	for range 8 {
		callers.Go(func() {
			if _, err := f.connect(relay.NewKey(), helloFor(token)); err == nil {
				joined.Add(1)
			} else {
				assert.ErrorIs(t, err, relay.ErrUnknown)
			}
		})
	}
	callers.Wait()
	assert.EqualValues(t, 1, joined.Load())
}

func TestARelaySpeaksOnlyForItsOwnCluster(t *testing.T) {
	f := newFixture(t)
	key, _ := f.join("east")
	f.join("west")
	borrowed := helloFor(f.invite("north"))
	borrowed.Cluster = f.invite("south").Cluster

	for _, hello := range []relay.Hello{{Cluster: "west"}, {Cluster: "north"}, {Cluster: "nowhere"}, {}, borrowed} {
		_, err := f.connect(key, hello)
		require.ErrorIs(t, err, relay.ErrUnknown, hello.Cluster)
	}
	f.expectServed("west")
}

func TestARelaySendsItsTokenOnlyToTheHubThatMadeIt(t *testing.T) {
	f := newFixture(t)
	token := f.invite("east")
	_, err := relay.Dialer{Address: f.address, Key: relay.NewKey(), Authority: relay.Digest(relay.NewKey().Public())}.Connect(t.Context(), helloFor(token))
	require.ErrorIs(t, err, relay.ErrWrongHub)
	known, _ := f.directory.get("east")
	assert.False(t, known.record.Joined())
}

func TestAKeyCannotChangeWhichAPIServerIsTrusted(t *testing.T) {
	f := newFixture(t)
	key, _ := f.join("east")
	before, _ := f.directory.get("east")
	next := relay.NewKey()
	_, err := f.connect(next, relay.Hello{
		Cluster: "east", Endorsements: []relay.Endorsement{key.Endorse(next.Public())}, APIServer: relay.APIServer{Address: "other.invalid:443"}, Verified: true,
	})
	require.NoError(t, err)
	after, _ := f.directory.get("east")
	assert.Equal(t, next.Public(), after.record.Key)
	assert.Equal(t, before.secret.Data[v1alpha1.KubeconfigKey], after.secret.Data[v1alpha1.KubeconfigKey])
	assert.Len(t, f.directory.allSessions(), 1, "the former key's session takes no more requests")
	_, err = f.connect(key, relay.Hello{Cluster: "east"})
	require.ErrorIs(t, err, relay.ErrUnknown)
}

func TestARelayThatBreaksTheProtocolAloneIsCutOff(t *testing.T) {
	f := newFixture(t)
	f.join("witness")
	for name, misbehave := range map[string]func(*yamux.Session){
		"opens-a-stream": func(s *yamux.Session) { _, _ = s.OpenStream() },
		"floods-pings": func(s *yamux.Session) {
			for range 100 {
				_, _ = s.Ping()
			}
		},
	} {
		_, session := f.join(name)
		misbehave(session)
		f.awaitClosed(session)
		f.expectServed("witness")
	}
}

func TestRemovingAClusterClosesItsSessions(t *testing.T) {
	f := newFixture(t)
	_, deleted := f.join("deleted")
	f.directory.remove("deleted")
	f.awaitClosed(deleted)

	key, unlabelled := f.join("unlabelled")
	known, _ := f.directory.get("unlabelled")
	secret := known.secret.DeepCopy()
	secret.Labels = nil
	require.NoError(t, f.secrets.Update(t.Context(), secret))
	f.awaitClosed(unlabelled)
	_, err := f.connect(key, relay.Hello{Cluster: "unlabelled"})
	require.ErrorIs(t, err, relay.ErrUnknown)
}

func TestAClusterHasOnlySoManySessionsAndSilentOnesHideNoOther(t *testing.T) {
	f := newFixture(t)
	key, oldest := f.join("east")
	for i := range maxSessions {
		session, err := f.connect(key, relay.Hello{Cluster: "east", Verified: true})
		require.NoError(t, err)
		if i == maxSessions-2 {
			go answerAll(session, relay.Reply{Namespace: "east"})
		}
	}
	f.awaitClosed(oldest)
	assert.Len(t, f.directory.allSessions(), maxSessions)
	f.expectServed("east")
}

func TestAPodThatIsNotVerifiedIsAskedLast(t *testing.T) {
	f := newFixture(t)
	key, _ := f.join("east")
	broken, err := f.connect(key, relay.Hello{Cluster: "east"})
	require.NoError(t, err)
	go answerAll(broken, relay.Reply{Namespace: "broken"})
	f.expectServed("east")
}

func TestAReplicaThatIsStoppingTakesNoRelayButStillForwards(t *testing.T) {
	f := newFixture(t)
	key, _ := f.join("east")
	f.shed()
	_, err := f.connect(key, relay.Hello{Cluster: "east"})
	require.ErrorIs(t, err, relay.ErrNotHere)

	peer, err := f.connect(f.authority.Load().key, relay.Hello{})
	require.NoError(t, err)
	answer, err := relay.Ask(t.Context(), peer, relay.Request{Op: relay.OpStatus, Cluster: "east"})
	require.NoError(t, err)
	assert.Equal(t, "east", answer.Namespace)
}

// withPeer returns a second replica, which reaches relays through f.
func (f fixture) withPeer() fixture {
	peer := newFixture(f.t)
	peer.authority.Store(f.authority.Load())
	peer.peers.list = func(context.Context) []shard.Replica { return []shard.Replica{{Annotations: f.Annotations()}} }
	return peer
}

func TestAPodOnAnotherReplicaIsAskedOnce(t *testing.T) {
	for _, verified := range []bool{true, false} {
		f := newFixture(t)
		hello := helloFor(f.invite("east"))
		hello.Verified = verified
		session, err := f.connect(relay.NewKey(), hello)
		require.NoError(t, err)
		var asked atomic.Int32
		go func() {
			for {
				stream, err := session.AcceptStream()
				if err != nil {
					return
				}
				if request, _ := relay.ReceiveRequest(stream); request.Op == relay.OpStatus {
					asked.Add(1)
				}
				_ = relay.Send(stream, relay.Reply{Failure: "it is busy"})
				_ = stream.Close()
			}
		}()
		_, err = f.withPeer().routeTo("east").Call(t.Context(), relay.OpStatus)
		require.ErrorIs(t, err, relay.FailureError{Text: "it is busy"})
		assert.EqualValues(t, 1, asked.Load(), "verified: %v", verified)
	}
}

func TestEveryRelayIsAskedToLeaveInTimeHoweverManyThereAre(t *testing.T) {
	assert.Equal(t, leavePace, leaveDelay(1, 100))
	for _, sessions := range []int{1, 100, 1000, 20_000} {
		assert.LessOrEqual(t, leaveDelay(sessions-1, sessions), drainTimeout/2, sessions)
	}
}

func (f fixture) dial() net.Conn {
	f.t.Helper()
	conn, err := new(net.Dialer).DialContext(f.t.Context(), "tcp", f.address)
	require.NoError(f.t, err)
	f.t.Cleanup(func() { _ = conn.Close() })
	require.NoError(f.t, conn.SetDeadline(time.Now().Add(patience)))
	return conn
}

func TestAStrangerIsAnsweredAndHungUpOn(t *testing.T) {
	f := newFixture(t)
	for request, status := range map[string]string{
		"GET / HTTP/1.1\r\nHost: hub\r\n\r\n":                   "404",
		"GET /healthz HTTP/1.1\r\nHost: hub\r\n\r\n":            "200",
		"GET " + relay.Path + " HTTP/1.1\r\nHost: hub\r\n\r\n":  "426",
		"SSH-2.0-OpenSSH\r\n":                                   "400",
		"GET /" + strings.Repeat("a", 20<<10) + " HTTP/1.1\r\n": "431",
	} {
		conn := f.dial()
		_, err := io.WriteString(conn, request)
		require.NoError(t, err)
		reply, err := io.ReadAll(conn)
		require.NotErrorIs(t, err, os.ErrDeadlineExceeded)
		assert.Regexp(t, `^HTTP/1.1 `+status, string(reply))
	}
}

func TestIdleStrangersLockNoRelayOut(t *testing.T) {
	f := newFixture(t)
	for range maxStrangers + 50 {
		f.dial()
	}
	f.join("east")
	f.expectServed("east")
	f.socket.strangers.mu.Lock()
	defer f.socket.strangers.mu.Unlock()
	assert.LessOrEqual(t, len(f.socket.strangers.waiting), maxStrangers)
}

// endless is a connection from an address that always has more to read.
type endless struct {
	net.Conn

	from string
}

func (endless) Read(p []byte) (int, error) { return len(p), nil }

func (endless) SetReadDeadline(time.Time) error { return nil }

func (e endless) RemoteAddr() net.Addr { return &net.TCPAddr{IP: net.ParseIP(e.from), Port: 1} }

func newEndless(t *testing.T, from string) *meteredConn {
	t.Helper()
	conn := &meteredConn{Conn: endless{from: from}, admitted: func() {}}
	conn.ctx, conn.end = context.WithCancel(t.Context())
	return conn
}

func TestTheBusiestSourceGivesWay(t *testing.T) {
	var waiting strangers
	quiet, firstOfMany := newEndless(t, "192.0.2.1"), newEndless(t, "2001:db8::1")
	waiting.add(quiet)
	waiting.add(firstOfMany)
	for i := range 2 * maxStrangers {
		waiting.add(newEndless(t, fmt.Sprintf("2001:db8::%x", i)))
	}
	require.NoError(t, quiet.ctx.Err())
	require.Error(t, firstOfMany.ctx.Err())
	assert.Len(t, waiting.waiting, maxStrangers)
}

func TestBytesThatCarryNothingAreLimited(t *testing.T) {
	stranger := newEndless(t, "192.0.2.1")
	read, err := io.Copy(io.Discard, stranger)
	require.ErrorIs(t, err, errTooMuch)
	assert.LessOrEqual(t, read, int64(maxHandshakeBytes))

	// An allowance that never fills up again fails where a real one would wait.
	const allowed = 1 << 20
	admitted := newEndless(t, "192.0.2.1")
	admitted.admit(rate.NewLimiter(0, allowed))
	ctx, cancel := context.WithTimeout(admitted.ctx, patience)
	defer cancel()
	admitted.ctx = ctx
	read, err = io.Copy(io.Discard, admitted)
	require.Error(t, err)
	assert.EqualValues(t, maxHandshakeBytes+allowed, read)
}

func FuzzKubeconfigFor(f *testing.F) {
	authority, _, err := cert.GenerateSelfSignedCertKey("api.invalid", nil, nil)
	require.NoError(f, err)
	f.Add("10.96.0.1:443", "kubernetes.default", authority)
	f.Add("api.invalid:443", "x\nusers: [{name: a, user: {tokenFile: /etc/passwd}}]", []byte{})
	f.Add("api.invalid:443\n    proxy-url: http://other", "", []byte("-----BEGIN"))
	f.Fuzz(func(t *testing.T, address, serverName string, ca []byte) {
		data, err := kubeconfigFor("east", relay.APIServer{Address: address, ServerName: serverName, CA: ca})
		if err != nil {
			return
		}
		config, err := kubeconfig.Parse(data, kubeconfig.Policy{})
		require.NoError(t, err)
		assert.Regexp(t, `^https://[^/@\s]+$`, config.Host)
		assert.Equal(t, serverName, config.ServerName)
		assert.Empty(t, config.BearerToken)
	})
}

func TestAHandshakeThatIsCutAnywhereLeavesNothingBehind(t *testing.T) {
	f := newFixture(t)
	key, first := f.join("east")
	require.NoError(t, first.Close())
	link, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer link.Close()
	dialer := relay.Dialer{Address: link.Addr().String(), Key: key, Authority: relay.Digest(f.authority.Load().key.Public())}

	for passed, connected := int64(0), false; !connected; passed += 37 {
		hub := f.dial()
		go func() {
			defer hub.Close()
			if spoke, err := link.Accept(); err == nil {
				defer spoke.Close()
				go func() { _, _ = io.Copy(hub, spoke) }()
				_, _ = io.CopyN(spoke, hub, passed)
			}
		}()
		session, err := dialer.Connect(t.Context(), relay.Hello{Cluster: "east", Verified: true})
		if connected = err == nil; connected {
			require.NoError(t, session.Close())
			_ = hub.Close()
		}
	}
	require.Eventually(t, func() bool {
		f.socket.strangers.mu.Lock()
		defer f.socket.strangers.mu.Unlock()
		return len(f.socket.strangers.waiting)+len(f.directory.allSessions()) == 0
	}, patience, 10*time.Millisecond)
}
