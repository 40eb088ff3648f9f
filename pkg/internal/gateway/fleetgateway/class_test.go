package fleetgateway

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	networkingv1 "k8s.io/api/networking/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/warren-operator/warren/pkg/apis/warren/v1alpha1"
	"github.com/warren-operator/warren/pkg/internal/reconcile"
)

func TestPublishedIngressWithNoClassOutlastsTheIngressClass(t *testing.T) {
	installed, resource := v1alpha1.InstalledGateway{Name: "public", DefaultClass: true}, networkingv1.Resource("ingressclasses")
	published := &networkingv1.Ingress{ObjectMeta: metav1.ObjectMeta{ManagedFields: []metav1.ManagedFieldsEntry{{Manager: reconcile.IngressStatusManager + "public"}}}}
	published.Status.LoadBalancer.Ingress = []networkingv1.IngressLoadBalancerIngress{{Hostname: "tunnel.example.com"}}
	others := []networkingv1.IngressClass{{ObjectMeta: metav1.ObjectMeta{Name: "nginx", Annotations: map[string]string{networkingv1.AnnotationIsDefaultIngressClass: "true"}}}}

	forbidden, err := planNarrowedClass(networkingv1.IngressClass{}, apierrors.NewForbidden(resource, "public", assert.AnError), installed)
	require.NoError(t, err)
	require.ErrorContains(t, forbidden.unknown, "no new hostname")
	missing, err := planNarrowedClass(networkingv1.IngressClass{}, apierrors.NewNotFound(resource, "public"), installed)
	require.NoError(t, err)

	for name, plan := range map[string]classPlan{"forbidden": forbidden, "missing": missing, "another default": planClass(others, installed, true)} {
		plan.served = sets.New[types.UID]("served")
		assert.True(t, plan.has(published), name)
		assert.True(t, plan.has(&networkingv1.Ingress{ObjectMeta: metav1.ObjectMeta{UID: "served"}}), name)
		assert.False(t, plan.has(&networkingv1.Ingress{}), name)
	}
	installed.DefaultClass = false
	assert.False(t, planClass(nil, installed, true).has(published))
}
