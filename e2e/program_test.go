package e2e

import (
	"context"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/tools/clientcmd"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/multicluster-runtime/pkg/multicluster"
	mcreconcile "sigs.k8s.io/multicluster-runtime/pkg/reconcile"

	warrenv1alpha1 "github.com/warren-operator/warren/pkg/apis/warren/v1alpha1"
	warrenfleet "github.com/warren-operator/warren/pkg/fleet"
)

func TestAProgramOnTheFleetGetsIndexesAndAClientOnlyWhileItServes(t *testing.T) {
	t.Parallel()
	newStory(t, "installs-crds")
	s := openStory(t, hubServer)
	hub, err := clientcmd.RESTConfigFromKubeConfig(s.Account.Kubeconfig())
	require.NoError(t, err)
	options := warrenfleet.Options{Namespace: s.hub.namespace}
	options.Manager.Metrics.BindAddress, options.Manager.Controller.SkipNameValidation = "0", new(true)
	replica, err := warrenfleet.New(hub, options)
	require.NoError(t, err)

	elsewhere := httptest.NewServer(http.NotFoundHandler())
	defer elsewhere.Close()
	post := func(ctx context.Context) error {
		req := httptest.NewRequestWithContext(ctx, http.MethodPost, elsewhere.URL, nil)
		resp, err := warrenfleet.Gate(http.DefaultTransport).RoundTrip(req)
		if err != nil {
			return err
		}
		return resp.Body.Close()
	}
	posted := make(chan error, 1)
	require.NoError(t, replica.AddFeature(warrenfleet.Feature{Name: "posts", Controllers: []warrenfleet.Controller{{
		Name: "poster", Watches: []warrenfleet.Watch{{Object: &corev1.ConfigMap{}}},
		Reconciler: mcreconcile.Func(func(ctx context.Context, _ mcreconcile.Request) (reconcile.Result, error) {
			posted <- post(ctx)
			return reconcile.Result{}, nil
		}),
	}}}))
	require.NoError(t, replica.Manager().GetFieldIndexer().IndexField(t.Context(), &corev1.ConfigMap{}, "colour",
		func(obj client.Object) []string { return []string{obj.(*corev1.ConfigMap).Data["colour"]} }))
	stopped := make(chan error)
	go func() { stopped <- replica.Run(t.Context()) }()
	t.Cleanup(func() { assert.NoError(t, <-stopped) })

	east := s.join("east", eastServer)
	blue := &corev1.ConfigMap{ObjectMeta: named("sky"), Data: map[string]string{"colour": "blue"}}
	east.create(blue)
	eventually(t, func(c *assert.CollectT) { assert.Len(c, posted, 1) })
	require.NoError(t, <-posted)
	require.ErrorIs(t, post(t.Context()), warrenfleet.ErrNotOwner)
	cluster, err := replica.Manager().GetCluster(t.Context(), "east")
	require.NoError(t, err)
	var found corev1.ConfigMapList
	require.NoError(t, cluster.GetClient().List(t.Context(), &found, client.MatchingFields{"colour": "blue"}))
	assert.Len(t, found.Items, 1)

	east.editSpec(func(spec *warrenv1alpha1.MemberClusterSpec) { spec.Suspend = true })
	east.awaitDisconnected(warrenv1alpha1.ReasonSuspended)
	_, err = replica.Manager().GetCluster(t.Context(), "east")
	require.ErrorIs(t, err, multicluster.ErrClusterNotFound)
	require.ErrorIs(t, cluster.GetClient().Delete(t.Context(), blue), warrenfleet.ErrNotOwner, "a client that was kept")
}
