package translate

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"k8s.io/apimachinery/pkg/api/meta"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/warren-operator/warren/pkg/apis/warren/v1alpha1"
	"github.com/warren-operator/warren/pkg/internal/gateway/signin"
)

func TestARouteIsServedOnlyOnHostnamesWhereItsAccessPolicyIsInForce(t *testing.T) {
	const all, shop, wildcard = 0, 1, 2
	asks := func(policy string) map[string]string {
		return map[string]string{v1alpha1.AccessPolicyAnnotation: policy}
	}
	inForce, both := signin.Publication{Asked: "staff", InForce: "staff"}, []string{"shop.example.com", "any.example.com"}
	for name, tc := range map[string]struct {
		change func(*Input)
		// route is the one that is looked at. published has the annotations for the wildcard and for shop.example.com.
		route     int
		published [2]string
		servedOn  []string
		reason    string
	}{
		"a wildcard is not served through a hostname that is yet to be published": {
			func(in *Input) {
				in.Routes[wildcard].SetAnnotations(asks("staff"))
				delete(in.SignIn, "shop.example.com")
			},
			wildcard,
			[2]string{"staff", ""},
			both[1:],
			signin.ReasonInForce,
		},
		"a route for every hostname cannot ask by itself": {
			func(in *Input) { in.Routes[all].SetAnnotations(asks("staff")) }, all, [2]string{}, nil, signin.ReasonNotPublished,
		},
		"the Gateway's policy covers a route for every hostname": {
			func(in *Input) { in.Gateway.Annotations = asks("staff") }, all, [2]string{"staff", "staff"}, both, signin.ReasonInForce,
		},
		"a route cannot take the Gateway's policy back": {
			func(in *Input) { in.Gateway.Annotations = asks("staff"); in.Routes[shop].SetAnnotations(asks("none")) },
			shop,
			[2]string{"staff", "staff"},
			both[:1], signin.ReasonInForce,
		},
		"a route cannot have another policy than the Gateway": {
			func(in *Input) { in.Gateway.Annotations = asks("staff"); in.Routes[shop].SetAnnotations(asks("board")) },
			shop,
			[2]string{"staff", "staff"},
			nil, signin.ReasonConflict,
		},
		"a Gateway that names two policies serves nothing": {
			func(in *Input) {
				in.Gateway.Annotations = asks("board")
				in.Gateway.Spec.Infrastructure.Annotations = map[gatewayv1.AnnotationKey]gatewayv1.AnnotationValue{v1alpha1.AccessPolicyAnnotation: "staff"}
			},
			shop,
			[2]string{"staff", "staff"},
			nil, signin.ReasonConflict,
		},
		"an empty annotation serves nothing": {
			func(in *Input) { in.Routes[shop].SetAnnotations(asks(" ")); in.SignIn = nil }, shop, [2]string{"", `""`}, nil, signin.ReasonPending,
		},
		"a Gateway with no tunnel serves nothing": {
			func(in *Input) {
				in.Routes[shop].SetAnnotations(asks("staff"))
				in.Parameters.Data, in.SignIn = nil, nil
			},
			shop,
			[2]string{},
			nil, signin.ReasonNotPublished,
		},
	} {
		t.Run(name, func(t *testing.T) {
			in := readInput(t, "testdata/signin.yaml")
			in.SignIn = signin.Publications{"*.example.com": inForce, "shop.example.com": inForce}
			tc.change(in)

			result := translateAll(in)

			var published [2]string
			for i, host := range result.Hosts {
				published[i] = host.AccessPolicy
			}
			var servedOn []string
			for _, host := range append(both, "example.org") {
				if result.Snapshot.Routes[tc.route].Rules[0].Protection.SignIn.IsInForce(host) {
					servedOn = append(servedOn, host)
				}
			}
			assert.Equal(t, tc.published, published)
			assert.Equal(t, tc.servedOn, servedOn)
			if condition := meta.FindStatusCondition(result.Routes[tc.route].Parents[0].Conditions, ConditionAccessPolicy); assert.NotNil(t, condition) {
				assert.Equal(t, tc.reason, condition.Reason)
			}
		})
	}
}
