package tunnelroute

import (
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/multicluster-runtime/pkg/multicluster"

	"github.com/warren-operator/warren/pkg/apis/cloudflare/v1alpha1"
	"github.com/warren-operator/warren/pkg/internal/reconcile"
)

// Outcome is what a tunnel's last sync did about one version of a binding.
type Outcome struct {
	uid        types.UID
	generation int64

	// Routes has one for each subject of a binding that stays.
	Routes []Route
	// Kept are the hostnames that it was served under and still is, because a mistake froze them.
	Kept []string
	// Err is why a binding that is being deleted is still served.
	Err error
}

// board carries outcomes from tunnels' reconciles to bindings'.
type board struct {
	bindings reconcile.Topics[bindingKey]
	tunnels  reconcile.Topics[tunnelKey]

	mu    sync.Mutex
	posts map[tunnelKey]post
}

type tunnelKey struct {
	cluster string
	Ref
}

type bindingKey struct {
	cluster string
	types.NamespacedName
}

type post struct {
	// since tells this replica's present work on the cluster from earlier work.
	since    time.Time
	outcomes map[types.NamespacedName]Outcome
	// err is why the last sync failed as a whole.
	err error
}

// Outcome returns what a tunnel did about a binding as it is now, and wakes the
// binding when that changes. If nothing yet, err may say what is in the way.
func (b *board) Outcome(scope *reconcile.Scope, tunnel Ref, binding *v1alpha1.TunnelBinding) (_ Outcome, found bool, err error) {
	key := client.ObjectKeyFromObject(binding)
	b.bindings.Follow(scope, bindingKey{scope.Member.Name, key})
	b.tunnels.Follow(scope, tunnelKey{scope.Member.Name, tunnel})
	last := b.get(scope, tunnel)
	outcome := last.outcomes[key]
	if outcome.uid == binding.UID && outcome.generation == binding.Generation {
		return outcome, true, nil
	}
	return Outcome{}, false, last.err
}

// Fail tells the bindings that a tunnel has yet to deal with why it cannot.
func (b *board) Fail(scope *reconcile.Scope, tunnel Ref, err error) {
	if !reconcile.Inconclusive(err) {
		b.put(scope, tunnel, b.get(scope, tunnel).outcomes, err)
	}
}

func (b *board) withdrawPost(scope *reconcile.Scope, tunnel Ref) {
	key := tunnelKey{scope.Member.Name, tunnel}
	b.mu.Lock()
	_, posted := b.posts[key]
	delete(b.posts, key)
	b.mu.Unlock()
	if posted || scope.Object().GetUID() != "" {
		b.tunnels.Announce(key)
	}
}

func (b *board) forgetCluster(cluster multicluster.ClusterName, kind string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	maps.DeleteFunc(b.posts, func(key tunnelKey, _ post) bool { return key.cluster == cluster.String() && key.Kind() == kind })
}

func (b *board) get(scope *reconcile.Scope, tunnel Ref) post {
	b.mu.Lock()
	defer b.mu.Unlock()
	if last := b.posts[tunnelKey{scope.Member.Name, tunnel}]; last.since.Equal(scope.Member.Since) {
		return last
	}
	return post{}
}

func (b *board) put(scope *reconcile.Scope, tunnel Ref, outcomes map[types.NamespacedName]Outcome, err error) {
	key, last := tunnelKey{scope.Member.Name, tunnel}, b.get(scope, tunnel)
	b.mu.Lock()
	b.posts[key] = post{since: scope.Member.Since, outcomes: outcomes, err: err}
	b.mu.Unlock()
	for binding, outcome := range outcomes {
		if was := last.outcomes[binding]; outcome.uid != was.uid || outcome.generation != was.generation {
			b.bindings.Credit(scope, bindingKey{scope.Member.Name, binding})
		}
	}
	if last.since.IsZero() || fmt.Sprint(err) != fmt.Sprint(last.err) {
		b.tunnels.Announce(key)
		return
	}
	for binding, outcome := range outcomes {
		if !outcome.equal(last.outcomes[binding]) {
			b.bindings.Announce(bindingKey{scope.Member.Name, binding})
		}
	}
}

func (o Outcome) equal(other Outcome) bool {
	return o.uid == other.uid && o.generation == other.generation && slices.Equal(o.Kept, other.Kept) && fmt.Sprint(o.Err) == fmt.Sprint(other.Err) &&
		slices.EqualFunc(o.Routes, other.Routes, func(a, b Route) bool {
			return a.RouteStatus == b.RouteStatus && a.Target == b.Target && fmt.Sprint(a.Err) == fmt.Sprint(b.Err)
		})
}
