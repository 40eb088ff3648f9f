package routing

import (
	"errors"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestConnectorsThatLackOneBindingsRuleChangeNoOtherBindingsResult(t *testing.T) {
	withRule := func(digest string) BindingResult {
		return BindingResult{uid: "shop", generation: 1, Routes: []Route{{RuleDigest: digest, ZoneErr: errors.New("made anew by each sync")}}}
	}
	served := withRule("a")
	outdated := ConnectorStatus{Outdated: true, Expected: true, Err: errors.New("pending")}
	down := ConnectorStatus{Err: errors.New("not connected")}

	assert.True(t, withRule("a").withConnectors(outdated, served).equal(served))
	assert.Equal(t, down, withRule("a").withConnectors(down, served).Connectors)
	assert.Equal(t, outdated, withRule("a").withConnectors(outdated, BindingResult{}).Connectors, "a new binding")

	edited := withRule("b").withConnectors(outdated, served)
	assert.Equal(t, outdated, edited.Connectors)
	assert.Equal(t, outdated, withRule("b").withConnectors(outdated, edited).Connectors, "no connector has had this rule yet")
	assert.False(t, withRule("b").withConnectors(ConnectorStatus{}, edited).equal(edited))
}
