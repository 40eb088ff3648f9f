package fleetgateway

import (
	"context"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/warren-operator/warren/pkg/internal/failure"
	"github.com/warren-operator/warren/pkg/internal/wake"
)

const firstRetry, slowestRetry = 250 * time.Millisecond, time.Minute

// retry has the reconcile repeated after a failure that does not make the cluster unready, and so is not the reconcile's error.
func (r *reconciliation) retry(ctx context.Context, err error) {
	if err == nil {
		r.memory.retries = 0
		return
	}
	if r.memory.retries++; r.memory.retries == 1 && !failure.IsInterrupted(err) {
		log.FromContext(ctx).Error(err, "Could not finish with some Ingresses or routes; will retry")
	}
	r.scope.RequeueAfter(wake.Backoff(r.memory.retries, firstRetry, slowestRetry))
}
