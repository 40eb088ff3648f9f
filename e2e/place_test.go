package e2e

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/warren-operator/warren/e2e/internal/rig"
	cloudflarev1alpha1 "github.com/warren-operator/warren/pkg/apis/cloudflare/v1alpha1"
	cloudflarev1alpha2 "github.com/warren-operator/warren/pkg/apis/cloudflare/v1alpha2"
	warrenv1alpha1 "github.com/warren-operator/warren/pkg/apis/warren/v1alpha1"
)

// place is a namespace in which a story plays the user. Objects given to its
// methods need only a name, and come back as the server has them.
type place struct {
	t         *testing.T
	server    *rig.Cluster
	namespace string
}

func newPlace(t *testing.T, server *rig.Cluster, name string) place {
	t.Helper()
	p := place{t: t, server: server, namespace: unique(name)}
	require.NoError(t, server.CreateNamespace(t.Context(), p.namespace))
	return p
}

func eventually(t *testing.T, check func(*assert.CollectT)) {
	t.Helper()
	require.EventuallyWithT(t, check, rig.Patience, rig.PollInterval)
}

func (p place) fetch(object client.Object) error {
	return p.server.Get(p.t.Context(), client.ObjectKey{Namespace: p.namespace, Name: object.GetName()}, object)
}

func (p place) create(objects ...client.Object) {
	p.t.Helper()
	for _, object := range objects {
		object.SetNamespace(p.namespace)
		// A cluster is ready a moment before the CRDs that the hub installs are served.
		var err error
		eventually(p.t, func(c *assert.CollectT) {
			err = p.server.Create(p.t.Context(), object)
			assert.False(c, meta.IsNoMatchError(err), err)
		})
		require.NoError(p.t, err)
	}
}

func (p place) get(object client.Object) {
	p.t.Helper()
	require.NoError(p.t, p.fetch(object))
}

// edit reads the object, lets change alter it, and writes it back.
func (p place) edit(object client.Object, change func()) {
	p.t.Helper()
	require.NoError(p.t, retry.RetryOnConflict(retry.DefaultBackoff, func() error {
		p.get(object)
		change()
		return p.server.Update(p.t.Context(), object)
	}))
}

// delete does not wait for finalizers.
func (p place) delete(objects ...client.Object) {
	p.t.Helper()
	for _, object := range objects {
		object.SetNamespace(p.namespace)
		require.NoError(p.t, p.server.Delete(p.t.Context(), object))
	}
}

// remove deletes the objects and waits until they are gone.
func (p place) remove(objects ...client.Object) {
	p.t.Helper()
	p.delete(objects...)
	p.awaitGone(objects...)
}

// await rereads the object until check passes.
func (p place) await(object client.Object, check func(*assert.CollectT)) {
	p.t.Helper()
	eventually(p.t, func(c *assert.CollectT) {
		require.NoError(c, p.fetch(object))
		check(c)
	})
}

func (p place) awaitPresent(objects ...client.Object) {
	p.t.Helper()
	for _, object := range objects {
		p.await(object, func(*assert.CollectT) {})
	}
}

func (p place) awaitGone(objects ...client.Object) {
	p.t.Helper()
	for _, object := range objects {
		eventually(p.t, func(c *assert.CollectT) { p.checkAbsent(c, object) })
	}
}

func (p place) expectAbsent(object client.Object) {
	p.t.Helper()
	p.checkAbsent(p.t, object)
}

func (p place) checkAbsent(t assert.TestingT, object client.Object) {
	err := p.fetch(object)
	assert.True(t, apierrors.IsNotFound(err), "%T %s should not exist (finalizers %q, error %v)", object, object.GetName(), object.GetFinalizers(), err)
}

// expectRestored deletes an object that Warren made, and waits for its successor.
func (p place) expectRestored(object client.Object) {
	p.t.Helper()
	p.awaitPresent(object)
	deleted := object.GetUID()
	p.delete(object)
	p.await(object, func(c *assert.CollectT) { assert.NotEqual(c, deleted, object.GetUID()) })
}

// expectUntouched checks that the object is still as it was last read.
func (p place) expectUntouched(object client.Object) {
	p.t.Helper()
	version := object.GetResourceVersion()
	p.get(object)
	assert.Equal(p.t, version, object.GetResourceVersion(), "%T %s was changed", object, object.GetName())
}

func (p place) awaitReady(objects ...client.Object) {
	p.t.Helper()
	for _, object := range objects {
		p.awaitReadyCondition(object, func(c *assert.CollectT, ready metav1.Condition) {
			assert.Equal(c, metav1.ConditionTrue, ready.Status, ready)
		})
	}
}

// awaitReason waits for Ready=False with the reason, and returns the message.
func (p place) awaitReason(object client.Object, reason string) (message string) {
	p.t.Helper()
	p.awaitReadyCondition(object, func(c *assert.CollectT, ready metav1.Condition) {
		assert.Equal(c, metav1.ConditionFalse, ready.Status, ready)
		assert.Equal(c, reason, ready.Reason, ready)
		message = ready.Message
	})
	return message
}

// awaitComplaint waits for Ready=False with a message that mentions something.
func (p place) awaitComplaint(object client.Object, mention string) {
	p.t.Helper()
	p.awaitReadyCondition(object, func(c *assert.CollectT, ready metav1.Condition) {
		assert.Equal(c, metav1.ConditionFalse, ready.Status, ready)
		assert.Contains(c, ready.Message, mention)
	})
}

// awaitFailure waits for Ready=False, whatever the cause.
func (p place) awaitFailure(object client.Object) {
	p.t.Helper()
	p.awaitComplaint(object, "")
}

func (p place) awaitReadyCondition(object client.Object, check func(*assert.CollectT, metav1.Condition)) {
	p.t.Helper()
	p.await(object, func(c *assert.CollectT) {
		ready := meta.FindStatusCondition(conditionsOf(object), warrenv1alpha1.ConditionReady)
		require.NotNil(c, ready, "%T %s has no Ready condition", object, object.GetName())
		require.Equal(c, object.GetGeneration(), ready.ObservedGeneration, "Ready is about another generation: %v", ready)
		check(c, *ready)
	})
}

func conditionsOf(object client.Object) []metav1.Condition {
	switch typed := object.(type) {
	case *warrenv1alpha1.MemberCluster:
		return typed.Status.Conditions
	case *warrenv1alpha1.ProviderAccount:
		return typed.Status.Conditions
	case *warrenv1alpha1.FleetGateway:
		return typed.Status.Conditions
	case *cloudflarev1alpha2.Tunnel:
		return typed.Status.Conditions
	case *cloudflarev1alpha1.TunnelBinding:
		return typed.Status.Conditions
	case *corev1.Service:
		return typed.Status.Conditions
	default:
		return nil
	}
}
