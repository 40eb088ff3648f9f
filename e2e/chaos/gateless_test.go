package main

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestTheOverlayAppliesToTheGateAndToNothingElse(t *testing.T) {
	_, source, err := gatelessSource(t.Context())
	require.NoError(t, err)

	_, err = removeGate(source)
	require.ErrorContains(t, err, "no longer applies")
}
