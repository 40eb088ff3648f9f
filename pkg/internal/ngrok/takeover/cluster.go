// Package takeover recognises ngrok-operator, and the objects and resources that it leaves behind.
//
// The fleet calls Ready before Warren takes the operator's place in a cluster, and shows its error on the
// MemberCluster. The ngrok controllers call the rest to find what the operator left to an object. They then
// claim and mark that as they would their own, or return the NotAdopted error, which names the remedy.
package takeover

import (
	"context"
	"fmt"
	"path"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	networkingv1 "k8s.io/api/networking/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	ngrokv1 "github.com/warren-operator/warren/pkg/apis/ngrok/v1"
	"github.com/warren-operator/warren/pkg/apis/warren/v1alpha1"
	"github.com/warren-operator/warren/pkg/fleet"
	"github.com/warren-operator/warren/pkg/internal/conditions"
	"github.com/warren-operator/warren/pkg/internal/hub/account"
)

const (
	operatorName      = "ngrok-operator"
	gatewayController = "ngrok.com/gateway-controller"
)

var ingressControllers = []string{"k8s.ngrok.com/ingress-controller", "ngrok.com/ingress-controller"}

var (
	gatewayAPI = schema.GroupVersion{Group: "gateway.networking.k8s.io", Version: "v1"}
	bindings   = schema.GroupVersion{Group: "bindings.k8s.ngrok.com", Version: "v1alpha1"}
)

// UnservedKinds are ngrok-operator's kinds that Warren does not serve. Of the group ngrok.com it serves only TrafficPolicy.
var UnservedKinds = []schema.GroupVersionKind{
	bindings.WithKind("BoundEndpoint"),
	ngrokv1.GroupVersion.WithKind("AgentEndpoint"), ngrokv1.GroupVersion.WithKind("CloudEndpoint"), ngrokv1.GroupVersion.WithKind("PrivateEndpoint"),
	ngrokv1.GroupVersion.WithKind("Domain"), ngrokv1.GroupVersion.WithKind("IPPolicy"),
}

// Successor names the FleetGateway that would serve the operator's Ingresses in a cluster, or returns "".
func Successor(ctx context.Context, accounts account.Accounts, clusterLabels map[string]string, spec v1alpha1.MemberClusterSpec) (string, error) {
	if len(spec.Namespaces) > 0 || slices.Contains(spec.DisabledFeatures, "ingress") {
		return "", nil
	}
	return accounts.OldestFleetGateway(ctx, clusterLabels, v1alpha1.ProviderNgrok)
}

// Ready returns an error while objects rely on features that Warren lacks, or the operator runs.
func Ready(ctx context.Context, accounts account.Accounts, spoke client.Reader) (err error) {
	var successor string
	if member, known := fleet.MemberFrom(ctx); known {
		if successor, err = Successor(ctx, accounts, member.Labels, member.Spec); err != nil {
			return err
		}
	}
	dependants, err := Dependants(ctx, spoke, successor)
	if err == nil {
		err = checkPoliciesReadable(ctx, spoke)
	}
	if err != nil {
		return fmt.Errorf("the whole cluster must be readable to see what relies on %s: %w", operatorName, err)
	}
	if len(dependants) > 0 {
		return fmt.Errorf("%s's Gateway and bindings features and its ngrok.com endpoints are not Warren's, and its Ingresses need a FleetGateway; "+
			"they are used by %s; `warren check` lists all", operatorName, conditions.ListSome(dependants))
	}
	running, err := runningDeployments(ctx, spoke)
	if err == nil && len(running) > 0 {
		err = fmt.Errorf("%s is still running; scale %s to zero", operatorName, conditions.ListSome(running))
	}
	return err
}

// checkPoliciesReadable keeps a takeover from starting with a role that does not cover TrafficPolicies.
// The feature would run without them, and the endpoints that name one would go offline.
func checkPoliciesReadable(ctx context.Context, spoke client.Reader) error {
	err := spoke.List(ctx, &ngrokv1.TrafficPolicyList{}, client.Limit(1))
	if meta.IsNoMatchError(err) {
		return nil
	}
	return client.IgnoreNotFound(err)
}

// runningDeployments includes the operator's agents, which hold no Lease but write endpoints' status.
func runningDeployments(ctx context.Context, spoke client.Reader) (found []string, _ error) {
	for _, label := range []string{"app.kubernetes.io/name", "app.kubernetes.io/part-of"} {
		all := &appsv1.DeploymentList{}
		if err := spoke.List(ctx, all, client.MatchingLabels{label: operatorName}); err != nil {
			return nil, err
		}
		for i := range all.Items {
			if d := &all.Items[i]; ptr.Deref(d.Spec.Replicas, 1) > 0 || d.Status.Replicas > 0 {
				found = append(found, describe("Deployment", d))
			}
		}
	}
	slices.Sort(found)
	return slices.Compact(found), nil
}

// Dependants names the objects that only ngrok-operator can serve, given the cluster's Successor.
func Dependants(ctx context.Context, spoke client.Reader, successor string) ([]string, error) {
	found, err := dependentIngresses(ctx, spoke, successor)
	if err != nil {
		return nil, err
	}
	classes, err := listWhere(ctx, spoke, gatewayAPI.WithKind("GatewayClass"), []string{gatewayController}, "spec", "controllerName")
	if err != nil {
		return nil, err
	}
	var classNames []string
	for i := range classes {
		classNames = append(classNames, classes[i].GetName())
	}
	gateways, err := listWhere(ctx, spoke, gatewayAPI.WithKind("Gateway"), classNames, "spec", "gatewayClassName")
	if err != nil {
		return nil, err
	}
	for i := range gateways {
		found = append(found, describe("Gateway", &gateways[i]))
	}
	for _, kind := range UnservedKinds {
		objects, err := listWhere(ctx, spoke, kind, []string{kind.Kind}, "kind")
		if err != nil {
			return nil, err
		}
		for i := range objects {
			found = append(found, describe(kind.GroupKind().String(), &objects[i]))
		}
	}
	return found, nil
}

// dependentIngresses leaves out those that the successor adopts: all that name a class, unless that has the successor's own name.
func dependentIngresses(ctx context.Context, spoke client.Reader, successor string) (found []string, _ error) {
	classes, all := &networkingv1.IngressClassList{}, &networkingv1.IngressList{}
	for _, list := range []client.ObjectList{classes, all} {
		if err := spoke.List(ctx, list); err != nil {
			return nil, err
		}
	}
	// Uninstalling the operator takes its class, which has this name by default, and leaves the Ingresses.
	served := map[string]bool{"ngrok": true}
	for _, class := range classes.Items {
		if served[class.Name] = slices.Contains(ingressControllers, class.Spec.Controller); served[class.Name] && class.Annotations[networkingv1.AnnotationIsDefaultIngressClass] == "true" {
			served[""] = true
		}
	}
	for i := range all.Items {
		ingress := &all.Items[i]
		class := ptr.Deref(ingress.Spec.IngressClassName, ingress.Annotations["kubernetes.io/ingress.class"])
		if isAdopted := successor != "" && class != "" && class != successor; served[class] && !isAdopted {
			found = append(found, describe("Ingress", ingress))
		}
	}
	return found, nil
}

// listWhere returns the objects with one of the values in a field. A kind that is not installed has none.
func listWhere(ctx context.Context, spoke client.Reader, kind schema.GroupVersionKind, values []string, field ...string) ([]unstructured.Unstructured, error) {
	all := &unstructured.UnstructuredList{}
	all.SetGroupVersionKind(kind.GroupVersion().WithKind(kind.Kind + "List"))
	if err := spoke.List(ctx, all); err != nil && !meta.IsNoMatchError(err) && !apierrors.IsNotFound(err) {
		return nil, err
	}
	return slices.DeleteFunc(all.Items, func(obj unstructured.Unstructured) bool {
		value, _, _ := unstructured.NestedString(obj.Object, field...)
		return !slices.Contains(values, value)
	}), nil
}

func describe(kind string, obj client.Object) string {
	return kind + " " + path.Join(obj.GetNamespace(), obj.GetName())
}
