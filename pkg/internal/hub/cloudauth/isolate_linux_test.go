package cloudauth

import (
	"errors"
	"net"
	"os"
	"os/exec"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

const isolatedVariable = "WARREN_TEST_ISOLATED"

// isolated reports whether the test is running in a network namespace that has only loopback, and with none of the user's
// environment. If it is not, isolated runs it again in one. A cloud's default credential chain would otherwise find a
// developer's own credentials, or ask a real metadata server.
func isolated(t *testing.T) bool {
	t.Helper()
	if os.Getenv(isolatedVariable) != "" {
		links, err := net.Interfaces()
		require.NoError(t, err)
		for _, link := range links {
			require.True(t, link.Flags&net.FlagLoopback != 0 || link.Flags&net.FlagUp == 0, "%s may lead out", link.Name)
		}
		require.NoError(t, raiseLoopback())
		return true
	}
	t.Parallel()
	cmd := exec.CommandContext(t.Context(), "/proc/self/exe", "-test.run=^"+t.Name()+"$", "-test.v", "-test.timeout=2m")
	cmd.Env = []string{isolatedVariable + "=1", "HOME=" + t.TempDir(), "TMPDIR=" + t.TempDir()}
	cmd.SysProcAttr = &syscall.SysProcAttr{
		Cloneflags:  syscall.CLONE_NEWUSER | syscall.CLONE_NEWNET,
		UidMappings: []syscall.SysProcIDMap{{HostID: os.Getuid(), Size: 1}},
		GidMappings: []syscall.SysProcIDMap{{HostID: os.Getgid(), Size: 1}},
	}
	output, err := cmd.CombinedOutput()
	// CI must not pass without these tests.
	if err != nil && cmd.ProcessState == nil && os.Getenv("CI") != "true" {
		t.Skip("this machine lets no user make a network namespace:", err)
	}
	require.NoError(t, err, "running the test in a network namespace of its own:\n%s", output)
	require.Contains(t, string(output), "--- PASS: "+t.Name())
	return false
}

func raiseLoopback() error {
	socket, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM, 0)
	if err != nil {
		return err
	}
	request, err := unix.NewIfreq("lo")
	if err == nil {
		request.SetUint16(unix.IFF_UP)
		err = unix.IoctlIfreq(socket, unix.SIOCSIFFLAGS, request)
	}
	return errors.Join(err, unix.Close(socket))
}
