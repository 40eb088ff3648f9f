// Chaos injects a seeded series of faults into a fleet on this machine while
// users' objects keep changing, and then judges Warren by what the API servers
// and the provider simulators saw. Run it from the repository with make chaos.
//
// A new kind of fault goes into a fault_*.go file and the catalogue. A new kind
// of object goes into a workload_*.go file and the workloads.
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
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/warren-operator/warren/e2e/internal/rig"
)

type options struct {
	seed   uint64
	faults int
	kinds  []fault
	short  bool
}

func main() {
	var o options
	flag.Uint64Var(&o.seed, "seed", 1, "picks the faults, their targets and their times")
	flag.IntVar(&o.faults, "faults", 200, "how many faults to inject")
	flag.BoolVar(&o.short, "short", false, "inject one fault of each kind, then show that a build with known flaws is caught")
	kinds := flag.String("kinds", "", "inject only restarts and the faults whose names match this regular expression")
	flag.Parse()
	if o.faults < 1 || flag.NArg() > 0 {
		fmt.Fprintln(os.Stderr, "chaos takes no arguments, and --faults must be at least 1")
		os.Exit(2)
	}
	var err error
	if o.kinds, err = chooseKinds(*kinds); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(2)
	}
	if o.short {
		o.faults = len(o.kinds)
	}
	log.SetLogger(logr.Discard())

	began := time.Now()
	if err := run(o); err != nil {
		fmt.Fprintf(os.Stderr, "\nFAILED with seed %d:\n%v\n", o.seed, err)
		os.Exit(1)
	}
	fmt.Printf("\nPassed in %s.\n", time.Since(began).Round(time.Second))
}

func run(o options) (err error) {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	defer stop()
	defer func() {
		if ctx.Err() != nil {
			err = context.Cause(ctx)
		}
	}()

	fleet, err := rig.New(ctx, os.Stderr)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, fleet.Close()) }()
	servers, err := startServers(ctx, fleet)
	if err != nil {
		return err
	}

	fmt.Printf("\nSeed %d: %d faults on %d replicas and %d clusters, which share %d API servers.\n",
		o.seed, o.faults, len(steadyReplicas), len(spokeNames), len(spokeServerNames))
	fmt.Printf("To save time the faults overlap, --lease-duration and --failback-delay are %s, and --release-delay is %s.\n\n", leaseDuration, releaseDelay)
	if err := checkProduct(ctx, servers, o); err != nil || !o.short {
		return err
	}
	return checkFlawed(ctx, servers, o.seed)
}

func checkProduct(ctx context.Context, servers servers, o options) error {
	w, err := newWorld(ctx, servers, "product", "")
	if err != nil {
		return err
	}
	result, err := w.try(ctx, o.seed, plan(o.kinds, o.seed, o.faults))
	if err == nil {
		fmt.Printf("\n%s\n", result)
		err = result.failure
	}
	if err != nil && ctx.Err() == nil {
		err = errors.Join(err, w.saveLogs())
	}
	return errors.Join(err, w.stop())
}
