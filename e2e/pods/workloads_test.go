//go:build e2e

package pods

import (
	_ "embed"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"
	secretsstorev1 "sigs.k8s.io/secrets-store-csi-driver/apis/v1"

	cloudflarev1alpha1 "github.com/warren-operator/warren/pkg/apis/cloudflare/v1alpha1"
	cloudflarev1alpha2 "github.com/warren-operator/warren/pkg/apis/cloudflare/v1alpha2"
	ngrokv1alpha1 "github.com/warren-operator/warren/pkg/apis/ngrok/v1alpha1"
	warrenv1alpha1 "github.com/warren-operator/warren/pkg/apis/warren/v1alpha1"
)

// The names in the workloads. The binding is named after the Service.
const (
	tunnelName  = "edge"
	serviceName = "shop"
	className   = "vault"
)

//go:embed testdata/workloads.yaml
var workloads string

func ngrokAccount(name string, grant warrenv1alpha1.Grant) *warrenv1alpha1.ProviderAccount {
	return &warrenv1alpha1.ProviderAccount{ObjectMeta: onHub(name), Spec: warrenv1alpha1.ProviderAccountSpec{
		Provider: warrenv1alpha1.ProviderNgrok, SecretRef: warrenv1alpha1.SecretReference{Name: name}, Grants: []warrenv1alpha1.Grant{grant},
	}}
}

func (r *release) serveWorkloads(t *testing.T) {
	account := ngrokAccount("ngrok", warrenv1alpha1.Grant{})
	require.NoError(t, r.hub.Create(t.Context(),
		&corev1.Secret{ObjectMeta: onHub(account.Name), StringData: map[string]string{"NGROK_API_KEY": r.ngrok.Account.APIKey}}))
	require.NoError(t, r.hub.Create(t.Context(), account))
	for _, s := range r.spokes() {
		r.applyWorkloads(t, s)
	}
	for _, s := range r.spokes() {
		if !s.realConnectors {
			r.connectInPlaceOfPods(t, s)
		}
		r.awaitWorkloads(t, s)
	}
	eventually(t, func(c *assert.CollectT) {
		require.NoError(c, r.hub.Get(t.Context(), client.ObjectKeyFromObject(account), account))
		requireReady(c, account, account.Status.Conditions)
		r.self.connectors(t.Context(), c)
		r.charted.connectors(t.Context(), c)
	})
	if r.edge != nil {
		r.depot.startBackends(t, steadyBackend)
		r.edge.await(t, r.depot.hostname(), "200 "+steadyBackend)
	}
}

// connectInPlaceOfPods has the simulator list a connector for a spoke that runs no real one.
func (r *release) connectInPlaceOfPods(t *testing.T, s *spoke) {
	t.Helper()
	eventually(t, func(c *assert.CollectT) {
		tunnel, found := r.cloudflare.Account.TunnelNamed(s.name)
		require.True(c, found, "%s has no tunnel", s.name)
		_, err := r.cloudflare.Connect(tunnel.Token)
		require.NoError(c, err)
	})
}

func (r *release) applyWorkloads(t *testing.T, s *spoke) {
	t.Helper()
	image := standinImage
	if s.realConnectors {
		image = "" // The default.
	}
	manifests := strings.NewReplacer(
		"${IMAGE}", image, "${SPOKE}", s.name, "${HOSTNAME}", s.hostname(), "${ACCOUNT}", r.cloudflare.Account.ID, "${TOKEN}", r.cloudflare.Account.Token,
	).Replace(workloads)
	require.NoError(t, s.ApplyYAML(t.Context(), s.namespace, []byte(manifests)))
}

func (r *release) awaitWorkloads(t *testing.T, s *spoke) {
	t.Helper()
	eventually(t, func(c *assert.CollectT) {
		tunnel, binding := &cloudflarev1alpha2.Tunnel{}, &cloudflarev1alpha1.TunnelBinding{}
		s.read(t.Context(), c, tunnelName, tunnel)
		requireReady(c, tunnel, tunnel.Status.Conditions)
		s.read(t.Context(), c, serviceName, binding)
		requireReady(c, binding, binding.Status.Conditions)
		r.expectRouted(c, s)

		service, endpoints := &corev1.Service{}, &ngrokv1alpha1.AgentEndpointList{}
		s.read(t.Context(), c, serviceName, service)
		require.NotEmpty(c, service.Status.Conditions)
		require.NoError(c, s.List(t.Context(), endpoints, client.InNamespace(s.namespace)))
		require.Len(c, endpoints.Items, 1, "%v", service.Status.Conditions)
		assert.Equal(c, endpoints.Items[0].Spec.URL, service.Annotations["ngrok.com/computed-url"])

		// With no CSI driver here, its pod cannot start.
		s.read(t.Context(), c, className, &appsv1.Deployment{})
	})
}

func (r *release) expectRouted(t require.TestingT, s *spoke) {
	origin, err := r.cloudflare.Origin(s.hostname(), "/")
	require.NoError(t, err)
	assert.Contains(t, origin, serviceName+"."+s.namespace+".svc")
}

// expectOneOfEach checks that the providers hold what so many spokes need, and no more.
func (r *release) expectOneOfEach(t assert.TestingT, spokes int) {
	assert.Len(t, r.cloudflare.Account.Tunnels(), spokes)
	assert.Len(t, r.cloudflare.Zone.Records(), spokes)
	assert.Len(t, r.ngrok.Account.Addresses(), spokes)
}

func (r *release) cleanUpDeleted(t *testing.T) {
	for _, s := range r.spokes()[1:] {
		objects := []client.Object{
			&cloudflarev1alpha1.TunnelBinding{ObjectMeta: s.named(serviceName)},
			&cloudflarev1alpha2.Tunnel{ObjectMeta: s.named(tunnelName)},
			&corev1.Service{ObjectMeta: s.named(serviceName)},
			&secretsstorev1.SecretProviderClass{ObjectMeta: s.named(className)},
		}
		for _, object := range objects {
			require.NoError(t, s.Delete(t.Context(), object))
		}
		objects = append(objects, &appsv1.Deployment{ObjectMeta: s.named(tunnelName)}, &appsv1.Deployment{ObjectMeta: s.named(className)})
		eventually(t, func(c *assert.CollectT) {
			for _, object := range objects {
				err := s.Get(t.Context(), client.ObjectKeyFromObject(object), object)
				assert.True(c, apierrors.IsNotFound(err), "%s still has %T %s (%v)", s.name, object, object.GetName(), err)
			}
		})
	}
	// The addresses go after the release delay.
	eventually(t, func(c *assert.CollectT) { r.expectOneOfEach(c, 1) })
}
