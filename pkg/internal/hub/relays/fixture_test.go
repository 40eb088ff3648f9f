package relays

import (
	"context"
	"testing"
	"time"

	"github.com/hashicorp/yamux"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"

	"github.com/warren-operator/warren/pkg/apis/warren/v1alpha1"
	"github.com/warren-operator/warren/pkg/internal/relay"
)

// patience only bounds a failure.
const patience = time.Minute

// fixture is one Listener on loopback. Its directory follows each write to a Secret, as the informer would have it.
type fixture struct {
	*Listener

	t *testing.T
}

func newFixture(t *testing.T) fixture {
	t.Helper()
	l, err := Listen(t.Context(), Options{BindAddress: "127.0.0.1:0", Namespace: "hub", Clock: clock.RealClock{}})
	require.NoError(t, err)
	t.Cleanup(l.Close)
	l.secrets = fake.NewClientBuilder().WithInterceptorFuncs(interceptor.Funcs{
		Update: func(ctx context.Context, c client.WithWatch, object client.Object, _ ...client.UpdateOption) error {
			err := c.Update(ctx, object)
			if err == nil {
				l.directory.put(l.ctx, object.(*corev1.Secret).DeepCopy())
			}
			return err
		},
	}).Build()
	require.NoError(t, l.loadAuthority(t.Context()))
	l.accepting.Store(true)
	go func() { _ = l.server.Serve(l.socket) }()
	return fixture{l, t}
}

func (f fixture) invite(cluster string) relay.JoinToken {
	f.t.Helper()
	token := relay.NewJoinToken(f.address, cluster, f.authority.Load().key)
	secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: f.Namespace, Name: cluster, Labels: map[string]string{v1alpha1.KubeconfigLabel: "true"}}}
	require.NoError(f.t, relay.Record{JoinDigest: relay.Digest(token.Secret), JoinExpires: time.Now().Add(time.Hour)}.WriteTo(secret))
	require.NoError(f.t, f.secrets.Create(f.t.Context(), secret))
	f.directory.put(f.ctx, secret)
	return token
}

func helloFor(token relay.JoinToken) relay.Hello {
	return relay.Hello{Cluster: token.Cluster, JoinSecret: token.Secret, APIServer: relay.APIServer{Address: "api.invalid:443"}, Verified: true}
}

func (f fixture) connect(key relay.Key, hello relay.Hello) (*yamux.Session, error) {
	session, err := relay.Dialer{Address: f.address, Key: key, Authority: relay.Digest(f.authority.Load().key.Public())}.Connect(f.t.Context(), hello)
	if err == nil {
		f.t.Cleanup(func() { _ = session.Close() })
	}
	return session, err
}

// join connects a relay that answers every request with its cluster's name.
func (f fixture) join(cluster string) (relay.Key, *yamux.Session) {
	f.t.Helper()
	key := relay.NewKey()
	session, err := f.connect(key, helloFor(f.invite(cluster)))
	require.NoError(f.t, err)
	go answerAll(session, relay.Reply{Namespace: cluster})
	return key, session
}

func answerAll(session *yamux.Session, reply relay.Reply) {
	for {
		stream, err := session.AcceptStream()
		if err != nil {
			return
		}
		if _, err := relay.ReceiveRequest(stream); err == nil {
			_ = relay.Send(stream, reply)
		}
		_ = stream.Close()
	}
}

func (f fixture) expectServed(cluster string) {
	f.t.Helper()
	reply, err := f.routeTo(cluster).Call(f.t.Context(), relay.OpStatus)
	require.NoError(f.t, err)
	require.Equal(f.t, cluster, reply.Namespace)
}

func (f fixture) awaitClosed(session *yamux.Session) {
	f.t.Helper()
	select {
	case <-session.CloseChan():
	case <-time.After(patience):
		require.Fail(f.t, "the session is still open")
	}
}
