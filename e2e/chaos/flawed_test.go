package main

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestEachFlawAppliesToItsFileAndToNothingElse(t *testing.T) {
	for _, f := range flaws {
		_, source, err := f.flawedSource(t.Context())
		require.NoError(t, err)

		_, err = f.apply(source)
		require.ErrorContains(t, err, "no longer applies")
	}
}
