package check

import (
	"context"
	"maps"
	"slices"

	networkingv1 "k8s.io/api/networking/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/validation"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/warren-operator/warren/pkg/apis/warren/v1alpha1"
	"github.com/warren-operator/warren/pkg/internal/feature"
	"github.com/warren-operator/warren/pkg/internal/gateway/ingress"
	"github.com/warren-operator/warren/pkg/internal/gateway/takeover"
	"github.com/warren-operator/warren/pkg/internal/hub/account"
)

const nginxController = "k8s.io/ingress-nginx"

// class is a class of Ingresses to preview. It may have no IngressClass.
type class struct {
	name string
	// isDefault says that Ingresses with no class are its own.
	isDefault bool
	// predecessor is set if the class can be adopted, and gateway if a FleetGateway would serve it.
	predecessor *takeover.Predecessor
	gateway     *v1alpha1.FleetGateway
}

// findClasses returns the named classes. With no names it returns those of the FleetGateways, their predecessors and ingress-nginx.
func findClasses(ctx context.Context, target feature.Target, named []string, ingresses []*networkingv1.Ingress) ([]class, error) {
	stored, err := readClasses(ctx, target, ingresses)
	if err != nil {
		return nil, err
	}
	known, err := servedClasses(ctx, target, stored)
	if err != nil {
		return nil, err
	}
	names := slices.Collect(maps.Keys(known))
	for _, s := range stored {
		found := known[s.Name]
		found.isDefault = found.isDefault || s.Annotations[networkingv1.AnnotationIsDefaultIngressClass] == "true"
		if known[s.Name] = found; s.Spec.Controller == nginxController {
			names = append(names, s.Name)
		}
	}
	if len(named) > 0 {
		names = named
	}
	var classes []class
	for _, name := range slices.Compact(slices.Sorted(slices.Values(names))) {
		found := known[name]
		found.name = name
		classes = append(classes, found)
	}
	return classes, nil
}

// servedClasses returns the classes that a FleetGateway would serve, or could adopt.
func servedClasses(ctx context.Context, target feature.Target, stored []networkingv1.IngressClass) (map[string]class, error) {
	member, known := target.Spoke.Member, map[string]class{}
	accounts := account.Accounts{Hub: target.Hub, Namespace: target.Hub.Namespace, ReadsFleetGateways: true}
	gateways, err := accounts.SelectingFleetGateways(ctx, member.Labels)
	if err != nil {
		return nil, err
	}
	for _, gateway := range gateways {
		known[gateway.Name] = class{gateway: gateway, isDefault: gateway.Spec.DefaultClass}
	}
	for _, predecessor := range takeover.All {
		oldest, err := accounts.OldestFleetGateway(ctx, member.Labels, predecessor.Provider)
		if err != nil {
			return nil, err
		}
		var adopted []string
		for _, installed := range member.Status.FleetGateways {
			if installed.Provider == predecessor.Provider && len(installed.AdoptedClasses) > 0 {
				adopted, oldest = installed.AdoptedClasses, installed.Name
			}
		}
		for _, name := range predecessor.Classes(stored, adopted) {
			if known[name].gateway == nil {
				known[name] = class{predecessor: &predecessor, gateway: known[oldest].gateway}
			}
		}
	}
	return known, nil
}

// readClasses returns all IngressClasses. Where only some namespaces are served the hub may not list them, so it gets those that are in use.
func readClasses(ctx context.Context, target feature.Target, ingresses []*networkingv1.Ingress) ([]networkingv1.IngressClass, error) {
	var list networkingv1.IngressClassList
	if len(target.Spoke.Member.Spec.Namespaces) == 0 {
		err := target.Spoke.List(ctx, &list)
		return list.Items, err
	}
	asked := map[string]bool{}
	for _, ing := range ingresses {
		name := ingress.ClassOf(ing)
		if asked[name] || len(validation.IsDNS1123Subdomain(name)) > 0 {
			continue
		}
		asked[name] = true
		var stored networkingv1.IngressClass
		if err := target.Spoke.Get(ctx, client.ObjectKey{Name: name}, &stored); err == nil {
			list.Items = append(list.Items, stored)
		} else if !apierrors.IsNotFound(err) {
			return nil, err
		}
	}
	return list.Items, nil
}
