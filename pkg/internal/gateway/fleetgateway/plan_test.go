package fleetgateway

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestWildcardKeepsOtherNamespacesFromWhatItMatches(t *testing.T) {
	wildcard, other := request{namespace: "a", host: "*.example.com"}, request{namespace: "a", host: "example.org"}
	deep, deepWildcard := request{namespace: "b", host: "api.eu.example.com"}, request{namespace: "b", host: "*.eu.example.com"}
	for name, tc := range map[string]struct {
		ingresses, routes []request
		present           map[string]string
		asked             request
		refused           bool
	}{
		"a route's matches any depth":        {routes: []request{wildcard}, asked: deep, refused: true},
		"a route's matches a wildcard":       {routes: []request{wildcard, deepWildcard}, asked: deepWildcard, refused: true},
		"a refused wildcard gives nothing":   {routes: []request{wildcard, deepWildcard}, asked: deep, refused: true},
		"a refused wildcard takes nothing":   {routes: []request{wildcard, deepWildcard}, asked: request{namespace: "a", host: deep.host}},
		"an Ingress's matches one label":     {ingresses: []request{wildcard}, routes: []request{other}, asked: request{namespace: "b", host: "eu.example.com"}, refused: true},
		"an Ingress's matches no more":       {ingresses: []request{wildcard}, routes: []request{other}, asked: deep},
		"a present holder keeps its own":     {routes: []request{wildcard, deep}, present: map[string]string{deep.host: "b"}, asked: deep},
		"the nearest held wildcard prevails": {routes: []request{wildcard, deepWildcard}, present: map[string]string{deepWildcard.host: "b"}, asked: deep},
	} {
		t.Run(name, func(t *testing.T) {
			err := (&planInput{}).holdersOfRouted(tc.present, tc.ingresses, tc.routes).check(tc.asked.namespace, tc.asked.host)
			assert.Equal(t, tc.refused, err != nil, err)
		})
	}
}
