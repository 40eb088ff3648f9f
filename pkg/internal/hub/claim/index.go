package claim

import (
	"context"
	"maps"
	"slices"
	"sync"

	"go.opentelemetry.io/otel/trace"
	"k8s.io/apimachinery/pkg/util/resourceversion"
	"k8s.io/apimachinery/pkg/util/sets"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/cache"

	"github.com/warren-operator/warren/pkg/apis/warren/v1alpha1"
	"github.com/warren-operator/warren/pkg/internal/reconcile"
	"github.com/warren-operator/warren/pkg/internal/telemetry"
)

// Usage is what a limit counts.
type Usage struct {
	Account, Cluster string
	Type             v1alpha1.ClaimType
}

// index is the hub's claims as watched, together with this replica's own writes,
// which the watch may have yet to show.
type index struct {
	started chan struct{}
	changes reconcile.Tracker[Key]
	// holdingChanges notifies the holders that a claim had before a change, and those that it has after.
	holdingChanges reconcile.Tracker[holding]
	// usageDrops notifies when a cluster gives up a claim that counted towards a limit.
	usageDrops reconcile.Tracker[Usage]
	// policyChanges notifies when the AccessPolicies that a claim records for its holders change.
	policyChanges reconcile.Tracker[v1alpha1.ClaimType]

	mu       sync.RWMutex
	claims   map[Key]*v1alpha1.FleetClaim
	byHolder groups[holding]
	byType   groups[v1alpha1.ClaimType]
	counts   map[Usage]int
	holders  holderIndex
	// deleted has the last version of each claim that is known to be gone before the watch shows it.
	deleted map[Key]string
	// watched is the newest version that the watch has shown.
	watched string
	// requests has the requests for each claim that await their reply.
	requests map[Key][]*request
}

// holding names one holder's claims of one type.
type holding struct {
	holder Identity
	of     v1alpha1.ClaimType
}

func newIndex() *index {
	return &index{
		started: make(chan struct{}), claims: map[Key]*v1alpha1.FleetClaim{},
		byHolder: groups[holding]{}, byType: groups[v1alpha1.ClaimType]{}, holders: newHolderIndex(),
		counts: map[Usage]int{}, deleted: map[Key]string{}, requests: map[Key][]*request{},
	}
}

// watch follows the hub's claims, and returns once it has read them all.
func (x *index) watch(ctx context.Context, hub cache.Informers) error {
	if err := hub.IndexField(ctx, &v1alpha1.FleetClaim{}, clusterField, clustersOf); err != nil {
		return err
	}
	informer, err := hub.GetInformer(ctx, &v1alpha1.FleetClaim{})
	if err != nil {
		return err
	}
	registration, err := informer.AddEventHandler(toolscache.ResourceEventHandlerFuncs{
		AddFunc:    func(item any) { x.observe(item, false) },
		UpdateFunc: x.observeUpdate,
		DeleteFunc: func(item any) { x.observe(item, true) },
	})
	if err == nil && toolscache.WaitForCacheSync(ctx.Done(), registration.HasSynced) {
		x.exportMetrics(ctx)
		close(x.started)
	}
	return err
}

// Started is closed once all claims have been read.
func (x *index) Started() <-chan struct{} { return x.started }

// Get returns a claim, which has no holders if there is none.
func (x *index) Get(key Key) *Spec { return &x.object(key).Spec }

// Subscribe returns a claim like Get, and wakes the scope's object when the claim changes.
func (x *index) Subscribe(scope *reconcile.Scope, key Key) *Spec {
	x.changes.Subscribe(scope, key)
	return x.Get(key)
}

// SubscribeToHeld wakes the scope's object when a holder gains or loses a claim of one type, or one of those changes.
func (x *index) SubscribeToHeld(scope *reconcile.Scope, h Holder, of v1alpha1.ClaimType) {
	x.holdingChanges.Subscribe(scope, holding{IdentityOf(h), of})
}

// SubscribeToUsage wakes the scope's object when its cluster lets go of a claim that counts towards a limit.
func (x *index) SubscribeToUsage(scope *reconcile.Scope, usage Usage) {
	x.usageDrops.Subscribe(scope, usage)
}

// SubscribeToAccessPolicies wakes the scope's object when a holder of any claim of one type gains, loses or changes its AccessPolicy.
func (x *index) SubscribeToAccessPolicies(scope *reconcile.Scope, of v1alpha1.ClaimType) {
	x.policyChanges.Subscribe(scope, of)
}

// HeldBy returns a holder's claims of one type, by name.
func (x *index) HeldBy(h Holder, of v1alpha1.ClaimType) []*Spec {
	x.mu.RLock()
	defer x.mu.RUnlock()
	return slices.Clone(x.byHolder[holding{IdentityOf(h), of}])
}

// OfType returns all claims of a type, by name.
func (x *index) OfType(of v1alpha1.ClaimType) []*Spec {
	x.mu.RLock()
	defer x.mu.RUnlock()
	return slices.Clone(x.byType[of])
}

// Count returns how many claims a cluster holds.
func (x *index) Count(usage Usage) int {
	x.mu.RLock()
	defer x.mu.RUnlock()
	return x.counts[usage]
}

// Counts returns how many claims each cluster holds, by account and type.
func (x *index) Counts() map[Usage]int {
	x.mu.RLock()
	defer x.mu.RUnlock()
	return maps.Clone(x.counts)
}

// differingFrom returns the claims on which the index and a listing disagree.
func (x *index) differingFrom(listed []v1alpha1.FleetClaim) sets.Set[Key] {
	x.mu.RLock()
	defer x.mu.RUnlock()
	differing := sets.KeySet(x.claims)
	for i := range listed {
		claim, key := &listed[i], KeyOf(&listed[i].Spec)
		switch known := x.claims[key]; {
		case known != nil && known.ResourceVersion == claim.ResourceVersion:
			differing.Delete(key)
		case known == nil && claim.Name == key.objectName():
			differing.Insert(key)
		}
	}
	return differing
}

func (x *index) object(key Key) *v1alpha1.FleetClaim {
	x.mu.RLock()
	defer x.mu.RUnlock()
	if found := x.claims[key]; found != nil {
		return found
	}
	return blank(key)
}

func (x *index) observe(item any, gone bool) {
	tombstone, relisted := item.(toolscache.DeletedFinalStateUnknown)
	if relisted {
		item = tombstone.Obj
	}
	claim, ok := item.(*v1alpha1.FleetClaim)
	if !ok || claim.Name != KeyOf(&claim.Spec).objectName() {
		return
	}
	// A tombstone's version is from before the watch broke. If the claim was made again since, the watch will show that.
	if known := x.object(KeyOf(&claim.Spec)); relisted && newer(known.ResourceVersion, claim.ResourceVersion) {
		claim = known
	}
	x.update(claim, gone, true)
}

// observeUpdate believes a watch that takes a claim back to an earlier state, as it does after the hub's etcd was restored.
func (x *index) observeUpdate(before, after any) {
	was, _ := before.(*v1alpha1.FleetClaim)
	is, _ := after.(*v1alpha1.FleetClaim)
	if was == nil || is == nil || is.Name != KeyOf(&is.Spec).objectName() {
		return
	}
	reusedVersion := was.ResourceVersion == is.ResourceVersion && !Equal(&was.Spec, &is.Spec)
	if !reusedVersion && !newer(was.ResourceVersion, is.ResourceVersion) {
		x.observe(is, false)
		return
	}
	x.apply(is, false, func(*v1alpha1.FleetClaim) bool {
		x.watched = is.ResourceVersion
		delete(x.deleted, KeyOf(&is.Spec))
		return true
	})
}

// request is a request to the hub for one claim.
type request struct {
	index *index
	key   Key
	// adds are the holders that a write adds to the claim.
	adds []Holder
	// crossed says that the claim has changed in the index since the request began.
	crossed bool
}

// beginRequest is called before a request for a claim is sent, and the request's end after it.
func (x *index) beginRequest(key Key, adds ...Holder) *request {
	x.mu.Lock()
	defer x.mu.Unlock()
	r := &request{index: x, key: key, adds: adds}
	x.requests[key] = append(x.requests[key], r)
	return r
}

// storeReply believes a reply whatever its resource version, which a restore may have set back or used again, unless the claim changed meanwhile.
func (r *request) storeReply(claim *v1alpha1.FleetClaim) {
	r.index.apply(claim, false, func(before *v1alpha1.FleetClaim) bool {
		if r.crossed {
			return r.index.isNewer(before, claim, false, false)
		}
		delete(r.index.deleted, r.key)
		return before == nil || before.ResourceVersion != claim.ResourceVersion || !Equal(&before.Spec, &claim.Spec)
	})
}

func (r *request) end() {
	x := r.index
	x.mu.Lock()
	defer x.mu.Unlock()
	if x.requests[r.key] = slices.DeleteFunc(x.requests[r.key], func(other *request) bool { return other == r }); len(x.requests[r.key]) == 0 {
		delete(x.requests, r.key)
	}
}

func (x *index) remove(claim *v1alpha1.FleetClaim) { x.update(claim, true, false) }

// update stores or removes a claim, unless the index has a later version.
func (x *index) update(claim *v1alpha1.FleetClaim, gone, fromWatch bool) {
	x.apply(claim, gone, func(before *v1alpha1.FleetClaim) bool { return x.isNewer(before, claim, gone, fromWatch) })
}

// isNewer reports whether a version of a claim is later than what the index knows, and notes how far the watch has come.
func (x *index) isNewer(before, claim *v1alpha1.FleetClaim, gone, fromWatch bool) (isChange bool) {
	key, version := KeyOf(&claim.Spec), claim.ResourceVersion
	switch {
	case gone:
		isChange = before != nil && !newer(before.ResourceVersion, version)
	case before != nil:
		isChange = newer(version, before.ResourceVersion)
	default:
		// If the watch is past an own write and lacks the claim, it has been deleted since.
		isChange = newer(version, x.deleted[key]) && (fromWatch || newer(version, x.watched))
	}
	if fromWatch && newer(version, x.watched) {
		x.watched = version
	}
	if gone && fromWatch && !newer(x.deleted[key], version) {
		delete(x.deleted, key)
	} else if gone && isChange {
		x.deleted[key] = version
	}
	return isChange
}

// apply stores or removes a claim if accept, which runs under the lock, says so.
func (x *index) apply(claim *v1alpha1.FleetClaim, gone bool, accept func(before *v1alpha1.FleetClaim) bool) {
	key := KeyOf(&claim.Spec)
	x.mu.Lock()
	before := x.claims[key]
	if !accept(before) {
		x.mu.Unlock()
		return
	}
	for _, r := range x.requests[key] {
		r.crossed = true
	}
	freed := x.replace(key, before, claim, gone)
	if !gone {
		x.wakeNewHolders(before, claim)
	}
	x.mu.Unlock()

	x.notify(before, claim)
	if had := holdersPolicies(before); !slices.Equal(had, holdersPolicies(claim)) || gone && len(had) > 0 {
		x.policyChanges.Notify(key.Type)
	}
	for _, usage := range freed {
		x.usageDrops.Notify(usage)
	}
}

func (x *index) notify(before, after *v1alpha1.FleetClaim) {
	var cause trace.SpanContext
	if failsOver(before, after) {
		cause = telemetry.Extract(&after.ObjectMeta)
	}
	x.changes.NotifyInSpan(cause, KeyOf(&after.Spec))
	holdings := sets.New[holding]()
	for _, version := range []*v1alpha1.FleetClaim{before, after} {
		if version != nil {
			for _, h := range version.Spec.Holders {
				holdings.Insert(holding{IdentityOf(h), version.Spec.Type})
			}
		}
	}
	for changed := range holdings {
		x.holdingChanges.NotifyInSpan(cause, changed)
	}
}

// replace swaps a claim in all of the maps, and returns the counts that went down.
func (x *index) replace(key Key, before, after *v1alpha1.FleetClaim, gone bool) (freed []Usage) {
	change := map[Usage]int{}
	if before != nil {
		for _, h := range before.Spec.Holders {
			change[Usage{h.Account, h.Cluster, key.Type}]--
			x.holders.count(h, -1)
			if gone || Find(&after.Spec, h) == nil {
				x.byHolder.remove(holding{IdentityOf(h), key.Type}, &before.Spec)
			}
		}
	}
	if gone {
		delete(x.claims, key)
		x.byType.remove(key.Type, &after.Spec)
	} else {
		x.claims[key] = after
		x.byType.put(key.Type, &after.Spec)
		for _, h := range after.Spec.Holders {
			change[Usage{h.Account, h.Cluster, key.Type}]++
			x.holders.count(h, 1)
			x.byHolder.put(holding{IdentityOf(h), key.Type}, &after.Spec)
		}
	}
	for usage, by := range change {
		if x.counts[usage] += by; x.counts[usage] == 0 {
			delete(x.counts, usage)
		}
		if by < 0 {
			freed = append(freed, usage)
		}
	}
	return freed
}

// newer compares resource versions. An empty one is the oldest.
func newer(version, than string) bool {
	order, err := resourceversion.CompareResourceVersion(version, than)
	return order > 0 || (err != nil && version != "")
}
