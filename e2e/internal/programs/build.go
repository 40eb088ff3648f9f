package programs

import (
	"context"
	"fmt"
	"io"
	"os/exec"
	"path/filepath"
	"strings"
)

const modulePath = "github.com/warren-operator/warren"

// BuildWarren builds the checkout's warren binary into dir and returns its path.
func BuildWarren(ctx context.Context, dir string, progress io.Writer) (string, error) {
	root, err := moduleRoot(ctx)
	if err != nil {
		return "", err
	}
	binary := filepath.Join(dir, "warren")
	return binary, reportWhile(progress, "Building warren", func() error {
		return goBuild(ctx, root, "./cmd/warren", binary, "")
	})
}

func moduleRoot(ctx context.Context) (string, error) {
	out, err := exec.CommandContext(ctx, "go", "list", "-m", "-f", "{{.Dir}}", modulePath).Output()
	if err != nil {
		return "", fmt.Errorf("finding the checkout of %s; run this inside it: %w", modulePath, err)
	}
	return strings.TrimSpace(string(out)), nil
}

// goBuild leaves out debug symbols, which take much of the time to link.
func goBuild(ctx context.Context, moduleDir, pkg, output, linkerFlags string) error {
	return run(exec.CommandContext(ctx, "go", "-C", moduleDir, "build", "-ldflags", "-s -w "+linkerFlags, "-o", output, pkg))
}
