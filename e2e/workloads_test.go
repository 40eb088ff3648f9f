package e2e

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	secretsstorev1 "sigs.k8s.io/secrets-store-csi-driver/apis/v1"

	cloudflarev1alpha1 "github.com/warren-operator/warren/pkg/apis/cloudflare/v1alpha1"
	cloudflarev1alpha2 "github.com/warren-operator/warren/pkg/apis/cloudflare/v1alpha2"
)

const breakInterval = 250 * time.Millisecond

// oneOfEach is one settled object for each controller.
type oneOfEach struct {
	tunnel  *cloudflarev1alpha2.Tunnel
	binding *cloudflarev1alpha1.TunnelBinding
	service *corev1.Service
	class   *secretsstorev1.SecretProviderClass
}

func (sp *spoke) deployOneOfEach() oneOfEach {
	sp.t.Helper()
	deployed := oneOfEach{tunnel: sp.story.newTunnel(sp.name), class: placeholderClass("vault")}
	sp.create(deployed.tunnel, deployed.class)
	deployed.binding = sp.publish(sp.name+"-shop", deployed.tunnel)
	deployed.service = sp.expose("postgres")
	sp.awaitReady(deployed.tunnel)
	sp.awaitPresent(deployment(deployed.class.Name))
	return deployed
}

// expectAtProviders checks that the hostname still leads to its Service, and
// that the address is still reserved.
func (s *story) expectAtProviders(deployed oneOfEach) {
	s.t.Helper()
	s.checkRoute(s.t, deployed.binding)
	assert.Contains(s.t, s.reservedURLs(), deployed.service.Annotations[computedURLAnnotation])
}

// publish makes a Service, binds it to the tunnel and waits until that is done.
func (sp *spoke) publish(name string, tunnel *cloudflarev1alpha2.Tunnel) *cloudflarev1alpha1.TunnelBinding {
	sp.t.Helper()
	published := binding(name, tunnel)
	sp.create(service(name, 80), published)
	sp.awaitReady(published)
	return published
}

// checkRoute follows a request through DNS and the tunnel's rules.
func (s *story) checkRoute(t require.TestingT, published *cloudflarev1alpha1.TunnelBinding) {
	origin, err := s.Cloudflare.Origin(hostnameOf(published.Name), "/")
	require.NoError(t, err)
	assert.Equal(t, fmt.Sprintf("http://%s.%s.svc:80", published.Name, published.Namespace), origin)
}

func (s *story) awaitRoute(published *cloudflarev1alpha1.TunnelBinding) {
	s.t.Helper()
	eventually(s.t, func(c *assert.CollectT) { s.checkRoute(c, published) })
}

func (s *story) tunnelNames() []string {
	var names []string
	for _, tunnel := range s.Cloudflare.Account.Tunnels() {
		names = append(names, tunnel.Name)
	}
	return names
}

// expose makes an ngrok Service and waits until only an agent is missing.
func (sp *spoke) expose(name string) *corev1.Service {
	sp.t.Helper()
	exposed := ngrokService(name, 5432)
	sp.create(exposed)
	sp.awaitReason(exposed, waitingForAgent)
	return exposed
}

func (s *story) reservedURLs() []string {
	var urls []string
	for _, address := range s.Ngrok.Account.Addresses() {
		urls = append(urls, "tcp://"+address.Addr)
	}
	return urls
}

// keepBreaking deletes a placeholder again and again until the story ends, so
// that whoever thinks it owns the spoke has something to write.
func (sp *spoke) keepBreaking() {
	sp.t.Helper()
	victim := deployment("victim")
	sp.create(placeholderClass(victim.Name))
	sp.awaitPresent(victim)

	var breaker sync.WaitGroup
	sp.t.Cleanup(breaker.Wait)
	breaker.Go(func() {
		wait.UntilWithContext(sp.t.Context(), func(ctx context.Context) {
			_ = sp.server.Delete(ctx, victim) // It may not be back yet.
		}, breakInterval)
	})
}
