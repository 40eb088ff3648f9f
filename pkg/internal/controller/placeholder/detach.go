package placeholder

import (
	"context"

	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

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

// Held says whether the reconciled object has the finalizer.
func Held(scope *reconcile.Scope) bool {
	return controllerutil.ContainsFinalizer(scope.Object(), detachFinalizer)
}
