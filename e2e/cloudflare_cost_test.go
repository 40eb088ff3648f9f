package e2e

import (
	"fmt"
	"testing"

	"github.com/prometheus/common/model"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

func TestANewBindingReconcilesNoOtherWhileItsRuleIsOnItsWay(t *testing.T) {
	t.Parallel()
	s := cloudflareStory(t)
	east := s.newTunnelFixture("east", eastServer)
	var others []client.Object
	for i := range 10 {
		name := fmt.Sprint("host-", i)
		others = append(others, bindingOf(name, east.tunnel, toOwnName(name)))
	}
	east.create(others...)
	east.awaitReady(others...)
	successes := func() int {
		return s.metrics(t).Select("warren_reconciles_total", model.LabelSet{"controller": "binding", "outcome": "success"}).Total()
	}
	before := successes()

	require.NoError(t, s.Cloudflare.Account.HoldConfiguration(east.tunnel.Status.TunnelID, true))
	late, _ := east.tryToBind("late", "ConfigPending", toOwnName("late"))
	require.NoError(t, s.Cloudflare.Account.HoldConfiguration(east.tunnel.Status.TunnelID, false))
	east.awaitReady(late)

	// Each of the others has one recheck left from its creation. The connectors' status has changed three times.
	assert.Less(t, successes()-before, 2*len(others))
}
