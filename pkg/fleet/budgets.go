package fleet

import "time"

// UseBudget tells the other replicas that this one will draw for busyFor on a budget that they share, such as a
// credential's rate limit. They see only a 16-bit digest of its name. It never blocks.
//
// users is the number to divide the budget by: that of the replicas that draw on it, or of all while they may not know
// of this one yet. They take at most notice to find out, and count this replica for that much longer than busyFor.
func (f *Fleet) UseBudget(name string, busyFor time.Duration) (users int, notice time.Duration) {
	return f.driver.UseBudget(name, busyFor)
}
