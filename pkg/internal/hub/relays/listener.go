// Package relays is the hub's end of the protocol in package relay. Every replica has a Listener.
//
//	socket.go, strangers.go   accept TCP connections, and bound what one costs before it has proved a key
//	admit.go                  decides who a caller is, and stores a key that is new
//	guard.go                  holds a relay that has been admitted to the protocol, and to a budget
//	directory.go              knows each cluster's key, and the sessions that have landed on this replica
//	route.go, peers.go        find a cluster's relay, here or on another replica
//	verify.go                 tries a new pod before that pod counts as ready
//	supervise.go              is the owner's part: the MemberCluster's status, and the relay's image
//
// The listener grants nothing. Who may write for a cluster is still decided by its Lease, whichever replica the bytes pass through.
package relays

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	stdlog "log"
	"maps"
	"net"
	"net/http"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/rest"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/warren-operator/warren/pkg/apis/warren/v1alpha1"
	"github.com/warren-operator/warren/pkg/fleet"
	"github.com/warren-operator/warren/pkg/internal/hub/rollout"
	"github.com/warren-operator/warren/pkg/internal/relay"
	"github.com/warren-operator/warren/pkg/internal/sharding/shard"
	"github.com/warren-operator/warren/pkg/internal/telemetry"
	"github.com/warren-operator/warren/pkg/internal/wake"
	"github.com/warren-operator/warren/pkg/internal/workload"
)

const (
	// drainTimeout is how long a replica that has handed its clusters over waits for its relays to move to others.
	drainTimeout = 5 * time.Second
	// cutOffAfter is how long a replica may be unable to renew its heartbeat before it sends its relays to the others.
	cutOffAfter = 3 * time.Second
	// leavePace spreads the relays' handshakes out, so that they do not hold up reconciles on the other replicas.
	leavePace = 10 * time.Millisecond
	tick      = 250 * time.Millisecond
)

// Options configure a Listener.
type Options struct {
	BindAddress string
	// AdvertisedHost is where the other replicas reach this one. If it is empty, and BindAddress has
	// no host, it is this machine's address on the way to Hub.
	AdvertisedHost string
	Hub            *rest.Config
	Namespace      string
	// Pods are the fleet's settings for relays.
	Pods  workload.Defaults
	Clock clock.Clock
}

// Listener takes the sessions of relays, and gives a replica a way to every cluster that dials out.
type Listener struct {
	Options

	socket *socket
	server *http.Server
	// address is the advertised one.
	address string
	// ctx ends when the Listener closes.
	ctx  context.Context
	stop context.CancelFunc

	// secrets writes to the hub with no gate, since a relay may join at any replica.
	secrets   client.Client
	authority atomic.Pointer[authority]
	directory directory
	peers     peers
	// accepting is false while relays had better land on another replica.
	accepting atomic.Bool
}

// Listen opens the port. Nothing is served before the replica of AddTo runs.
func Listen(ctx context.Context, options Options) (*Listener, error) {
	tcp, err := new(net.ListenConfig).Listen(ctx, "tcp", options.BindAddress)
	if err != nil {
		return nil, err
	}
	l := &Listener{Options: options}
	l.ctx, l.stop = context.WithCancel(context.WithoutCancel(ctx))
	l.address, err = advertisedAddress(ctx, tcp.Addr().(*net.TCPAddr), options)
	if err == nil {
		l.socket, err = newSocket(l.ctx, tcp)
	}
	if err != nil {
		l.stop()
		return nil, errors.Join(err, tcp.Close())
	}
	l.server = &http.Server{
		Handler:           l.routes(),
		ConnContext:       withConn,
		ReadHeaderTimeout: relay.HandshakeTimeout / 2,
		MaxHeaderBytes:    8 << 10,
		ErrorLog:          stdlog.New(io.Discard, "", 0), // Strangers must not be able to fill the log.
	}
	l.server.SetKeepAlivesEnabled(false)
	return l, nil
}

func advertisedAddress(ctx context.Context, bound *net.TCPAddr, options Options) (string, error) {
	switch {
	case options.AdvertisedHost != "":
		return net.JoinHostPort(options.AdvertisedHost, strconv.Itoa(bound.Port)), nil
	case !bound.IP.IsUnspecified():
		return bound.String(), nil
	}
	hub, _, err := rest.DefaultServerUrlFor(options.Hub)
	if err != nil {
		return "", err
	}
	// Connecting a UDP socket chooses a route, and sends nothing.
	route, err := new(net.Dialer).DialContext(ctx, "udp", net.JoinHostPort(hub.Hostname(), "443"))
	if err != nil {
		return "", errors.Join(err, errors.New("this replica cannot tell its own address; pass --relay-advertise-address"))
	}
	defer route.Close()
	return (&net.TCPAddr{IP: route.LocalAddr().(*net.UDPAddr).IP, Port: bound.Port}).String(), nil
}

// Annotations returns what the replica's heartbeat must say of the Listener.
func (l *Listener) Annotations() map[string]string {
	pods := l.Pods
	pods.Pods = maps.Clone(pods.Pods)
	maps.DeleteFunc(pods.Pods, func(key v1alpha1.Workload, _ v1alpha1.PodSettings) bool { return key != v1alpha1.WorkloadAll })
	encoded, _ := json.Marshal(relay.Listener{Address: l.address, Pods: pods}) //nolint:errchkjson // The settings were read from JSON.
	return map[string]string{relay.ListenerAnnotation: string(encoded)}
}

// AddTo has the Listener serve while a replica runs. When ctx ends, it asks its relays to move to the other replicas.
func (l *Listener) AddTo(ctx context.Context, replica *fleet.Fleet, rollouts rollout.Rollouts) error {
	local := replica.Manager().GetLocalManager()
	var err error
	if l.secrets, err = client.New(local.GetConfig(), client.Options{Scheme: local.GetScheme(), Mapper: local.GetRESTMapper(), HTTPClient: local.GetHTTPClient()}); err != nil {
		return err
	}
	if err := l.loadAuthority(ctx); err != nil {
		return err
	}
	heartbeats, err := replica.NewHubCache(l.Namespace, labels.SelectorFromSet(shard.Heartbeats()))
	if err != nil {
		return err
	}
	if _, err := heartbeats.GetInformer(ctx, &coordinationv1.Lease{}, cache.BlockUntilSynced(false)); err != nil {
		return err
	}
	l.peers.list = func(ctx context.Context) []shard.Replica {
		leases := &coordinationv1.LeaseList{}
		_ = heartbeats.List(ctx, leases, client.UnsafeDisableDeepCopy) // With no list there are no peers to ask.
		return shard.Replicas(leases.Items)
	}
	owner := &supervisor{listener: l, replica: replica, members: local.GetClient(), rollouts: rollouts}
	return local.Add(manager.RunnableFunc(func(running context.Context) error {
		return l.run(running, ctx, local.GetCache(), owner)
	}))
}

// run serves until ctx ends. The caller's context ends earlier, when the replica begins to hand its clusters over.
func (l *Listener) run(ctx, caller context.Context, hub cache.Cache, owner *supervisor) error {
	if err := l.watchSecrets(ctx, hub); err != nil || ctx.Err() != nil {
		return err
	}
	go l.keepAuthority(ctx, hub)
	defer context.AfterFunc(caller, l.shed)()
	defer telemetry.RelaySessions.Observe(l.directory.reportSessions)()

	serve := sync.OnceFunc(func() { go func() { _ = l.server.Serve(l.socket) }() })
	for lastAlive := l.Clock.Now(); ; {
		switch alive := owner.replica.Alive(); {
		case caller.Err() != nil:
			l.shed()
		case alive:
			lastAlive = l.Clock.Now()
			l.accepting.Store(true)
		case l.Clock.Since(lastAlive) > cutOffAfter:
			l.shed() // The others will stop asking this replica for its relays. If all replicas are cut off, the relays stay.
		}
		// Relays that call before the first heartbeat wait in the kernel's queue. A refusal would cost each a handshake and a longer delay.
		if l.accepting.Load() || l.Clock.Since(lastAlive) > cutOffAfter {
			serve()
		}
		owner.startOwned(ctx)
		if !wake.Sleep(ctx, l.Clock, tick) {
			return nil
		}
	}
}

// shed asks each relay to open a session elsewhere. Its session here serves until it has.
func (l *Listener) shed() {
	l.accepting.Store(false)
	sessions := l.directory.allSessions()
	for i, s := range sessions {
		s.askToLeave(l.ctx, leaveDelay(i, len(sessions)))
	}
}

// leaveDelay returns when to ask the i-th of some sessions to leave. However many there are, the last has time to move before Close ends it.
func leaveDelay(i, sessions int) time.Duration {
	return time.Duration(i) * min(leavePace, drainTimeout/2/time.Duration(sessions))
}

// Close waits a moment for the relays to move, so that other replicas' connections through this one are not cut, and ends all sessions.
func (l *Listener) Close() {
	l.shed()
	_ = wait.PollUntilContextTimeout(l.ctx, 20*time.Millisecond, drainTimeout, true, func(ctx context.Context) (bool, error) {
		return len(l.directory.allSessions()) == 0 || len(l.peers.addresses(ctx, l.address, true)) == 0, nil
	})
	l.stop()
	_ = l.server.Close()
	_ = l.socket.Close() // The server knows the socket only if it has started.
}
