package programs

import (
	"bufio"
	"io"
	"os"
	"os/exec"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestGrandchildrenEndWithTheirGroup(t *testing.T) {
	group, err := NewGroup()
	require.NoError(t, err)
	output, childEnd, err := os.Pipe()
	require.NoError(t, err)
	defer output.Close()
	child := exec.CommandContext(t.Context(), "/bin/sh", "-c", "sleep 120 & echo started; wait")
	child.Stdout = childEnd
	require.NoError(t, group.Start(child))
	require.NoError(t, childEnd.Close())
	require.NoError(t, output.SetReadDeadline(time.Now().Add(time.Minute)))
	_, err = bufio.NewReader(output).ReadString('\n')
	require.NoError(t, err)

	group.Kill()

	_, err = io.ReadAll(output)
	require.NoError(t, err, "the pipe stays open while any descendant lives")
	require.ErrorContains(t, child.Wait(), "killed")
}
