package reconcile

import (
	"slices"
	"unique"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/warren-operator/warren/pkg/internal/annotations"
)

// hasSelector stands for any selector of a trimmed Service. Warren reads only whether there is one.
var hasSelector = map[string]string{"": ""}

// Trim returns what the hub caches of an object in a spoke: what Warren reads of it. A cluster may have thousands of Services
// and Ingresses that have nothing to do with Warren, and those are cut down to a few fields. An object that Warren may
// write keeps all but its managedFields, because a patch that is worked out from a part of an object could erase the rest.
func Trim(obj client.Object) client.Object {
	// From the managedFields of a child, a reconcile learns without a request that nobody has changed what was applied.
	if !slices.ContainsFunc(obj.GetManagedFields(), isAppliedByWarren) {
		obj.SetManagedFields(nil)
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
			return &networkingv1.Ingress{ObjectMeta: identityOf(obj)}
		}
	}
	return obj
}

func isAppliedByWarren(entry metav1.ManagedFieldsEntry) bool {
	return entry.Manager == Manager && entry.Operation == metav1.ManagedFieldsOperationApply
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
