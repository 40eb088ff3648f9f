// Package sim holds what the provider simulators share: a log of calls,
// injected faults, a rate window and strict request decoding.
package sim

import (
	"fmt"
	"net/http"
	"time"
)

// Call is one request that reached a simulator.
type Call struct {
	Time   time.Time
	Method string
	// Path is the whole URL path, without the query.
	Path string
	// Status is the simulator's answer, even if a fault then dropped the reply.
	Status    int
	UserAgent string
}

// IsWrite reports whether the call tried to change something, whatever came of it.
func (c Call) IsWrite() bool {
	return c.Method != http.MethodGet && c.Method != http.MethodHead
}

func (c Call) String() string {
	return fmt.Sprintf("%s %s: %d (%s)", c.Method, c.Path, c.Status, c.UserAgent)
}
