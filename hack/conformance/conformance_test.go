// Package conformance runs Gateway API's own suite, unchanged. It has a module
// to itself so that Warren does not depend on the suite. `make conformance` runs it.
package conformance

import (
	"testing"

	"sigs.k8s.io/gateway-api/conformance"
)

func TestConformance(t *testing.T) {
	conformance.RunConformance(t)
}
