// Package reconcile is the skeleton that every controller runs in.
//
// A feature passes Controller a Definition, which says how to apply and how to
// finalize one object. The skeleton does the rest: the finalizer, conditions and
// events, one status write made only on change, a span, metrics and log fields.
//
// A Definition's functions return their errors and never retry. The skeleton classifies
// each error with package failure, shows it on the object and schedules the next reconcile.
package reconcile

import (
	"context"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/cluster"
	"sigs.k8s.io/multicluster-runtime/pkg/multicluster"

	"github.com/warren-operator/warren/pkg/fleet"
	"github.com/warren-operator/warren/pkg/internal/reconcile/export"
	"github.com/warren-operator/warren/pkg/internal/telemetry"
)

// Clusters is the part of the multicluster manager that the skeleton needs.
type Clusters interface {
	GetCluster(context.Context, multicluster.ClusterName) (cluster.Cluster, error)
}

// Never is the SyncPeriod that turns periodic reconciles off.
const Never = 100 * 365 * 24 * time.Hour

// Env is what all controllers of a hub share.
type Env struct {
	Clusters Clusters
	Clock    clock.PassiveClock
	// SyncPeriod is how often an object is reconciled although no watch reported a change.
	SyncPeriod time.Duration
	// Policy is the reconcile policy of objects that set none, in namespaces that set none.
	Policy     Policy
	References *References
	Evaluator  *export.Evaluator
	// Started, if set, is closed once the hub's shared state, such as the claims, has been read.
	Started <-chan struct{}
}

// HasStarted reports whether AwaitStart would return at once. It is for a watch's Map, which must not block.
func (e Env) HasStarted() bool {
	select {
	case <-e.Started:
		return true
	default:
		return e.Started == nil
	}
}

// AwaitStart blocks until Started is closed or ctx ends.
func (e Env) AwaitStart(ctx context.Context) error {
	if e.Started == nil {
		return nil
	}
	select {
	case <-e.Started:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// Definition is what one controller adds to the skeleton.
type Definition[T client.Object] struct {
	Name string
	// Kind is an empty object of the kind that is reconciled.
	Kind T
	// CRD is the name of the kind's CRD, if it has one.
	CRD string
	// Finalizer is stored before Apply first runs. A kind that has none is
	// finalized after it has gone, with only its name and namespace.
	Finalizer string
	// Wanted reports whether an object opts in to this controller. If nil, all
	// objects do. An object that opts out is finalized.
	Wanted func(T) bool
	// Conditions points into the object's status. If nil, only events report.
	Conditions func(T) *[]metav1.Condition
	// ReportFailure, if set, replaces Conditions for a controller that keeps statuses itself. It gets
	// every failure, the skeleton's own included. Apply records a success, since only Apply can describe it.
	ReportFailure func(context.Context, *Scope, error)
	// ObeysAnnotations says that Apply acts on Scope.Annotations, and so runs even if an annotation is
	// refused. Otherwise a refused annotation skips Apply, which leaves existing traffic as it is.
	ObeysAnnotations bool

	// Apply creates or updates what the object asks for. Changes to the object's
	// status are stored even if Apply fails.
	Apply func(context.Context, *Scope, T) error
	// WhilePaused, if set, runs in place of Apply while the reconcile policy is Skip or is misspelt.
	// It is for what the hub demands of an object, and which the object's owner must not be able to turn off.
	WhilePaused func(context.Context, *Scope, T) error
	// Finalize undoes Apply.
	Finalize func(context.Context, *Scope, T) error
	// Detach gives up ownership of what Apply made, and leaves it running. It is
	// called instead of Finalize under any policy but Manage, and when an object
	// is deleted only because its CRD is.
	Detach func(context.Context, *Scope, T) error
	// Gone, if set, cleans up after a deleted object has lost its Finalizer,
	// whoever removed it. The object may have only its name and namespace.
	Gone func(context.Context, *Scope, T) error
	// Dependents is for a kind with no Finalizer. It returns the cached children
	// that the garbage collector would take with an object. Under any policy but
	// Manage the object gets the DetachFinalizer, and they are orphaned before Detach.
	Dependents func(context.Context, *Scope, T) ([]client.Object, error)
	// Exports, if set, serves the kind's operatorSpec.
	Exports *Exports[T]

	// Watches are in addition to the one on Kind.
	Watches []fleet.Watch
	// Initial, if set, names objects to reconcile when the controller starts in a cluster, even if they have gone.
	Initial func(context.Context) ([]types.NamespacedName, error)
	// Stopped, if set, is called when the controller stops in a cluster.
	Stopped func(multicluster.ClusterName)
}

// Controller puts a Definition into the skeleton.
func Controller[T client.Object](env Env, def Definition[T]) fleet.Controller {
	s := &skeleton[T]{Env: env, Definition: def}
	return s.controller(slices.Concat([]fleet.Watch{s.primaryWatch()}, def.Watches, s.exportWatches()))
}

func (s *skeleton[T]) controller(watches []fleet.Watch) fleet.Controller {
	telemetry.ObjectsNotReady.Observe(s.states.reportNotReady)
	return fleet.Controller{
		Name:       s.Name,
		Reconciler: s,
		Initial:    s.Initial,
		Watches:    watches,
		Stopped: func(cluster multicluster.ClusterName) {
			if s.Stopped != nil {
				s.Stopped(cluster)
			}
			s.states.forgetCluster(cluster)
		},
	}
}
