package translate

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/types"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"
)

func TestACacheChangesNoResult(t *testing.T) {
	in := readInput(t, "testdata/backend-tls.in.yaml")
	template, services, policies := in.Routes[0].Object.(*gatewayv1.HTTPRoute), maps.Clone(in.Services), in.BackendTLSPolicies
	random, cache := rand.New(rand.NewPCG(1, 2)), &Cache{}
	in.Routes = nil
	for step := range 200 {
		route := template.DeepCopy()
		route.Name = fmt.Sprint("route-", random.IntN(4))
		route.UID, route.Generation = types.UID(route.Name), int64(step)
		sameName := func(other *Route) bool { return other.GetName() == route.Name }
		switch random.IntN(6) {
		case 0, 1:
			route.Spec.Rules[0].BackendRefs = route.Spec.Rules[0].BackendRefs[random.IntN(4):]
			in.Routes = append(slices.DeleteFunc(in.Routes, sameName), NewRoute(route))
		case 2:
			in.Routes = slices.DeleteFunc(in.Routes, sameName)
		case 3:
			in.Services = maps.Clone(services)
			delete(in.Services, types.NamespacedName{Namespace: "shop", Name: []string{"cart", "till", "none"}[random.IntN(3)]})
		case 4:
			in.BackendTLSPolicies = policies[random.IntN(len(policies)):]
		case 5:
			in.Gateway.Annotations = []map[string]string{nil, nil, {"ngrok.com/traffic-policy": "login"}}[random.IntN(3)]
		}

		in.Cache = nil
		want, wantStored, err := Fit(in)
		require.NoError(t, err)
		in.Cache = cache
		got, gotStored, err := Fit(in)
		require.NoError(t, err)
		require.Equal(t, wantStored, gotStored, "step %d", step)
		require.Equal(t, mapSlice(want.Routes, parentsOf), mapSlice(got.Routes, parentsOf), "step %d", step)
		require.Len(t, cache.rules, len(in.Routes))
	}
}

func parentsOf(status RouteStatus) []gatewayv1.RouteParentStatus { return status.Parents }
