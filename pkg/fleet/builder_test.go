package fleet_test

import (
	"context"
	"errors"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/cluster"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	mcbuilder "sigs.k8s.io/multicluster-runtime/pkg/builder"
	mccontroller "sigs.k8s.io/multicluster-runtime/pkg/controller"
	mchandler "sigs.k8s.io/multicluster-runtime/pkg/handler"
	"sigs.k8s.io/multicluster-runtime/pkg/multicluster"
	mcreconcile "sigs.k8s.io/multicluster-runtime/pkg/reconcile"

	"github.com/warren-operator/warren/e2e/testcluster"
	"github.com/warren-operator/warren/pkg/apis/warren/v1alpha1"
	"github.com/warren-operator/warren/pkg/fleet"
)

// build begins a controller as any multicluster-runtime program would.
func build(r *fleet.Fleet, name string) *mcbuilder.Builder {
	return mcbuilder.ControllerManagedBy(r.Manager()).Named(name).WithOptions(mccontroller.Options{SkipNameValidation: new(true)})
}

func forConfigMaps(reconciler mcreconcile.Reconciler) func(*fleet.Fleet) error {
	return func(r *fleet.Fleet) error { return build(r, "maps").For(&corev1.ConfigMap{}).Complete(reconciler) }
}

// copier gives each ConfigMap a Secret with the label "colour" of the ServiceAccount that the ConfigMap names, and the number
// of Services in the namespace, which nothing watches.
func copier(r *fleet.Fleet) error {
	mgr := r.Manager()
	err := mgr.GetFieldIndexer().IndexField(context.Background(), &corev1.ConfigMap{}, "account", func(obj client.Object) []string {
		return []string{obj.(*corev1.ConfigMap).Data["account"]}
	})
	usersOf := func(name multicluster.ClusterName, spoke cluster.Cluster) mchandler.EventHandler {
		return mchandler.ForCluster(handler.EnqueueRequestsFromMapFunc(func(ctx context.Context, account client.Object) (requests []reconcile.Request) {
			var users corev1.ConfigMapList
			_ = spoke.GetClient().List(ctx, &users, client.InNamespace(account.GetNamespace()), client.MatchingFields{"account": account.GetName()})
			for _, user := range users.Items {
				requests = append(requests, reconcile.Request{NamespacedName: client.ObjectKeyFromObject(&user)})
			}
			return requests
		}), name)
	}
	copyColour := func(ctx context.Context, req mcreconcile.Request) (reconcile.Result, error) {
		spoke, err := mgr.GetCluster(ctx, req.ClusterName)
		if err != nil {
			return reconcile.Result{}, err
		}
		c, parent, services := spoke.GetClient(), &corev1.ConfigMap{}, &corev1.ServiceList{}
		account := &metav1.PartialObjectMetadata{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "ServiceAccount"}}
		if err := errors.Join(c.Get(ctx, req.NamespacedName, parent), c.List(ctx, services, client.InNamespace(req.Namespace))); err != nil {
			return reconcile.Result{}, err
		}
		if err := c.Get(ctx, client.ObjectKey{Namespace: req.Namespace, Name: parent.Data["account"]}, account); err != nil {
			return reconcile.Result{}, client.IgnoreNotFound(err)
		}
		child := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: req.Namespace, Name: req.Name}}
		_, err = controllerutil.CreateOrUpdate(ctx, c, child, func() error {
			child.Data = map[string][]byte{"colour": []byte(account.Labels["colour"]), "services": []byte(strings.Repeat("I", len(services.Items)))}
			return controllerutil.SetControllerReference(parent, child, spoke.GetScheme())
		})
		return reconcile.Result{}, err
	}
	return errors.Join(err, build(r, "copier").
		For(&corev1.ConfigMap{}).Owns(&corev1.Secret{}).Watches(&corev1.ServiceAccount{}, usersOf, mcbuilder.OnlyMetadata).
		Complete(mcreconcile.Func(copyColour)))
}

func TestABuiltControllerHasForOwnsWatchesIndexesAndKindsThatNobodyDeclared(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.startProgram(fleet.Options{}, copier)
	f.register("east", f.admin)
	named := func(name string) metav1.ObjectMeta { return metav1.ObjectMeta{Namespace: f.spokeNamespace, Name: name} }
	account, child := &corev1.ServiceAccount{ObjectMeta: named("painter")}, &corev1.Secret{ObjectMeta: named("wall")}
	expectChild := func(colour string) {
		eventually(t, func(c *assert.CollectT) {
			require.NoError(c, f.server.Get(t.Context(), client.ObjectKeyFromObject(child), child))
			assert.Equal(c, map[string][]byte{"colour": []byte(colour), "services": []byte("I")}, child.Data)
		})
	}
	account.Labels = map[string]string{"colour": "blue"}
	f.create(account)
	f.create(&corev1.Service{ObjectMeta: named("web"), Spec: corev1.ServiceSpec{ClusterIP: corev1.ClusterIPNone}})

	f.create(&corev1.ConfigMap{ObjectMeta: named("wall"), Data: map[string]string{"account": "painter"}})
	expectChild("blue")

	f.delete(child)
	expectChild("blue")

	f.update(account, func() { account.Labels["colour"] = "red" })
	expectChild("red")
	f.awaitFeature("copier", v1alpha1.FeatureRunning)
}

func TestABuiltControllersReconcilePassesTheGateAndEndsWithTheLeaseTerm(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	contexts := make(chan context.Context, 1)
	f.startProgram(fleet.Options{}, forConfigMaps(mcreconcile.Func(func(ctx context.Context, _ mcreconcile.Request) (reconcile.Result, error) {
		contexts <- ctx
		<-ctx.Done()
		return reconcile.Result{}, nil
	})))
	f.register("east", f.admin)
	f.create(f.configMap("slow"))
	eventually(t, func(c *assert.CollectT) { assert.Len(c, contexts, 1) })
	ctx := <-contexts

	userAgent, err := callThroughGate(ctx, http.MethodPost)
	require.NoError(t, err)
	assert.Contains(t, userAgent, "cluster=east;")
	assert.NotEmpty(t, controller.ReconcileIDFromContext(ctx))

	f.delete(f.secret("east", nil))
	eventually(t, func(c *assert.CollectT) { assert.Error(c, ctx.Err()) })
}

func TestABuiltControllersCachesAreWarmBeforeItsReplicaTakesTheCluster(t *testing.T) {
	t.Parallel()
	f, former, next := newFixture(t), newRecorder(t), newRecorder(t)
	first := f.startProgram(fleet.Options{ReplicaName: "a"}, forConfigMaps(former))
	proxy := f.newProxy()
	f.register("east", f.admin.At(proxy.URL))
	f.create(f.configMap("before"))
	former.await("before")

	var listed atomic.Bool
	lift := proxy.Impair(testcluster.Impairment{Hang: true, Only: func(r *http.Request) bool {
		isList := strings.HasSuffix(r.URL.Path, "/configmaps") && r.URL.Query().Get("watch") == ""
		listed.CompareAndSwap(false, isList)
		return isList
	}})
	second := f.startProgram(fleet.Options{ReplicaName: "b"}, forConfigMaps(next))
	// A replica that knows of no peer stops without waiting for a successor.
	eventually(t, func(c *assert.CollectT) { assert.Equal(c, []int{2, 2}, []int{first.Replicas(), second.Replicas()}) })
	var leaving sync.WaitGroup
	leaving.Go(first.stop)
	eventually(t, func(c *assert.CollectT) { assert.True(c, listed.Load()) })
	f.create(f.configMap("meanwhile"))
	former.await("meanwhile")
	second.expectNotServing("east")
	assert.Empty(t, next.callsFor("before"))

	lift()
	leaving.Wait()
	next.await("before")
	next.await("meanwhile")
}

func TestAClusterThatHangsOrLacksAKindHoldsUpNoOtherForABuiltController(t *testing.T) {
	t.Parallel()
	f, maps, widgets, crd := newFixture(t), newRecorder(t), newRecorder(t), newWidgetCRD()
	f.startProgram(fleet.Options{}, func(r *fleet.Fleet) error {
		return errors.Join(forConfigMaps(maps)(r), build(r, "widgets").For(widget(crd, "", "")).Complete(widgets))
	})
	proxy := f.newProxy()
	var hung atomic.Bool
	proxy.Impair(testcluster.Impairment{Hang: true, Only: func(r *http.Request) bool {
		isConfigMaps := strings.HasSuffix(r.URL.Path, "/configmaps")
		hung.CompareAndSwap(false, isConfigMaps)
		return isConfigMaps
	}})
	f.register("west", f.admin.At(proxy.URL))
	eventually(t, func(c *assert.CollectT) { assert.True(c, hung.Load()) })

	f.spokeNamespace = f.newNamespace()
	f.register("east", f.admin)
	f.create(f.configMap("map"))
	maps.await("map")
	assert.Contains(t, f.awaitFeature("widgets", v1alpha1.FeatureCRDMissing), "Widget")

	f.create(crd)
	f.create(widget(crd, f.spokeNamespace, "widget"))
	widgets.await("widget")
}

// engagements is a runnable that notes the context of each cluster that it is engaged with, and refuses the first.
type engagements struct {
	refused  atomic.Bool
	contexts chan context.Context
}

func (*engagements) Start(context.Context) error { return nil }

func (e *engagements) Engage(ctx context.Context, _ multicluster.ClusterName, spoke cluster.Cluster) error {
	if err := spoke.GetFieldIndexer().IndexField(ctx, &corev1.ConfigMap{}, "none", func(client.Object) []string { return nil }); err != nil {
		return err
	}
	if !e.refused.Swap(true) {
		return errors.New("not yet")
	}
	e.contexts <- ctx
	return nil
}

func TestAnyRunnableIsEngagedForAsLongAsItsClusterIsServed(t *testing.T) {
	t.Parallel()
	f, runnable := newFixture(t), &engagements{contexts: make(chan context.Context, 2)}
	r := f.startProgram(fleet.Options{}, func(r *fleet.Fleet) error { return r.Manager().Add(runnable) })
	f.register("east", f.admin)
	eventually(t, func(c *assert.CollectT) { assert.Len(c, runnable.contexts, 1) })
	ctx := <-runnable.contexts
	require.NoError(t, ctx.Err())

	f.editSpec(func(spec *v1alpha1.MemberClusterSpec) { spec.Suspend = true })

	eventually(t, func(c *assert.CollectT) { assert.Error(c, ctx.Err()) })
	require.ErrorContains(t, r.Manager().Add(runnable), "before the fleet runs")
}

func TestARequestFromAWatchOnTheHubWaitsForTheReplicaToGainItsCluster(t *testing.T) {
	t.Parallel()
	f, former, next := newFixture(t), newRecorder(t), newRecorder(t)
	toEast := mchandler.EnqueueRequestsFromMapFunc(func(_ context.Context, obj client.Object) []reconcile.Request {
		return []reconcile.Request{{NamespacedName: client.ObjectKeyFromObject(obj)}}
	})
	start := func(name string, rec *recorder) *replica {
		return f.startProgram(fleet.Options{ReplicaName: name}, func(r *fleet.Fleet) error {
			return build(r, "hub").Watches(&corev1.ServiceAccount{},
				func(_ multicluster.ClusterName, hub cluster.Cluster) mchandler.EventHandler {
					return toEast("east", hub)
				},
				mcbuilder.WithEngageWithLocalCluster(true), mcbuilder.WithEngageWithProviderClusters(false)).Complete(rec)
		})
	}
	first := start("a", former)
	f.register("east", f.admin)
	f.awaitFeature("hub", v1alpha1.FeatureRunning)
	f.create(&corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Namespace: f.hubNamespace, Name: "on-hub"}})
	former.await("on-hub")

	second := start("b", next)
	eventually(t, func(c *assert.CollectT) { assert.Equal(c, 2, second.Replicas()) })
	first.stop()

	assert.Equal(t, "east", next.await("on-hub").Name)
}
