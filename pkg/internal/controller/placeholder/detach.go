package placeholder

import (
	"context"

	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"github.com/warren-operator/warren/pkg/fleet"
	"github.com/warren-operator/warren/pkg/internal/reconcile"
)

// detachFinalizer gives time to orphan an object's children before the garbage
// collector takes them. Under the usual policy an object needs no finalizer.
const detachFinalizer = "warren.dev/detach"

// Hold puts the finalizer on the reconciled object, or takes it off.
func Hold(ctx context.Context, scope *reconcile.Scope, hold bool) error {
	if Held(scope) == hold {
		return nil
	}
	return client.IgnoreNotFound(scope.EditMetadata(ctx, func(object client.Object) {
		if hold {
			controllerutil.AddFinalizer(object, detachFinalizer)
		} else {
			controllerutil.RemoveFinalizer(object, detachFinalizer)
		}
	}))
}

// HeldWatch wakes objects that have the finalizer, even if they no longer ask for anything.
func HeldWatch(kind client.Object) fleet.Watch {
	return fleet.Watch{Object: kind, Changed: reconcile.BeyondStatus, Map: func(_ context.Context, _ client.Reader, object client.Object) []types.NamespacedName {
		if !controllerutil.ContainsFinalizer(object, detachFinalizer) {
			return nil
		}
		return []types.NamespacedName{client.ObjectKeyFromObject(object)}
	}}
}

// Held says whether the reconciled object has the finalizer.
func Held(scope *reconcile.Scope) bool {
	return controllerutil.ContainsFinalizer(scope.Object(), detachFinalizer)
}
