package programs

import (
	"bytes"
	"fmt"
	"io"
	"os/exec"
	"syscall"
)

// watchdogScript kills its own process group once its standard input closes,
// which the kernel does however the parent dies. Unlike a parent-death signal
// this reaches grandchildren and works on macOS. A group with a stopped member
// is sent SIGHUP when it is orphaned, hence the trap.
const watchdogScript = `trap '' HUP; read -r _; kill -s KILL 0`

// Group is a set of child processes that cannot outlive this one. Ctrl-C does
// not reach them, so their parent can stop them in order.
type Group struct {
	watchdog *exec.Cmd
	lifeline io.Closer
}

// NewGroup returns an empty group.
func NewGroup() (*Group, error) {
	watchdog := exec.Command("/bin/sh", "-c", watchdogScript) //nolint:noctx // It must survive every context.
	watchdog.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	lifeline, err := watchdog.StdinPipe()
	if err != nil {
		return nil, err
	}
	if err := watchdog.Start(); err != nil {
		return nil, fmt.Errorf("starting the watchdog: %w", err)
	}
	return &Group{watchdog: watchdog, lifeline: lifeline}, nil
}

// Start starts cmd as a member of the group.
func (g *Group) Start(cmd *exec.Cmd) error {
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pgid: g.watchdog.Process.Pid}
	return cmd.Start()
}

// Kill ends every member and whatever they started.
func (g *Group) Kill() {
	_ = g.lifeline.Close()
	_ = g.watchdog.Wait() // It ends by killing itself, which is an error.
}

// run runs cmd to its end in a group of its own, and shows its output only if it fails.
func run(cmd *exec.Cmd) error {
	group, err := NewGroup()
	if err != nil {
		return err
	}
	defer group.Kill()

	var output bytes.Buffer
	cmd.Stdout, cmd.Stderr = &output, &output
	cmd.Cancel = group.lifeline.Close
	if err := group.Start(cmd); err != nil {
		return err
	}
	if err := cmd.Wait(); err != nil {
		return fmt.Errorf("%s: %w\n%s", cmd, err, &output)
	}
	return nil
}
