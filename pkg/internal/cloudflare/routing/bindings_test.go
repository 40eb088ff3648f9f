package routing

import (
	"context"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"

	"github.com/warren-operator/warren/pkg/apis/cloudflare/v1alpha1"
)

func TestBindingsAreListedInFullOnlyIfTheCacheIsBehind(t *testing.T) {
	type bindings = []*v1alpha1.TunnelBinding
	version := func(uid types.UID, resourceVersion string, generation int64) *v1alpha1.TunnelBinding {
		b := newBinding(string(uid))
		b.UID, b.ResourceVersion, b.Generation = uid, resourceVersion, generation
		return b
	}
	a, b := version("a", "1", 1), version("b", "2", 1)
	scheme := runtime.NewScheme()
	require.NoError(t, v1alpha1.AddToScheme(scheme))

	for name, test := range map[string]struct {
		cached    bindings
		fullLists int
	}{
		"it is current":           {bindings{b, a}, 0},
		"it lacks a binding":      {bindings{a}, 1},
		"it has a deleted one":    {bindings{a, b, version("c", "3", 1)}, 1},
		"it has another instead":  {bindings{a, version("c", "2", 1)}, 1},
		"it has an old version":   {bindings{a, version("b", "1", 1)}, 1},
		"a restore undid an edit": {bindings{a, version("b", "2", 2)}, 1},
	} {
		fullLists := 0
		apiServer := fake.NewClientBuilder().WithScheme(scheme).WithObjects(a.DeepCopy(), b.DeepCopy()).WithInterceptorFuncs(interceptor.Funcs{
			List: func(ctx context.Context, next client.WithWatch, list client.ObjectList, options ...client.ListOption) error {
				if _, full := list.(*v1alpha1.TunnelBindingList); full {
					fullLists++
				}
				return next.List(ctx, list, options...)
			},
		}).Build()

		current, err := currentBindings(t.Context(), apiServer, []string{"shop"}, test.cached)
		require.NoError(t, err, name)
		assert.ElementsMatch(t, bindings{a, b}, current, name)
		assert.Equal(t, test.fullLists, fullLists, name)
	}
}
