// Bench measures the real warren binary from outside, on real API servers, and
// prints the figures beside their targets and multicluster-runtime's. Run it from
// the repository's root with make bench; -help lists the scenarios and sizes.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/go-logr/logr"
	"k8s.io/klog/v2"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/warren-operator/warren/e2e/internal/rig"
)

func main() {
	log.SetLogger(logr.Discard())
	klog.SetLogger(logr.Discard())
	options, err := parseOptions(os.Args[1:], os.Stderr)
	if err == nil {
		err = run(options)
	}
	if err != nil && !errors.Is(err, flag.ErrHelp) {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

// run fails if something could not be measured. A missed target is a result.
func run(options options) (err error) {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	defer stop()

	programs, err := rig.New(ctx, os.Stderr)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, programs.Close()) }()
	b, err := newBench(ctx, programs, options)
	if err != nil {
		return err
	}

	var failures []error
	for _, s := range options.scenarios {
		if ctx.Err() != nil {
			break
		}
		fmt.Fprintf(os.Stderr, "Running %s ...", s.name)
		started := time.Now()
		b.scenario = s.name
		b.report.note(s.name + ": " + s.method)
		if err := s.run(ctx, b); err != nil {
			b.report.add(row{work: "Scenario " + s.name, verdict: failed})
			failures = append(failures, fmt.Errorf("%s: %w", s.name, err))
		}
		fmt.Fprintf(os.Stderr, " %s\n", time.Since(started).Round(time.Second))
	}
	return errors.Join(append(failures, context.Cause(ctx), b.report.print(os.Stdout))...)
}
