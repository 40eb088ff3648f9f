// Package unserved tells the users of cloudflare-operator's other kinds that
// Warren does nothing for them, so that no object is ignored in silence.
package unserved

import (
	"context"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/warren-operator/warren/pkg/apis/cloudflare/v1alpha1"
	"github.com/warren-operator/warren/pkg/apis/cloudflare/v1alpha2"
	"github.com/warren-operator/warren/pkg/fleet"
	"github.com/warren-operator/warren/pkg/internal/reconcile"
)

// ClusterTunnels returns the controller that refuses ClusterTunnels.
func ClusterTunnels(env reconcile.Env) fleet.Controller {
	c := refuse(env, "clustertunnel", &v1alpha2.ClusterTunnel{},
		func(t *v1alpha2.ClusterTunnel) *[]metav1.Condition { return &t.Status.Conditions },
		"Warren does not serve ClusterTunnels; use a Tunnel in the namespace of its bindings")
	c.WholeCluster = true
	return c
}

// AccessTunnels returns the controller that refuses AccessTunnels.
func AccessTunnels(env reconcile.Env) fleet.Controller {
	return refuse(env, "accesstunnel", &v1alpha1.AccessTunnel{},
		func(t *v1alpha1.AccessTunnel) *[]metav1.Condition { return &t.Status.Conditions },
		"Warren does not serve AccessTunnels; run `cloudflared access` in a Deployment of your own")
}

func refuse[T client.Object](env reconcile.Env, name string, kind T, conditions func(T) *[]metav1.Condition, why string) fleet.Controller {
	c := reconcile.Controller(env, reconcile.Definition[T]{
		Name: name, Kind: kind, Conditions: conditions,
		Apply: func(context.Context, *reconcile.Scope, T) error { return reconcile.Stalled("Unsupported", "%s", why) },
	})
	c.Requires = []string{name + "s." + v1alpha1.GroupVersion.Group}
	return c
}
