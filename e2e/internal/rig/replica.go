package rig

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"path/filepath"

	"golang.org/x/sync/errgroup"
)

// Replica is one warren hub process.
type Replica struct {
	Name string
	// MetricsURL serves Prometheus metrics with no authentication.
	MetricsURL string

	process *process
}

// StartReplicas starts one warren hub process per name, side by side, and waits
// until they are ready.
func (h *Hub) StartReplicas(ctx context.Context, names ...string) error {
	starts, ctx := errgroup.WithContext(ctx)
	for _, name := range names {
		starts.Go(func() error { return h.startReplica(ctx, name) })
	}
	return starts.Wait()
}

func (h *Hub) startReplica(ctx context.Context, name string) error {
	r := h.Cluster.rig
	metricsAddr, err := r.reservePort()
	if err != nil {
		return err
	}
	healthAddr, err := r.reservePort()
	if err != nil {
		return err
	}
	process, err := r.start(filepath.Join(h.dir, name+".log"), r.warren, append([]string{
		"hub",
		"--kubeconfig=" + h.kubeconfigPath(),
		"--namespace=" + h.Namespace,
		"--replica-name=" + name,
		"--cloudflare-api-url=" + h.Cloudflare.URL,
		"--ngrok-api-url=" + h.Ngrok.URL,
		"--metrics-bind-address=" + metricsAddr.String(),
		"--metrics-secure=false",
		"--health-probe-bind-address=" + healthAddr.String(),
	}, h.Flags...), h.Env)
	if err != nil {
		return err
	}
	replica := &Replica{Name: name, MetricsURL: "http://" + metricsAddr.String() + "/metrics", process: process}
	h.mu.Lock()
	h.replicas = append(h.replicas, replica)
	h.mu.Unlock()
	return process.awaitHealthy(ctx, http.DefaultClient, "http://"+healthAddr.String()+"/readyz")
}

// Terminate sends SIGTERM and waits for the end. It fails unless the exit is clean.
func (r *Replica) Terminate(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, Patience)
	defer cancel()
	if err := r.process.terminate(ctx); err != nil {
		return fmt.Errorf("stopping %s: %w", r.Name, err)
	}
	return nil
}

// Kill sends SIGKILL and waits for the end.
func (r *Replica) Kill() error {
	return r.process.kill()
}

// Running reports whether the process is still alive.
func (r *Replica) Running() bool {
	return r.process.running()
}

// Log returns all that the process has printed.
func (r *Replica) Log() ([]byte, error) {
	return os.ReadFile(r.LogPath())
}

// LogPath names the file that holds the Log until the rig closes.
func (r *Replica) LogPath() string {
	return r.process.logPath
}

// LogTail returns the end of the Log, for a report of failure.
func (r *Replica) LogTail() string {
	return r.process.logTail()
}
