package fleet

import (
	"context"
	"errors"
	"slices"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	mcmanager "sigs.k8s.io/multicluster-runtime/pkg/manager"
	mcreconcile "sigs.k8s.io/multicluster-runtime/pkg/reconcile"

	"github.com/warren-operator/warren/pkg/internal/sharding/gate"
)

// closedGateDelay comes before a reconcile is repeated whose write the gate refused.
const closedGateDelay = 200 * time.Millisecond

// ownerOnly is in front of every reconciler that works on clusters. It passes a request on, whatever queued it, only if this
// replica runs the controller in the request's cluster. The reconcile gets a context that passes the Gate and ends with
// the lease term, and a handover waits for it.
type ownerOnly struct {
	provider   *provider
	feature    *feature
	controller *controller
	next       mcreconcile.Reconciler
	// timeout is how long a reconcile may take, unless it is zero.
	timeout time.Duration
}

// Reconcile implements mcreconcile.Reconciler.
func (o ownerOnly) Reconcile(workerCtx context.Context, req mcreconcile.Request) (reconcile.Result, error) {
	if req.ClusterName == mcmanager.LocalCluster {
		return o.next.Reconcile(workerCtx, req)
	}
	run := o.start(req.ClusterName.String())
	if run == nil {
		return o.putOff(workerCtx, req), nil
	}
	done, ok := gate.LeaseTermFrom(run.ctx).Begin(run.ctx)
	if !ok {
		return o.putOff(workerCtx, req), nil
	}
	defer done()

	ctx, cancel := o.withDeadline(log.IntoContext(withValuesOf{run.ctx, workerCtx}, log.FromContext(workerCtx)), workerCtx)
	defer cancel()
	result, err := o.next.Reconcile(ctx, req)
	switch {
	case run.ctx.Err() != nil:
		return o.putOff(workerCtx, req), nil
	case errors.Is(err, ErrNotOwner):
		return reconcile.Result{RequeueAfter: closedGateDelay}, nil
	}
	return result, err
}

// putOff deals with a request that cannot be reconciled here now. That of a Controller is dropped, since each of its watches
// shows everything again when it next starts.
func (o ownerOnly) putOff(ctx context.Context, req mcreconcile.Request) (result reconcile.Result) {
	if o.controller.runnable == nil {
		return result
	}
	f, cluster := o.provider.fleet, req.ClusterName.String()
	select {
	case <-f.registry.filled:
	case <-ctx.Done():
	}
	f.held.holdIf(o.controller.runnable, req, func() bool {
		if o.start(cluster) != nil {
			result.RequeueAfter = closedGateDelay
			return false
		}
		_, registered := f.registry.epochOf(cluster)
		return registered
	})
	return result
}

// start opens the controller's lazy watches in a cluster. It returns nil if the controller does not run there.
func (o ownerOnly) start(cluster string) *featureRun {
	e := o.provider.engagement(cluster)
	if e == nil {
		return nil
	}
	run := e.conn.features[o.feature.index].run.Load()
	if run == nil || run.ctx.Err() != nil {
		return nil
	}
	i := slices.IndexFunc(run.controllers, func(c activeController) bool { return c.controller == o.controller })
	if i < 0 {
		return nil
	}
	run.controllers[i].wakeLazyWatches(e.conn.cache)
	return run
}

// withDeadline applies the timeout, or else the ReconciliationTimeout that controller-runtime has put on workerCtx.
func (o ownerOnly) withDeadline(ctx, workerCtx context.Context) (context.Context, context.CancelFunc) {
	if o.timeout > 0 {
		return context.WithTimeout(ctx, o.timeout)
	}
	if deadline, ok := workerCtx.Deadline(); ok {
		return context.WithDeadline(ctx, deadline)
	}
	return context.WithCancel(ctx)
}

// withValuesOf is a context that also has the values of another, such as controller-runtime's reconcile ID.
type withValuesOf struct {
	context.Context

	other context.Context
}

func (c withValuesOf) Value(key any) any {
	if value := c.Context.Value(key); value != nil {
		return value
	}
	return c.other.Value(key)
}
