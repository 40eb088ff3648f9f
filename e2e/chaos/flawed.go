package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/warren-operator/warren/e2e/internal/rig"
)

const module = "github.com/warren-operator/warren"

// flaw is an edit of one of the product's files, which the checker must catch.
type flaw struct {
	pkg, file string
	edits     []struct{ from, to string }
}

var flaws = []flaw{
	// The gate admits every write, and cancels none when a heartbeat is late. The writes keep
	// their User-Agent, so the checker can catch the build only by finding two writers at once.
	{"pkg/internal/sharding/gate", "leaseterm.go", []struct{ from, to string }{
		{"return fenceCtx, at, ok && !t.Over()", "return context.Background(), at, true"},
		{"if t.fence.Wait(ctx) != nil {", "if false {"},
	}},
	// The order is reversed: a protected hostname is served first, and gets its check once its Access application exists.
	// That ends in the same state, so the checker can catch it only by seeing the states in between.
	{"pkg/internal/cloudflare/routing", "signin.go", []struct{ from, to string }{
		{"case s.closed != nil:\n\t\treturn closedRule(rule)", "case s.closed != nil:\n\t\treturn rule"},
	}},
}

// checkFlawed shows that the checker can fail. In a build with the flaws, it must find an open hostname
// before any fault, and two writers once a replica is cut off from the hub.
func checkFlawed(ctx context.Context, servers servers, seed uint64) (err error) {
	fmt.Print("\nNow the same checker on a build that has no gate and that publishes before it protects. It must catch both.\n\n")
	dir, err := os.MkdirTemp("", "warren-flawed-")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(dir)) }()
	program, err := buildFlawed(ctx, dir)
	if err != nil {
		return fmt.Errorf("building warren with the flaws: %w", err)
	}
	w, err := newWorld(ctx, servers, "flawed", program)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, w.stop()) }()

	if err := w.start(ctx); err != nil {
		return err
	}
	opened := w.losses()
	if !errors.Is(opened, errOpen) {
		return errors.Join(errors.New("the checker found no open hostname in a build that publishes before it protects"), opened)
	}
	// Long enough for a takeover even on a busy machine.
	if err := w.disturb(ctx, seed, []injection{{fault: cutOffFromHub, target: steadyReplicas[0], lasts: 6 * leaseDuration}}); err != nil {
		return err
	}
	// A fleet that has had two writers may never settle, and the writes alone show them.
	writes, err := w.writes()
	if err != nil {
		return err
	}
	result := weigh(writes, nil, w.restores)
	if !errors.Is(result.failure, rig.ErrTwoWriters) {
		return errors.Join(fmt.Errorf("the checker found no two writers in a build with no gate: %s", result), result.failure)
	}
	fmt.Printf("\nCaught, as they must be:\n%v\n%v\n", opened, result.failure)
	return nil
}

// buildFlawed swaps the sources at build time, so that the product needs no switch for them.
func buildFlawed(ctx context.Context, dir string) (program string, err error) {
	replace := map[string]string{}
	for _, f := range flaws {
		original, source, err := f.flawedSource(ctx)
		if err != nil {
			return "", err
		}
		replace[original] = filepath.Join(dir, f.file)
		if err := os.WriteFile(replace[original], []byte(source), 0o600); err != nil {
			return "", err
		}
	}
	overlay, err := json.Marshal(struct{ Replace map[string]string }{replace})
	if err != nil {
		return "", err
	}
	program, overlayPath := filepath.Join(dir, "warren"), filepath.Join(dir, "overlay.json")
	if err := os.WriteFile(overlayPath, overlay, 0o600); err != nil {
		return "", err
	}
	_, err = goCommand(ctx, "build", "-overlay", overlayPath, "-ldflags", "-s -w", "-o", program, module+"/cmd/warren")
	return program, err
}

func (f flaw) flawedSource(ctx context.Context) (path, source string, err error) {
	dir, err := goCommand(ctx, "list", "-find", "-f", "{{.Dir}}", module+"/"+f.pkg)
	if err != nil {
		return "", "", err
	}
	path = filepath.Join(dir, f.file)
	original, err := os.ReadFile(path)
	if err != nil {
		return "", "", err
	}
	source, err = f.apply(string(original))
	return path, source, err
}

func (f flaw) apply(source string) (string, error) {
	for _, edit := range f.edits {
		if count := strings.Count(source, edit.from); count != 1 {
			return "", fmt.Errorf("the overlay no longer applies: %s has %q %d times, not once; update flaws in e2e/chaos", f.file, edit.from, count)
		}
		source = strings.Replace(source, edit.from, edit.to, 1)
	}
	return source, nil
}

func goCommand(ctx context.Context, args ...string) (string, error) {
	cmd := exec.CommandContext(ctx, "go", args...)
	cmd.Stderr = os.Stderr
	output, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("%s: %w", cmd, err)
	}
	return strings.TrimSpace(string(output)), nil
}
