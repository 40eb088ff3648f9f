package reconcile

import (
	"cmp"
	"maps"
	"sync"
	"sync/atomic"
	"time"
)

// parallelRequests is how many requests one reconcile has in flight at most.
const parallelRequests = 8

// Parallel calls do for each index below count, a few at a time, and returns each call's error. It is for a reconcile
// with hundreds of children or references. A Scope is not safe for concurrent use, so each call must use the one that it is given.
func (s *Scope) Parallel(count int, do func(scope *Scope, i int) error) []error {
	var (
		workers sync.WaitGroup
		next    atomic.Int64
	)
	errs, scopes := make([]error, count), make([]Scope, min(count, parallelRequests))
	for w := range scopes {
		own := &scopes[w]
		*own = *s
		own.requeueAfter, own.childProblem, own.namespaces = new(time.Duration), new(error), maps.Clone(s.namespaces)
		workers.Go(func() {
			for i := int(next.Add(1)) - 1; i < count; i = int(next.Add(1)) - 1 {
				errs[i] = do(own, i)
			}
		})
	}
	workers.Wait()
	for w := range scopes {
		if *s.childProblem = cmp.Or(*s.childProblem, *scopes[w].childProblem); *scopes[w].requeueAfter > 0 {
			s.RequeueAfter(*scopes[w].requeueAfter)
		}
	}
	return errs
}
