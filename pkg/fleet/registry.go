package fleet

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/sets"
	toolscache "k8s.io/client-go/tools/cache"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/warren-operator/warren/pkg/apis/warren/v1alpha1"
)

// registryEntry is what the hub says about one cluster. Its objects belong to the hub's cache and must not be changed.
type registryEntry struct {
	// secret registers the cluster, and is nil if none does. It is kubeconfigSecret, from the hub's namespace, or else
	// one of sourceSecrets.
	secret, kubeconfigSecret *clusterSecret
	// sourceSecrets has a place for each of Options.Sources, which is nil unless that has a Secret for this name.
	// Only the registry reads it.
	sourceSecrets []*clusterSecret
	// memberCluster is nil until the cluster's owner has created it.
	memberCluster *v1alpha1.MemberCluster
	// effective is memberCluster with the namespaces that are in fact served, by which overlaps are judged. It is nil if
	// no namespace is served.
	effective *v1alpha1.MemberCluster
	// deleted is the last state of a MemberCluster that was deleted, at deletedAt, while its Secret stayed.
	deleted    *v1alpha1.MemberCluster
	deletedAt  time.Time
	precedence precedence
}

// clusterID returns the ID of the API server that the entry competes for. It is empty until the MemberCluster's status
// has the ID, and while no namespace is served.
func (e registryEntry) clusterID() string {
	if e.effective == nil {
		return ""
	}
	return e.effective.Status.ClusterID
}

// chooseSecret returns the Secret that registers the cluster, or nil. Where several Sources have one for the same name,
// the cluster stays with the Source that it has, so that whoever writes Secrets in one cannot take a cluster from another.
func (e registryEntry) chooseSecret() *clusterSecret {
	if e.kubeconfigSecret != nil {
		return e.kubeconfigSecret
	}
	var first *clusterSecret
	for _, secret := range e.sourceSecrets {
		if last := cmp.Or(e.memberCluster, e.deleted); secret != nil && last != nil && maps.Equal(sourceLabelsOf(last.Labels), secret.sourceLabels) {
			return secret
		}
		first = cmp.Or(first, secret)
	}
	return first
}

func effectiveCluster(entry registryEntry, targetNamespaces []string) *v1alpha1.MemberCluster {
	if entry.secret == nil || entry.memberCluster == nil {
		return nil
	}
	namespaces, err := servedNamespaces(entry.memberCluster.Spec.Namespaces, entry.secret.Namespaces, targetNamespaces)
	if err != nil {
		return nil
	}
	effective := *entry.memberCluster
	effective.Spec.Namespaces = namespaces
	return &effective
}

// registry holds an entry for every cluster that is registered on the hub, whichever replica owns it.
type registry struct {
	clock    clock.PassiveClock
	onChange func(name string)
	// targetNamespaces are the only namespaces that the hub serves in any cluster. Empty means all.
	targetNamespaces []string
	// filled is closed once the registry has every cluster that was registered when the replica started.
	filled chan struct{}

	mu      sync.RWMutex
	entries map[string]registryEntry
	// byClusterID has the names of the entries that compete for each API server.
	byClusterID map[string]sets.Set[string]
}

// watch keeps the registry current, and returns once it holds everything that exists.
func (r *registry) watch(ctx context.Context, hub cache.Cache, sources []cachedSource) error {
	errs := []error{
		r.watchSecrets(ctx, hub, readKubeconfigSecret, nil, func(e *registryEntry, s *clusterSecret) { e.kubeconfigSecret = s }),
		subscribe(ctx, hub, &v1alpha1.MemberCluster{}, func(before, after client.Object, _ bool) {
			r.update(cmp.Or(after, before).GetName(), func(entry *registryEntry) {
				entry.memberCluster, _ = after.(*v1alpha1.MemberCluster)
				if after == nil {
					entry.deleted, entry.deletedAt = before.(*v1alpha1.MemberCluster), r.clock.Now()
				}
			})
		}),
	}
	for i, source := range sources {
		errs = append(errs, r.watchSecrets(ctx, source.cache, source.Read, source.labels(), func(e *registryEntry, s *clusterSecret) {
			if e.sourceSecrets == nil {
				e.sourceSecrets = make([]*clusterSecret, len(sources))
			}
			e.sourceSecrets[i] = s
		}))
	}
	return errors.Join(errs...)
}

func (r *registry) watchSecrets(
	ctx context.Context, from cache.Cache, read func(*corev1.Secret) (Registration, bool), sourceLabels labels.Set, set func(*registryEntry, *clusterSecret),
) error {
	parse := func(obj client.Object) *clusterSecret {
		if secret, exists := obj.(*corev1.Secret); exists {
			if found, ok := read(secret); ok {
				parsed := &clusterSecret{Registration: found, uid: secret.UID, labels: secret.Labels, version: secret.ResourceVersion, sourceLabels: sourceLabels}
				if sourceLabels == nil {
					parsed.renewToken, parsed.relay = secret.Annotations[v1alpha1.RenewTokenAnnotation], relayOf(secret)
				}
				return parsed
			}
		}
		return nil
	}
	return subscribe(ctx, from, &corev1.Secret{}, func(before, after client.Object, _ bool) {
		old, current := parse(before), parse(after)
		if old != nil && (current == nil || current.Name != old.Name) {
			r.update(old.Name, func(entry *registryEntry) { set(entry, nil) })
		}
		if current != nil {
			r.update(current.Name, func(entry *registryEntry) { set(entry, current) })
		}
	})
}

// subscribe adds a handler for a kind on the hub, and returns once the handler has seen every object that exists.
func subscribe(ctx context.Context, from cache.Cache, kind client.Object, handle changeHandler) error {
	informer, err := from.GetInformer(ctx, kind, cache.BlockUntilSynced(false))
	if err != nil {
		return fmt.Errorf("watching %T on the hub: %w", kind, err)
	}
	subscription, err := informer.AddEventHandler(handle)
	if err != nil {
		return err
	}
	toolscache.WaitFor(ctx, "", subscription.HasSyncedChecker())
	return ctx.Err()
}

// update changes one entry, and calls onChange for it and for each other entry whose precedence changes as a result.
func (r *registry) update(name string, change func(*registryEntry)) {
	r.mu.Lock()
	entry := r.entries[name]
	previous, previousID := entry.effective, entry.clusterID()
	change(&entry)
	entry.secret = entry.chooseSecret()
	entry.effective = effectiveCluster(entry, r.targetNamespaces)
	r.entries[name] = entry
	if entry.secret == nil && entry.memberCluster == nil {
		delete(r.entries, name)
	}
	affected := []string{name}
	if previousID != entry.clusterID() {
		r.reindex(name, previousID, entry.clusterID())
		affected = slices.Concat(affected, r.updatePrecedence(previousID), r.updatePrecedence(entry.clusterID()))
	} else if previousID != "" && affectsPrecedence(previous, entry.effective) {
		affected = append(affected, r.updatePrecedence(previousID)...)
	}
	r.mu.Unlock()

	for _, name := range affected {
		r.onChange(name)
	}
}

func (r *registry) reindex(name, previousID, id string) {
	if delete(r.byClusterID[previousID], name); len(r.byClusterID[previousID]) == 0 {
		delete(r.byClusterID, previousID)
	}
	if id == "" {
		return
	}
	if r.byClusterID[id] == nil {
		r.byClusterID[id] = sets.New[string]()
	}
	r.byClusterID[id].Insert(name)
}

// updatePrecedence recomputes the precedence of one API server's entries, and returns the names of those that changed.
func (r *registry) updatePrecedence(clusterID string) (changed []string) {
	if clusterID == "" {
		return nil
	}
	var clusters []*v1alpha1.MemberCluster
	for name := range r.byClusterID[clusterID] {
		clusters = append(clusters, r.entries[name].effective)
	}
	for name, precedence := range resolvePrecedence(clusters) {
		if entry := r.entries[name]; entry.precedence != precedence {
			entry.precedence = precedence
			r.entries[name] = entry
			changed = append(changed, name)
		}
	}
	return changed
}

func (r *registry) get(name string) registryEntry {
	r.mu.RLock()
	defer r.mu.RUnlock()
	return r.entries[name]
}

// epochOf returns the epoch in a cluster's MemberCluster, and whether the cluster is registered.
func (r *registry) epochOf(name string) (epoch int32, registered bool) {
	r.mu.RLock()
	defer r.mu.RUnlock()
	entry, registered := r.entries[name]
	if entry.memberCluster != nil {
		epoch = entry.memberCluster.Status.Epoch
	}
	return epoch, registered
}
