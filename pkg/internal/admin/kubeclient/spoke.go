package kubeclient

import (
	"context"
	"errors"
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/apiutil"

	"github.com/warren-operator/warren/pkg/apis/warren/v1alpha1"
	"github.com/warren-operator/warren/pkg/internal/kubeconfig"
	"github.com/warren-operator/warren/pkg/internal/relay"
)

// ErrHubOnly says that the hub reaches a cluster in a way that a user's machine cannot.
var ErrHubOnly = errors.New("only the hub can read this cluster")

// anythingButExec allows whatever a hub may allow in a kubeconfig, short of running a program.
var anythingButExec = kubeconfig.Policy{Allow: []kubeconfig.Setting{kubeconfig.InsecureTLS, kubeconfig.Impersonation, kubeconfig.ProxyURL}}

// Connect connects to a spoke with the hub's own kubeconfig for it.
func (h Hub) Connect(ctx context.Context, member *v1alpha1.MemberCluster) (*Cluster, error) {
	secret := &corev1.Secret{}
	if err := h.Get(ctx, h.Key(member.Name), secret); client.IgnoreNotFound(err) != nil {
		return nil, fmt.Errorf("reading its kubeconfig: %w", err)
	}
	if secret.Labels[v1alpha1.KubeconfigLabel] == "" {
		return nil, fmt.Errorf("%w, as there is no kubeconfig Secret %s", ErrHubOnly, h.Key(member.Name))
	}
	if ready := meta.FindStatusCondition(member.Status.Conditions, v1alpha1.ConditionReady); ready != nil && ready.Reason == v1alpha1.ReasonInvalidKubeconfig {
		return nil, errors.New("its kubeconfig was not tried, as the hub refuses it")
	}
	record, dialsOut := relay.DialsOut(secret)
	if dialsOut && !record.Joined() {
		return nil, errors.New("its relay has yet to join")
	}
	config, err := kubeconfig.Parse(secret.Data[v1alpha1.KubeconfigKey], anythingButExec)
	if err != nil && member.Status.SecretVersion == secret.ResourceVersion {
		return nil, fmt.Errorf("%w, as its kubeconfig names a program, which this command never runs", ErrHubOnly)
	} else if err != nil {
		return nil, err
	}
	if dialsOut {
		if err := h.throughRelay(ctx, member.Name, record, config); err != nil {
			return nil, err
		}
	} else if config.Host == InClusterServer {
		config = h.fromOutside(config)
	}
	config.Timeout = h.Config.Timeout
	return Connect(ctx, member.Name, config, h.RESTMapper(), h.Scheme())
}

// InClusterServer is where a pod finds its own API server.
const InClusterServer = "https://kubernetes.default.svc"

// fromOutside keeps a credential for the hub's own cluster, and takes the user's route there.
func (h Hub) fromOutside(inside *rest.Config) *rest.Config {
	outside := rest.AnonymousClientConfig(h.Config)
	outside.BearerToken, outside.CertData, outside.KeyData = inside.BearerToken, inside.CertData, inside.KeyData
	return outside
}

// AsServed returns a copy of a MemberCluster whose spec has the namespaces that the
// hub really serves. An Argo CD Secret or --target-namespaces may have limited them.
func AsServed(member *v1alpha1.MemberCluster) *v1alpha1.MemberCluster {
	served := member.DeepCopy()
	if len(served.Status.Namespaces) > 0 {
		served.Spec.Namespaces = served.Status.Namespaces
	}
	return served
}

// FeatureState returns the state in which the hub reports a feature in a cluster. It is empty if there is no report.
func FeatureState(member *v1alpha1.MemberCluster, name string) v1alpha1.FeatureState {
	for _, feature := range member.Status.Features {
		if feature.Name == name {
			return feature.State
		}
	}
	return ""
}

// Spoke is a cluster, seen as the hub serves it.
type Spoke struct {
	*Cluster

	// Member is the result of AsServed.
	Member *v1alpha1.MemberCluster
}

// Namespaces returns the namespaces to list in, to see all that the hub serves.
func (s Spoke) Namespaces() []string {
	if len(s.Member.Spec.Namespaces) == 0 {
		return []string{metav1.NamespaceAll}
	}
	return s.Member.Spec.Namespaces
}

// Objects returns the served objects of several kinds. A kind whose CRD is missing has none.
func (s Spoke) Objects(ctx context.Context, kinds ...client.ObjectList) ([]client.Object, error) {
	return s.objectsIgnoring(ctx, kinds, apierrors.IsNotFound)
}

// PermittedObjects is like Objects, but a kind that the hub may not list has no objects.
func (s Spoke) PermittedObjects(ctx context.Context, kinds ...client.ObjectList) ([]client.Object, error) {
	return s.objectsIgnoring(ctx, kinds, func(err error) bool { return apierrors.IsNotFound(err) || apierrors.IsForbidden(err) })
}

func (s Spoke) objectsIgnoring(ctx context.Context, kinds []client.ObjectList, ignored func(error) bool) (all []client.Object, _ error) {
	for _, kind := range kinds {
		objects, err := s.ObjectsOf(ctx, kind)
		if err != nil && !ignored(err) {
			return nil, explain(s.Name, s.Config.Host, err)
		}
		all = append(all, objects...)
	}
	return all, nil
}

// ObjectsOf returns the served objects of one kind, with their kind set. It fails as NotFound if the CRD is missing.
// A spoke that is served only in some namespaces has no objects of a cluster-scoped kind.
func (s Spoke) ObjectsOf(ctx context.Context, empty client.ObjectList) (objects []client.Object, _ error) {
	kind, err := s.GroupVersionKindFor(empty)
	if err != nil {
		return nil, err
	}
	kind.Kind = strings.TrimSuffix(kind.Kind, "List")
	namespaced, err := apiutil.IsGVKNamespaced(kind, s.RESTMapper())
	if err != nil || !namespaced && len(s.Member.Spec.Namespaces) > 0 {
		return nil, err
	}
	for _, namespace := range s.Namespaces() {
		list := empty.DeepCopyObject().(client.ObjectList)
		if err := s.List(ctx, list, client.InNamespace(namespace)); err != nil {
			return nil, err
		}
		items, err := meta.ExtractList(list)
		if err != nil {
			return nil, err
		}
		for _, item := range items {
			item.GetObjectKind().SetGroupVersionKind(kind)
			objects = append(objects, item.(client.Object))
		}
	}
	return objects, nil
}
