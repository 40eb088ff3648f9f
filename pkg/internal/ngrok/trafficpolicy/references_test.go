package trafficpolicy_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestAnAuthIDThatMayBeAnAccessPolicysIsAReference(t *testing.T) {
	//nolint:gocritic // The blank is as a user may type it.
	for id, want := range map[string]bool{"staff": false, "warren": false, "warren-policy-staff": true, " Warren-Policy-staff": true, "warren-${vars.rest}": true} {
		references := onRequest(t, `{"type": "openid-connect", "Config": {"Auth_ID": "`+id+`"}}`).References()
		assert.Equal(t, want, references.PolicySession, id)
		assert.Equal(t, want, !references.IsZero(), id)
	}
}
