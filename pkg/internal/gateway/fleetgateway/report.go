package fleetgateway

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	networkingv1 "k8s.io/api/networking/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/warren-operator/warren/pkg/internal/failure"
	"github.com/warren-operator/warren/pkg/internal/gateway/ingress"
	"github.com/warren-operator/warren/pkg/internal/gateway/signin"
	"github.com/warren-operator/warren/pkg/internal/names"
	"github.com/warren-operator/warren/pkg/internal/reconcile"
)

const (
	// reportBatch is for how many Ingresses one reconcile writes statuses, and events, so that the next snapshot never waits long.
	reportBatch = 64
	// eventRenewal is when a lasting failure's event is written anew. The API server drops events after an hour.
	eventRenewal = 50 * time.Minute
)

var errEventNotWritten = errors.New("an event could not be written")

func (r *reconciliation) reportIngresses(ctx context.Context, outcomes []outcome) error {
	if r.memory.failures == nil {
		r.memory.failures = r.storedFailures()
	}
	return errors.Join(r.writeAddresses(ctx, outcomes), r.announce(ctx, outcomes), r.storeFailures(ctx))
}

// inBatch handles the outcomes that are due, newest first, since someone may be waiting for those. It returns them with each one's
// error. If some are left it asks for another reconcile at once, but only after a success, so that failures back off.
func (r *reconciliation) inBatch(ctx context.Context, outcomes []outcome, isDue func(*outcome) bool, handle func(*reconcile.Scope, *outcome) error) ([]*outcome, []error) {
	var due []*outcome
	for i := range slices.Backward(outcomes) {
		if isDue(&outcomes[i]) {
			due = append(due, &outcomes[i])
		}
	}
	batch := due[:min(len(due), reportBatch)]
	errs := r.scope.Parallel(len(batch), func(scope *reconcile.Scope, i int) error { return handle(scope, batch[i]) })
	if len(due) > len(batch) && slices.Contains(errs, nil) {
		r.requeue(ctx)
	}
	return batch, errs
}

func (r *reconciliation) writeAddresses(ctx context.Context, outcomes []outcome) error {
	_, errs := r.inBatch(ctx, outcomes, func(o *outcome) bool { return o.setAddresses }, func(scope *reconcile.Scope, o *outcome) error {
		// The cache may have only a part of the Ingress, so the patch is worked out from nothing but the status.
		before := &networkingv1.Ingress{
			ObjectMeta: metav1.ObjectMeta{Namespace: o.ingress.Namespace, Name: o.ingress.Name, ResourceVersion: o.ingress.ResourceVersion},
			Status:     *o.ingress.Status.DeepCopy(),
		}
		after := &networkingv1.Ingress{ObjectMeta: before.ObjectMeta}
		for _, address := range o.addresses {
			after.Status.LoadBalancer.Ingress = append(after.Status.LoadBalancer.Ingress, networkingv1.IngressLoadBalancerIngress{Hostname: address})
		}
		err := scope.Client.Status().Patch(ctx, after, client.MergeFromWithOptions(before, client.MergeFromWithOptimisticLock{}),
			client.FieldOwner(reconcile.IngressStatusManager+r.name))
		// After a conflict, the newer Ingress causes another reconcile.
		if client.IgnoreNotFound(err) != nil && !apierrors.IsConflict(err) {
			return fmt.Errorf("writing the status of Ingress %s: %w", client.ObjectKeyFromObject(before), err)
		}
		return nil
	})
	return errors.Join(errs...)
}

// announce records an event for each failure that is new or has ended, and for each new set of warnings.
func (r *reconciliation) announce(ctx context.Context, outcomes []outcome) error {
	failures, warned := map[types.UID]Failure{}, map[types.UID]string{}
	for _, o := range outcomes {
		if last, failed := r.memory.failures[o.ingress.UID]; failed {
			failures[o.ingress.UID] = last
			r.scope.RequeueAfter(max(time.Minute, last.AnnouncedAt.Add(eventRenewal).Sub(r.scope.Now())))
		}
		if last := r.memory.warned[o.ingress.UID]; last != "" {
			warned[o.ingress.UID] = last
		}
	}
	r.memory.failures, r.memory.warned = failures, warned

	isDue := func(o *outcome) bool { return r.hasNews(o) || warned[o.ingress.UID] != o.warningsDigest() }
	batch, errs := r.inBatch(ctx, outcomes, isDue, func(scope *reconcile.Scope, o *outcome) error { return r.recordEvents(ctx, scope, o) })
	for i, o := range batch {
		switch uid := o.ingress.UID; {
		case errs[i] != nil:
			continue
		case !r.hasNews(o):
		case o.failure == nil:
			delete(failures, uid)
		default:
			failures[uid] = failureOf(o, r.scope.Now())
			r.scope.RequeueAfter(eventRenewal)
		}
		warned[o.ingress.UID] = o.warningsDigest()
	}
	return errors.Join(errs...)
}

// hasNews reports whether an Ingress's latest event says something else than its outcome does, or is about to expire.
func (r *reconciliation) hasNews(o *outcome) bool {
	last, failed := r.memory.failures[o.ingress.UID]
	if o.failure == nil {
		return failed && !o.pending
	}
	return last.Message != messageOf(o.failure) || r.scope.Now().Sub(last.AnnouncedAt.Time) >= eventRenewal
}

func (r *reconciliation) recordEvents(ctx context.Context, scope *reconcile.Scope, o *outcome) error {
	scope, err := scope.For(o.ingress)
	if err != nil {
		return err
	}
	written := true
	if r.memory.warned[o.ingress.UID] != o.warningsDigest() {
		for warning, problems := range map[bool][]ingress.Problem{true: o.warnings, false: o.differences} {
			if len(problems) > 0 {
				written = scope.RecordEventOnce(ctx, warning, problems[0].Reason, joinMessages(problems)) && written
			}
		}
		if o.signIn != "" {
			written = scope.RecordEventOnce(ctx, false, signin.ReasonInForce, o.signIn) && written
		}
	}
	switch classified := failure.Classify(o.failure); {
	case !r.hasNews(o):
	case o.failure == nil:
		written = scope.RecordStatusEvent(ctx, classified.Outcome, "Published", "the Ingress is served") && written
	default:
		written = scope.RecordStatusEvent(ctx, classified.Outcome, classified.Reason, messageOf(o.failure)) && written
	}
	if !written {
		return errEventNotWritten
	}
	return nil
}

// warningsDigest is empty if there is nothing to warn of, and no AccessPolicy to name.
func (o *outcome) warningsDigest() string {
	if len(o.warnings)+len(o.differences) == 0 && o.signIn == "" {
		return ""
	}
	return names.Digest(joinMessages(o.warnings), joinMessages(o.differences), o.signIn)
}

func joinMessages(problems []ingress.Problem) string {
	messages := make([]string, len(problems))
	for i, problem := range problems {
		messages[i] = problem.Message
	}
	return strings.Join(messages, "; ")
}
