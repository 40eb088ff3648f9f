package reconcile

import (
	"context"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/multicluster-runtime/pkg/multicluster"

	"github.com/warren-operator/warren/pkg/fleet"
)

// HubObjectDefinition is a controller that carries out, in each cluster, what an object on the hub asks for.
// The skeleton gives it a Scope, retries and telemetry. The controller reads the object and reports on it by itself.
//
// The Scope's object has only a name. Nothing in the cluster can own the children, so write them with ApplyCrossNamespace.
type HubObjectDefinition[T client.Object] struct {
	Name string
	// Kind is an empty object of the hub's kind.
	Kind T
	// Sync reports whether the cluster has nothing of the object and is to get nothing, so that no further reconcile is needed.
	Sync func(context.Context, *Scope) (finished bool, err error)

	// Watches, Initial and Stopped are as in a Definition, except that Watches must include Kind. Requests have no namespace.
	Watches []fleet.Watch
	Initial func(context.Context) ([]types.NamespacedName, error)
	Stopped func(multicluster.ClusterName)
}

// HubObjectController puts a HubObjectDefinition into the skeleton.
func HubObjectController[T client.Object](env Env, def HubObjectDefinition[T]) fleet.Controller {
	s := &skeleton[T]{Env: env, Definition: Definition[T]{Name: def.Name, Kind: def.Kind, Initial: def.Initial, Stopped: def.Stopped}, syncHubObject: def.Sync}
	return s.controller(def.Watches)
}

// HasAdopted reports whether a child is this very object's, and not one that an earlier object or another operator left.
func (s *Scope) HasAdopted(child metav1.Object) bool {
	controlled := metav1.IsControlledBy(child, s.object) || (s.onHub && metav1.GetControllerOfNoCopy(child) == nil)
	return controlled && child.GetLabels()[ManagedByLabel] == Manager
}
