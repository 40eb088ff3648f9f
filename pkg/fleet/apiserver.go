package fleet

import (
	"context"
	"errors"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/rest"

	"github.com/warren-operator/warren/pkg/apis/warren/v1alpha1"
	"github.com/warren-operator/warren/pkg/internal/memlimit"
)

const (
	maxReconnectDelay = 10 * time.Second
	// delayAfterLimit follows a memory limit. It is longer, because each attempt fills memory up to the limit again.
	delayAfterLimit = time.Minute
	probeInterval   = 10 * time.Second
	// probeRetryDelay comes before a failed probe is repeated. A second failure closes the connection.
	probeRetryDelay = 500 * time.Millisecond
)

// apiServer is the API server that a registration points at, and how the attempts to reach it have gone.
type apiServer struct {
	config connectionConfig
	// restConfig is nil if there is nothing to connect to.
	restConfig *rest.Config
	// token is nil unless the kubeconfig has a ServiceAccount's.
	token    *accountToken
	throttle *throttle
	// ctx ends, and any connection with it, when the registration points elsewhere.
	ctx  context.Context
	stop context.CancelFunc

	// Only the worker's loop touches the fields below.
	conn    *connection
	failure *clusterFailure
	// generation is the MemberCluster's. An edit of the spec may be the cure for a failure.
	generation       int64
	dialing, probing job
	// stuckPlugin is closed when an exec plugin that outlasted its request returns.
	stuckPlugin <-chan struct{}
	// probeFailed is true if the last probe failed, and probeThrottled if it was answered with HTTP 429.
	probeFailed, probeThrottled bool
}

// configure points the worker at the registration's API server, and lets go of a connection that has broken.
func (w *clusterWorker) configure(ctx context.Context, entry registryEntry) {
	if config := connectionConfigOf(entry, w.fleet.options.TargetNamespaces); w.server == nil || !w.server.update(config, w.fleet.options.ParseKubeconfig) {
		if w.server != nil {
			w.server.stop()
		}
		w.server = newAPIServer(ctx, w.fleet, config)
	}
	s := w.server
	if s.conn != nil {
		if err := s.conn.brokenBy(); err != nil {
			s.onFailure(w.fleet.clock.Now(), err)
		}
	}
	if cluster := entry.memberCluster; cluster != nil && cluster.Generation != s.generation {
		s.generation = cluster.Generation
		s.dialing.reset()
	}
}

func newAPIServer(ctx context.Context, f *Fleet, config connectionConfig) *apiServer {
	s := &apiServer{config: config, failure: config.Invalid, throttle: &throttle{clock: f.clock}}
	s.ctx, s.stop = context.WithCancel(ctx)
	if config.Invalid != nil {
		return s
	}
	if restConfig, err := f.restConfigFor(config); err != nil {
		s.failure = stalled(v1alpha1.ReasonInvalidKubeconfig, err.Error())
	} else {
		s.restConfig = rest.CopyConfig(restConfig)
		s.token = newAccountToken(s.restConfig, config.Kubeconfig)
	}
	return s
}

// dial makes the next attempt to connect, if one is due.
func (w *clusterWorker) dial(s *apiServer) {
	first, stuckPlugin := s.failure == nil, s.stuckPlugin
	w.start(&s.dialing, func() func() {
		if stuckPlugin != nil {
			// Further attempts would only pile up behind the plugin.
			select {
			case <-s.ctx.Done():
			case <-stuckPlugin:
			}
		}
		conn, err := connect(s.ctx, w.fleet, s, first, w.wake)
		return func() {
			if err != nil {
				s.onFailure(w.fleet.clock.Now(), err)
				return
			}
			s.conn, s.failure = conn, nil
			s.onProbe(w.fleet.clock.Now(), nil)
		}
	})
}

// onFailure drops the connection, if there is one, and schedules the next attempt.
func (s *apiServer) onFailure(now time.Time, err error) {
	s.conn, s.stuckPlugin = nil, nil
	s.dialing.backOff(now, maxReconnectDelay)
	retryAfter, lasting := s.throttle.record(err)
	if retryAfter == 0 || lasting {
		s.failure = describeFailure(s.restConfig.Host, err)
	}
	if stuck, ok := errors.AsType[stuckPluginError](err); ok {
		s.stuckPlugin = stuck.returned
	}
	if _, tooLarge := errors.AsType[*memlimit.Error](err); tooLarge {
		retryAfter = delayAfterLimit
	}
	if at := now.Add(retryAfter); at.After(s.dialing.notBefore) {
		s.dialing.notBefore = at
	}
}

// probe checks at intervals that the cluster still answers, and at once when a watch has failed.
func (w *clusterWorker) probe(s *apiServer) {
	conn := s.conn
	if conn.requestFailed.Swap(false) && !s.probeFailed && !s.probeThrottled {
		s.probing.reset()
	}
	w.start(&s.probing, func() func() {
		id, err := conn.probe()
		return func() {
			failed := err != nil && !apierrors.IsTooManyRequests(err)
			switch {
			case conn.ctx.Err() != nil:
			case err == nil && id != conn.id:
				conn.close(errors.New("another cluster now answers there"))
			case failed && (s.probeFailed || apierrors.IsUnauthorized(err)):
				conn.close(err)
			case failed:
				// An overloaded server mixes other failures into its 429s, so those do not end a run of them.
				s.probeFailed, s.probing.notBefore = true, w.fleet.clock.Now().Add(probeRetryDelay)
			default:
				s.dialing.reset() // Only now, so that a connection that always breaks at once is not redialled at full speed.
				s.onProbe(w.fleet.clock.Now(), err)
			}
		}
	})
}

// onProbe takes a success or an HTTP 429. A cluster that answers 429 keeps its connection, and is reported once that has lasted.
func (s *apiServer) onProbe(now time.Time, throttled error) {
	delay, lasting := s.throttle.record(throttled)
	if throttled == nil {
		delay = wait.Jitter(probeInterval, 0.1)
	}
	if throttled == nil || lasting {
		s.failure = describeFailure(s.restConfig.Host, throttled)
	}
	s.probeFailed, s.probeThrottled, s.probing.notBefore = false, throttled != nil, now.Add(delay)
}
