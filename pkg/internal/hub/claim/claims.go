package claim

import (
	"context"
	"errors"
	"fmt"
	"math"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/warren-operator/warren/pkg/apis/warren/v1alpha1"
	"github.com/warren-operator/warren/pkg/internal/failure"
	"github.com/warren-operator/warren/pkg/internal/telemetry"
	"github.com/warren-operator/warren/pkg/internal/wake"
)

const (
	// NoLimit is the limit of a holder with a credential of its own.
	NoLimit = math.MaxInt32

	maxAttempts   = 8
	recheckPeriod = 10 * time.Second
)

// Claims reads and writes a hub's claims. What it returns is shared, and must not be modified.
type Claims struct {
	*index

	hub       client.Client
	namespace string
	reserved  reservations
}

// New returns Claims that write with a gated client. They are empty until Run.
func New(hub client.Client, namespace string) *Claims {
	return &Claims{index: newIndex(), hub: hub, namespace: namespace}
}

// Run follows the hub's claims until ctx ends. It repairs their statuses with the ungated client,
// because that is done for no cluster, and every replica would write the same.
func (c *Claims) Run(ctx context.Context, watched cache.Cache, ungated client.Writer, clock clock.Clock) error {
	if err := c.watch(ctx, watched); err != nil {
		return err
	}
	for wake.Sleep(ctx, clock, recheckPeriod) {
		if err := c.recheck(ctx, watched, ungated); err != nil && ctx.Err() == nil {
			log.FromContext(ctx).Error(err, "Could not confirm the claims that the watch has not shown")
		}
	}
	return nil
}

// recheck reads again the claims on which the index and the watch disagree. No event tells of a claim that was made
// and deleted while the watch was broken, or of a write that a restore undid before the watch showed it.
func (c *Claims) recheck(ctx context.Context, watched client.Reader, ungated client.Writer) error {
	shown := &v1alpha1.FleetClaimList{}
	if err := watched.List(ctx, shown, client.InNamespace(c.namespace), client.UnsafeDisableDeepCopy); err != nil {
		return fmt.Errorf("listing the watched claims: %w", err)
	}
	for key := range c.differingFrom(shown.Items) {
		if _, err := c.fetch(ctx, key); err != nil {
			return err
		}
	}
	return repairStatuses(ctx, ungated, shown.Items)
}

// repairStatuses writes the status of the claims that were stored without the right one, for example by hand.
func repairStatuses(ctx context.Context, hub client.Writer, watched []v1alpha1.FleetClaim) error {
	for i := range watched {
		if status := statusOf(&watched[i].Spec); !equality.Semantic.DeepEqual(status, watched[i].Status) {
			repaired := watched[i].DeepCopy()
			repaired.Status = status
			// Every replica tries this, and all but the first meet a conflict.
			if err := hub.Update(ctx, repaired); client.IgnoreNotFound(err) != nil && !failure.IsInterrupted(err) {
				return err
			}
		}
	}
	return nil
}

// Take makes h a holder of a claim, or brings its entry up to date. A new holder
// is refused if its cluster already has limit claims of that type in its account.
func (c *Claims) Take(ctx context.Context, key Key, h Holder, limit int) error {
	_, err := c.EditWithinLimit(ctx, key, h, limit, func(spec *Spec) error { return Join(spec, h) })
	return err
}

// EditWithinLimit edits a claim like Edit. If h is not yet its holder, it first checks the limit of h's cluster, as Take does.
// Concurrent calls write concurrently, and together stay within the limit.
func (c *Claims) EditWithinLimit(ctx context.Context, key Key, h Holder, limit int, change func(*Spec) error) (*Spec, error) {
	if entry := Find(c.Get(key), h); limit != NoLimit && (entry == nil || entry.Account != h.Account) {
		usage := Usage{Account: h.Account, Cluster: h.Cluster, Type: key.Type}
		release, err := c.reserved.reserve(ctx, usage, limit, c.Count)
		if err != nil {
			return nil, err
		}
		defer release()
	}
	return c.Edit(ctx, key, change)
}

// Release removes a holder. The claim is deleted with its last holder.
func (c *Claims) Release(ctx context.Context, key Key, h Holder) error {
	_, err := c.Edit(ctx, key, func(spec *Spec) error {
		if Find(spec, h) != nil {
			if Leave(spec, h); len(spec.Holders) == 0 {
				spec.Released = nil
			}
		}
		return nil
	})
	return err
}

// Edit changes a claim by compare-and-swap, and writes nothing if change changes
// nothing. It may call change several times. A claim with no holders, present or released, is deleted.
func (c *Claims) Edit(ctx context.Context, key Key, change func(*Spec) error) (*Spec, error) {
	stored := c.object(key)
	for range maxAttempts {
		next := stored.DeepCopy()
		if err := change(&next.Spec); err != nil {
			return &stored.Spec, err
		}
		err := c.store(ctx, stored, next)
		if err == nil {
			return &next.Spec, nil
		}
		if !apierrors.IsConflict(err) && !apierrors.IsAlreadyExists(err) && !apierrors.IsNotFound(err) {
			return &stored.Spec, fmt.Errorf("writing the claim on %s: %w", key.Name, err)
		}
		telemetry.ClaimConflicts.Inc()
		if stored, err = c.fetch(ctx, key); err != nil {
			return c.Get(key), err
		}
	}
	return &stored.Spec, errors.Join(failure.ErrStale, fmt.Errorf("the claim on %s keeps changing", key.Name))
}

func (c *Claims) store(ctx context.Context, stored, next *v1alpha1.FleetClaim) (err error) {
	empty := len(next.Spec.Holders) == 0 && len(next.Spec.Released) == 0
	next.Namespace, next.Status = c.namespace, statusOf(&next.Spec)
	request := c.beginRequest(KeyOf(&next.Spec), addedHolders(stored, next)...)
	defer request.end()
	if failsOver(stored, next) {
		telemetry.Inject(ctx, &next.ObjectMeta)
	}
	switch {
	case Equal(&stored.Spec, &next.Spec), empty && stored.ResourceVersion == "":
		return nil
	case empty:
		if err = c.hub.Delete(ctx, next, client.Preconditions{ResourceVersion: &stored.ResourceVersion}); err == nil {
			c.remove(stored)
		}
		return err
	case stored.ResourceVersion == "":
		err = c.hub.Create(ctx, next)
	default:
		err = c.hub.Update(ctx, next)
	}
	if err == nil {
		telemetry.ClaimWrites.WithLabelValues(string(next.Spec.Type)).Inc()
		request.storeReply(next)
	}
	return err
}

// Confirm reads a claim from the API server. Call it before a deletion that rests on the claim.
func (c *Claims) Confirm(ctx context.Context, key Key) (*Spec, error) {
	found, err := c.fetch(ctx, key)
	return &found.Spec, err
}

func (c *Claims) fetch(ctx context.Context, key Key) (*v1alpha1.FleetClaim, error) {
	known, found := c.object(key), &v1alpha1.FleetClaim{}
	request := c.beginRequest(key)
	defer request.end()
	switch err := c.hub.Get(ctx, client.ObjectKey{Namespace: c.namespace, Name: key.objectName()}, found); {
	case apierrors.IsNotFound(err):
		c.remove(known)
		return blank(key), nil
	case err != nil:
		return known, fmt.Errorf("reading the claim on %s: %w", key.Name, err)
	}
	request.storeReply(found)
	return found, nil
}

func blank(key Key) *v1alpha1.FleetClaim {
	return &v1alpha1.FleetClaim{ObjectMeta: metav1.ObjectMeta{Name: key.objectName()}, Spec: Spec{Type: key.Type, Scope: key.Scope, Name: key.Name}}
}
