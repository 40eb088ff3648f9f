package keyvault

import (
	"testing"

	"github.com/stretchr/testify/assert"
	networkingv1 "k8s.io/api/networking/v1"

	"github.com/warren-operator/warren/pkg/apis/warren/v1alpha1"
)

func TestIngressOfAFleetGatewayIsKnownWithoutAnIngressClass(t *testing.T) {
	ofClass := func(name string) *ingress { return &ingress{Spec: networkingv1.IngressSpec{IngressClassName: &name}} }
	installed := []v1alpha1.InstalledGateway{{Name: "public"}}

	assert.True(t, isOfFleetGateway(ofClass("public"), "", installed))
	assert.False(t, isOfFleetGateway(ofClass("public"), "k8s.io/ingress-nginx", installed))
	assert.False(t, isOfFleetGateway(&ingress{}, "", installed))

	installed[0].DefaultClass = true
	assert.True(t, isOfFleetGateway(&ingress{}, "", installed))
	assert.False(t, isOfFleetGateway(ofClass("nginx"), "", installed))
}
