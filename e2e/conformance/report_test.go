//go:build e2e

package conformance

import (
	"errors"
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"sigs.k8s.io/yaml"
)

type passes struct{ core, extended int }

// promised is what docs/gateway.md says. The suite skips a feature that is not claimed, and passes.
var promised = map[string]passes{"GATEWAY-HTTP": {core: 36, extended: 58}, "GATEWAY-GRPC": {core: 14, extended: 11}}

func checkReport(written []byte) error {
	type outcome struct{ Statistics struct{ Passed int } }
	var parsed struct {
		Profiles []struct {
			Name           string
			Core, Extended outcome
		}
	}
	err := yaml.Unmarshal(written, &parsed)
	passed := map[string]passes{}
	for _, profile := range parsed.Profiles {
		passed[profile.Name] = passes{profile.Core.Statistics.Passed, profile.Extended.Statistics.Passed}
	}
	for name, want := range promised {
		if got := passed[name]; got.core < want.core || got.extended < want.extended {
			err = errors.Join(err, fmt.Errorf("%s passed %d core and %d extended tests, short of %d and %d", name, got.core, got.extended, want.core, want.extended))
		}
	}
	return err
}

func TestAReportWithTooFewPassesIsRefused(t *testing.T) {
	check := func(core, extended, grpc int) error {
		return checkReport(fmt.Appendf(nil, `profiles: [
  {name: GATEWAY-HTTP, core: {statistics: {Passed: %d}}, extended: {statistics: {Passed: %d}}},
  {name: GATEWAY-GRPC, core: {statistics: {Passed: %d}}, extended: {statistics: {Passed: 11}}}]`, core, extended, grpc))
	}
	require.NoError(t, check(36, 58, 14))
	require.ErrorContains(t, check(35, 58, 14), "35 core")
	require.ErrorContains(t, check(36, 57, 14), "57 extended")
	require.ErrorContains(t, check(36, 58, 13), "13 core")
	assert.Error(t, checkReport(nil))
}
