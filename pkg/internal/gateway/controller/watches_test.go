package controller

import (
	"reflect"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"
	gatewayv1beta1 "sigs.k8s.io/gateway-api/apis/v1beta1"
	mcsv1alpha1 "sigs.k8s.io/mcs-api/pkg/apis/v1alpha1"
	"sigs.k8s.io/yaml"
)

func TestAChangeWakesJustTheGatewaysThatItAffects(t *testing.T) {
	in := func(namespace, name string) metav1.ObjectMeta {
		return metav1.ObjectMeta{Namespace: namespace, Name: name}
	}
	scheme := runtime.NewScheme()
	require.NoError(t, gatewayv1.Install(scheme))
	cache := fake.NewClientBuilder().WithScheme(scheme)
	for _, kind := range []client.Object{&gatewayv1.HTTPRoute{}, &gatewayv1.GRPCRoute{}} {
		for field, extract := range routes(kind).Indexes {
			cache.WithIndex(kind, field, extract)
		}
	}
	for obj, spec := range map[client.Object]string{
		&gatewayv1.Gateway{ObjectMeta: in("shop", "web")}: `{gatewayClassName: warren,
			listeners: [{protocol: HTTPS, tls: {certificateRefs: [{namespace: vault, name: key}]}}]}`,
		&gatewayv1.Gateway{ObjectMeta: in("shop", "rpc")}: `{gatewayClassName: other,
			listeners: [{allowedRoutes: {namespaces: {from: Selector, selector: {}}}}]}`,
		&gatewayv1.HTTPRoute{ObjectMeta: in("team", "web")}: `{parentRefs: [{namespace: shop, name: web}],
			rules: [{backendRefs: [{name: cart, filters: [{requestMirror: {backendRef: {namespace: audit, name: log}}}]}]}]}`,
		&gatewayv1.GRPCRoute{ObjectMeta: in("team", "rpc")}: `{parentRefs: [{namespace: shop, name: rpc}],
			rules: [{backendRefs: [{group: multicluster.x-k8s.io, kind: ServiceImport, name: cart}]}]}`,
	} {
		require.NoError(t, yaml.UnmarshalStrict([]byte("{spec: "+spec+"}"), obj))
		cache.WithObjects(obj)
	}
	reader := cache.Build()
	moved := &gatewayv1.HTTPRoute{ObjectMeta: in("shop", "moved")}
	require.NoError(t, yaml.UnmarshalStrict([]byte(`{spec: {parentRefs: [{name: new}, {kind: Service, group: "", name: mesh}]}, status: {parents: [
		{parentRef: {name: old}, controllerName: warren.dev/gateway-controller}, {parentRef: {name: theirs}, controllerName: example.com/other}]}}`), moved))

	for changed, want := range map[client.Object][]string{
		&corev1.Service{ObjectMeta: in("team", "cart")}:                {"web"},
		&corev1.Service{ObjectMeta: in("audit", "log")}:                {"web"},
		&corev1.Service{ObjectMeta: in("shop", "cart")}:                nil,
		&mcsv1alpha1.ServiceImport{ObjectMeta: in("team", "cart")}:     {"rpc"},
		&gatewayv1beta1.ReferenceGrant{ObjectMeta: in("audit", "any")}: {"web"},
		&gatewayv1beta1.ReferenceGrant{ObjectMeta: in("vault", "any")}: {"web"},
		&gatewayv1beta1.ReferenceGrant{ObjectMeta: in("team", "any")}:  nil,
		&corev1.Namespace{ObjectMeta: in("", "team")}:                  {"rpc"},
		&corev1.Namespace{ObjectMeta: in("", "audit")}:                 nil,
		&gatewayv1.GatewayClass{ObjectMeta: in("", "warren")}:          {"web"},
		moved: {"new", "old"},
	} {
		var woken []string
		for _, w := range watches(&memories{}) {
			if reflect.TypeOf(w.Object) == reflect.TypeOf(changed) {
				for _, gateway := range w.Map(t.Context(), reader, changed) {
					woken = append(woken, gateway.Name)
				}
			}
		}
		slices.Sort(woken)
		assert.Equal(t, want, woken, "%T %s", changed, client.ObjectKeyFromObject(changed))
	}
}
