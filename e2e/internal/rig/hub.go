package rig

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	warrenv1alpha1 "github.com/warren-operator/warren/pkg/apis/warren/v1alpha1"
)

// Hub is one installation of Warren: a namespace, the replicas that serve it
// and the simulators that they call. A cluster can hold several.
type Hub struct {
	Cluster   *Cluster
	Namespace string
	// Account is what the replicas use on the Cluster.
	Account    Account
	Cloudflare Cloudflare
	Ngrok      Ngrok
	// Connectors plays the tunnels' pods, in the clusters that it is told to.
	Connectors *Connectors

	// Flags and Env are given to each replica that starts from now on.
	Flags []string
	Env   []string
	// ListensForRelays gives each of them a RelayAddress.
	ListensForRelays bool

	dir string

	mu       sync.Mutex
	replicas []*Replica
}

// NewHub prepares a hub in an existing namespace, and starts no replica.
func (c *Cluster) NewHub(ctx context.Context, namespace string) (h *Hub, err error) {
	h = &Hub{Cluster: c, Namespace: namespace, dir: c.path(namespace)}
	if h.Account, err = c.NewAdmin(ctx, namespace); err != nil {
		return nil, err
	}
	if h.Cloudflare, err = c.rig.startCloudflare(); err != nil {
		return nil, fmt.Errorf("starting the Cloudflare simulator: %w", err)
	}
	h.Connectors = newConnectors(h.Cloudflare)
	if h.Ngrok, err = c.rig.startNgrok(); err != nil {
		return nil, fmt.Errorf("starting the ngrok simulator: %w", err)
	}
	if err := os.Mkdir(h.dir, 0o700); err != nil {
		return nil, err
	}
	return h, os.WriteFile(h.kubeconfigPath(), h.Account.Kubeconfig(), 0o600)
}

func (h *Hub) kubeconfigPath() string {
	return filepath.Join(h.dir, "kubeconfig")
}

// Replicas returns every replica that was started, oldest first.
func (h *Hub) Replicas() []*Replica {
	h.mu.Lock()
	defer h.mu.Unlock()
	return slices.Clone(h.replicas)
}

// RunningReplicas returns those of the Replicas that have not ended.
func (h *Hub) RunningReplicas() []*Replica {
	return slices.DeleteFunc(h.Replicas(), func(r *Replica) bool { return !r.Running() })
}

// RunningReplica returns the running replica of that name.
func (h *Hub) RunningReplica(name string) (*Replica, error) {
	for _, replica := range h.RunningReplicas() {
		if replica.Name == name {
			return replica, nil
		}
	}
	return nil, fmt.Errorf("no replica named %q is running", name)
}

// KubeconfigSecret returns the Secret that, in a hub's namespace, registers a cluster.
func KubeconfigSecret(name string, kubeconfig []byte) *corev1.Secret {
	return &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{warrenv1alpha1.KubeconfigLabel: "true"}},
		Data:       map[string][]byte{warrenv1alpha1.KubeconfigKey: kubeconfig},
	}
}
