package e2e

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/warren-operator/warren/e2e/internal/rig"
	warrenv1alpha1 "github.com/warren-operator/warren/pkg/apis/warren/v1alpha1"
)

func (s *story) joinThroughProxy(name string, server *rig.Cluster) (*spoke, *rig.Proxy) {
	s.t.Helper()
	sp := s.newSpoke(name, server)
	proxy := sp.newProxy("")
	sp.register(sp.account.At(proxy.URL).Kubeconfig())
	sp.awaitConnected()
	return sp, proxy
}

func TestSpokesThatNeverAnswerDoNotHoldUpTheOthers(t *testing.T) {
	t.Parallel()
	s := openStory(t, hubServer)
	var proxies []*rig.Proxy
	for i := range 10 {
		silent := s.newSpoke(fmt.Sprint("silent-", i), westServer)
		proxy := silent.newProxy("")
		proxy.Hang()
		proxies = append(proxies, proxy)
		s.hub.create(rig.KubeconfigSecret(silent.name, silent.account.At(proxy.URL).Kubeconfig()))
	}

	s.startReplicas("a")

	eventually(t, func(c *assert.CollectT) {
		for _, proxy := range proxies {
			assert.Positive(c, proxy.Held(), "all are tried at once, none waiting for another")
		}
	})
	s.join("east", eastServer).expectServed()
	s.spokes[0].awaitDisconnected(warrenv1alpha1.ReasonUnreachable)
}

func TestASpokeWhoseWritesHangDoesNotTakeEveryWorker(t *testing.T) {
	t.Parallel()
	const backlog = 100
	s := newStory(t, "a")
	east := s.join("east", eastServer)
	west, proxy := s.joinThroughProxy("west", westServer)
	west.expectServed()

	proxy.HangWrites()
	for i := range backlog {
		west.create(placeholderClass(fmt.Sprint("vault-", i)))
	}
	eventually(t, func(c *assert.CollectT) { assert.Positive(c, proxy.Held()) })

	east.expectServed()

	proxy.Resume()
	west.awaitPresent(deployment("vault-0"), deployment(fmt.Sprint("vault-", backlog-1)))
}

func TestASpokeThatHangsIsReportedAndCatchesUpLater(t *testing.T) {
	t.Parallel()
	s := newStory(t, "a")
	east := s.join("east", eastServer)
	west, proxy := s.joinThroughProxy("west", westServer)

	proxy.Hang()
	west.create(placeholderClass("vault"))

	east.expectServed()
	west.awaitDisconnected(warrenv1alpha1.ReasonUnreachable)

	proxy.Resume()
	west.awaitConnected()
	west.awaitPresent(deployment("vault"))
}

func TestASpokeThatDiesLosesNothingAtProviders(t *testing.T) {
	t.Parallel()
	s := newStory(t, "a")
	mortal, witness := s.join("mortal", startServer(t)), s.joinWitness()
	mortal.installClassCRD()
	deployed := mortal.deployOneOfEach()

	require.NoError(t, mortal.server.Kill())

	mortal.awaitDisconnected(warrenv1alpha1.ReasonUnreachable)
	witness.awaitSyncRounds("placeholder")
	s.expectAtProviders(deployed)

	require.NoError(t, mortal.server.Start(t.Context()))
	mortal.awaitConnected()
	mortal.expectServed()
	s.expectAtProviders(deployed)
}
