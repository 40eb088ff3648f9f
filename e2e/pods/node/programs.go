//go:build linux

package main

import (
	"context"
	"fmt"
	"os"
	"os/exec"

	"github.com/warren-operator/warren/e2e/internal/rig"
)

func run(ctx context.Context, command ...string) error {
	cmd := exec.CommandContext(ctx, command[0], command[1:]...)
	if output, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w: %s", cmd, err, output)
	}
	return nil
}

func runEach(ctx context.Context, commands [][]string) error {
	for _, command := range commands {
		if err := run(ctx, command...); err != nil {
			return err
		}
	}
	return nil
}

func awaitSuccess(ctx context.Context, command ...string) error {
	return rig.Await(ctx, func(ctx context.Context) error { return run(ctx, command...) })
}

// startDaemons leaves it to the kernel to end them, with the PID namespace.
func startDaemons(ctx context.Context, commands ...[]string) error {
	for _, command := range commands {
		if err := startDaemon(ctx, command); err != nil {
			return fmt.Errorf("starting %s: %w", command[0], err)
		}
	}
	return nil
}

func startDaemon(ctx context.Context, command []string) error {
	log, err := os.Create("/var/log/" + command[0] + ".log")
	if err != nil {
		return err
	}
	defer log.Close()
	cmd := exec.CommandContext(ctx, command[0], command[1:]...)
	cmd.Stdout, cmd.Stderr = log, log
	return cmd.Start()
}
