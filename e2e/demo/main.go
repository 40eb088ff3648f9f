// Demo runs a hub and three spokes on this machine, gives each controller some
// work, and stops a replica. Run it from the repository's root with make demo.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/go-logr/logr"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/warren-operator/warren/e2e/internal/rig"
)

// These are as in observability/local.
const (
	localCollector = "http://127.0.0.1:4318"
	scrapedPort    = 10351
)

func main() {
	keep := flag.Bool("keep", false, "leave the fleet running until Ctrl-C")
	port := flag.Int("serve", 0, "tell no story, and take orders from Tilt on this loopback port")
	observe := flag.Bool("observe", false, "keep running, for the programs in observability/compose.yaml to watch")
	flag.Parse()
	log.SetLogger(logr.Discard())
	if err := run(*keep, *observe, *port); err != nil {
		fmt.Fprintln(os.Stderr, "\nThe demo did not finish:", err)
		os.Exit(1)
	}
}

func run(keep, observe bool, port int) (err error) {
	// Piping the output into head must not end the demo before it has cleaned up.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	defer stop()

	fleet, err := rig.New(ctx, os.Stderr)
	if err != nil {
		return orInterruption(ctx, err)
	}
	defer func() { err = errors.Join(err, fleet.Close()) }()

	d := &demo{fleet: fleet}
	if observe {
		d.env = []string{"OTEL_EXPORTER_OTLP_ENDPOINT=" + localCollector}
	}
	if port != 0 {
		return orInterruption(ctx, d.serve(ctx, port, d.startFleet, d.registerSpokes))
	} else if observe {
		return orInterruption(ctx, d.serve(ctx, scrapedPort, d.play))
	}
	if err := d.play(ctx); err != nil {
		return orInterruption(ctx, errors.Join(err, d.replicaLogs()))
	}
	if !keep {
		fmt.Println("\nDone. To look around with kubectl, run: make demo KEEP=1")
		return nil
	}
	d.showWaysIn()
	<-ctx.Done()
	return nil
}

// orInterruption hides the errors that a signal caused.
func orInterruption(ctx context.Context, err error) error {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return err
}
