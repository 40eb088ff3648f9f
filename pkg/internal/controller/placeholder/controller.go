// Package placeholder keeps a pod mounting each SecretProviderClass that asks
// for one. The Secrets Store CSI driver syncs a Secret only while some pod does.
package placeholder

import (
	"context"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"
	secretsstorev1 "sigs.k8s.io/secrets-store-csi-driver/apis/v1"

	"github.com/warren-operator/warren/pkg/fleet"
	"github.com/warren-operator/warren/pkg/internal/reconcile"
)

const (
	// CRD is the driver's, which Warren does not install.
	CRD = "secretproviderclasses.secrets-store.csi.x-k8s.io"
	// DefaultImage does nothing, and is on most nodes already.
	DefaultImage = "registry.k8s.io/pause:3.10"

	annotation = "warren.dev/placeholder"
)

type class = secretsstorev1.SecretProviderClass

var classKind = schema.GroupKind{Group: secretsstorev1.GroupName, Kind: "SecretProviderClass"}

// Controller returns the controller, whose pods run image.
func Controller(env reconcile.Env, image string) fleet.Controller {
	return reconcile.Controller(env, reconcile.Definition[*class]{
		Name:   "placeholder",
		Kind:   &class{},
		CRD:    CRD,
		Wanted: wanted,
		Apply: func(ctx context.Context, scope *reconcile.Scope, c *class) error {
			if setting(c) != "true" {
				return reconcile.Stalled("InvalidAnnotation", `%s is %q; set it to "true" or "false"`, annotation, c.Annotations[annotation])
			}
			want, err := deployment(c, image)
			if err != nil {
				return err
			}
			return scope.Ensure(ctx, want)
		},
		Finalize: finalize,
		Watches:  []fleet.Watch{reconcile.Children(&appsv1.Deployment{}, classKind)},
	})
}

// wanted is true of a mistyped value too, which must not take a working pod away.
func wanted(c *class) bool {
	_, annotated := c.Annotations[annotation]
	return annotated && setting(c) != "false"
}

func setting(c *class) string { return strings.ToLower(strings.TrimSpace(c.Annotations[annotation])) }

func finalize(ctx context.Context, scope *reconcile.Scope, c *class) error {
	child := &appsv1.Deployment{}
	if err := scope.Client.Get(ctx, client.ObjectKeyFromObject(c), child); err != nil || !scope.Controls(child) {
		return client.IgnoreNotFound(err)
	}
	// While the class is terminating, its child is the garbage collector's to delete or orphan.
	if c.DeletionTimestamp != nil {
		return nil
	}
	if err := scope.ConfirmDeletion(ctx); err != nil {
		return err
	}
	return scope.Remove(ctx, child)
}
