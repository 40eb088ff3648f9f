// Package retry repeats a call that may succeed the next time, and always returns the error of the last attempt.
//
// It stands in for k8s.io/client-go/util/retry, which the linter forbids. That package mistakes an attempt that
// failed on a deadline or a cancellation for the end of its own attempts, and then returns nil, as if the write had been made.
package retry

import (
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/wait"
)

// OnConflict repeats a read and a conditional write a few times, for as long as another writer comes between the two.
func OnConflict(attempt func() error) error {
	return OnError(wait.Backoff{Duration: 10 * time.Millisecond, Jitter: 0.1, Steps: 5}, apierrors.IsConflict, attempt)
}

// OnError makes up to backoff.Steps attempts, and stops at a success or at an error that is not retriable.
func OnError(backoff wait.Backoff, retriable func(error) bool, attempt func() error) (err error) {
	// The backoff's own error says only that the attempts have run out.
	_ = wait.ExponentialBackoff(backoff, func() (done bool, _ error) {
		err = attempt()
		return err == nil || !retriable(err), nil
	})
	return err
}
