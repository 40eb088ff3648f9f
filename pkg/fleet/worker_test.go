package fleet_test

import (
	"context"
	"errors"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/warren-operator/warren/e2e/testcluster"
	"github.com/warren-operator/warren/pkg/apis/warren/v1alpha1"
	"github.com/warren-operator/warren/pkg/fleet"
)

func TestALabelADrainOrAnotherFeaturesSwitchReconcilesEverythingAndRestartsNothing(t *testing.T) {
	t.Parallel()
	f, declared, built := newFixture(t), newRecorder(t), newRecorder(t)
	f.startProgram(fleet.Options{}, func(r *fleet.Fleet) error {
		watches := []fleet.Watch{{Object: &corev1.ConfigMap{}}, {Object: &corev1.ConfigMap{}, OnHub: true}}
		return errors.Join(r.AddFeature(declared.feature("declared", watches...)), r.AddFeature(newRecorder(t).feature("other")), forConfigMaps(built)(r))
	})
	requests := f.registerLogged()
	f.create(f.configMap("map"))
	f.create(&corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: f.hubNamespace, Name: "on-hub"}})
	since := declared.await("map").Since
	expectAllSee := func(changed func(fleet.Member) bool) {
		eventually(t, func(c *assert.CollectT) {
			for _, member := range []fleet.Member{declared.await("map"), declared.await("on-hub"), built.await("map")} {
				assert.True(c, changed(member))
				assert.Equal(c, since, member.Since)
			}
		})
	}

	member := f.memberCluster("east")
	f.update(member, func() { member.Labels = map[string]string{"team": "shop"} })
	expectAllSee(func(m fleet.Member) bool { return m.Labels["team"] == "shop" })
	f.editSpec(func(spec *v1alpha1.MemberClusterSpec) { spec.Drain = true })
	expectAllSee(func(m fleet.Member) bool { return m.Spec.Drain })
	f.editSpec(func(spec *v1alpha1.MemberClusterSpec) { spec.DisabledFeatures = []string{"other"} })
	f.awaitFeature("other", v1alpha1.FeatureDisabled)

	assert.Zero(t, declared.stops.Load())
	lists, watches := requests.count("configmaps")
	assert.Equal(t, []int{1, 1}, []int{lists, watches})
}

func withLazySecrets(rec *recorder) fleet.Feature {
	return rec.feature("maps", fleet.Watch{Object: &corev1.ConfigMap{}}, fleet.Watch{Object: &corev1.Secret{}, Lazy: true})
}

func TestALazyWatchOpensWithTheFirstParent(t *testing.T) {
	t.Parallel()
	f, rec := newFixture(t), newRecorder(t)
	f.startReplica(fleet.Options{}, withLazySecrets(rec))
	requests := f.registerLogged()
	f.awaitFeature("maps", v1alpha1.FeatureRunning)
	require.Zero(t, requests.watchesOf("secrets"))

	f.create(f.configMap("parent"))
	f.create(&corev1.Secret{ObjectMeta: f.configMap("child").ObjectMeta})

	rec.await("child")
}

func TestALazyWatchOpensAtOnceForAChildWhoseParentHasGone(t *testing.T) {
	t.Parallel()
	f, rec := newFixture(t), newRecorder(t)
	f.create(&corev1.Secret{ObjectMeta: f.configMap("orphan").ObjectMeta})

	f.startReplica(fleet.Options{}, withLazySecrets(rec))
	f.register("east", f.admin)

	rec.await("orphan")
}

func TestAControllerReconcilesItsInitialObjectsEvenIfTheyHaveGone(t *testing.T) {
	t.Parallel()
	f, rec := newFixture(t), newRecorder(t)
	feature, failedOnce := rec.feature("maps"), false
	feature.Controllers[0].Initial = func(ctx context.Context) ([]types.NamespacedName, error) {
		if !failedOnce {
			failedOnce = true
			return nil, errors.New("not yet")
		}
		member, _ := fleet.MemberFrom(ctx)
		return []types.NamespacedName{{Name: "gone-from-" + member.Name}}, nil
	}
	f.startReplica(fleet.Options{}, feature)
	f.register("east", f.admin)

	rec.await("gone-from-east")
	f.awaitFeature("maps", v1alpha1.FeatureRunning)
}

func TestAClusterWhoseLeasesMayBeListedButNotWatchedIsNotServed(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.startReplica(fleet.Options{HubID: "000000000000000b"}, newRecorder(t).feature("maps"))
	proxy := f.newProxy()
	proxy.Impair(testcluster.Impairment{Refuse: http.StatusForbidden, Only: func(r *http.Request) bool {
		return strings.HasSuffix(r.URL.Path, "/leases") && r.URL.Query().Get("watch") == "true"
	}})

	f.register("east", f.admin.At(proxy.URL))

	f.awaitReason("east", v1alpha1.ReasonForbidden)
}

func TestASuspendedClusterNoLongerComplainsOfALeaseThatItCouldNotWrite(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.startReplica(fleet.Options{HubID: "000000000000000b"})
	proxy := f.newProxy()
	proxy.Impair(testcluster.Impairment{Refuse: http.StatusForbidden, Only: func(r *http.Request) bool { return r.Method != http.MethodGet }})
	f.register("east", f.admin.At(proxy.URL))
	f.awaitReason("east", v1alpha1.ReasonForbidden)

	f.editSpec(func(spec *v1alpha1.MemberClusterSpec) { spec.Suspend = true })

	f.awaitReason("east", v1alpha1.ReasonSuspended)
}
