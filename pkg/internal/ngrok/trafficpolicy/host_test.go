package trafficpolicy_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/warren-operator/warren/pkg/internal/ngrok/trafficpolicy"
)

func onRequest(t *testing.T, action string) trafficpolicy.Policy {
	t.Helper()
	policy, err := trafficpolicy.Parse([]byte(`{"on_http_request": [{"actions": [` + action + `]}]}`))
	require.NoError(t, err)
	return policy
}

func TestAPolicyThatKeepsTheHostMayAddAnyOtherHeader(t *testing.T) {
	//nolint:gocritic // The blank is as a user may type it.
	for name, isAllowed := range map[string]bool{"x-forwarded-host": true, "host": false, " Host": false, ":authority": false, "${vars.name}": false} {
		own := onRequest(t, `{"type": "Add-Headers", "Config": {"headers": {"`+name+`": "admin.test"}}}`)
		kept, err := own.KeepingHost("shop.test")
		if assert.Equal(t, isAllowed, err == nil, name); isAllowed {
			assert.Equal(t, own, kept)
		}
	}
}

func TestTheHostIsPutBackAfterARewriteOfTheURL(t *testing.T) {
	own := onRequest(t, `{"type": "url-rewrite", "config": {"from": "shop", "to": "admin"}}`)
	for host, want := range map[string]string{"shop.test": "shop.test", "*.shop.test": "${conn.server_name}"} {
		kept, err := own.KeepingHost(host)
		require.NoError(t, err)
		assert.Contains(t, kept.String(), `{"actions":[{"config":{"headers":{"host":"`+want+`"}},"type":"add-headers"}],"name":"warren: host"}]}`)
		assert.Len(t, own["on_http_request"], 1)
	}
}
