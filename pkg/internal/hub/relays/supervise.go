package relays

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/multicluster-runtime/pkg/multicluster"

	"github.com/warren-operator/warren/pkg/apis/warren/v1alpha1"
	"github.com/warren-operator/warren/pkg/fleet"
	"github.com/warren-operator/warren/pkg/internal/conditions"
	"github.com/warren-operator/warren/pkg/internal/hub/rollout"
	"github.com/warren-operator/warren/pkg/internal/relay"
	"github.com/warren-operator/warren/pkg/internal/telemetry"
	"github.com/warren-operator/warren/pkg/internal/wake"
)

const (
	// An owner asks a cluster's relay for a sign of life every calmPeriod, and every busyPeriod while something is under way.
	calmPeriod = 10 * time.Second
	busyPeriod = 2 * time.Second
	// silentAfter is how long a relay may fail to answer before it counts as disconnected.
	silentAfter = 3 * time.Second
	// refreshPeriod is how often LastSeen is written, and the relay's Deployment read, while nothing changes.
	refreshPeriod = 10 * time.Minute
	checkTimeout  = 20 * time.Second
)

// supervisor runs a goroutine for each cluster that dials out and that this replica owns.
// It is no controller, because waiting for relays that are gone would take up a controller's workers.
type supervisor struct {
	listener *Listener
	replica  *fleet.Fleet
	members  client.Reader
	rollouts rollout.Rollouts

	// running has the names of the clusters that have their goroutine.
	running sync.Map
}

func (s *supervisor) startOwned(ctx context.Context) {
	for _, name := range s.listener.directory.active() {
		term, owned := s.replica.Owning(name)
		if !owned {
			continue
		}
		if _, started := s.running.LoadOrStore(name, true); !started {
			go func() {
				defer s.running.Delete(name)
				(&supervised{supervisor: s, name: name}).run(log.IntoContext(term, log.FromContext(ctx).WithValues("cluster", name)))
			}()
		}
	}
}

// supervised is one cluster during one lease term.
type supervised struct {
	*supervisor

	name string
	// seen is nil until the relay has answered, or has been silent for silentAfter.
	seen        atomic.Pointer[v1alpha1.RelayStatus]
	silentSince time.Time
	// imageCheckedAt is when the Deployment last needed nothing more, or could not be changed, under the MemberCluster of imageGeneration.
	imageCheckedAt  time.Time
	imageGeneration int64
	imageProblem    string
}

func (c *supervised) run(ctx context.Context) {
	defer telemetry.RelayConnected.Observe(c.reportConnected)()
	defer telemetry.RelayLastSeen.Observe(c.reportLastSeen)()
	for {
		if known, _ := c.listener.directory.get(c.name); !known.isActive() {
			return
		}
		period := busyPeriod
		if calm, err := c.check(ctx); err != nil {
			log.FromContext(ctx).V(1).Info("Could not see to the relay; will retry", "error", err.Error())
		} else if calm {
			period = calmPeriod
		}
		if !wake.Sleep(ctx, c.listener.Clock, wait.Jitter(period, 0.1)) {
			return
		}
	}
}

// check asks the relay for a sign of life, sees to its image and updates the status. It reports whether nothing is under way.
func (c *supervised) check(ctx context.Context) (calm bool, err error) {
	ctx, cancel := context.WithTimeout(ctx, checkTimeout)
	defer cancel()
	reply, silence := c.listener.routeTo(c.name).Call(ctx, relay.OpStatus)
	now := c.listener.Clock.Now()
	member := &v1alpha1.MemberCluster{}
	if err := c.members.Get(ctx, client.ObjectKey{Namespace: c.listener.Namespace, Name: c.name}, member); err != nil {
		return false, err
	}

	switch {
	case silence == nil:
		c.silentSince = time.Time{}
		if c.seen.Load() == nil && member.Status.Relay != nil {
			// The former owner's finding stands until this replica has looked, or each handover would write the status twice.
			c.imageProblem = member.Status.Relay.Message
		}
		calm, err = c.keepImage(ctx, member, reply.Namespace, now)
		c.seen.Store(&v1alpha1.RelayStatus{Connected: true, LastSeen: &metav1.Time{Time: now.Truncate(time.Second)}, Message: c.imageProblem})
	case c.silentSince.IsZero():
		c.silentSince = now
	case now.Sub(c.silentSince) >= silentAfter:
		c.seen.Store(&v1alpha1.RelayStatus{LastSeen: cmp.Or(c.seen.Load(), member.Status.Relay, &v1alpha1.RelayStatus{}).LastSeen})
	}
	if seen := c.seen.Load(); seen != nil && isNews(member.Status.Relay, seen) {
		member.Status.Relay = seen.DeepCopy()
		err = errors.Join(err, c.replica.HubClient().Status().Update(ctx, member))
	}
	return calm, err
}

// isNews reports whether a status is worth a write. A relay that stays connected gets one every refreshPeriod.
func isNews(stored, seen *v1alpha1.RelayStatus) bool {
	if stored != nil && stored.Connected && seen.Connected && stored.LastSeen != nil {
		return stored.Message != seen.Message || seen.LastSeen.Sub(stored.LastSeen.Time) >= refreshPeriod
	}
	return !equality.Semantic.DeepEqual(stored, seen)
}

// keepImage takes the relay's Deployment through the staged rollout, and reports whether nothing is under way.
func (c *supervised) keepImage(ctx context.Context, member *v1alpha1.MemberCluster, namespace string, now time.Time) (calm bool, _ error) {
	if member.Generation == c.imageGeneration && now.Sub(c.imageCheckedAt) < refreshPeriod {
		return true, nil
	}
	spoke, err := c.replica.Manager().GetCluster(ctx, multicluster.ClusterName(c.name))
	if err != nil || len(validation.IsDNS1123Label(namespace)) > 0 {
		return member.Spec.Suspend, nil //nolint:nilerr // Nothing is written while the cluster is not served, and its Ready condition says why.
	}
	running := &appsv1.Deployment{}
	key := client.ObjectKey{Namespace: namespace, Name: relay.Name}
	if err = spoke.GetAPIReader().Get(ctx, key, running); err == nil {
		calm, err = c.rollouts.StageImage(ctx, rollout.Installed{
			Workload: rollout.Workload{Defaults: c.listener.Pods, Name: relay.Workload, Container: relay.Container},
			Cluster:  member, Spoke: spoke.GetClient(), Running: running,
		}, now)
	}
	switch {
	case apierrors.IsForbidden(err), apierrors.IsNotFound(err), apierrors.IsInvalid(err), apierrors.IsBadRequest(err):
		c.imageProblem = conditions.Shorten(fmt.Sprintf("the hub does not update the image of the Deployment %s: %v", key, err))
	case err != nil:
		return false, err
	default:
		if c.imageProblem = ""; !calm {
			return false, nil
		}
	}
	c.imageCheckedAt, c.imageGeneration = now, member.Generation
	return true, nil
}

func (c *supervised) reportConnected(report telemetry.Report) {
	switch seen := c.seen.Load(); {
	case seen == nil:
	case seen.Connected:
		report(1, c.name)
	default:
		report(0, c.name)
	}
}

func (c *supervised) reportLastSeen(report telemetry.Report) {
	if seen := c.seen.Load(); seen != nil && seen.LastSeen != nil {
		report(float64(seen.LastSeen.Unix()), c.name)
	}
}
