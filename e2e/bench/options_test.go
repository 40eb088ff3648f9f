package main

import (
	"io"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestScenariosRunOnceAndInTheirOwnOrder(t *testing.T) {
	o, err := parseOptions([]string{"-scenarios=secrets,sigterm,secrets"}, io.Discard)
	require.NoError(t, err)
	require.Len(t, o.scenarios, 2)
	assert.Equal(t, "sigterm", o.scenarios[0].name)
	assert.Equal(t, "secrets", o.scenarios[1].name)
}

func TestScalingDownLeavesEnoughToShare(t *testing.T) {
	small := scaledSizes(0.05)
	assert.Equal(t, 50, small.manyClusters)
	assert.Equal(t, 4, small.clusters)
}

func TestMistakenOptionsAreRefusedWithTheRemedy(t *testing.T) {
	for args, remedy := range map[string]string{
		"-scenarios=sigstop": "scale-out, sigterm",
		"sigterm":            "-scenarios",
		"-scale=0":           "above 0",
		"-scale=2":           "at most 1",
		"-profile":           "-output",
	} {
		_, err := parseOptions(strings.Fields(args), io.Discard)
		assert.ErrorContains(t, err, remedy, args)
	}
}
