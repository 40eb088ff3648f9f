package e2e

import (
	"fmt"
	"slices"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	auditv1 "k8s.io/apiserver/pkg/apis/audit/v1"

	"github.com/warren-operator/warren/e2e/internal/rig"
	"github.com/warren-operator/warren/e2e/internal/sim"
)

func writesBy(t require.TestingT, server *rig.Cluster, users ...string) []auditv1.Event {
	writes, err := server.Writes()
	require.NoError(t, err)
	return slices.DeleteFunc(writes, func(write auditv1.Event) bool { return !slices.Contains(users, write.User.Username) })
}

// writes returns Warren's attempts to change the API server for this spoke.
func (sp *spoke) writes() []auditv1.Event {
	sp.t.Helper()
	return writesBy(sp.t, sp.server, append([]string{sp.account.User}, sp.formerUsers...)...)
}

func (sp *spoke) stamps() []rig.Stamp {
	sp.t.Helper()
	var stamps []rig.Stamp
	for _, write := range sp.writes() {
		stamp, err := rig.ParseStamp(write.UserAgent)
		require.NoError(sp.t, err, "%s %s", write.Verb, write.RequestURI)
		require.Equal(sp.t, sp.name, stamp.Cluster)
		stamps = append(stamps, stamp)
	}
	return stamps
}

func describeWrites(writes []auditv1.Event) []string {
	described := make([]string, len(writes))
	for i, write := range writes {
		described[i] = fmt.Sprintf("%s %s", write.Verb, write.RequestURI)
	}
	return described
}

func writesAmong(calls []sim.Call) []sim.Call {
	return slices.DeleteFunc(calls, func(call sim.Call) bool { return !call.IsWrite() })
}

func (s *story) providerWrites() []sim.Call {
	return writesAmong(slices.Concat(s.Cloudflare.Calls(), s.Ngrok.Calls()))
}

// expectNoWrites checks that Warren tries to change neither the spokes nor
// either provider while during runs.
func (s *story) expectNoWrites(during func(), spokes ...*spoke) {
	s.t.Helper()
	cloudflareCalls, ngrokCalls := len(s.Cloudflare.Calls()), len(s.Ngrok.Calls())
	spokeWrites := map[*spoke]int{}
	for _, sp := range spokes {
		spokeWrites[sp] = len(sp.writes())
	}

	during()

	assert.Empty(s.t, writesAmong(s.Cloudflare.Calls()[cloudflareCalls:]), "writes to Cloudflare")
	assert.Empty(s.t, writesAmong(s.Ngrok.Calls()[ngrokCalls:]), "writes to ngrok")
	for sp, before := range spokeWrites {
		assert.Empty(s.t, describeWrites(sp.writes()[before:]), "writes to %s", sp.name)
	}
}
