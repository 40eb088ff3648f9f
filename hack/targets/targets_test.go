// Package targets checks that CI runs the tests that `go test ./...` leaves out.
package targets

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var (
	// taggedRun matches a Makefile rule that runs some of the tagged tests in ./e2e, and captures its target and its pattern.
	taggedRun = regexp.MustCompile(`(?m)^([a-z0-9-]+):.*\n(?:\t.*\n)*?\tgo test -tags=e2e\S* .*-run '(.+)' \./e2e$`)
	testName  = regexp.MustCompile(`(?m)^func (Test\w+)\(`)
)

func read(t *testing.T, path string) string {
	t.Helper()
	content, err := os.ReadFile(filepath.Clean(path))
	require.NoError(t, err)
	return string(content)
}

func TestCIRunsEveryTaggedFleetTest(t *testing.T) {
	steps := strings.Split(read(t, "../../.ci/run"), "\n")
	var patterns []*regexp.Regexp
	for _, rule := range taggedRun.FindAllStringSubmatch(read(t, "../../Makefile"), -1) {
		if slices.Contains(steps, "make "+rule[1]) {
			patterns = append(patterns, regexp.MustCompile(rule[2]))
		}
	}
	files, err := filepath.Glob("../../e2e/*_test.go")
	require.NoError(t, err)
	var tests [][]string
	for _, file := range files {
		if source := read(t, file); strings.HasPrefix(source, "//go:build e2e") {
			tests = append(tests, testName.FindAllStringSubmatch(source, -1)...)
		}
	}

	require.NotEmpty(t, tests)
	for _, test := range tests {
		isRun := slices.ContainsFunc(patterns, func(pattern *regexp.Regexp) bool { return pattern.MatchString(test[1]) })
		assert.True(t, isRun, "CI does not run %s; give it a name that matches one of %q", test[1], patterns)
	}
}
