// Package takeover knows the Ingress controllers that a FleetGateway can replace, and what they leave behind.
//
//	predecessor.go  recognises their classes, their Deployments and their finalizers
//	ingresses.go    decides which Ingresses they served, since a takeover publishes nothing new (pure)
//	ngrok.go        finds the endpoints that ngrok-operator made of Ingresses, and reads its traffic policies
//
// Package fleetgateway acts on the answers, and package check previews them. STRRL's DNS
// records are switched by the cloudflare feature, which a TunnelBinding's annotation asks to do so.
package takeover

import (
	"context"
	"fmt"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/warren-operator/warren/pkg/apis/warren/v1alpha1"
	"github.com/warren-operator/warren/pkg/internal/failure"
	"github.com/warren-operator/warren/pkg/internal/gateway/ingress"
)

// mostRecorded bounds the classes, and the addresses, that a spoke can have recorded in its MemberCluster.
const mostRecorded = 16

// strrlConnectors is the Deployment of STRRL's cloudflared, which has to keep running through a takeover.
const strrlConnectors = "controlled-cloudflared-connector"

// Predecessor is an Ingress controller that a FleetGateway can replace.
type Predecessor struct {
	// Name is its entry in a MemberCluster's spec.adopt, and Title is what a message calls it.
	Name     v1alpha1.Predecessor
	Title    string
	Provider v1alpha1.Provider
	Dialect  ingress.Dialect
	// DefaultClass is the name that its chart gives its IngressClass.
	DefaultClass string

	chart      string
	finalizers []string
}

// All has one Predecessor for each provider.
var All = []Predecessor{{
	Name: v1alpha1.AdoptSTRRL, Title: "STRRL's controller", Provider: v1alpha1.ProviderCloudflare, Dialect: ingress.STRRL, DefaultClass: "cloudflare-tunnel",
	chart: "cloudflare-tunnel-ingress-controller", finalizers: []string{"strrl.dev/cloudflare-tunnel-ingress-controller-controlled"},
}, {
	Name: v1alpha1.AdoptNgrok, Title: "ngrok-operator", Provider: v1alpha1.ProviderNgrok, Dialect: ingress.Ngrok, DefaultClass: "ngrok",
	chart: "ngrok-operator", finalizers: []string{"ngrok.com/finalizer", "k8s.ngrok.com/finalizer"},
}}

// For returns the controller that a FleetGateway of a provider can replace.
func For(provider v1alpha1.Provider) Predecessor {
	if i := slices.IndexFunc(All, func(p Predecessor) bool { return p.Provider == provider }); i >= 0 {
		return All[i]
	}
	return Predecessor{}
}

// IsAsked reports whether a MemberCluster's spec.adopt names any Ingress controller.
func IsAsked(adopt []v1alpha1.Predecessor) bool {
	return slices.ContainsFunc(All, func(p Predecessor) bool { return slices.Contains(adopt, p.Name) })
}

// Classes returns the names of the predecessor's classes, sorted. Uninstalling it deletes its IngressClasses and leaves the
// Ingresses, so the default name and the names that were adopted earlier count too, unless another controller has them now.
func (p Predecessor) Classes(all []networkingv1.IngressClass, adopted []string) []string {
	names := append(slices.Clone(adopted), p.DefaultClass)
	for _, class := range all {
		if ingress.DialectOf(class.Spec.Controller) != p.Dialect {
			names = slices.DeleteFunc(names, func(name string) bool { return name == class.Name })
		} else if len(names) < mostRecorded {
			names = append(names, class.Name)
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// CheckStopped returns why the takeover waits, while a Deployment of the predecessor has pods or asks for some.
func (p Predecessor) CheckStopped(ctx context.Context, spoke client.Reader) error {
	var all appsv1.DeploymentList
	if err := spoke.List(ctx, &all); err != nil {
		return failure.Waiting("TakeoverWaits", "cannot tell whether %s has stopped: %w", p.Title, err)
	}
	for i := range all.Items {
		if d := &all.Items[i]; p.runsIn(d) && (ptr.Deref(d.Spec.Replicas, 1) > 0 || d.Status.Replicas > 0) {
			return failure.Waiting("TakeoverWaits", "%s is still running; scale Deployment %s/%s to zero", p.Title, d.Namespace, d.Name)
		}
	}
	return nil
}

// runsIn also looks at the containers, because a chart's nameOverride changes its labels.
func (p Predecessor) runsIn(d *appsv1.Deployment) bool {
	hasLabel := d.Labels["app.kubernetes.io/name"] == p.chart || d.Labels["app.kubernetes.io/part-of"] == p.chart
	hasContainer := slices.ContainsFunc(d.Spec.Template.Spec.Containers, func(c corev1.Container) bool {
		return c.Name == p.chart || slices.Contains(c.Command, p.chart)
	})
	return d.Name != strrlConnectors && (hasLabel || hasContainer)
}

// HasFinalizer reports whether an Ingress still has the predecessor's finalizer.
func (p Predecessor) HasFinalizer(ing *networkingv1.Ingress) bool {
	return slices.ContainsFunc(ing.Finalizers, p.isFinalizer)
}

// RemoveFinalizer lets an Ingress be deleted, now that the predecessor will never let go of it.
func (p Predecessor) RemoveFinalizer(ctx context.Context, spoke client.Writer, ing *networkingv1.Ingress) error {
	edited := ing.DeepCopy()
	edited.Finalizers = slices.DeleteFunc(edited.Finalizers, p.isFinalizer)
	if err := spoke.Patch(ctx, edited, client.MergeFromWithOptions(ing, client.MergeFromWithOptimisticLock{})); err != nil {
		return fmt.Errorf("removing the finalizer of %s from Ingress %s/%s: %w", p.Title, ing.Namespace, ing.Name, err)
	}
	return nil
}

func (p Predecessor) isFinalizer(name string) bool { return slices.Contains(p.finalizers, name) }
