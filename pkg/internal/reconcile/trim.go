package reconcile

import (
	"slices"
	"strings"
	"unique"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	networkingv1beta1 "k8s.io/api/networking/v1beta1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/warren-operator/warren/pkg/internal/annotations"
)

// IngressStatusManager is the field manager of the addresses in an Ingress's status, when followed by a FleetGateway's name.
const IngressStatusManager = "warren-ingress-"

// hasSelector stands for any selector of a trimmed Service. Warren reads only whether there is one.
var hasSelector = map[string]string{"": ""}

// Trim returns what the hub caches of an object in a spoke: what Warren reads of it. A cluster may have thousands of Services
// and Ingresses that have nothing to do with Warren, and those are cut down to a few fields. An object that Warren may
// write keeps all but its managedFields, because a patch that is worked out from a part of an object could erase the rest.
// An Ingress's status is the exception: it is kept whole, and patched by itself.
func Trim(obj client.Object) client.Object {
	// From the managedFields of a child, a reconcile learns without a request that nobody has changed what was applied.
	if !slices.ContainsFunc(obj.GetManagedFields(), isAppliedByWarren) {
		obj.SetManagedFields(ingressStatusWriter(obj.GetManagedFields()))
	}
	switch obj := obj.(type) {
	case *metav1.PartialObjectMetadata:
		delete(obj.Annotations, corev1.LastAppliedConfigAnnotation)
	case *corev1.Service:
		if obj.Spec.LoadBalancerClass == nil && len(obj.Status.Conditions) == 0 && isUnrelated(obj) {
			return &corev1.Service{ObjectMeta: identityOf(obj), Spec: backendSpec(obj.Spec)}
		}
	case *networkingv1.Ingress:
		if isUnrelated(obj) {
			return routingOf(obj)
		}
	}
	return obj
}

func isAppliedByWarren(entry metav1.ManagedFieldsEntry) bool {
	return entry.Manager == Manager && entry.Operation == metav1.ManagedFieldsOperationApply
}

// ingressStatusWriter returns the entry that says which FleetGateway wrote an Ingress's addresses, without its fields, or nil.
func ingressStatusWriter(entries []metav1.ManagedFieldsEntry) []metav1.ManagedFieldsEntry {
	for _, entry := range entries {
		if entry.Subresource == "status" && strings.HasPrefix(entry.Manager, IngressStatusManager) {
			return []metav1.ManagedFieldsEntry{{Manager: shared(entry.Manager), Subresource: shared(entry.Subresource)}}
		}
	}
	return nil
}

// routingOf returns what serving an Ingress needs. That is kept whatever its class, since a FleetGateway of that name may come at any time.
func routingOf(whole *networkingv1.Ingress) *networkingv1.Ingress {
	trimmed := &networkingv1.Ingress{ObjectMeta: identityOf(whole), Spec: whole.Spec, Status: whole.Status}
	trimmed.CreationTimestamp, trimmed.ManagedFields = whole.CreationTimestamp, whole.ManagedFields
	for key, value := range whole.Annotations {
		if affectsRouting(key, value) {
			metav1.SetMetaDataAnnotation(&trimmed.ObjectMeta, shared(key), value)
		}
	}
	return trimmed
}

// affectsRouting reports whether Warren would serve an annotation on an Ingress of its own, or report that it does not.
func affectsRouting(key, value string) bool {
	return key == networkingv1beta1.AnnotationIngressClass || strings.HasPrefix(key, annotations.NginxPrefix) || strings.HasPrefix(key, annotations.STRRLPrefix) ||
		len(annotations.Check(annotations.OwnIngress, map[string]string{key: value})) > 0
}

// isUnrelated reports whether an object's metadata neither asks for Warren nor may have been written by it.
func isUnrelated(obj client.Object) bool {
	return len(obj.GetFinalizers()) == 0 && obj.GetLabels()[ManagedByLabel] != Manager && !annotations.Concern(obj.GetAnnotations())
}

func identityOf(obj client.Object) metav1.ObjectMeta {
	return metav1.ObjectMeta{
		Namespace: shared(obj.GetNamespace()), Name: obj.GetName(), UID: obj.GetUID(), ResourceVersion: obj.GetResourceVersion(),
		Generation: obj.GetGeneration(), DeletionTimestamp: obj.GetDeletionTimestamp(), OwnerReferences: obj.GetOwnerReferences(),
	}
}

// backendSpec returns what routing to a Service needs of its spec.
func backendSpec(whole corev1.ServiceSpec) corev1.ServiceSpec {
	spec := corev1.ServiceSpec{
		Type: shared(whole.Type), ClusterIP: whole.ClusterIP, ClusterIPs: whole.ClusterIPs, ExternalName: whole.ExternalName, Ports: whole.Ports,
	}
	if len(whole.Selector) > 0 {
		spec.Selector = hasSelector
	}
	for i := range spec.Ports {
		port := &spec.Ports[i]
		port.Name, port.Protocol = shared(port.Name), shared(port.Protocol)
	}
	return spec
}

// shared returns a string that many objects repeat, without keeping a copy for each.
func shared[S ~string](text S) S { return S(unique.Make(string(text)).Value()) }
