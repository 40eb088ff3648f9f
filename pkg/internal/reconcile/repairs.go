package reconcile

import (
	"maps"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/warren-operator/warren/pkg/internal/failure"
)

// freeRepairs is how many times in a row a change is made at once. The wait for later repairs doubles maxDoublings times.
const freeRepairs, maxDoublings = 4, 4

// Pace says how patiently Warren repairs what another controller keeps reverting.
type Pace struct {
	// FirstDelay is the wait after the free repairs. SettleTime is how long a repair must last for the count to start again.
	FirstDelay, SettleTime time.Duration
}

var childPace = Pace{FirstDelay: 2 * time.Second, SettleTime: 10 * time.Second}

// repairLimiter remembers one controller's recent repairs. The zero value is ready to use.
type repairLimiter struct {
	mu        sync.Mutex
	histories map[repairKey]repairHistory
}

type repairKey struct {
	cluster, change string
	object          types.UID
}

type repairHistory struct {
	repairs  int
	heldBack bool
	// cause describes the edit that was last undone.
	cause string
	// nextRepair is the earliest time for another repair. The history is void from expires on.
	nextRepair, expires time.Time
}

// Repairs slows down one change to one object, so that Warren and a controller that reverts it do not take turns at full speed.
type Repairs struct {
	*repairLimiter

	scope *Scope
	key   repairKey
	pace  Pace
}

// RepairsOf returns the Repairs of an object. Each value of change has a count of its own.
func (s *Scope) RepairsOf(object client.Object, change string, pace Pace) Repairs {
	return Repairs{s.repairs, s, repairKey{s.Member.Name, change, object.GetUID()}, pace}
}

// Allow reports whether the repair may be made now. If not, the scope's object is reconciled again once it may.
func (r Repairs) Allow() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	history, now := r.histories[r.key], r.scope.Now()
	if !now.Before(history.nextRepair) || !now.Before(history.expires) {
		return true
	}
	history.heldBack, history.expires = true, history.nextRepair.Add(r.pace.SettleTime)
	r.histories[r.key] = history
	r.scope.RequeueAfter(history.nextRepair.Sub(now))
	return false
}

// Count records a repair, and returns how many there have been in a row.
func (r Repairs) Count(cause string) int {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.histories == nil {
		r.histories = map[repairKey]repairHistory{}
	}
	now := r.scope.Now()
	maps.DeleteFunc(r.histories, func(_ repairKey, history repairHistory) bool { return !now.Before(history.expires) })
	history := r.histories[r.key]
	history.repairs, history.cause, history.expires = history.repairs+1, cause, now.Add(r.pace.SettleTime)
	if history.repairs >= freeRepairs {
		history.nextRepair = now.Add(r.pace.FirstDelay << min(history.repairs-freeRepairs, maxDoublings))
	}
	r.histories[r.key] = history
	return history.repairs
}

// Reset starts the count again.
func (r Repairs) Reset() {
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.histories, r.key)
}

// report sets the scope's ChildProblem from when a child's repairs are first held back until one of them lasts, so that readiness does not flap.
func (r Repairs) report(child client.Object) {
	r.mu.Lock()
	history, now := r.histories[r.key], r.scope.Now()
	r.mu.Unlock()
	if !history.heldBack || !now.Before(history.expires) {
		return
	}
	if r.scope.RequeueAfter(history.expires.Sub(now)); now.Before(history.nextRepair) {
		r.scope.RequeueAfter(history.nextRepair.Sub(now))
	}
	*r.scope.childProblem = failure.Stalled("FieldConflict",
		"%s of %s, so Warren restores it less and less often; have that manager leave the field alone", history.cause, describe(child))
}
