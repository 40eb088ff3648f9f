package fleetgateway

import (
	"testing"

	"github.com/stretchr/testify/assert"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/warren-operator/warren/pkg/apis/warren/v1alpha1"
	"github.com/warren-operator/warren/pkg/internal/gateway/dataplane"
)

func TestTenantsFinalizerHoldsUpNoRemoval(t *testing.T) {
	isLeft := func(namespace string, deleted *metav1.Time) bool {
		proxy := dataplane.New(nil, dataplane.Settings{}, ownerOf(v1alpha1.InstalledGateway{Name: "public", Namespace: "edge"}))
		proxy.Adopt(&rbacv1.Role{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, DeletionTimestamp: deleted}})
		return hasChildrenLeft(proxy)
	}

	assert.False(t, isLeft("shop", &metav1.Time{}))
	assert.True(t, isLeft("shop", nil))
	assert.True(t, isLeft("edge", &metav1.Time{}))
}
