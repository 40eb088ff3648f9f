package relays

import (
	"context"
	"crypto/ed25519"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/yamux"
	corev1 "k8s.io/api/core/v1"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/cache"

	"github.com/warren-operator/warren/pkg/apis/warren/v1alpha1"
	"github.com/warren-operator/warren/pkg/internal/relay"
	"github.com/warren-operator/warren/pkg/internal/telemetry"
)

const (
	// maxSessions is how many sessions one cluster may have on a replica: those of three pods in a rollout, each of which is reconnecting.
	maxSessions = 6
	// formerKeyGrace is how long a session outlasts its key, so that the relay's other pod can move its connections.
	formerKeyGrace = 5 * time.Second
)

// session is that of one relay pod.
type session struct {
	*yamux.Session

	key ed25519.PublicKey
	// end closes the TCP connection, and never blocks.
	end      func()
	verified atomic.Bool
	leaving  sync.Once
}

func (s *session) route(ctx context.Context, request relay.Request) (relay.Answer, error) {
	return relay.Ask(ctx, s.Session, request)
}

// askToLeave asks the relay to open another session, after a delay. Only the first call counts.
func (s *session) askToLeave(ctx context.Context, delay time.Duration) {
	s.leaving.Do(func() {
		// A relay that does not answer is gone already.
		time.AfterFunc(delay, func() { _, _ = relay.Route(s.route).Call(ctx, relay.OpReconnect) })
	})
}

// registration is a cluster's Secret as the cache last showed it.
type registration struct {
	secret *corev1.Secret
	record relay.Record
	budget budget
	// outdated is closed when the Secret changes.
	outdated chan struct{}
}

// isActive reports whether the fleet reaches the cluster through its relay.
func (r registration) isActive() bool {
	return r.record.Joined() && r.secret.Labels[v1alpha1.KubeconfigLabel] == "true"
}

// directory has every cluster that dials out, whichever replica owns it, and their sessions on this replica.
type directory struct {
	mu       sync.Mutex
	clusters map[string]registration
	// sessions are in the order of arrival. All have their cluster's current key.
	sessions map[string][]*session
}

func (l *Listener) watchSecrets(ctx context.Context, hub cache.Cache) error {
	informer, err := hub.GetInformer(ctx, &corev1.Secret{}, cache.BlockUntilSynced(false))
	if err != nil {
		return err
	}
	put := func(object any) {
		if secret, ok := object.(*corev1.Secret); ok {
			l.directory.put(l.ctx, secret)
		}
	}
	subscription, err := informer.AddEventHandler(toolscache.ResourceEventHandlerFuncs{
		AddFunc:    put,
		UpdateFunc: func(_, after any) { put(after) },
		DeleteFunc: func(object any) {
			if name, err := toolscache.DeletionHandlingObjectToName(object); err == nil {
				l.directory.remove(name.Name)
			}
		},
	})
	if err == nil {
		toolscache.WaitFor(ctx, "", subscription.HasSyncedChecker())
	}
	return err
}

// put takes a Secret's latest state. A Secret whose label is "false" still counts, because
// `warren cluster remove` sets that first, and then cleans up through the relay.
func (d *directory) put(ctx context.Context, secret *corev1.Secret) {
	record, found := relay.ReadRecord(secret)
	if !found || secret.Labels[v1alpha1.KubeconfigLabel] == "" {
		d.remove(secret.Name)
		return
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.clusters == nil {
		d.clusters, d.sessions = map[string]registration{}, map[string][]*session{}
	}
	next := registration{secret: secret, record: record, budget: newBudget(), outdated: make(chan struct{})}
	if last, known := d.clusters[secret.Name]; known {
		next.budget = last.budget
		close(last.outdated)
	}
	d.clusters[secret.Name] = next
	d.sessions[secret.Name] = slices.DeleteFunc(d.sessions[secret.Name], func(s *session) bool {
		switch {
		case s.key.Equal(record.Key):
			return false
		case record.Joined():
			s.askToLeave(ctx, 0)
			time.AfterFunc(formerKeyGrace, s.end)
		default:
			s.end()
		}
		return true
	})
}

func (d *directory) remove(name string) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if last, known := d.clusters[name]; known {
		close(last.outdated)
	}
	for _, s := range d.sessions[name] {
		s.end()
	}
	delete(d.clusters, name)
	delete(d.sessions, name)
}

func (d *directory) get(name string) (registration, bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	known, found := d.clusters[name]
	return known, found
}

// addSession reports false if the cluster has been removed, or has changed its key, since the session was admitted.
// Past the limit it closes the cluster's oldest session, which a broken link has most likely left behind.
func (d *directory) addSession(name string, s *session) bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	if !s.key.Equal(d.clusters[name].record.Key) {
		return false
	}
	if len(d.sessions[name]) == maxSessions {
		d.sessions[name][0].end()
		d.sessions[name] = slices.Delete(d.sessions[name], 0, 1)
	}
	d.sessions[name] = append(d.sessions[name], s)
	return true
}

func (d *directory) removeSession(name string, s *session) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if i := slices.Index(d.sessions[name], s); i >= 0 {
		d.sessions[name] = slices.Delete(d.sessions[name], i, i+1)
	}
}

// sessionsOf returns a cluster's sessions, newest first: those of pods that have been verified, and the others.
func (d *directory) sessionsOf(name string) (verified, unverified []*session) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, s := range slices.Backward(d.sessions[name]) {
		if s.verified.Load() {
			verified = append(verified, s)
		} else {
			unverified = append(unverified, s)
		}
	}
	return verified, unverified
}

func (d *directory) allSessions() []*session {
	d.mu.Lock()
	defer d.mu.Unlock()
	return slices.Concat(slices.Collect(maps.Values(d.sessions))...)
}

// active returns the names of the clusters that the fleet reaches through their relays.
func (d *directory) active() (names []string) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for name, known := range d.clusters {
		if known.isActive() {
			names = append(names, name)
		}
	}
	return names
}

func (d *directory) reportSessions(report telemetry.Report) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for name, sessions := range d.sessions {
		if len(sessions) > 0 {
			report(float64(len(sessions)), name)
		}
	}
}
