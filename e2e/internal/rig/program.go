package rig

import (
	"context"
	"fmt"
	"io"
	"os/exec"
	"strings"

	"github.com/warren-operator/warren/e2e/internal/programs"
)

// Build builds a main package, named from the checkout's root, and returns the
// path of a program that lasts until the rig closes.
func (r *Rig) Build(ctx context.Context, pkg string, progress io.Writer) (string, error) {
	return programs.Build(ctx, pkg, r.dir, progress)
}

// Versions returns what warren, kube-apiserver and etcd say their versions are.
func (r *Rig) Versions(ctx context.Context) ([]string, error) {
	var versions []string
	for _, cmd := range []*exec.Cmd{
		exec.CommandContext(ctx, r.warren, "version"),
		exec.CommandContext(ctx, r.controlPlane.APIServer, "--version"),
		exec.CommandContext(ctx, r.controlPlane.Etcd, "--version"),
	} {
		output, err := cmd.Output()
		if err != nil {
			return nil, fmt.Errorf("%s: %w", cmd, err)
		}
		firstLine, _, _ := strings.Cut(string(output), "\n")
		versions = append(versions, firstLine)
	}
	return versions, nil
}
