// Package memlimit counts the memory that one cluster makes a replica hold, so that no cluster can exhaust it.
// Package fleet sets the limits, and closes the connection of a cluster that passes one. Whoever gets an [Error] should
// stop reading from that cluster.
package memlimit

import (
	"cmp"
	"fmt"
	"sync/atomic"
)

// MiB is a mebibyte, in bytes.
const MiB = 1 << 20

// Error says which limit a cluster has exceeded.
type Error struct {
	What  string
	Bytes int64
}

func (e *Error) Error() string {
	return fmt.Sprintf("%s passed the limit of %d MiB", e.What, e.Bytes/MiB)
}

// Limit counts bytes against a maximum.
type Limit struct {
	// OnExceeded is called each time that Add fails.
	OnExceeded func(error)

	maximum Error
	used    atomic.Int64
	// parent, if set, is a larger limit that the same bytes count against.
	parent *Limit
}

// New returns a Limit with nothing counted. what names the counted memory in the Error.
func New(what string, bytes int64, onExceeded func(error)) *Limit {
	return &Limit{maximum: Error{what, bytes}, OnExceeded: onExceeded}
}

// Child returns a smaller limit whose bytes also count against l.
func (l *Limit) Child(what string, bytes int64) *Limit {
	child := New(what, bytes, l.OnExceeded)
	child.parent = l
	return child
}

// Add counts bytes, even if they exceed the limit. A negative number releases bytes.
func (l *Limit) Add(bytes int64) (err error) {
	if l.used.Add(bytes) > l.maximum.Bytes && bytes > 0 {
		l.OnExceeded(&l.maximum)
		err = &l.maximum
	}
	if l.parent != nil {
		err = cmp.Or(err, l.parent.Add(bytes))
	}
	return err
}

// Release stops counting bytes.
func (l *Limit) Release(bytes int64) { _ = l.Add(-bytes) } // Only a positive number can fail.

// Used returns the bytes that are counted.
func (l *Limit) Used() int64 { return l.used.Load() }
