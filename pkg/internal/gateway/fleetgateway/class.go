package fleetgateway

import (
	"cmp"
	"context"
	"slices"

	networkingv1 "k8s.io/api/networking/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/warren-operator/warren/pkg/apis/warren/v1alpha1"
	"github.com/warren-operator/warren/pkg/internal/failure"
	"github.com/warren-operator/warren/pkg/internal/gateway/ingress"
	"github.com/warren-operator/warren/pkg/internal/reconcile"
)

// classPlan says which Ingresses are a FleetGateway's in a cluster, and what becomes of its IngressClass.
type classPlan struct {
	name string
	// write says that the IngressClass is Warren's to apply. takesClassless says that Ingresses with no class are served.
	write, takesClassless bool
	// taken is set if the name is another controller's, so that no Ingress is served. lack is what they are served without.
	taken, lack error
	// unknown is set while the IngressClass cannot be read. It may be another controller's, so no new hostname is published.
	unknown error
	// keepsClassless says that an Ingress with no class stays once it is published. served are those of the last snapshot.
	keepsClassless bool
	served         sets.Set[types.UID]
}

func (c classPlan) has(ing *networkingv1.Ingress) bool {
	return c.taken == nil && ing.DeletionTimestamp == nil && ingress.BelongsTo(ing, c.name, c.takesClassless || c.keeps(ing))
}

// keeps prevents an outage of all Ingresses with no class when the IngressClass is deleted or cannot be read.
func (c classPlan) keeps(ing *networkingv1.Ingress) bool {
	return c.keepsClassless && (c.served.Has(ing.UID) || outcomeFacts{gateway: c.name}.wroteAddresses(ing))
}

func servedClassless(outcomes []ingress.Outcome) sets.Set[types.UID] {
	served := sets.New[types.UID]()
	for i := range outcomes {
		if ing := outcomes[i].Ingress; len(outcomes[i].Hosts) > 0 && ingress.ClassOf(ing) == "" {
			served.Insert(ing.UID)
		}
	}
	return served
}

// planClass decides from all of the cluster's IngressClasses. A cluster that is served only in some
// namespaces gets none written, because a class, and above all a default one, affects the other namespaces too.
func planClass(all []networkingv1.IngressClass, installed v1alpha1.InstalledGateway, wholeCluster bool) classPlan {
	plan, wantsDefault := classPlan{name: installed.Name, keepsClassless: installed.DefaultClass}, installed.DefaultClass
	var stored *networkingv1.IngressClass
	if i := slices.IndexFunc(all, func(class networkingv1.IngressClass) bool { return class.Name == plan.name }); i >= 0 {
		stored = &all[i]
	}
	switch {
	case stored != nil && stored.Spec.Controller != v1alpha1.IngressControllerName:
		plan.taken = failure.Stalled("ClassTaken", "IngressClass %s belongs to %s, so no Ingress is served; delete it, or give the FleetGateway another name",
			plan.name, stored.Spec.Controller)
	case wholeCluster && (stored == nil || stored.Labels[reconcile.ManagedByLabel] == reconcile.Manager):
		plan.write = true
	case stored == nil:
		plan.lack = failure.Stalled("ClassMissing", "Ingresses are served, but the cluster lacks IngressClass %s, which Warren does not create where "+
			"it serves only some namespaces; have an administrator create it with the controller %s", plan.name, v1alpha1.IngressControllerName)
	case wantsDefault && !isDefault(stored):
		plan.lack = failure.Stalled("ClassNotDefault", "IngressClass %s is not Warren's to change; have an administrator annotate it with %s=true",
			plan.name, networkingv1.AnnotationIsDefaultIngressClass)
	}
	// Ingresses that another controller has been serving as its default were not written to be published.
	plan.takesClassless = wantsDefault && !slices.ContainsFunc(all, func(other networkingv1.IngressClass) bool {
		return other.Name != plan.name && isDefault(&other) && (stored == nil || !stored.CreationTimestamp.Before(&other.CreationTimestamp))
	})
	return plan
}

func isDefault(class *networkingv1.IngressClass) bool {
	return class.Annotations[networkingv1.AnnotationIsDefaultIngressClass] == "true"
}

func (r *reconciliation) readClass(ctx context.Context) (classPlan, error) {
	if !r.servesWholeCluster() {
		return r.readNarrowedClass(ctx)
	}
	var all networkingv1.IngressClassList
	err := r.scope.Client.List(ctx, &all, client.UnsafeDisableDeepCopy)
	return planClass(all.Items, r.installed, true), err
}

// readNarrowedClass reads one class, since the role of a namespace-scoped cluster may get IngressClasses but not list them.
// Another class may be the default, so Ingresses with no class are served only if this one is known to be it.
func (r *reconciliation) readNarrowedClass(ctx context.Context) (classPlan, error) {
	var class networkingv1.IngressClass
	err := r.scope.APIReader.Get(ctx, client.ObjectKey{Name: r.installed.Name}, &class)
	return planNarrowedClass(class, err, r.installed)
}

// planNarrowedClass takes the result of reading the class. A class that could not be read has no name.
func planNarrowedClass(class networkingv1.IngressClass, readErr error, installed v1alpha1.InstalledGateway) (classPlan, error) {
	plan := planClass([]networkingv1.IngressClass{class}, installed, false)
	plan.takesClassless = plan.takesClassless && isDefault(&class)
	if apierrors.IsForbidden(readErr) {
		plan.lack, plan.unknown = nil, failure.Stalled("ClassUnknown", "no new hostname is published while the hub may not read IngressClass %s, "+
			"to see that it is no other controller's; give the cluster this release's role", installed.Name)
		return plan, nil
	}
	return plan, client.IgnoreNotFound(readErr)
}

func (r *reconciliation) applyClass(ctx context.Context, plan classPlan) error {
	class := &networkingv1.IngressClass{
		ObjectMeta: metav1.ObjectMeta{Name: plan.name}, Spec: networkingv1.IngressClassSpec{Controller: v1alpha1.IngressControllerName},
	}
	if !plan.write {
		r.proxy.Keep(class)
		return cmp.Or(plan.taken, plan.unknown)
	}
	if r.installed.DefaultClass {
		class.Annotations = map[string]string{networkingv1.AnnotationIsDefaultIngressClass: "true"}
	}
	return r.proxy.Apply(ctx, class)
}
