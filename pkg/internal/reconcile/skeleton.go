package reconcile

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/resourceversion"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/multicluster-runtime/pkg/multicluster"
	mcreconcile "sigs.k8s.io/multicluster-runtime/pkg/reconcile"

	"github.com/warren-operator/warren/pkg/fleet"
	"github.com/warren-operator/warren/pkg/internal/annotations"
	"github.com/warren-operator/warren/pkg/internal/failure"
	"github.com/warren-operator/warren/pkg/internal/sharding/fairqueue"
)

// stalledFreshness is how old a provider's inventory may be for a stalled
// object, whose user may just have fixed the cause there.
const stalledFreshness = 15 * time.Second

// skeleton is the reconciler that runs a Definition.
type skeleton[T client.Object] struct {
	Env
	Definition[T]

	// syncHubObject is set only for a HubObjectDefinition, and takes the place of applying and finalizing.
	syncHubObject func(context.Context, *Scope) (finished bool, err error)

	states  stateStore
	repairs repairLimiter
}

// Reconcile returns no error but fleet.ErrNotOwner: it schedules its own retries.
func (s *skeleton[T]) Reconcile(ctx context.Context, req mcreconcile.Request) (reconcile.Result, error) {
	if err := s.AwaitStart(ctx); err != nil {
		return reconcile.Result{}, err
	}
	last := s.states.get(req)
	scope, err := s.newScope(ctx, req, last)
	if errors.Is(err, multicluster.ErrClusterNotFound) {
		return reconcile.Result{}, nil
	} else if err != nil {
		return reconcile.Result{}, err
	}
	ctx, finish := s.observe(ctx, req, scope, last)

	next := last
	next.subscriber, next.changed = scope.subscriber, scope.Changed
	finished, err := s.handle(ctx, scope, req, &next)
	classified := failure.Classify(err)
	next.observed = finish(classified)

	switch {
	case errors.Is(err, fleet.ErrNotOwner):
		scope.subscriber.end()
		return reconcile.Result{}, fleet.ErrNotOwner
	case finished:
		scope.subscriber.end()
		s.states.forget(req)
		return reconcile.Result{}, nil
	}
	next.outcome, next.repeats = classified.Outcome, 0
	if next.outcome == last.outcome {
		next.repeats = last.repeats + 1
	}
	s.states.put(ctx, req, next)
	if classified.Outcome != failure.OutcomeSuccess || s.SyncPeriod != Never {
		scope.RequeueAfter(retryAfter(classified, next.repeats, s.SyncPeriod))
	}
	return reconcile.Result{RequeueAfter: *scope.requeueAfter}, nil
}

// handle applies or finalizes the object, and reports whether the object needs no further reconcile.
func (s *skeleton[T]) handle(ctx context.Context, scope *Scope, req mcreconcile.Request, state *objectState) (finished bool, err error) {
	if s.syncHubObject != nil {
		scope.object, scope.onHub = s.blank(req), true
		return s.syncHubObject(ctx, scope)
	}
	obj, err := s.fetch(ctx, scope, req, state.version)
	gone := apierrors.IsNotFound(err)
	if err != nil && !gone {
		return false, err
	}
	scope.object, scope.stored, scope.Namespace = obj, clone(obj), req.Namespace
	defer func() { state.version = obj.GetResourceVersion() }()

	deleted := gone || obj.GetDeletionTimestamp() != nil
	if !deleted {
		scope.Annotations = s.checkAnnotations(obj)
		s.warnOfIgnored(ctx, scope, obj, state)
		if s.wanted(obj) {
			return false, s.report(ctx, scope, obj, state, s.apply(ctx, scope, obj))
		}
	}
	if deleted && s.Finalizer != "" && !controllerutil.ContainsFinalizer(obj, s.Finalizer) {
		// Either the object has been finalized, or a user removed the finalizer to keep what Warren made.
		if s.Gone == nil {
			return true, nil
		}
		err = s.Gone(ctx, scope, obj)
		return err == nil, err
	}
	if err = s.finalize(ctx, scope, obj); err != nil && !gone {
		return false, s.report(ctx, scope, obj, state, err)
	}
	return err == nil, err
}

// fetch reads from the cache, unless the cache has yet to show this controller's last write.
func (s *skeleton[T]) fetch(ctx context.Context, scope *Scope, req mcreconcile.Request, known string) (T, error) {
	obj := s.blank(req)
	if err := scope.Client.Get(ctx, req.NamespacedName, obj); err != nil {
		return obj, err
	}
	if order, err := resourceversion.CompareResourceVersion(obj.GetResourceVersion(), known); err == nil && order < 0 {
		obj = s.blank(req)
		return obj, scope.APIReader.Get(ctx, req.NamespacedName, obj)
	}
	return obj, nil
}

func (s *skeleton[T]) blank(req mcreconcile.Request) T {
	obj := clone(s.Kind)
	obj.SetNamespace(req.Namespace)
	obj.SetName(req.Name)
	return obj
}

// wanted reports whether the object opts in to the controller. A misspelt opt-in counts, so that a typo deletes nothing.
func (s *skeleton[T]) wanted(obj T) bool {
	return s.Wanted == nil || s.Wanted(obj) || annotations.Check(s.kindName(), obj.GetAnnotations()).MisspellsOptIn(s.kindName())
}

func (s *skeleton[T]) kindName() string { return kindNameOf(s.Kind) }

func (s *skeleton[T]) apply(ctx context.Context, scope *Scope, obj T) error {
	if err := s.syncPolicy(ctx, scope, obj); err != nil || scope.Policy == Skip {
		if s.WhilePaused != nil && (err == nil || failure.Is(err, InvalidPolicy)) {
			err = cmp.Or(s.WhilePaused(ctx, scope, obj), err)
		}
		return cmp.Or(err, errSkipped)
	}
	if s.Finalizer != "" {
		if err := scope.EditMetadata(ctx, func(o client.Object) { controllerutil.AddFinalizer(o, s.Finalizer) }); err != nil {
			return err
		}
	}
	refusal := scope.Annotations.Err()
	if refusal != nil && !s.ObeysAnnotations {
		return refusal
	}
	err := withRefusal(cmp.Or(s.Apply(ctx, scope, obj), scope.ChildProblem()), refusal)
	if s.Exports != nil && !failure.IsInterrupted(err) {
		s.export(ctx, scope, obj, err == nil)
	}
	return err
}

func (s *skeleton[T]) newScope(ctx context.Context, req mcreconcile.Request, last objectState) (*Scope, error) {
	cluster, err := s.Clusters.GetCluster(ctx, req.ClusterName)
	if err != nil {
		return nil, err
	}
	enqueue := fairqueue.EnqueueFuncFrom(ctx)
	scope := &Scope{
		Client: cluster.GetClient(), APIReader: cluster.GetAPIReader(), crd: s.CRD,
		clock: s.Clock, cluster: cluster, references: s.References, defaultPolicy: s.Policy, namespaces: map[namespaceRead]*corev1.Namespace{},
		subscriber: &subscriber{requeue: func() { enqueue(req.NamespacedName) }}, repairs: &s.repairs, childProblem: new(error), requeueAfter: new(time.Duration),
	}
	scope.Member, _ = fleet.MemberFrom(ctx)
	scope.Changed = fairqueue.QueueInfoFrom(ctx).Changed || (last.changed && last.outcome != failure.OutcomeSuccess)
	maxAge := s.SyncPeriod / 2
	if last.outcome == failure.OutcomeStalled {
		maxAge = min(maxAge, stalledFreshness)
	}
	scope.FreshSince = s.Clock.Now().Add(-maxAge)
	if scope.Member.Since.After(scope.FreshSince) {
		scope.FreshSince = scope.Member.Since
	}
	scope.kind, err = scope.Client.GroupVersionKindFor(s.Kind)
	return scope, err
}

func clone[T client.Object](obj T) T { return obj.DeepCopyObject().(T) }

// retryAfter returns when to reconcile an object again, given how many
// earlier reconciles in a row had the same outcome.
func retryAfter(f failure.Error, repeats int, syncPeriod time.Duration) time.Duration {
	if f.Outcome == failure.OutcomeInterrupted && f.RetryAfter > 0 {
		return f.RetryAfter
	}
	first, limit := syncPeriod, syncPeriod
	switch f.Outcome {
	case failure.OutcomeInterrupted:
		first, limit = 25*time.Millisecond, 10*time.Second
	case failure.OutcomeTransient:
		first, limit = 250*time.Millisecond, time.Minute
	case failure.OutcomeWaiting:
		first, limit = time.Second, 30*time.Second
	case failure.OutcomeStalled:
		// The fix may be made where no watch sees it, such as at a provider.
		first, limit = 5*time.Second, 5*time.Minute
	case failure.OutcomeSuccess:
	}
	delay := min(first, syncPeriod)
	for ; repeats > 0 && delay < min(limit, syncPeriod); repeats-- {
		delay *= 2
	}
	delay = min(delay, limit, syncPeriod)
	// A jitter of ±25% lets objects that failed together drift apart.
	return max(wait.Jitter(delay/4*3, 2.0/3), wait.Jitter(f.RetryAfter, 0.1))
}

// stateStore holds what one controller keeps about each object of each cluster between
// reconciles. Losing it costs at most a read or an early retry.
type stateStore struct {
	mu       sync.Mutex
	clusters map[multicluster.ClusterName]map[types.NamespacedName]objectState
}

type objectState struct {
	outcome failure.Outcome
	// changed is Scope.Changed of the last reconcile.
	changed bool
	// repeats counts the earlier reconciles in a row with the same outcome.
	repeats int
	// reported is the reason of the last failure for which an event was recorded.
	reported string
	// ignored is the message of the last event about ignored annotations.
	ignored string
	// version is the newest resource version that a reconcile saw or wrote.
	version    string
	subscriber *subscriber
	observed   observed
}

func (m *stateStore) get(req mcreconcile.Request) objectState {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.clusters[req.ClusterName][req.NamespacedName]
}

// put replaces an object's state, unless the replica has stopped serving the cluster meanwhile.
func (m *stateStore) put(ctx context.Context, req mcreconcile.Request, r objectState) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if errors.Is(ctx.Err(), context.Canceled) {
		r.subscriber.end()
		return
	}
	m.clusters[req.ClusterName][req.NamespacedName].subscriber.end()
	if m.clusters == nil {
		m.clusters = map[multicluster.ClusterName]map[types.NamespacedName]objectState{}
	}
	if m.clusters[req.ClusterName] == nil {
		m.clusters[req.ClusterName] = map[types.NamespacedName]objectState{}
	}
	m.clusters[req.ClusterName][req.NamespacedName] = r
}

func (m *stateStore) forget(req mcreconcile.Request) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.clusters[req.ClusterName][req.NamespacedName].subscriber.end()
	delete(m.clusters[req.ClusterName], req.NamespacedName)
}

// forgetCluster drops a cluster's states when the controller stops there. The controller may have started again by then.
func (m *stateStore) forgetCluster(name multicluster.ClusterName) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, r := range m.clusters[name] {
		r.subscriber.end()
		r.subscriber.requeue() // A restarted controller has to subscribe again. A stopped one ignores the request.
	}
	delete(m.clusters, name)
}
