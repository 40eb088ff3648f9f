package main

import (
	"context"
	"fmt"
	"os"
	"runtime"
	"time"

	"github.com/prometheus/procfs"
)

// sample is what some probes saw while no process started or ended.
type sample struct {
	waits waits
	took  time.Duration
	// cpu is the time used by the benchmark, the replicas, the API servers and etcd. It is 0 where there is no /proc to ask.
	cpu time.Duration
}

// sampleDuring is during, and also measures how busy the machine is.
func (ps probes) sampleDuring(ctx context.Context, period time.Duration, event func(context.Context) error) (sample, error) {
	started, cpuBefore := time.Now(), cpuOfAllPrograms()
	all, err := ps.during(ctx, period, event)
	return sample{waits: all, took: time.Since(started), cpu: cpuOfAllPrograms() - cpuBefore}, err
}

// sampleFor samples with nothing else going on.
func (ps probes) sampleFor(ctx context.Context, period, window time.Duration) (sample, error) {
	return ps.sampleDuring(ctx, period, func(ctx context.Context) error { return observe(ctx, window) })
}

func (s sample) changesPerSecond() float64 { return float64(len(s.waits)) / s.took.Seconds() }

func (s sample) shareOfCores() string {
	if s.cpu <= 0 {
		return "an unknown share of the cores"
	}
	return fmt.Sprintf("%.0f%% of %d cores", 100*s.cpu.Seconds()/s.took.Seconds()/float64(runtime.NumCPU()), runtime.NumCPU())
}

// cpuOfAllPrograms is the CPU time so far of this process and its running children.
func cpuOfAllPrograms() (total time.Duration) {
	processes, _ := procfs.AllProcs() // Without a /proc there are none.
	for _, process := range processes {
		if stat, err := process.Stat(); err == nil && (stat.PID == os.Getpid() || stat.PPID == os.Getpid()) {
			total += time.Duration(stat.CPUTime() * float64(time.Second))
		}
	}
	return total
}
