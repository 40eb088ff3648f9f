package fleet_test

import (
	"context"
	"errors"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/cluster"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	mcreconcile "sigs.k8s.io/multicluster-runtime/pkg/reconcile"

	"github.com/warren-operator/warren/e2e/testcluster"
	"github.com/warren-operator/warren/pkg/apis/warren/v1alpha1"
	"github.com/warren-operator/warren/pkg/fleet"
)

const partOfLabel = "app.kubernetes.io/part-of"

// newWidgetCRD returns a CRD in a group that no other test uses.
func newWidgetCRD() *apiextensionsv1.CustomResourceDefinition {
	group := unique("test") + ".example.com"
	return &apiextensionsv1.CustomResourceDefinition{
		ObjectMeta: metav1.ObjectMeta{Name: "widgets." + group, Labels: map[string]string{partOfLabel: "widgets"}},
		Spec: apiextensionsv1.CustomResourceDefinitionSpec{
			Group: group, Scope: apiextensionsv1.NamespaceScoped, Names: apiextensionsv1.CustomResourceDefinitionNames{Plural: "widgets", Kind: "Widget"},
			Versions: []apiextensionsv1.CustomResourceDefinitionVersion{{
				Name: "v1", Served: true, Storage: true,
				Schema: &apiextensionsv1.CustomResourceValidation{OpenAPIV3Schema: &apiextensionsv1.JSONSchemaProps{Type: "object"}},
			}},
		},
	}
}

func widget(crd *apiextensionsv1.CustomResourceDefinition, namespace, name string) *unstructured.Unstructured {
	obj := &unstructured.Unstructured{}
	obj.SetGroupVersionKind(schema.GroupVersionKind{Group: crd.Spec.Group, Version: "v1", Kind: "Widget"})
	obj.SetNamespace(namespace)
	obj.SetName(name)
	return obj
}

func watchWidgets(crd *apiextensionsv1.CustomResourceDefinition) fleet.Watch {
	return fleet.Watch{Object: widget(crd, "", "")}
}

func TestAFeatureStartsAndStopsWithTheCRDThatItRequiresAndDisturbsNoOther(t *testing.T) {
	t.Parallel()
	f, widgets, maps, crd := newFixture(t), newRecorder(t), newRecorder(t), newWidgetCRD()
	var finalizerRemovals atomic.Int64
	feature := widgets.feature("widgets", watchWidgets(crd))
	feature.Requires = []string{crd.Name}
	feature.RemoveFinalizers = func(context.Context, cluster.Cluster) error {
		finalizerRemovals.Add(1)
		return nil
	}
	f.startReplica(fleet.Options{}, feature, maps.feature("maps"))
	f.register("east", f.admin)
	assert.Contains(t, f.awaitFeature("widgets", v1alpha1.FeatureCRDMissing), crd.Name)

	f.create(crd.DeepCopy())
	f.create(widget(crd, f.spokeNamespace, "first"))
	widgets.await("first")

	removalsBefore := finalizerRemovals.Load()
	f.delete(crd)
	f.awaitFeature("widgets", v1alpha1.FeatureCRDMissing)
	widgets.awaitStop()
	eventually(t, func(c *assert.CollectT) { assert.Greater(c, finalizerRemovals.Load(), removalsBefore) })

	f.create(crd.DeepCopy())
	f.create(widget(crd, f.spokeNamespace, "second"))
	widgets.await("second")
	f.create(f.configMap("other"))
	maps.await("other")
	assert.Zero(t, maps.stops.Load())
}

func TestAFeatureRunsWithoutAWatchWhoseOptionalCRDIsMissing(t *testing.T) {
	t.Parallel()
	f, rec, crd := newFixture(t), newRecorder(t), newWidgetCRD()
	feature := rec.feature("both", fleet.Watch{Object: &corev1.ConfigMap{}}, fleet.Watch{Object: widget(crd, "", ""), Requires: crd.Name})
	feature.Requires = []string{crd.Name}
	f.startReplica(fleet.Options{}, feature)
	f.register("east", f.admin)
	f.create(f.configMap("map"))
	rec.await("map")

	f.create(crd)
	f.create(widget(crd, f.spokeNamespace, "widget"))
	rec.await("widget")
}

func TestAFeaturesOwnCRDIsInstalledAndPutBack(t *testing.T) {
	t.Parallel()
	f, rec, crd := newFixture(t), newRecorder(t), newWidgetCRD()
	feature := rec.feature("widgets", watchWidgets(crd))
	feature.CRDs = append(feature.CRDs, crd.DeepCopy())
	f.startReplica(fleet.Options{}, feature)
	f.register("east", f.admin)
	f.create(widget(crd, f.spokeNamespace, "first"))
	rec.await("first")

	f.delete(crd)
	rec.awaitStop()
	f.create(widget(crd, f.spokeNamespace, "second"))
	rec.await("second")
}

func TestAnotherOperatorsCRDIsReplacedOnlyWhenAskedAndOnceThatIsSafe(t *testing.T) {
	t.Parallel()
	f, rec, crd := newFixture(t), newRecorder(t), newWidgetCRD()
	foreign := crd.DeepCopy()
	foreign.Labels[partOfLabel] = "another-operator"
	f.create(foreign)
	f.create(widget(crd, f.spokeNamespace, "theirs"))
	var otherOperatorStopped atomic.Bool
	// spec.adopt accepts only the names of Warren's own features.
	const name = "ngrok"
	feature := rec.feature(name, watchWidgets(crd))
	feature.CRDs = append(feature.CRDs, crd)
	feature.Adoptable = func(context.Context, client.Reader) error {
		if !otherOperatorStopped.Load() {
			return errors.New("it still runs")
		}
		return nil
	}
	f.startReplica(fleet.Options{}, feature)
	f.register("east", f.admin)
	assert.Contains(t, f.awaitFeature(name, v1alpha1.FeatureForeignCRD), "spec.adopt")

	f.editSpec(func(spec *v1alpha1.MemberClusterSpec) { spec.Adopt = []v1alpha1.Predecessor{name} })
	f.awaitCluster("east", func(c *assert.CollectT, member *v1alpha1.MemberCluster) {
		require.Len(c, member.Status.Features, 1)
		assert.Contains(c, member.Status.Features[0].Message, "it still runs")
	})
	assert.Empty(t, rec.callsFor("theirs"))

	otherOperatorStopped.Store(true)
	rec.await("theirs")
}

func TestADisabledFeatureStopsAndTheOthersRun(t *testing.T) {
	t.Parallel()
	f, on, off := newFixture(t), newRecorder(t), newRecorder(t)
	f.startReplica(fleet.Options{}, on.feature("on"), off.feature("off"))
	f.register("east", f.admin)
	f.awaitFeature("off", v1alpha1.FeatureRunning)

	f.editSpec(func(spec *v1alpha1.MemberClusterSpec) { spec.DisabledFeatures = []string{"off"} })
	f.awaitFeature("off", v1alpha1.FeatureDisabled)
	off.awaitStop()
	f.create(f.configMap("later"))
	on.await("later")
	assert.Empty(t, off.callsFor("later"))
}

func TestAWatchIsLeftOutWhileTheFeatureThatItReliesOnIsDisabled(t *testing.T) {
	t.Parallel()
	f, rec := newFixture(t), newRecorder(t)
	proxy := f.newProxy()
	proxy.Impair(testcluster.Impairment{
		Refuse: http.StatusForbidden, Only: func(r *http.Request) bool { return strings.HasSuffix(r.URL.Path, "/secrets") },
	})
	maps := rec.feature("maps", fleet.Watch{Object: &corev1.ConfigMap{}}, fleet.Watch{Object: &corev1.Secret{}, WithFeature: "secrets"})
	f.startReplica(fleet.Options{}, maps, newRecorder(t).feature("secrets"))
	f.register("east", f.admin.At(proxy.URL))
	f.awaitFeature("maps", v1alpha1.FeatureForbidden)

	f.editSpec(func(spec *v1alpha1.MemberClusterSpec) { spec.DisabledFeatures = []string{"secrets"} })
	f.awaitFeature("maps", v1alpha1.FeatureRunning)
	f.create(f.configMap("later"))
	rec.await("later")
}

func TestAFeatureRunsWithoutAnOptionalWatchWhileItsKindIsForbidden(t *testing.T) {
	t.Parallel()
	f, rec := newFixture(t), newRecorder(t)
	proxy := f.newProxy()
	lift := proxy.Impair(testcluster.Impairment{
		Refuse: http.StatusForbidden, Only: func(r *http.Request) bool { return strings.HasSuffix(r.URL.Path, "/configmaps") },
	})
	f.startReplica(fleet.Options{}, rec.feature("both", fleet.Watch{Object: &corev1.Secret{}}, fleet.Watch{Object: &corev1.ConfigMap{}, Optional: true}))
	f.register("east", f.admin.At(proxy.URL))
	assert.Contains(t, f.awaitFeature("both", v1alpha1.FeatureRunning), "runs without that kind")
	f.create(f.configMap("meanwhile"))

	lift()
	rec.await("meanwhile")
}

func TestAFeatureStopsAloneWhileItsKindIsForbidden(t *testing.T) {
	t.Parallel()
	f, maps, secrets := newFixture(t), newRecorder(t), newRecorder(t)
	proxy := f.newProxy()
	f.startReplica(fleet.Options{}, maps.feature("maps"), secrets.feature("secrets", fleet.Watch{Object: &corev1.Secret{}}))
	f.register("east", f.admin.At(proxy.URL))
	f.awaitFeature("maps", v1alpha1.FeatureRunning)

	lift := proxy.Impair(testcluster.Impairment{
		Refuse: http.StatusForbidden, Only: func(r *http.Request) bool { return strings.HasSuffix(r.URL.Path, "/configmaps") },
	})
	f.awaitFeature("maps", v1alpha1.FeatureForbidden)
	maps.awaitStop()
	f.create(f.configMap("meanwhile"))

	lift()
	maps.await("meanwhile")
	assert.Zero(t, secrets.stops.Load())
}

func TestAWholeClusterControllerRunsInSomeNamespacesOnlyIfItsHomeIsAmongThem(t *testing.T) {
	t.Parallel()
	f, atHome, away := newFixture(t), newRecorder(t), newRecorder(t)
	feature := atHome.feature("home")
	feature.Controllers = append(feature.Controllers, away.feature("away").Controllers...)
	feature.Controllers[0].WholeCluster, feature.Controllers[0].Home = true, f.spokeNamespace
	feature.Controllers[1].WholeCluster, feature.Controllers[1].Home = true, "elsewhere"
	f.startReplica(fleet.Options{}, feature)
	f.register("east", f.admin)

	for _, name := range []string{"first", "second"} {
		f.create(f.configMap(name))
		atHome.await(name)
	}
	assert.Empty(t, away.callsFor("first"))
}

func TestAWatchSelectsFiltersMapsAndIndexes(t *testing.T) {
	t.Parallel()
	f, rec := newFixture(t), newRecorder(t)
	selected := labels.Set{"selected": "true"}
	target := func(obj client.Object) string { return obj.(*corev1.ConfigMap).Data["target"] }
	r := f.startReplica(fleet.Options{Concurrency: 1, ReaderFailOnMissingInformer: true}, rec.feature("maps", fleet.Watch{
		Object: &corev1.ConfigMap{}, Selector: selected.AsSelector(),
		Indexes: map[string]client.IndexerFunc{"target": func(obj client.Object) []string { return []string{target(obj)} }},
		Changed: func(before, after client.Object) bool { return target(before) != target(after) },
		Map: func(_ context.Context, _ client.Reader, changed client.Object) []types.NamespacedName {
			return []types.NamespacedName{{Name: target(changed)}}
		},
	}))
	f.register("east", f.admin)
	f.awaitFeature("maps", v1alpha1.FeatureRunning)
	create := func(name string, labels labels.Set) *corev1.ConfigMap {
		obj := f.configMap(name)
		obj.Labels, obj.Data = labels, map[string]string{"target": name + "-target"}
		f.create(obj)
		return obj
	}

	create("unselected", nil)
	first := create("first", selected)
	rec.await("first-target")
	f.update(first, func() { first.Data["ignored"] = "yes" })
	// With one worker, the reconcile of a later object shows that the earlier events have been handled.
	create("second", selected)
	rec.await("second-target")
	assert.Empty(t, rec.callsFor("unselected-target"))
	assert.Len(t, rec.callsFor("first-target"), 1)

	f.update(first, func() { first.Data["target"] = "moved" })
	rec.await("moved")
	assert.Len(t, rec.callsFor("first-target"), 2, "the old target is reconciled too")

	var found corev1.ConfigMapList
	require.NoError(t, r.client().List(t.Context(), &found, client.MatchingFields{"target": "moved"}))
	assert.Len(t, found.Items, 1)
	require.Error(t, r.client().List(t.Context(), &corev1.SecretList{}), "a kind that no feature watches")
}

func TestAWatchOnTheHubReconcilesForTheCluster(t *testing.T) {
	t.Parallel()
	f, rec := newFixture(t), newRecorder(t)
	f.startReplica(fleet.Options{}, rec.feature("hub", fleet.Watch{Object: &corev1.ConfigMap{}, OnHub: true}))
	f.register("east", f.admin)

	f.create(f.configMap("in-spoke"))
	f.create(&corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: f.hubNamespace, Name: "on-hub"}})

	assert.Equal(t, "east", rec.await("on-hub").Name)
	assert.Empty(t, rec.callsFor("in-spoke"))
}

func TestAReconcileThatTheGateRefusedIsRepeated(t *testing.T) {
	t.Parallel()
	f, rec := newFixture(t), newRecorder(t)
	var refused atomic.Bool
	feature := rec.feature("maps")
	feature.Controllers[0].Reconciler = mcreconcile.Func(func(ctx context.Context, req mcreconcile.Request) (reconcile.Result, error) {
		if !refused.Swap(true) {
			return reconcile.Result{}, fleet.ErrNotOwner
		}
		return rec.Reconcile(ctx, req)
	})
	f.startReplica(fleet.Options{}, feature)
	f.register("east", f.admin)

	f.create(f.configMap("once"))

	assert.Equal(t, "east", rec.await("once").Name)
}
