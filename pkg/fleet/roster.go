package fleet

import (
	"context"
	"fmt"
	"sync"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/warren-operator/warren/pkg/apis/warren/v1alpha1"
	"github.com/warren-operator/warren/pkg/internal/shard"
)

// registration is what the hub says about one cluster. Its objects belong to
// the hub's cache and must not be changed.
type registration struct {
	// secret is nil unless it exists and has the label.
	secret *corev1.Secret
	// object is nil until the owner has made it.
	object   *v1alpha1.MemberCluster
	standing standing
}

// clusterID is empty unless the registration can lay claim to an API server.
func (r registration) clusterID() string {
	if r.secret == nil || r.object == nil {
		return ""
	}
	return r.object.Status.ClusterID
}

// roster holds every registration on the hub, whoever owns it.
type roster struct {
	changed func(name string)

	mu      sync.RWMutex
	entries map[string]registration
}

func newRoster(changed func(name string)) *roster {
	return &roster{changed: changed, entries: map[string]registration{}}
}

// follow keeps the roster current, and returns once it is complete.
func (r *roster) follow(ctx context.Context, hub cache.Cache) error {
	follow := func(kind client.Object, set func(*registration, client.Object)) error {
		informer, err := hub.GetInformer(ctx, kind)
		if err != nil {
			return fmt.Errorf("watching %T on the hub: %w", kind, err)
		}
		handle, err := informer.AddEventHandler(onChange(func(before, after client.Object, _ bool) {
			named := after
			if after == nil {
				named = before
			}
			r.update(named.GetName(), func(entry *registration) { set(entry, after) })
		}))
		if err != nil {
			return err
		}
		return poll(ctx, func() (bool, error) { return handle.HasSynced(), nil })
	}
	err := follow(&corev1.Secret{}, func(entry *registration, obj client.Object) {
		entry.secret = nil
		if secret, ok := obj.(*corev1.Secret); ok && secret.Labels[v1alpha1.KubeconfigLabel] == "true" {
			entry.secret = secret
		}
	})
	if err != nil {
		return err
	}
	return follow(&v1alpha1.MemberCluster{}, func(entry *registration, obj client.Object) {
		entry.object, _ = obj.(*v1alpha1.MemberCluster)
	})
}

func (r *roster) update(name string, change func(*registration)) {
	r.mu.Lock()
	entry := r.entries[name]
	previousID := entry.clusterID()
	change(&entry)
	r.entries[name] = entry
	if entry.secret == nil && entry.object == nil {
		delete(r.entries, name)
	}
	affected := append(r.rank(entry.clusterID()), name)
	if previousID != entry.clusterID() {
		affected = append(affected, r.rank(previousID)...)
	}
	r.mu.Unlock()

	for _, name := range affected {
		r.changed(name)
	}
}

// rank settles the standing of an API server's registrations, and returns
// those whose standing changed.
func (r *roster) rank(clusterID string) (changed []string) {
	if clusterID == "" {
		return nil
	}
	var rivals []*v1alpha1.MemberCluster
	for _, entry := range r.entries {
		if entry.clusterID() == clusterID {
			rivals = append(rivals, entry.object)
		}
	}
	for name, standing := range standings(rivals) {
		if entry := r.entries[name]; entry.standing != standing {
			entry.standing = standing
			r.entries[name] = entry
			changed = append(changed, name)
		}
	}
	return changed
}

func (r *roster) get(name string) registration {
	r.mu.RLock()
	defer r.mu.RUnlock()
	return r.entries[name]
}

func (r *roster) clusters() map[string]shard.Cluster {
	r.mu.RLock()
	defer r.mu.RUnlock()
	clusters := make(map[string]shard.Cluster, len(r.entries))
	for name, entry := range r.entries {
		var c shard.Cluster
		if entry.object != nil {
			c.Epoch = entry.object.Status.Epoch
		}
		clusters[name] = c
	}
	return clusters
}
