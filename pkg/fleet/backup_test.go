package fleet

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	testingclock "k8s.io/utils/clock/testing"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"

	"github.com/warren-operator/warren/pkg/apis/warren/v1alpha1"
	"github.com/warren-operator/warren/pkg/internal/wake"
)

func TestADeletedBackupIsWrittenAgainAndHoldsForARestoredSecret(t *testing.T) {
	scheme := runtime.NewScheme()
	require.NoError(t, corev1.AddToScheme(scheme))
	require.NoError(t, v1alpha1.AddToScheme(scheme))
	hub, clock := fake.NewClientBuilder().WithScheme(scheme).Build(), testingclock.NewFakeClock(time.Now())
	w := &clusterWorker{fleet: &Fleet{hub: hub, clock: clock, options: Options{Namespace: "hub"}}, name: "east", nextStepIn: wake.Forever}
	entry := registryEntry{secret: &clusterSecret{uid: "first"}, memberCluster: &v1alpha1.MemberCluster{
		ObjectMeta: metav1.ObjectMeta{Namespace: "hub", Name: "east"}, Spec: v1alpha1.MemberClusterSpec{Namespaces: []string{"shop"}},
	}}
	require.NoError(t, w.saveBackup(t.Context(), nil, entry))
	require.NoError(t, hub.Delete(t.Context(), &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: "hub", Name: RecordName("east")}}))

	require.Equal(t, backupResyncPeriod, w.nextStepIn)
	clock.Step(backupResyncPeriod)
	require.NoError(t, w.saveBackup(t.Context(), nil, entry))

	require.NoError(t, w.createMemberCluster(t.Context(), registryEntry{secret: &clusterSecret{uid: "second"}}))
	created := &v1alpha1.MemberCluster{}
	require.NoError(t, hub.Get(t.Context(), client.ObjectKeyFromObject(entry.memberCluster), created))
	assert.Equal(t, entry.memberCluster.Spec, created.Spec)
}
