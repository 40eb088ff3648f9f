package dataplane

import (
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/warren-operator/warren/pkg/internal/gateway/proxy/snapshot"
	"github.com/warren-operator/warren/pkg/internal/gateway/translate"
	"github.com/warren-operator/warren/pkg/internal/reconcile"
)

func TestProtectionEndsOnlyOnceEveryPodHasStoppedRelyingOnIt(t *testing.T) {
	for secondPod, lags := range map[string]bool{"earlier": true, "": false} {
		p := New(&reconcile.Scope{}, Settings{}, Owner{Key: types.NamespacedName{Namespace: "shop", Name: "edge"}})
		publication := func(host, policy string) client.Object {
			return p.Endpoint(translate.Host{Name: host, AccessPolicy: policy}, "")
		}
		deleted := publication("deleted.test", "staff")
		p.Adopt(deleted, publication("*.wild.test", "staff"), publication("opened.test", "staff"), publication("closed.test", ""),
			&appsv1.Deployment{ObjectMeta: p.Meta(p.ProxyName()), Status: appsv1.DeploymentStatus{ReadyReplicas: 2}},
			&corev1.ConfigMap{ObjectMeta: p.Meta(p.ProxyName()), Data: map[string]string{"first": "{}", "second": fmt.Sprintf(`{"signIn": %q}`, secondPod)}})
		safe := []client.Object{publication("*.wild.test", "staff"), publication("closed.test", "staff"), publication("new.test", "")}
		all := append([]client.Object{publication("opened.test", "none"), publication("new.wild.test", "")}, safe...)
		want := all
		if lags {
			want = safe
		}

		assert.Equal(t, want, p.HoldSignIn(&snapshot.Snapshot{}, slices.Clone(all)))
		assert.Equal(t, lags, p.wanted[keyOf(deleted)], "whether it is kept from being pruned")
	}
}
