package clustercache

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	toolscache "k8s.io/client-go/tools/cache"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/apiutil"
)

// Get implements client.Reader. It waits until the kind's informer has synced.
func (c *Cache) Get(ctx context.Context, key client.ObjectKey, obj client.Object, opts ...client.GetOption) error {
	return reader{c, true}.Get(ctx, key, obj, opts...)
}

// List implements client.Reader. It waits until the kind's informer has synced.
func (c *Cache) List(ctx context.Context, list client.ObjectList, opts ...client.ListOption) error {
	return reader{c, true}.List(ctx, list, opts...)
}

// Current returns a reader of what is cached now, which starts no informer and never waits.
func (c *Cache) Current() client.Reader { return reader{c, false} }

type reader struct {
	cache *Cache
	waits bool
}

func (r reader) Get(ctx context.Context, key client.ObjectKey, obj client.Object, opts ...client.GetOption) error {
	kind, err := KindOf(obj, r.cache.options.Client.Scheme())
	if err != nil {
		return err
	}
	informer, namespace, err := r.open(ctx, kind, key.Namespace)
	if err != nil {
		return err
	}
	found := informer.Get(namespace, key.Name)
	if found == nil {
		return apierrors.NewNotFound(schema.GroupResource{Group: kind.Group, Resource: kind.Kind}, key.Name)
	}
	options := (&client.GetOptions{}).ApplyOptions(opts)
	reflect.ValueOf(obj).Elem().Set(reflect.ValueOf(copyUnless(options.UnsafeDisableDeepCopy, found)).Elem())
	return nil
}

func (r reader) List(ctx context.Context, list client.ObjectList, opts ...client.ListOption) error {
	options := (&client.ListOptions{}).ApplyOptions(opts)
	if options.Continue != "" {
		return errors.New("the cache cannot continue a list")
	}
	kind, err := r.cache.kindOfItems(list)
	if err != nil {
		return err
	}
	informer, namespace, err := r.open(ctx, kind, options.Namespace)
	if err != nil {
		return err
	}
	var found []any
	switch {
	case options.FieldSelector != nil && !options.FieldSelector.Empty():
		found, err = informer.byFields(namespace, options.FieldSelector.Requirements())
	case namespace != "":
		found, err = informer.objects.ByIndex(toolscache.NamespaceIndex, namespace)
	default:
		found = informer.objects.List()
	}
	if err != nil {
		return err
	}
	items := make([]runtime.Object, 0, len(found))
	for _, item := range found {
		obj := item.(client.Object)
		full := options.Limit > 0 && int64(len(items)) == options.Limit
		if !full && (options.LabelSelector == nil || options.LabelSelector.Matches(labels.Set(obj.GetLabels()))) {
			items = append(items, copyUnless(options.UnsafeDisableDeepCopy, obj))
		}
	}
	return meta.SetList(list, items)
}

func copyUnless(shared *bool, obj runtime.Object) runtime.Object {
	if ptr.Deref(shared, false) {
		return obj
	}
	return obj.DeepCopyObject()
}

// open returns a kind's informer once it can be read, and the namespace to read, which is empty for a cluster-scoped kind.
func (r reader) open(ctx context.Context, kind Kind, namespace string) (*Informer, string, error) {
	strict := !r.waits || r.cache.options.ReaderFailOnMissingInformer
	informer, err := r.cache.informerFor(ctx, kind, !strict)
	if err != nil {
		return nil, "", err
	}
	if r.waits {
		informer.Wake()
		err = informer.WaitForSync(ctx)
	}
	status, served := informer.Status(), r.cache.options.Namespaces
	switch unavailable := apierrors.IsForbidden(status.Err) || meta.IsNoMatchError(status.Err); {
	case strict && unavailable, err == nil && !status.Ready:
		return nil, "", &cache.ErrResourceNotCached{GVK: kind.GroupVersionKind}
	case err != nil:
		return nil, "", err
	case !status.namespaced:
		return informer, "", nil
	case namespace != "" && len(served) > 0 && !slices.Contains(served, namespace):
		return nil, "", fmt.Errorf("cannot read %s in namespace %s, which is not served", kind.Kind, namespace)
	}
	return informer, namespace, nil
}

func (c *Cache) kindOfItems(list client.ObjectList) (Kind, error) {
	gvk, err := apiutil.GVKForObject(list, c.options.Client.Scheme())
	if err != nil {
		return Kind{}, err
	}
	gvk.Kind = strings.TrimSuffix(gvk.Kind, "List")
	var item client.Object
	switch list.(type) {
	case *unstructured.UnstructuredList:
		item = &unstructured.Unstructured{}
	case *metav1.PartialObjectMetadataList:
		item = &metav1.PartialObjectMetadata{}
	default:
		item, err = c.newTyped(gvk)
	}
	return Kind{gvk, reflect.TypeOf(item)}, err
}

// newList returns an empty list for a kind's objects.
func (c *Cache) newList(kind Kind) (list client.ObjectList, _ error) {
	gvk := kind.GroupVersion().WithKind(kind.Kind + "List")
	switch kind.newObject().(type) {
	case *unstructured.Unstructured:
		list = &unstructured.UnstructuredList{}
	case *metav1.PartialObjectMetadata:
		list = &metav1.PartialObjectMetadataList{}
	default:
		typed, err := c.options.Client.Scheme().New(gvk)
		if err != nil {
			return nil, err
		}
		list = typed.(client.ObjectList)
	}
	list.GetObjectKind().SetGroupVersionKind(gvk)
	return list, nil
}
