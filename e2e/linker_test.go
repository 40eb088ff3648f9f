//go:build grpcnotrace

package e2e

import (
	"bytes"
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// One template that may be executed makes the linker keep every exported method, which every proxy pays for in memory.
func TestTheProgramLinksNoTemplateEngine(t *testing.T) {
	t.Parallel()
	program, err := os.ReadFile(fleet.WarrenPath())
	require.NoError(t, err)

	require.True(t, bytes.Contains(program, []byte("net/http.(*Server).Serve")), "the program has the names of its functions")
	assert.False(t, bytes.Contains(program, []byte("text/template.(*state).evalField")), "go build -ldflags=-dumpdep shows what leads to it")
}
