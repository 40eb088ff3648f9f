package main

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/warren-operator/warren/e2e/internal/rig"
)

const (
	// cpuProfileSeconds is short because a replica's end loses the profile in progress.
	cpuProfileSeconds = 3
	profileRetryPause = 500 * time.Millisecond
)

func (f *fleet) profiled() bool { return f.bench.profile && f.system == warren{} }

func (f *fleet) save(file string, content []byte) error {
	dir := filepath.Join(f.bench.output, f.hub.Namespace)
	if err := os.MkdirAll(dir, 0o750); err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(dir, file), content, 0o600)
}

func (f *fleet) saveLog(replica *rig.Replica) error {
	if f.bench.output == "" {
		return nil
	}
	log, err := replica.Log()
	if err != nil {
		return err
	}
	return f.save(replica.Name+".log", log)
}

// saveCPUProfiles saves one after another until the replica ends. go tool pprof
// merges as many of them as it is given.
func (f *fleet) saveCPUProfiles(ctx context.Context, replica *rig.Replica) error {
	for part := 0; replica.Running() && ctx.Err() == nil; {
		profile, err := f.hub.FetchSecurely(ctx, replica, fmt.Sprint("/debug/pprof/profile?seconds=", cpuProfileSeconds))
		if err != nil {
			// The port is closed at each end of a replica's life. A lasting fault shows in saveHeapProfiles.
			_ = observe(ctx, profileRetryPause)
			continue
		}
		if err := f.save(fmt.Sprintf("%s.cpu-%03d.pprof", replica.Name, part), profile); err != nil {
			return err
		}
		part++
	}
	return nil
}

// saveHeapProfiles forces no garbage collection, so they are as of the last one.
func (f *fleet) saveHeapProfiles(ctx context.Context, label string) error {
	if !f.profiled() {
		return nil
	}
	for _, replica := range f.replicas {
		profile, err := f.hub.FetchSecurely(ctx, replica, "/debug/pprof/heap")
		if err != nil {
			return err
		}
		if err := f.save(fmt.Sprintf("%s.heap-%s.pprof", replica.Name, label), profile); err != nil {
			return err
		}
	}
	return nil
}
