package fleet

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/warren-operator/warren/pkg/apis/warren/v1alpha1"
	"github.com/warren-operator/warren/pkg/internal/relay"
)

// Source is a further set of Secrets on the hub that register clusters. Their MemberClusters get the labels
// v1alpha1.SourceLabel and v1alpha1.SourceNamespaceLabel.
type Source struct {
	// Name is the value of v1alpha1.SourceLabel. It defaults to "custom".
	Name      string
	Namespace string
	Selector  labels.Selector
	// Read says what a Secret registers, if anything.
	Read func(*corev1.Secret) (Registration, bool)
}

// Registration is a cluster as a Secret describes it.
type Registration struct {
	// Name is the name of the MemberCluster. A kubeconfig Secret of that name takes precedence.
	Name       string
	Kubeconfig []byte
	// Namespaces are the only ones served, if there are any, whatever the MemberCluster says.
	Namespaces []string
	// Err says why there is no Kubeconfig, and is shown on the MemberCluster.
	Err error
}

// clusterSecret is a Secret that registers a cluster.
type clusterSecret struct {
	Registration

	uid     types.UID
	labels  labels.Set
	version string
	// sourceLabels say which Source the Secret is from. A kubeconfig Secret has none.
	sourceLabels labels.Set
	// renewToken is the value of v1alpha1.RenewTokenAnnotation. It is empty for a Source's Secret, which the hub never writes.
	renewToken string
	// relay is nil unless the cluster dials out. A Source's Secret never gets one, since it could name another cluster's relay.
	relay *relay.Record
}

func (s Source) labels() labels.Set {
	return labels.Set{v1alpha1.SourceLabel: cmp.Or(s.Name, "custom"), v1alpha1.SourceNamespaceLabel: s.Namespace}
}

func readKubeconfigSecret(secret *corev1.Secret) (Registration, bool) {
	const key, remedy = v1alpha1.KubeconfigKey, "store the output of `kubectl config view --minify --flatten` under it"
	data, present := secret.Data[key]
	found := Registration{Name: secret.Name, Kubeconfig: data}
	if !present {
		found.Err = fmt.Errorf("the Secret's key %q is missing (it has %q); %s", key, slices.Sorted(maps.Keys(secret.Data)), remedy)
	} else if len(data) == 0 {
		found.Err = fmt.Errorf("the Secret's key %q is empty; %s", key, remedy)
	}
	return found, secret.Labels[v1alpha1.KubeconfigLabel] == "true"
}

// cachedSource is a Source with its cache.
type cachedSource struct {
	Source

	cache cache.Cache
}

func (f *Fleet) addSources() error {
	for _, s := range f.options.Sources {
		secrets, err := f.NewHubCache(s.Namespace, s.Selector)
		if err != nil {
			return err
		}
		f.sources = append(f.sources, cachedSource{s, secrets})
	}
	return nil
}

// NewHubCache returns a further cache of the hub, for the objects in a namespace that match a selector. It runs with the manager.
func (f *Fleet) NewHubCache(namespace string, selector labels.Selector) (cache.Cache, error) {
	local := f.manager.GetLocalManager()
	objects, err := cache.New(local.GetConfig(), cache.Options{
		Scheme: local.GetScheme(), Mapper: local.GetRESTMapper(), HTTPClient: local.GetHTTPClient(),
		DefaultNamespaces: map[string]cache.Config{namespace: {}}, DefaultLabelSelector: selector, DefaultTransform: cache.TransformStripManagedFields(),
		NewInformer: newHubInformer,
	})
	if err != nil {
		return nil, err
	}
	return objects, local.Add(objects)
}

// checkHubAccess fails if a list on the hub is forbidden. An informer would retry that for ever, in silence.
func (f *Fleet) checkHubAccess(ctx context.Context) error {
	hub := f.manager.GetLocalManager().GetAPIReader()
	errs := []error{hub.List(ctx, &v1alpha1.MemberClusterList{}, client.InNamespace(f.options.Namespace), client.Limit(1))}
	for _, source := range append([]Source{{Namespace: f.options.Namespace}}, f.options.Sources...) {
		errs = append(errs, hub.List(ctx, &corev1.SecretList{}, client.InNamespace(source.Namespace), client.Limit(1)))
	}
	return errors.Join(slices.DeleteFunc(errs, func(err error) bool { return !apierrors.IsForbidden(err) })...)
}
