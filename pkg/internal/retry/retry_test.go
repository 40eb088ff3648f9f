package retry

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

func TestTheResultIsThatOfTheLastAttempt(t *testing.T) {
	conflict := apierrors.NewConflict(schema.GroupResource{Resource: "secrets"}, "east", errors.New("it has changed"))
	for name, results := range map[string][]error{
		"success":                   {nil},
		"success after a conflict":  {conflict, nil},
		"conflicts only":            slices.Repeat([]error{conflict}, 5),
		"deadline":                  {fmt.Errorf("updating: %w", context.DeadlineExceeded)},
		"cancellation":              {context.Canceled},
		"deadline after a conflict": {conflict, context.DeadlineExceeded},
	} {
		t.Run(name, func(t *testing.T) {
			var attempts int
			err := OnConflict(func() error {
				attempts++
				return results[attempts-1]
			})
			assert.Equal(t, results[len(results)-1], err)
			assert.Len(t, results, attempts)
		})
	}
}
