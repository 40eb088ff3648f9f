package fleet

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync/atomic"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/fields"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/warren-operator/warren/pkg/apis/warren/v1alpha1"
	"github.com/warren-operator/warren/pkg/internal/clustercache"
	"github.com/warren-operator/warren/pkg/internal/hublease"
)

// hubLeaseState says which hub a cluster belongs to.
type hubLeaseState struct {
	// held is true once this hub holds the Leases, so that controllers may start.
	held bool
	// otherHub is set while another hub holds one of the Leases, and writeFailure while one cannot be written.
	otherHub, writeFailure *clusterFailure
}

// hubLeases keeps this hub's ownership Leases in a spoke, and watches for those of another hub. Each hub writes its
// Leases before it starts work and never stops watching, so of two hubs that arrive together at least one stops.
type hubLeases struct {
	conn     *connection
	identity hublease.Identity
	// informer is nil in a Fleet with no HubID, which neither writes the Leases nor respects them.
	informer *clustercache.Informer
	// changed is set when another attempt to write may end differently from the last.
	changed atomic.Bool
	// missingNamespaces did not exist at the last attempt, and so have no Lease yet.
	missingNamespaces atomic.Pointer[[]string]

	// Only the worker's loop touches the fields below.
	state hubLeaseState
	// required and optional are the Leases that remain to be written.
	required, optional []*coordinationv1.Lease
	// refused has, by namespace, the resource version of each optional Lease that the spoke would not let this hub write.
	refused map[string]string
	writing job
	// retry is true if the last attempt left something that a later one may write.
	retry bool
}

func newHubLeases(conn *connection) *hubLeases {
	identity := hublease.Identity{ID: conn.fleet.options.HubID, Former: conn.fleet.options.FormerHubIDs}
	h := &hubLeases{conn: conn, identity: identity, refused: map[string]string{}, state: hubLeaseState{held: identity.ID == ""}}
	h.missingNamespaces.Store(new([]string))
	return h
}

func (h *hubLeases) watch() {
	if h.identity.ID == "" {
		return
	}
	selection := clustercache.Selection{Field: fields.OneTermEqualSelector("metadata.name", hublease.Name)}
	if served := h.conn.namespaces; len(served) > 0 {
		selection.Namespaces = slices.Concat(served, hublease.ClusterNamespaces())
	}
	h.informer = h.conn.watchEssential(&coordinationv1.Lease{}, selection, h.onChange)
}

func (h *hubLeases) onChange() {
	h.changed.Store(true)
	h.conn.wakeWorker.Send()
}

// onWrite is called for each write to the spoke. A write to a missing namespace suggests that it now exists.
func (h *hubLeases) onWrite(namespace string) {
	if slices.Contains(*h.missingNamespaces.Load(), namespace) {
		h.onChange()
	}
}

// observe works out from the watched Leases whose the cluster is, and what remains to be written.
func (h *hubLeases) observe() hubLeaseState {
	if h.informer == nil {
		return h.state
	}
	var found []coordinationv1.Lease
	for _, lease := range h.informer.Objects() {
		found = append(found, *lease.(*coordinationv1.Lease))
	}
	plan := h.identity.Plan(h.conn.namespaces, found)
	if foreign := plan.Foreign; foreign != nil {
		h.state = hubLeaseState{otherHub: stalled(v1alpha1.ReasonOtherHub, fmt.Sprintf(
			"hub %[1]s already serves this cluster, so this hub (%[2]s) leaves it alone; to take its place, stop it and start this hub with --former-hub-ids=%[1]s; "+
				"to start afresh, delete Lease %[3]s/%[4]s in the cluster", hublease.Holder(foreign), h.identity.ID, foreign.Namespace, foreign.Name))}
		return h.state
	}
	h.required, h.optional = plan.Required, slices.DeleteFunc(plan.Optional, h.wasRefused)
	// Controllers keep running while a Lease that someone has deleted is put back.
	h.state.held, h.state.otherHub = h.state.held || len(h.required)+len(h.optional) == 0, nil
	return h.state
}

// writeHubLeases writes the Leases that an engaged cluster lacks.
func (w *clusterWorker) writeHubLeases(conn *connection) {
	h, e := conn.hubLeases, w.engagement.Load()
	if e == nil {
		h.state.writeFailure = nil
	}
	if e == nil || h.writing.running {
		return
	}
	if h.changed.Swap(false) {
		h.retry, h.writing.notBefore = true, time.Time{}
		h.observe() // The change may have come since this step began.
	}
	required, optional := h.required, h.optional
	if !h.retry || h.state.otherHub != nil || len(required)+len(optional) == 0 {
		h.writing.reset()
		return
	}
	w.start(&h.writing, func() func() {
		refused, retry := h.writeOptional(e.ctx, optional)
		missing, failure := h.writeRequired(e.ctx, required)
		return func() {
			if e.ctx.Err() != nil {
				return // Another hub may have come, and the next engagement starts afresh.
			}
			maps.Copy(h.refused, refused)
			h.missingNamespaces.Store(&missing)
			// A Lease that was just written counts only once the watch shows it, along with any that another hub wrote first.
			pending := len(required) > len(missing)
			h.state.held, h.state.writeFailure, h.retry = h.state.held || !pending, failure, retry || pending
			h.writing.backOff(w.fleet.clock.Now(), maxFeatureDelay)
		}
	})
}

// writeRequired stops at the first Lease that it cannot write. It skips, and returns, the namespaces that do not exist or
// are terminating, since those have no objects to compete for. The Lease of a whole cluster is never skipped.
func (h *hubLeases) writeRequired(ctx context.Context, leases []*coordinationv1.Lease) (missingNamespaces []string, _ *clusterFailure) {
	for _, lease := range leases {
		err := h.write(ctx, lease)
		missing := apierrors.IsNotFound(err) || apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause)
		switch {
		case missing && !hublease.CoversCluster(lease):
			missingNamespaces = append(missingNamespaces, lease.Namespace)
		case ctx.Err() != nil || isInterruption(err) || isLostRace(err):
			return missingNamespaces, nil
		case err != nil:
			return missingNamespaces, h.describeWriteFailure(lease, err)
		}
	}
	return missingNamespaces, nil
}

func (h *hubLeases) describeWriteFailure(lease *coordinationv1.Lease, err error) *clusterFailure {
	failure := describeFailure(h.conn.GetConfig().Host, err)
	if isRefusal(err) {
		failure = &clusterFailure{Reason: v1alpha1.ReasonForbidden, Message: err.Error() +
			"; grant that to the kubeconfig's user, or exempt the Lease from the policy that refuses it"}
	}
	failure.Message = fmt.Sprintf("cannot write Lease %s/%s: %s", lease.Namespace, lease.Name, failure.Message)
	return failure
}

// writeOptional returns the entries for hubLeases.refused, and whether a write failed that may succeed later. If a Lease has
// changed meanwhile, the watch brings a new plan.
func (h *hubLeases) writeOptional(ctx context.Context, leases []*coordinationv1.Lease) (refused map[string]string, retry bool) {
	refused = map[string]string{}
	for _, lease := range leases {
		switch err := h.write(ctx, lease); {
		case isRefusal(err):
			refused[lease.Namespace] = lease.ResourceVersion
			log.FromContext(ctx).Info("The cluster refused a hub ownership Lease, and is served without it", "namespace", lease.Namespace, "error", err.Error())
		case err != nil && !isLostRace(err):
			log.FromContext(ctx).V(1).Info("Could not write a hub ownership Lease; will retry", "namespace", lease.Namespace, "error", err.Error())
			retry = true
		}
	}
	return refused, retry
}

// isRefusal reports whether a write is not allowed. RBAC says so with 403, and a policy or a webhook also with 422 or 400.
func isRefusal(err error) bool {
	return apierrors.IsForbidden(err) || apierrors.IsInvalid(err) || apierrors.IsBadRequest(err)
}

func (h *hubLeases) wasRefused(lease *coordinationv1.Lease) bool {
	version, refused := h.refused[lease.Namespace]
	return refused && version == lease.ResourceVersion
}

func (h *hubLeases) write(ctx context.Context, lease *coordinationv1.Lease) error {
	if lease.ResourceVersion == "" {
		return h.conn.GetClient().Create(ctx, lease)
	}
	return h.conn.GetClient().Update(ctx, lease)
}
