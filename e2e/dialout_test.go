package e2e

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"path"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/prometheus/common/model"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/warren-operator/warren/e2e/internal/rig"
	warrenv1alpha1 "github.com/warren-operator/warren/pkg/apis/warren/v1alpha1"
)

// dialingSpoke is a spoke with a relay, whose pods are processes. They reach the API server through a proxy, and the hub through a balancer.
type dialingSpoke struct {
	*spoke

	// home is the relay's namespace, which is not served.
	home     place
	balancer *rig.Balancer
	proxy    *rig.Proxy
	pods     []*rig.SpokeRelay
}

func (s *story) newDialingSpoke(name string, server *rig.Cluster) *dialingSpoke {
	s.t.Helper()
	d := &dialingSpoke{spoke: s.newSpoke(name, server), home: newPlace(s.t, server, "relay")}
	d.proxy = d.newProxy("")
	var err error
	d.balancer, err = s.NewBalancer()
	require.NoError(s.t, err)
	return d
}

func (d *dialingSpoke) addArgs(flags ...string) []string {
	return addArgs(d.spoke, append([]string{"--dial-out", "--hub-address", d.balancer.Address, "--service-account-namespace", d.home.namespace}, flags...)...)
}

// startPod starts a relay with the permissions that `cluster add` gave it.
func (d *dialingSpoke) startPod() {
	d.t.Helper()
	account, err := d.server.SignInAs(d.t.Context(), d.home.namespace, rig.RelayName)
	require.NoError(d.t, err)
	d.startPodAs(account, d.home.namespace)
}

func (d *dialingSpoke) startPodAs(account rig.Account, namespace string, env ...string) *rig.SpokeRelay {
	d.t.Helper()
	pod, err := d.server.StartSpokeRelay(account.At(d.proxy.URL), namespace, env...)
	require.NoError(d.t, err)
	d.t.Cleanup(func() {
		assert.NoError(d.t, pod.Kill())
		d.story.expectNoCredential(pod.LogTail(), "the log of a relay")
		if d.t.Failed() {
			d.t.Logf("Log of a relay of %s:\n%s", d.name, pod.LogTail())
		}
	})
	d.pods = append(d.pods, pod)
	return pod
}

func (d *dialingSpoke) awaitPodsReady() {
	d.t.Helper()
	for _, pod := range d.pods {
		require.NoError(d.t, pod.AwaitReady(d.t.Context()))
	}
}

func (d *dialingSpoke) killPods() {
	d.t.Helper()
	for _, pod := range d.pods {
		require.NoError(d.t, pod.Kill())
	}
	d.pods = nil
}

// install runs `cluster add`, and then the two pods.
func (d *dialingSpoke) install(user terminal) {
	d.t.Helper()
	user.succeed(d.addArgs("--wait=false")...)
	settings := secret(rig.RelayName)
	d.home.get(settings)
	d.story.keepSecret(string(settings.Data["joinToken"]))
	d.formerUsers = append(d.formerUsers, "system:serviceaccount:"+d.home.namespace+":"+string(settings.Data["serviceAccount"]))
	d.startPod()
	d.startPod()
	d.awaitPodsReady()
	d.awaitConnected()
}

// keyOnHub returns the public key that the hub admits.
func (d *dialingSpoke) keyOnHub(t require.TestingT) string {
	var record struct{ Key string }
	require.NoError(t, json.Unmarshal(reread(t, d.story.hub, secret(d.name)).Data[warrenv1alpha1.RelayKey], &record))
	return record.Key
}

func (d *dialingSpoke) awaitRelayStatus(connected bool) (status warrenv1alpha1.RelayStatus) {
	d.t.Helper()
	eventually(d.t, func(c *assert.CollectT) {
		stored := reread(c, d.story.hub, memberCluster(d.name)).Status.Relay
		require.NotNil(c, stored)
		require.Equal(c, connected, stored.Connected)
		require.NotNil(c, stored.LastSeen)
		series := d.story.metrics(c).Select("warren_relay_connected", model.LabelSet{"cluster": model.LabelValue(d.name)})
		require.Len(c, series, 1)
		assert.Equal(c, connected, series.Total() == 1)
		status = *stored
	})
	return status
}

func (d *dialingSpoke) awaitSessions(want int) {
	d.t.Helper()
	eventually(d.t, func(c *assert.CollectT) {
		assert.Equal(c, want, d.story.metrics(c).Select("warren_relay_sessions", model.LabelSet{"cluster": model.LabelValue(d.name)}).Total())
	})
}

func TestASpokeThatDialsOutIsServedLikeAnyOther(t *testing.T) {
	t.Parallel()
	s := openStory(t, hubServer)
	s.ListensForRelays = true
	s.startReplicas("a", "b", "c")
	user, east := s.terminal(), s.newDialingSpoke("east", eastServer)

	assert.Contains(t, user.fail(addArgs(east.spoke, "--dial-out")...), "needs --hub-address")
	assert.Contains(t, user.fail(east.addArgs("--server", "https://east.example.com")...), "takes no --server")
	assert.NotContains(t, user.succeed(east.addArgs("--dry-run", "-o", "yaml", "--https-proxy", "http://me:hunter2@proxy.example.com")...).Stdout, "hunter2")
	east.home.expectAbsent(secret(rig.RelayName))
	assert.Contains(t, user.fail(east.addArgs("--timeout", "100ms")...), "its relay has not joined")
	assert.Contains(t, east.awaitDisconnected(warrenv1alpha1.ReasonNotJoined), "no relay has joined yet")

	// Both pods land on a replica that does not own the cluster.
	owner := reread(t, s.hub, memberCluster("east")).Status.Owner
	others := slices.DeleteFunc([]string{"a", "b", "c"}, func(name string) bool { return name == owner })
	east.balancer.SendTo(others[0])
	tunnelWatches := east.countWatches("tunnels")
	east.install(user)
	tunnel := s.newTunnel("main")
	east.create(tunnel)
	s.awaitRoute(east.publish("shop", tunnel))
	assert.Equal(t, owner, reread(t, s.hub, memberCluster("east")).Status.Owner)
	assert.Empty(t, east.storedAccount().Token, "the hub stores no token")
	east.awaitRelayStatus(true)
	assert.Regexp(t, `east +True +\w+ +\S+ +2 `, user.succeed("status", "east").Stdout, "the command counts the spoke's objects through the hub")

	t.Log("The replica in the middle stops, and the owner's watches go on")
	opened := tunnelWatches()
	east.balancer.SendTo()
	s.terminate(others[0])
	s.awaitRoute(east.publish("store", tunnel))
	assert.Equal(t, opened, tunnelWatches())

	t.Log("The owner stops, and its successor has warmed its caches once")
	s.terminate(owner)
	s.awaitRoute(east.publish("blog", tunnel))
	assert.Equal(t, opened+1, tunnelWatches())

	t.Log("The link is cut, and mended")
	mend := east.balancer.Cut()
	assert.Contains(t, east.awaitDisconnected(warrenv1alpha1.ReasonUnreachable), "no relay of this cluster is connected")
	assert.WithinDuration(t, time.Now(), east.awaitRelayStatus(false).LastSeen.Time, 2*rig.Patience)
	assert.False(t, east.pods[0].Ready(t.Context()))
	mend()
	east.awaitRelayStatus(true)
	east.awaitConnected()

	t.Log("The spoke comes back after more than a month, to a replica that has never held a token for it, and renews its key")
	east.killPods()
	s.kill(others[1])
	firstKey, backup := east.keyOnHub(t), reread(t, s.hub, secret("east"))
	east.ageKey(40 * 24 * time.Hour)
	s.startReplicas("d")
	east.startPod()
	east.startPod()
	eventually(t, func(c *assert.CollectT) { assert.NotEqual(c, firstKey, east.keyOnHub(c)) })
	east.awaitPodsReady()
	east.expectServed()

	t.Log("The hub's Secret is restored from before that renewal")
	secondKey, restored := east.keyOnHub(t), secret("east")
	s.hub.edit(restored, func() { restored.Data = backup.Data })
	eventually(t, func(c *assert.CollectT) { assert.Equal(c, secondKey, east.keyOnHub(c)) })

	t.Log("Adding it again changes a setting and the key, with the pods that are there")
	assert.Contains(t, user.succeed(addArgs(east.spoke, "--label", "env=prod")...).Stdout, "east is ready")
	assert.NotEqual(t, secondKey, east.keyOnHub(t))
	east.expectServed()

	t.Log("Removing it cleans up through the relay, and closes its sessions")
	s.expectInvariants()
	east.formerUsers = nil // The command writes with the hub's account, and is no replica.
	assert.Contains(t, user.succeed("cluster", "remove", "east").Stdout, "Took the finalizer off Tunnel")
	east.awaitSessions(0)
	eventually(t, func(c *assert.CollectT) { assert.Contains(c, east.pods[0].LogTail(), "knows neither this relay's key") })
	user.succeed("cluster", "remove", "east", "--context", eastServer.Name)
	east.home.awaitGone(deployment(rig.RelayName), secret(rig.RelayName), secret(rig.RelayKeySecret))
}

// countWatches returns a function that says how many watches of a resource have been opened since.
func (d *dialingSpoke) countWatches(resource string) func() int {
	var mu sync.Mutex
	opened := sets.New[string]()
	d.proxy.Impair(rig.Impairment{Only: func(r *http.Request) bool {
		mu.Lock()
		defer mu.Unlock()
		if rig.IsWatch(r) && path.Base(r.URL.Path) == resource {
			opened.Insert(r.URL.RawQuery) // Each has a random timeout.
		}
		return false
	}})
	return func() int {
		mu.Lock()
		defer mu.Unlock()
		return opened.Len()
	}
}

func (d *dialingSpoke) ageKey(by time.Duration) {
	d.t.Helper()
	key := secret(rig.RelayKeySecret)
	d.home.edit(key, func() {
		var history map[string]json.RawMessage
		require.NoError(d.t, json.Unmarshal(key.Data["history"], &history))
		history["created"] = []byte(`"` + time.Now().Add(-by).Format(time.RFC3339) + `"`)
		var err error
		key.Data["history"], err = json.Marshal(history)
		require.NoError(d.t, err)
	})
}

func TestASpokeJoinsInTwoStepsThroughProxiesAndItsTokenWorksOnce(t *testing.T) {
	t.Parallel()
	s := openStory(t, hubServer)
	s.startReplicas("deaf")
	west := s.newDialingSpoke("west", westServer)
	_, err := s.Invite(t.Context(), "west", west.balancer.Address)
	require.ErrorContains(t, err, "does not listen for relays")
	s.terminate("deaf")
	s.ListensForRelays = true
	s.startReplicas("a")

	// The relay goes out through HTTPS_PROXY, to a reverse proxy that ends the TLS with a certificate of its own.
	front := httptest.NewTLSServer(httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: west.balancer.Address}))
	t.Cleanup(front.Close)
	egress, err := fleet.NewEgress()
	require.NoError(t, err)
	proxyEnv, address := egress.Through(front.Listener.Addr().String())
	token, err := s.Invite(t.Context(), "west", address, "--namespaces", west.namespace, "--label", "site=lab")
	require.NoError(t, err)
	s.keepSecret(token)

	west.account, err = westServer.NewRelayedAdmin(t.Context(), west.home.namespace, "hub")
	require.NoError(t, err)
	require.NoError(t, westServer.StoreRelaySettings(t.Context(), west.home.namespace, "\ufeff"+token+"\r\n", "hub"))
	west.startPodAs(westServer.Admin(), west.home.namespace, proxyEnv)
	west.awaitConnected()
	west.expectServed()
	assert.Equal(t, "lab", reread(t, s.hub, memberCluster("west")).Labels["site"])

	key, elsewhere := west.keyOnHub(t), newPlace(t, westServer, "second")
	require.NoError(t, westServer.StoreRelaySettings(t.Context(), elsewhere.namespace, token, "hub"))
	second := west.startPodAs(westServer.Admin(), elsewhere.namespace, proxyEnv)
	eventually(t, func(c *assert.CollectT) { assert.Contains(c, second.LogTail(), "works only once") })
	assert.Equal(t, key, west.keyOnHub(t))

	t.Log("The hub's key comes back if its Secret is deleted")
	authority := reread(t, s.hub, secret("warren-relay-ca"))
	s.hub.expectRestored(secret(authority.Name))
	assert.Equal(t, authority.Data, reread(t, s.hub, authority).Data)

	t.Log("A pod that connects but cannot get the hub in is not ready, and the MemberCluster says why")
	west.killPods()
	west.home.remove(serviceAccount("hub", nil))
	s.terminate("a")
	s.startReplicas("b")
	pod := west.startPodAs(westServer.Admin(), west.home.namespace, proxyEnv)
	s.hub.awaitComplaint(memberCluster("west"), `cannot get a token for the hub from its API server: serviceaccounts "hub" not found`)
	assert.False(t, pod.Ready(t.Context()))
}

func TestRelaysGetANewImageOneClusterAtATime(t *testing.T) {
	t.Parallel()
	const first, bad, fixed = "example.com/warren:v1", "example.com/warren:v2", "example.com/warren:v3"
	s := openStory(t, hubServer)
	s.ListensForRelays = true
	s.Flags = []string{"--image=" + first}
	s.startReplicas("a")
	spokes := []*dialingSpoke{s.newDialingSpoke("east", eastServer), s.newDialingSpoke("west", westServer)}
	for _, d := range spokes {
		d.install(s.terminal())
	}
	running := func(t require.TestingT, image string) (found []*dialingSpoke) {
		for _, d := range spokes {
			if reread(t, d.home, deployment(rig.RelayName)).Spec.Template.Spec.Containers[0].Image == image {
				found = append(found, d)
			}
		}
		return found
	}
	require.Len(t, running(t, first), 2)
	upgrade := func(from, to, image string) (canary *dialingSpoke) {
		s.Flags = []string{"--image=" + image}
		s.startReplicas(to)
		s.terminate(from)
		eventually(t, func(c *assert.CollectT) {
			found := running(c, image)
			require.Len(c, found, 1)
			canary = found[0]
		})
		return canary
	}

	// The new pod never becomes ready, so the two old ones stay.
	upgrade("a", "b", bad).reportRollout(appsv1.DeploymentStatus{Replicas: 3, UpdatedReplicas: 1, ReadyReplicas: 2, AvailableReplicas: 2, Conditions: []appsv1.DeploymentCondition{
		{Type: appsv1.DeploymentProgressing, Status: corev1.ConditionFalse, Reason: "ProgressDeadlineExceeded"},
	}})
	eventually(t, func(c *assert.CollectT) {
		assert.Equal(c, 1, s.metrics(c).Select("warren_rollout_failures_total", model.LabelSet{"workload": "relay"}).Total())
	})
	assert.Len(t, running(t, first), 1)

	upgrade("b", "c", fixed).reportRollout(appsv1.DeploymentStatus{Replicas: 2, UpdatedReplicas: 2, ReadyReplicas: 2, AvailableReplicas: 2})
	eventually(t, func(c *assert.CollectT) { assert.Len(c, running(c, fixed), 2) })
}

func TestAClusterTurnsFromBeingDialledToDiallingOutAndBack(t *testing.T) {
	t.Parallel()
	s := openStory(t, hubServer)
	s.ListensForRelays = true
	s.startReplicas("a")
	user, east := s.terminal(), s.newDialingSpoke("east", eastServer)
	user.add(east.spoke, "--service-account-namespace", east.home.namespace)

	user.succeed(east.addArgs("--wait=false")...)
	east.expectServed() // It is still dialled, since no relay has joined.
	east.startPod()
	east.awaitRelayStatus(true)
	assert.Empty(t, east.storedAccount().Token)
	east.expectServed()

	user.add(east.spoke, "--dial-out=false")
	east.home.awaitGone(deployment(rig.RelayName), secret(rig.RelayKeySecret))
	east.awaitSessions(0)
	eventually(t, func(c *assert.CollectT) { assert.Nil(c, reread(c, s.hub, memberCluster("east")).Status.Relay) })
	east.expectServed()
}

// reportRollout acts for the Deployment controller.
func (d *dialingSpoke) reportRollout(status appsv1.DeploymentStatus) {
	d.t.Helper()
	relay := reread(d.t, d.home, deployment(rig.RelayName))
	before := relay.DeepCopy()
	relay.Status, relay.Status.ObservedGeneration = status, relay.Generation
	require.NoError(d.t, d.server.Status().Patch(d.t.Context(), relay, client.MergeFrom(before)))
}
