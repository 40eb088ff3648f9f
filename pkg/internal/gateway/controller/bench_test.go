package controller

import (
	"fmt"
	"testing"
	"time"

	"github.com/go-logr/logr"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"
	"sigs.k8s.io/yaml"

	"github.com/warren-operator/warren/pkg/internal/gateway/proxy/router"
	"github.com/warren-operator/warren/pkg/internal/gateway/proxy/snapshot"
	"github.com/warren-operator/warren/pkg/internal/gateway/translate"
)

// BenchmarkOneChangeBeside5000Routes times the steps that each change to a route repeats, without their requests.
func BenchmarkOneChangeBeside5000Routes(b *testing.B) {
	in := &translate.Input{
		Class: &gatewayv1.GatewayClass{}, Cache: &translate.Cache{},
		Gateway: &gatewayv1.Gateway{
			ObjectMeta: metav1.ObjectMeta{Name: "edge"},
			Spec:       gatewayv1.GatewaySpec{Listeners: []gatewayv1.Listener{{Name: "web", Port: 80, Protocol: gatewayv1.HTTPProtocolType}}},
		},
		Services: map[types.NamespacedName]*corev1.Service{{Name: "shop"}: {Spec: corev1.ServiceSpec{Ports: []corev1.ServicePort{{Port: 80}}}}},
	}
	routes := map[int]*gatewayv1.HTTPRoute{}
	for i := range 5000 {
		routes[i] = &gatewayv1.HTTPRoute{}
		require.NoError(b, yaml.UnmarshalStrict(fmt.Appendf(nil, `{metadata: {name: route-%d, uid: uid-%[1]d},
			spec: {parentRefs: [{name: edge}], hostnames: [site-%[1]d.example.com], rules: [{backendRefs: [{name: shop, port: 80}]}]}}`, i), routes[i]))
	}
	change := func() (*translate.Result, []byte) {
		routes[0].Generation++
		routes[0].Spec.Rules[0].BackendRefs[0].Weight = new(int32(routes[0].Generation % 1000))
		in.Routes = in.Routes[:0]
		for _, route := range routes {
			in.Routes = append(in.Routes, translate.NewRoute(route))
		}
		result, stored, err := translate.Fit(in)
		require.NoError(b, err)
		return result, stored
	}
	first, stored := change()
	require.Len(b, first.Snapshot.Routes, len(routes))
	for _, status := range first.Routes {
		status.Route.Status.Parents = status.Parents
	}
	_, next := change()

	b.Run("hub", func(b *testing.B) {
		for b.Loop() {
			result, _ := change()
			result.Snapshot.Sources()
			require.Len(b, routeChanges(result.Routes, nil, time.Time{}), 1)
		}
	})
	b.Run("proxy", func(b *testing.B) {
		decoder, serving, pool := &snapshot.Decoder{}, router.New(logr.Discard(), prometheus.NewRegistry(), nil), &router.Pool{}
		for b.Loop() {
			stored, next = next, stored
			decoded, err := decoder.Decode(stored)
			require.NoError(b, err)
			table, err := serving.NextTable(decoded, func(snapshot.Source) *router.Pool { return pool })
			require.NoError(b, err)
			serving.Use(table)
			decoded.Sources()
		}
	})
}
