package dataplane

import (
	"errors"
	"maps"
	"slices"

	"github.com/warren-operator/warren/pkg/internal/failure"
)

// Failures are errors by the namespace or hostname that each affects.
type Failures map[string]error

// Add ignores a nil error.
func (f Failures) Add(subject string, err error) {
	if err != nil {
		f[subject] = err
	}
}

// Stalled returns the failures that belong in a status, because a retry will not fix them.
func (f Failures) Stalled() Failures {
	kept := maps.Clone(f)
	maps.DeleteFunc(kept, func(_ string, err error) bool { return !failure.IsStalled(err) })
	return kept
}

// Joined returns all the failures as one error, or nil.
func (f Failures) Joined() error {
	var errs []error
	for _, subject := range slices.Sorted(maps.Keys(f)) {
		// One error, such as a missing CRD, may be behind every failure, and is given once.
		if err := f[subject]; len(errs) == 0 || !errors.Is(err, errs[len(errs)-1]) {
			errs = append(errs, err)
		}
	}
	return errors.Join(errs...)
}
