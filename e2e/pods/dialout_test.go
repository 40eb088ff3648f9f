//go:build e2e

package pods

import (
	"context"
	"net"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/warren-operator/warren/e2e/internal/rig"
	warrenv1alpha1 "github.com/warren-operator/warren/pkg/apis/warren/v1alpha1"
)

// link passes connections from loopback on to an address, unless it is cut.
type link struct {
	net.Listener

	mu   sync.Mutex
	open context.Context
	cut  context.CancelFunc
}

func newLink(t *testing.T) *link {
	t.Helper()
	l := &link{Listener: listen(t, "127.0.0.1")}
	l.mend()
	return l
}

func (l *link) mend() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.open, l.cut = context.WithCancel(context.Background())
}

func (l *link) leadTo(address string) {
	for {
		conn, err := l.Accept()
		if err != nil {
			return
		}
		l.mu.Lock()
		context.AfterFunc(l.open, func() { _ = conn.Close() })
		go relay(l.open, conn, address)
		l.mu.Unlock()
	}
}

// relayAddress is that of the chart's Service.
func (r *release) relayAddress(t *testing.T) string {
	t.Helper()
	service := &corev1.Service{ObjectMeta: onHub(releaseName + "-relay")}
	require.NoError(t, r.hub.Get(t.Context(), client.ObjectKeyFromObject(service), service))
	return net.JoinHostPort(service.Spec.ClusterIP, "443")
}

func (r *release) invite(t *testing.T, s *spoke, hubAddress string) (token string) {
	t.Helper()
	printed, err := r.command(t, r.warrenPath, "cluster", "add", s.name, "--dial-out", "--hub-address="+hubAddress, "--namespaces="+s.namespace).Output()
	require.NoError(t, err)
	return strings.TrimSpace(string(printed))
}

// joinWithTokens joins depot and hidden in two steps, with the spoke's chart.
func (r *release) joinWithTokens(t *testing.T) {
	t.Helper()
	const namespace = "relay"
	install := func(s *spoke, token string) {
		createRestrictedNamespace(t, s.Cluster, namespace)
		r.run(t, "helm", "install", spokeReleaseName, packaged("warren-spoke"), "--kubeconfig="+s.KubeconfigPath, "--namespace="+namespace,
			"--set=namespaces={"+s.namespace+"},relay.joinToken="+token+",relay.image="+*image+":"+*version)
	}
	install(r.depot, r.invite(t, r.depot, r.relayAddress(t)))
	if r.hidden == nil {
		return
	}

	// hidden has no node, so processes stand for the chart's pods.
	address := r.relayAddress(t)
	go r.hiddenLink.leadTo(address)
	require.NoError(t, r.hidden.ApplyYAML(t.Context(), "", rig.SecretProviderClassCRD))
	install(r.hidden, r.invite(t, r.hidden, r.hiddenLink.Addr().String()))
	account, err := r.hidden.SignInAs(t.Context(), namespace, rig.RelayName)
	require.NoError(t, err)
	for range 2 {
		pod, err := r.hidden.StartSpokeRelay(account, namespace)
		require.NoError(t, err)
		require.NoError(t, pod.AwaitReady(t.Context()))
	}
}

func (r *release) member(ctx context.Context, t require.TestingT, name string) *warrenv1alpha1.MemberCluster {
	member := &warrenv1alpha1.MemberCluster{ObjectMeta: onHub(name)}
	require.NoError(t, r.hub.Get(ctx, client.ObjectKeyFromObject(member), member))
	return member
}

func (r *release) cutLink(t *testing.T) {
	if r.hidden == nil {
		t.Skip("this machine reaches the hub's Service only in the cluster that e2e/pods/node starts")
	}
	r.hiddenLink.cut()
	eventually(t, func(c *assert.CollectT) {
		assert.True(c, meta.IsStatusConditionFalse(r.member(t.Context(), c, r.hidden.name).Status.Conditions, warrenv1alpha1.ConditionReady))
	})
	r.expectRouted(t, r.hidden)

	r.hidden.revision++
	r.applyWorkloads(t, r.hidden)
	r.hiddenLink.mend()
	r.awaitWorkloads(t, r.hidden)
	r.awaitServedByAllReplicas(t)
}

// surviveBadImage adds a cluster in one step, and has the hub give its relay an image that cannot be pulled, and then take that back.
func (r *release) surviveBadImage(t *testing.T) {
	const name, namespace = "kiosk", "kiosk-relay"
	createRestrictedNamespace(t, r.hub, name)
	createRestrictedNamespace(t, r.hub, namespace)
	t.Log(r.run(t, r.warrenPath, "cluster", "add", name, "--self", "--dial-out", "--hub-address="+r.relayAddress(t),
		"--namespaces="+name, "--service-account-namespace="+namespace))
	awaitPods := func(registry string, total, updated int32) {
		eventually(t, func(c *assert.CollectT) {
			d := &appsv1.Deployment{}
			require.NoError(c, r.hub.Get(t.Context(), client.ObjectKey{Namespace: namespace, Name: rig.RelayName}, d))
			require.Regexp(c, "^"+registry, d.Spec.Template.Spec.Containers[0].Image)
			require.Equal(c, d.Generation, d.Status.ObservedGeneration)
			assert.Equal(c, []int32{total, updated, 2}, []int32{d.Status.Replicas, d.Status.UpdatedReplicas, d.Status.AvailableReplicas})
		})
	}
	hub := &spoke{Cluster: r.hub}
	awaitPods(*image, 2, 2)
	hub.patch(t, r.member(t.Context(), t, name), "spec: {imageRegistry: mirror.invalid}")
	awaitPods("mirror.invalid/", 3, 1)
	hub.patch(t, r.member(t.Context(), t, name), "spec: {imageRegistry: null}")
	awaitPods(*image, 2, 2)
	r.run(t, r.warrenPath, "cluster", "remove", name, "--self")
}
