package enroll

import (
	"context"
	"fmt"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/warren-operator/warren/pkg/internal/admin/kubeclient"
	"github.com/warren-operator/warren/pkg/internal/names"
)

const (
	// registrationLabel is on everything that is made in a spoke for one registration.
	registrationLabel = "warren.dev/registration"
	// accessAnnotation, on the kubeconfig Secret, leads to those objects.
	accessAnnotation = "warren.dev/access"

	fieldOwner = client.FieldOwner("warren-cli")
)

// accessKinds are in the order to revoke them.
var accessKinds = []schema.GroupVersionKind{
	appsv1.SchemeGroupVersion.WithKind("Deployment"),
	corev1.SchemeGroupVersion.WithKind("Secret"),
	rbacv1.SchemeGroupVersion.WithKind("RoleBinding"),
	rbacv1.SchemeGroupVersion.WithKind("ClusterRoleBinding"),
	rbacv1.SchemeGroupVersion.WithKind("Role"),
	rbacv1.SchemeGroupVersion.WithKind("ClusterRole"),
	corev1.SchemeGroupVersion.WithKind("ServiceAccount"),
}

// access is what lets one hub into a spoke under one name. Other names and
// other hubs have their own, so that rotating one credential never locks the others out.
type access struct {
	spoke   *kubeclient.Cluster
	cluster string
	id      string
}

// accessTo returns a registration's access. If the Secret was copied from another hub, that is the
// other hub's access, so that the credential can still be revoked.
func accessTo(spoke *kubeclient.Cluster, hub kubeclient.Hub, name string, existing registration) access {
	a := access{spoke: spoke, cluster: name, id: accessID(hub, name)}
	if existing.secret != nil {
		if id, found := strings.CutPrefix(existing.secret.Annotations[accessAnnotation], name+"/"); found && len(id) == len(a.id) {
			a.id = id
		}
	}
	return a
}

func accessID(hub kubeclient.Hub, name string) string {
	return names.Digest(hub.ID, hub.Namespace, name)
}

// annotation returns the value of accessAnnotation.
func (a access) annotation() string { return a.cluster + "/" + a.id }

func (a access) account(namespace string) client.ObjectKey {
	return client.ObjectKey{Namespace: namespace, Name: names.Fit("warren-"+a.cluster, 48) + "-" + a.id[:8]}
}

func (a access) labels() labels.Set { return labels.Set{registrationLabel: a.id} }

func (a access) grant(ctx context.Context, objects []client.Object) error {
	for _, object := range objects {
		content, err := runtime.DefaultUnstructuredConverter.ToUnstructured(object)
		if err != nil {
			return err
		}
		manifest := client.ApplyConfigurationFromUnstructured(&unstructured.Unstructured{Object: content})
		if err := a.spoke.Apply(ctx, manifest, fieldOwner, client.ForceOwnership); apierrors.IsForbidden(err) {
			return a.notAdministrator(err)
		} else if err != nil {
			return fmt.Errorf("applying %s in %s: %w", kubeclient.Describe(object), a.spoke.Name, err)
		}
	}
	return nil
}

// list returns what the spoke holds for this registration.
func (a access) list(ctx context.Context) ([]client.Object, error) {
	var found []client.Object
	for _, kind := range accessKinds {
		list := &metav1.PartialObjectMetadataList{}
		list.SetGroupVersionKind(kind)
		if err := a.spoke.List(ctx, list, client.MatchingLabels(a.labels())); apierrors.IsForbidden(err) {
			return nil, a.notAdministrator(err)
		} else if err != nil {
			return nil, fmt.Errorf("%s: %w", a.spoke.Name, err)
		}
		for _, object := range list.Items {
			object.SetGroupVersionKind(kind)
			found = append(found, &object)
		}
	}
	return found, nil
}

func (a access) notAdministrator(err error) error {
	return fmt.Errorf("%s: %w\nGranting or revoking the hub's access to a cluster takes an administrator of it", a.spoke.Name, err)
}

// except returns the objects that are not among the others, by kind, namespace and name.
func except(objects, others []client.Object) []client.Object {
	return slices.DeleteFunc(slices.Clone(objects), func(object client.Object) bool {
		return slices.ContainsFunc(others, func(other client.Object) bool { return kubeclient.Describe(other) == kubeclient.Describe(object) })
	})
}

func (a access) revoke(ctx context.Context, objects ...client.Object) error {
	for _, object := range objects {
		if err := a.spoke.Delete(ctx, object, client.PropagationPolicy(metav1.DeletePropagationBackground)); client.IgnoreNotFound(err) != nil {
			return fmt.Errorf("deleting %s in %s: %w", kubeclient.Describe(object), a.spoke.Name, err)
		}
	}
	return nil
}
