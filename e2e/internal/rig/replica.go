package rig

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"syscall"

	"golang.org/x/sync/errgroup"
)

// Replica is one warren hub process.
type Replica struct {
	Name string
	// MetricsURL serves Prometheus metrics with no authentication.
	MetricsURL string
	// RelayAddress is its --relay-bind-address, if it has one.
	RelayAddress string

	process *process
}

// ReplicaOptions set one replica apart from the others of its Hub.
type ReplicaOptions struct {
	// Program is run in place of the checkout's warren.
	Program string
	// HubProxy is the replica's way to the hub.
	HubProxy *Proxy
	// Egress is its way to the clusters that are registered with EgressKubeconfig.
	Egress *Egress
}

// StartReplicas starts one warren hub process per name, side by side, and waits
// until they are ready.
func (h *Hub) StartReplicas(ctx context.Context, names ...string) error {
	starts, ctx := errgroup.WithContext(ctx)
	for _, name := range names {
		starts.Go(func() error {
			_, err := h.StartReplica(ctx, name, ReplicaOptions{})
			return err
		})
	}
	return starts.Wait()
}

// StartReplica starts one warren hub process and waits until it is ready.
func (h *Hub) StartReplica(ctx context.Context, name string, options ReplicaOptions) (*Replica, error) {
	r := h.Cluster.rig
	metricsAddr, err := r.reservePort()
	if err != nil {
		return nil, err
	}
	healthAddr, err := r.reservePort()
	if err != nil {
		return nil, err
	}
	kubeconfig, env := h.kubeconfigPath(), slices.Clone(h.Env)
	// A test that wants a delay sets the flag, which wins. As a variable it does not stop an earlier release, which lacks the flag.
	env = append([]string{"WARREN_RELEASE_DELAY=0"}, env...)
	if options.HubProxy != nil {
		kubeconfig = filepath.Join(h.dir, name+".kubeconfig")
		if err := os.WriteFile(kubeconfig, h.Account.At(options.HubProxy.URL).Kubeconfig(), 0o600); err != nil {
			return nil, err
		}
	}
	if options.Egress != nil {
		env = append(env, "HTTPS_PROXY="+options.Egress.url)
	}
	var relayAddress string
	if h.ListensForRelays {
		addr, err := r.reservePort()
		if err != nil {
			return nil, err
		}
		relayAddress = addr.String()
		env = append(env, "WARREN_RELAY_BIND_ADDRESS="+relayAddress)
	}
	process, err := r.start(filepath.Join(h.dir, name+".log"), cmp.Or(options.Program, r.warren), append([]string{
		"hub",
		"--kubeconfig=" + kubeconfig,
		"--namespace=" + h.Namespace,
		"--replica-name=" + name,
		"--cloudflare-api-url=" + h.Cloudflare.URL,
		"--ngrok-api-url=" + h.Ngrok.URL,
		"--metrics-bind-address=" + metricsAddr.String(),
		"--metrics-secure=false",
		"--health-probe-bind-address=" + healthAddr.String(),
	}, h.Flags...), env)
	if err != nil {
		return nil, err
	}
	replica := &Replica{Name: name, MetricsURL: "http://" + metricsAddr.String() + "/metrics", RelayAddress: relayAddress, process: process}
	h.mu.Lock()
	h.replicas = append(h.replicas, replica)
	h.mu.Unlock()
	return replica, process.awaitHealthy(ctx, http.DefaultClient, "http://"+healthAddr.String()+"/readyz")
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

// Pause sends SIGSTOP. The process's clock runs on.
func (r *Replica) Pause() error {
	return r.process.cmd.Process.Signal(syscall.SIGSTOP)
}

// Resume sends SIGCONT.
func (r *Replica) Resume() error {
	return r.process.cmd.Process.Signal(syscall.SIGCONT)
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
