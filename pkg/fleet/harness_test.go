package fleet_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"path"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-logr/logr"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/clientcmd"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/multicluster-runtime/pkg/multicluster"
	mcreconcile "sigs.k8s.io/multicluster-runtime/pkg/reconcile"

	"github.com/warren-operator/warren/e2e/testcluster"
	"github.com/warren-operator/warren/pkg/apis/warren/v1alpha1"
	"github.com/warren-operator/warren/pkg/fleet"
	"github.com/warren-operator/warren/pkg/internal/crds"
)

// One API server is the hub and the spoke of every test, each of which has namespaces of its own. The first test that
// needs the server starts it.
var (
	stopServer  = func() error { return nil }
	startServer = sync.OnceValues(func() (*testcluster.Cluster, error) {
		server, stop, err := testcluster.Start(context.Background())
		if err != nil {
			return nil, err
		}
		stopServer = stop
		// A test may register a cluster before it starts a replica, and must pass when it is run alone.
		for _, crd := range crds.RequiredOnHub() {
			err = errors.Join(err, crds.Install(context.Background(), server, server, crd))
		}
		return server, err
	})
	lastID atomic.Int64
)

func TestMain(m *testing.M) {
	log.SetLogger(logr.Discard())
	m.Run()
	if err := stopServer(); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func unique(prefix string) string { return fmt.Sprint(prefix, "-", lastID.Add(1)) }

func eventually(t *testing.T, check func(*assert.CollectT)) {
	t.Helper()
	require.EventuallyWithT(t, check, testcluster.Patience, 50*time.Millisecond)
}

// fixture is one hub, and a namespace in the spoke for it to serve.
type fixture struct {
	t      *testing.T
	server *testcluster.Cluster
	// hubAccount is what replicas use on the hub, and admin what they use in the spoke.
	hubAccount, admin            testcluster.Account
	hubNamespace, spokeNamespace string
}

func newFixture(t *testing.T) *fixture {
	t.Helper()
	server, err := startServer()
	require.NoError(t, err)
	return newFixtureOn(t, server)
}

func newFixtureOn(t *testing.T, server *testcluster.Cluster) *fixture {
	t.Helper()
	f := &fixture{t: t, server: server, hubAccount: server.Admin(), admin: server.Admin()}
	f.hubNamespace, f.spokeNamespace = f.newNamespace(), f.newNamespace()
	return f
}

func (f *fixture) newNamespace() string {
	f.t.Helper()
	namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: unique("test")}}
	f.create(namespace)
	return namespace.Name
}

func (f *fixture) newProxy() *testcluster.Proxy {
	f.t.Helper()
	proxy, err := f.server.NewProxy("")
	require.NoError(f.t, err)
	return proxy
}

// requestLog has the lists and watches that have passed a proxy.
type requestLog struct {
	mu sync.Mutex
	// seen is needed because a proxy asks about a request more than once.
	seen           map[*url.URL]bool
	lists, watches map[string]int
}

// registerLogged registers the cluster east behind a proxy that logs its requests.
func (f *fixture) registerLogged() *requestLog {
	f.t.Helper()
	proxy, l := f.newProxy(), &requestLog{seen: map[*url.URL]bool{}, lists: map[string]int{}, watches: map[string]int{}}
	proxy.Impair(testcluster.Impairment{SpareOpen: true, Only: func(r *http.Request) bool {
		l.mu.Lock()
		defer l.mu.Unlock()
		switch resource, forwarded := path.Base(r.URL.Path), r.URL.Host != ""; {
		case l.seen[r.URL], forwarded:
		case r.URL.Query().Get("watch") == "true":
			l.watches[resource]++
		case r.Method == http.MethodGet:
			l.lists[resource]++
		}
		l.seen[r.URL] = true
		return false
	}})
	f.register("east", f.admin.At(proxy.URL))
	return l
}

func (l *requestLog) count(resource string) (lists, watches int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.lists[resource], l.watches[resource]
}

func (l *requestLog) watchesOf(resource string) int {
	_, watches := l.count(resource)
	return watches
}

// create waits out a kind that is not served yet, since replicas install CRDs in the background.
func (f *fixture) create(obj client.Object) {
	f.t.Helper()
	eventually(f.t, func(c *assert.CollectT) { assert.NoError(c, f.server.Create(f.t.Context(), obj)) })
}

func (f *fixture) delete(obj client.Object) {
	f.t.Helper()
	require.NoError(f.t, f.server.Delete(f.t.Context(), obj))
}

// update reads obj, calls change and writes obj, until there is no conflict.
func (f *fixture) update(obj client.Object, change func()) {
	f.t.Helper()
	eventually(f.t, func(c *assert.CollectT) {
		require.NoError(c, f.server.Get(f.t.Context(), client.ObjectKeyFromObject(obj), obj))
		change()
		require.NoError(c, f.server.Update(f.t.Context(), obj))
	})
}

func (f *fixture) configMap(name string) *corev1.ConfigMap {
	return &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: f.spokeNamespace, Name: name}}
}

func (f *fixture) secret(cluster string, kubeconfig []byte) *corev1.Secret {
	return &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{Namespace: f.hubNamespace, Name: cluster, Labels: map[string]string{v1alpha1.KubeconfigLabel: "true"}},
		Data:       map[string][]byte{v1alpha1.KubeconfigKey: kubeconfig},
	}
}

// memberCluster returns a MemberCluster that covers the fixture's namespace in the spoke.
func (f *fixture) memberCluster(name string) *v1alpha1.MemberCluster {
	return &v1alpha1.MemberCluster{
		ObjectMeta: metav1.ObjectMeta{Namespace: f.hubNamespace, Name: name},
		Spec:       v1alpha1.MemberClusterSpec{Namespaces: []string{f.spokeNamespace}},
	}
}

func (f *fixture) register(cluster string, account testcluster.Account) {
	f.t.Helper()
	f.create(f.memberCluster(cluster))
	f.create(f.secret(cluster, account.Kubeconfig()))
}

// editSpec changes the MemberCluster east.
func (f *fixture) editSpec(change func(*v1alpha1.MemberClusterSpec)) {
	f.t.Helper()
	member := f.memberCluster("east")
	f.update(member, func() { change(&member.Spec) })
}

func (f *fixture) awaitCluster(name string, check func(*assert.CollectT, *v1alpha1.MemberCluster)) *v1alpha1.MemberCluster {
	f.t.Helper()
	member := &v1alpha1.MemberCluster{}
	eventually(f.t, func(c *assert.CollectT) {
		require.NoError(c, f.server.Get(f.t.Context(), client.ObjectKey{Namespace: f.hubNamespace, Name: name}, member))
		check(c, member)
	})
	return member
}

func ready(member *v1alpha1.MemberCluster) *metav1.Condition {
	return meta.FindStatusCondition(member.Status.Conditions, v1alpha1.ConditionReady)
}

// awaitReason waits until the Ready condition has a reason, and describes the current spec.
func (f *fixture) awaitReason(cluster, reason string) *v1alpha1.MemberCluster {
	f.t.Helper()
	return f.awaitCluster(cluster, func(c *assert.CollectT, member *v1alpha1.MemberCluster) {
		require.NotNil(c, ready(member))
		assert.Equal(c, reason, ready(member).Reason, ready(member).Message)
		assert.Equal(c, member.Generation, ready(member).ObservedGeneration)
	})
}

// awaitFeature waits for a feature's state in the cluster "east", and returns its message.
func (f *fixture) awaitFeature(feature string, state v1alpha1.FeatureState) (message string) {
	f.t.Helper()
	f.awaitCluster("east", func(c *assert.CollectT, member *v1alpha1.MemberCluster) {
		i := slices.IndexFunc(member.Status.Features, func(s v1alpha1.FeatureStatus) bool { return s.Name == feature })
		require.GreaterOrEqual(c, i, 0, "status: %+v", member.Status)
		message = member.Status.Features[i].Message
		assert.Equal(c, state, member.Status.Features[i].State, message)
	})
	return message
}

// replica is a running Fleet.
type replica struct {
	*fleet.Fleet

	t *testing.T
	// stop returns once the replica has handed its clusters over.
	stop func()
}

func (f *fixture) startReplica(options fleet.Options, features ...fleet.Feature) *replica {
	f.t.Helper()
	return f.startProgram(options, func(r *fleet.Fleet) (err error) {
		for _, feature := range features {
			err = errors.Join(err, r.AddFeature(feature))
		}
		return err
	})
}

// startProgram runs a replica with the controllers that setUp adds.
func (f *fixture) startProgram(options fleet.Options, setUp func(*fleet.Fleet) error) *replica {
	f.t.Helper()
	hub, err := clientcmd.RESTConfigFromKubeConfig(f.hubAccount.Kubeconfig())
	require.NoError(f.t, err)
	options.Namespace = f.hubNamespace
	options.Manager.Metrics.BindAddress, options.Manager.Controller.SkipNameValidation = "0", new(true)
	r := &replica{t: f.t}
	r.Fleet, err = fleet.New(hub, options)
	require.NoError(f.t, err)
	require.NoError(f.t, setUp(r.Fleet))

	ctx, cancel := context.WithCancel(f.t.Context())
	ended := make(chan error, 1)
	go func() { ended <- r.Run(ctx) }()
	r.stop = sync.OnceFunc(func() {
		cancel()
		assert.NoError(f.t, <-ended)
	})
	f.t.Cleanup(r.stop)
	return r
}

// client waits until the replica serves the cluster east.
func (r *replica) client() (spoke client.Client) {
	r.t.Helper()
	eventually(r.t, func(c *assert.CollectT) {
		cluster, err := r.Manager().GetCluster(r.t.Context(), "east")
		require.NoError(c, err)
		spoke = cluster.GetClient()
	})
	return spoke
}

func (r *replica) expectNotServing(name multicluster.ClusterName) {
	r.t.Helper()
	_, err := r.Manager().GetCluster(r.t.Context(), name)
	require.ErrorIs(r.t, err, multicluster.ErrClusterNotFound)
}

// recorder is a reconciler that only notes its calls.
type recorder struct {
	t     *testing.T
	stops atomic.Int64

	mu sync.Mutex
	// calls has the Member of each reconcile, by the object's name.
	calls map[string][]fleet.Member
}

func newRecorder(t *testing.T) *recorder { return &recorder{t: t, calls: map[string][]fleet.Member{}} }

func (r *recorder) Reconcile(ctx context.Context, req mcreconcile.Request) (reconcile.Result, error) {
	member, _ := fleet.MemberFrom(ctx)
	r.mu.Lock()
	defer r.mu.Unlock()
	r.calls[req.Name] = append(r.calls[req.Name], member)
	return reconcile.Result{}, nil
}

// feature returns a feature with the recorder as its one controller. By default that watches ConfigMaps.
func (r *recorder) feature(name string, watches ...fleet.Watch) fleet.Feature {
	if len(watches) == 0 {
		watches = []fleet.Watch{{Object: &corev1.ConfigMap{}}}
	}
	return fleet.Feature{Name: name, Controllers: []fleet.Controller{{
		Name: name, Reconciler: r, Watches: watches, Stopped: func(multicluster.ClusterName) { r.stops.Add(1) },
	}}}
}

func (r *recorder) callsFor(object string) []fleet.Member {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.calls[object])
}

// await waits until an object has been reconciled, and returns the Member of the latest reconcile.
func (r *recorder) await(object string) fleet.Member {
	r.t.Helper()
	eventually(r.t, func(c *assert.CollectT) { assert.NotEmpty(c, r.callsFor(object), "reconciles of %s", object) })
	calls := r.callsFor(object)
	return calls[len(calls)-1]
}

func (r *recorder) awaitStop() {
	r.t.Helper()
	eventually(r.t, func(c *assert.CollectT) { assert.Positive(c, r.stops.Load(), "the controller has not stopped") })
}
