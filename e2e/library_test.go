package e2e

import (
	"context"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"runtime"
	"runtime/pprof"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/multicluster-runtime/pkg/multicluster"
	mcreconcile "sigs.k8s.io/multicluster-runtime/pkg/reconcile"

	"github.com/warren-operator/warren/e2e/internal/rig"
	warrenv1alpha1 "github.com/warren-operator/warren/pkg/apis/warren/v1alpha1"
	warrenfleet "github.com/warren-operator/warren/pkg/fleet"
)

// embeddedReplica is pkg/fleet in the test's own process, for what cannot be seen from outside one.
type embeddedReplica struct {
	*warrenfleet.Fleet
	transports atomic.Int64

	mu         sync.Mutex
	reconciles map[multicluster.ClusterName]int
}

// embedReplica runs a controller that each ConfigMap on the hub wakes, for every cluster.
func (s *story) embedReplica(name string, prepare ...func(*warrenfleet.Fleet)) *embeddedReplica {
	s.t.Helper()
	r := &embeddedReplica{reconciles: map[multicluster.ClusterName]int{}}
	hub, err := clientcmd.RESTConfigFromKubeConfig(s.Account.Kubeconfig())
	require.NoError(s.t, err)
	options := warrenfleet.Options{Namespace: s.Namespace, ReplicaName: name, ParseKubeconfig: r.parseKubeconfig}
	options.Manager.Metrics.BindAddress = "0"
	options.Manager.Controller.SkipNameValidation = new(true)
	r.Fleet, err = warrenfleet.New(hub, options)
	require.NoError(s.t, err)
	require.NoError(s.t, r.AddFeature(warrenfleet.Feature{Name: "recorder", Controllers: []warrenfleet.Controller{{
		Name: "recorder", Reconciler: r, Watches: []warrenfleet.Watch{{Object: &corev1.ConfigMap{}, OnHub: true}},
	}}}))
	for _, step := range prepare {
		step(r.Fleet)
	}

	ended := make(chan error, 1)
	go func() { ended <- r.Run(s.t.Context()) }()
	s.t.Cleanup(func() { assert.NoError(s.t, <-ended) })
	eventually(s.t, func(c *assert.CollectT) {
		assert.NoError(c, s.Cluster.List(s.t.Context(), &warrenv1alpha1.MemberClusterList{}), "the replica installs the CRD")
	})
	return r
}

// Reconcile asks to be called for ever, so that a former owner is left with requests in its queue.
func (r *embeddedReplica) Reconcile(_ context.Context, req mcreconcile.Request) (reconcile.Result, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.reconciles[req.ClusterName]++
	return reconcile.Result{RequeueAfter: rig.PollInterval}, nil
}

func (r *embeddedReplica) counts() map[multicluster.ClusterName]int {
	r.mu.Lock()
	defer r.mu.Unlock()
	return maps.Clone(r.reconciles)
}

func (r *embeddedReplica) awaitReconciles(t *testing.T, cluster multicluster.ClusterName) {
	t.Helper()
	const rounds = 10
	before := r.counts()[cluster]
	eventually(t, func(c *assert.CollectT) { assert.Greater(c, r.counts()[cluster], before+rounds) })
}

func (r *embeddedReplica) parseKubeconfig(kubeconfig []byte) (*rest.Config, error) {
	config, err := clientcmd.RESTConfigFromKubeConfig(kubeconfig)
	if err != nil {
		return nil, err
	}
	// base is the entry in client-go's cache of TLS transports.
	config.Wrap(func(base http.RoundTripper) http.RoundTripper {
		r.transports.Add(1)
		runtime.SetFinalizer(base, func(http.RoundTripper) { r.transports.Add(-1) })
		return base
	})
	return config, nil
}

func (r *embeddedReplica) liveTransports() int {
	runtime.GC()
	return int(r.transports.Load())
}

func TestANonOwnerGetsNoClientAndNoRequestWhateverQueuedIt(t *testing.T) {
	t.Parallel()
	s := openStory(t, hubServer)
	former := s.embedReplica("a")
	s.join("east", eastServer)
	s.join("west", westServer)
	s.hub.create(&corev1.ConfigMap{ObjectMeta: named("before")})
	former.awaitReconciles(t, "east")
	former.awaitReconciles(t, "west")

	newcomer := s.embedReplica("b")
	eventually(t, func(c *assert.CollectT) { assert.NotEmpty(c, newcomer.counts()) })
	kept, moved := multicluster.ClusterName("east"), multicluster.ClusterName("west")
	if newcomer.counts()[kept] > 0 {
		kept, moved = moved, kept
	}
	before := former.counts()[moved]
	s.hub.create(&corev1.ConfigMap{ObjectMeta: named("after")})
	former.awaitReconciles(t, kept)
	newcomer.awaitReconciles(t, moved)

	assert.Equal(t, before, former.counts()[moved])
	assert.Zero(t, newcomer.counts()[kept])
	_, err := former.Manager().GetCluster(t.Context(), kept)
	require.NoError(t, err)
	_, err = former.Manager().GetCluster(t.Context(), moved)
	require.ErrorIs(t, err, multicluster.ErrClusterNotFound)
	_, err = newcomer.Manager().GetCluster(t.Context(), kept)
	require.ErrorIs(t, err, multicluster.ErrClusterNotFound)
}

func TestTransportsAreFreedAfterClustersComeAndGo(t *testing.T) {
	t.Parallel()
	const clusters = 10
	s := openStory(t, hubServer)
	r := s.embedReplica("a")
	s.hub.create(&corev1.ConfigMap{ObjectMeta: named("work")})
	for i := range clusters {
		s.join(fmt.Sprint("spoke-", i), eastServer)
	}
	require.GreaterOrEqual(t, r.liveTransports(), clusters)

	for _, sp := range s.spokes {
		s.hub.remove(secret(sp.name), memberCluster(sp.name))
	}

	eventually(t, func(c *assert.CollectT) {
		assert.Zero(c, r.liveTransports())
		var stacks strings.Builder
		require.NoError(c, pprof.Lookup("goroutine").WriteTo(&stacks, 2))
		assert.Zero(c, strings.Count(stacks.String(), "watch.(*filteredWatch).loop"), "metadata watches left behind")
	})
}

func TestAProgramGetsIndexesAndMayWriteOnlyWhileItServes(t *testing.T) {
	t.Parallel()
	s := openStory(t, hubServer)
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
	replica := s.embedReplica("a", func(replica *warrenfleet.Fleet) {
		require.NoError(t, replica.AddFeature(warrenfleet.Feature{Name: "posts", Controllers: []warrenfleet.Controller{{
			Name: "poster", Watches: []warrenfleet.Watch{{Object: &corev1.ConfigMap{}}},
			Reconciler: mcreconcile.Func(func(ctx context.Context, _ mcreconcile.Request) (reconcile.Result, error) {
				posted <- post(ctx)
				return reconcile.Result{}, nil
			}),
		}}}))
		require.NoError(t, replica.Manager().GetFieldIndexer().IndexField(t.Context(), &corev1.ConfigMap{}, "colour",
			func(obj client.Object) []string { return []string{obj.(*corev1.ConfigMap).Data["colour"]} }))
	})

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
