package fleet

import (
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/warren-operator/warren/pkg/apis/warren/v1alpha1"
	"github.com/warren-operator/warren/pkg/internal/conditions"
	"github.com/warren-operator/warren/pkg/internal/sharding/gate"
	"github.com/warren-operator/warren/pkg/internal/telemetry"
)

// tokenState is how a token stands that the hub is to renew.
type tokenState struct {
	// expires is zero if the token does not expire, or cannot be read.
	renewAt, expires time.Time
	// due and expired say whether those times have come.
	due, expired bool
	// failure says why the token cannot be renewed, if that is known.
	failure string
}

// setCondition sets the condition TokenRenewal, or removes it if the state is nil.
func (t *tokenState) setCondition(all *[]metav1.Condition, generation int64, now time.Time) {
	format := func(at time.Time) string { return at.UTC().Format(time.RFC3339) }
	condition := metav1.Condition{
		Type: v1alpha1.ConditionTokenRenewal, Status: metav1.ConditionFalse, Reason: v1alpha1.ReasonRenewalFailed,
		ObservedGeneration: generation, LastTransitionTime: metav1.NewTime(now),
	}
	switch {
	case t == nil:
		meta.RemoveStatusCondition(all, v1alpha1.ConditionTokenRenewal)
		return
	case t.expired:
		condition.Reason = v1alpha1.ReasonTokenExpired
		condition.Message = "the token expired at " + format(t.expires) + "; run `warren cluster add` again, or put a current one in the Secret"
	case t.failure != "" && t.expires.IsZero():
		condition.Message = "the token cannot be renewed: " + t.failure
	case t.failure != "":
		condition.Message = "the token expires at " + format(t.expires) + " and cannot be renewed: " + t.failure
	case t.due:
		return // The first attempt is under way. A failure that the last owner saw must not vanish on a handover.
	default:
		condition.Status, condition.Reason = metav1.ConditionTrue, v1alpha1.ReasonRenewalScheduled
		condition.Message = "the token expires at " + format(t.expires) + ", and will be renewed at " + format(t.renewAt)
	}
	condition.Message = conditions.Shorten(condition.Message)
	meta.SetStatusCondition(all, condition)
}

// reportTokenRenewal repeats the MemberCluster's condition, so that an alert and kubectl agree.
func (f *Fleet) reportTokenRenewal(report telemetry.Report, term *gate.LeaseTerm) {
	cluster := f.registry.get(term.Cluster).memberCluster
	if cluster == nil {
		return
	}
	switch renewal := meta.FindStatusCondition(cluster.Status.Conditions, v1alpha1.ConditionTokenRenewal); {
	case renewal == nil:
	case renewal.Status == metav1.ConditionFalse:
		report(1, term.Cluster)
	default:
		report(0, term.Cluster)
	}
}

func (f *Fleet) reportTokenExpiry(report telemetry.Report, term *gate.LeaseTerm) {
	if w := f.provider.worker(term.Cluster); w != nil {
		if token := w.tokenState.Load(); token != nil && !token.expires.IsZero() {
			report(float64(token.expires.Unix()), term.Cluster)
		}
	}
}
