//go:build e2e

package pods

import (
	"net/http"
	"os/exec"
	"path/filepath"
	"runtime"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	warrenv1alpha1 "github.com/warren-operator/warren/pkg/apis/warren/v1alpha1"
)

const (
	// The chart's pods do not meet restricted Pod Security, so only the proxies' namespace enforces it.
	chartNamespace, proxyNamespace = "apps", "gateways"

	chartImage, chartImageTag = "localhost/web", "e2e"
	chartZone                 = "example.org"
)

// publishChart installs what `helm create` writes, once behind a FleetGateway of each provider.
func (v *visitorStories) publishChart(t *testing.T) {
	apps, chart := v.addFleetGateways(t), filepath.Join(t.TempDir(), "shop")
	loadWebImage(t)
	execute(t, "helm", "create", chart)
	ngrok := v.hub.Ngrok.HTTPClient()
	ngrok.Timeout = requestTimeout

	providers := []struct {
		class, host string
		visitor     *http.Client
	}{{"cloudflare", "shop." + chartZone, v.edge.client}, {"ngrok", "shop.ngrok.app", ngrok}}
	for _, p := range providers {
		execute(t, "helm", "install", p.class, chart, "--kubeconfig="+apps.KubeconfigPath, "--namespace="+apps.namespace,
			"--set=image.repository="+chartImage+",image.tag="+chartImageTag,
			"--set=ingress.enabled=true,ingress.className="+p.class+",ingress.hosts[0].host="+p.host,
			// Helm replaces a list as a whole, so these repeat the chart's own path.
			"--set=ingress.hosts[0].paths[0].path=/,ingress.hosts[0].paths[0].pathType=ImplementationSpecific")
	}
	for _, p := range providers {
		t.Run("through "+p.class, func(t *testing.T) {
			eventually(t, func(c *assert.CollectT) {
				ingress := &networkingv1.Ingress{}
				apps.read(t.Context(), c, p.class+"-shop", ingress)
				assert.Len(c, ingress.Status.LoadBalancer.Ingress, 1)

				request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, "https://"+p.host+"/cart", http.NoBody)
				require.NoError(c, err)
				assert.Equal(c, "200 chart", answerTo(p.visitor, request))
			})
		})
	}
}

// addFleetGateways registers a further spoke, and gives it the classes cloudflare and ngrok.
func (v *visitorStories) addFleetGateways(t *testing.T) *spoke {
	t.Helper()
	apps := &spoke{Cluster: v.east.Cluster, name: "apps", namespace: chartNamespace}
	require.NoError(t, apps.Create(t.Context(), &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: chartNamespace}}))
	createRestrictedNamespace(t, apps.Cluster, proxyNamespace)
	selector := &metav1.LabelSelector{MatchLabels: map[string]string{"env": "demo"}}
	v.warren(t, "cluster", "add", apps.name, "--spoke-kubeconfig="+apps.KubeconfigPath, "--namespaces="+chartNamespace+","+proxyNamespace,
		"--service-account-namespace="+proxyNamespace, "--label=env=demo", "--timeout=1m")

	// An account of its own keeps this story apart from the others.
	cloudflare := v.hub.Cloudflare.AddAccount("charts")
	cloudflare.AddZone(chartZone)
	for provider, credential := range map[warrenv1alpha1.Provider]map[string]string{
		warrenv1alpha1.ProviderCloudflare: {"CLOUDFLARE_API_TOKEN": cloudflare.Token},
		warrenv1alpha1.ProviderNgrok:      {"NGROK_API_KEY": v.hub.Ngrok.Account.APIKey},
	} {
		name := onHub(string(provider))
		account := &warrenv1alpha1.ProviderAccount{ObjectMeta: name, Spec: warrenv1alpha1.ProviderAccountSpec{
			Provider: provider, SecretRef: warrenv1alpha1.SecretReference{Name: name.Name},
			Grants: []warrenv1alpha1.Grant{{ClusterSelector: selector, Namespaces: []string{chartNamespace}}},
		}}
		if provider == warrenv1alpha1.ProviderCloudflare {
			account.Spec.AccountID = cloudflare.ID
		}
		gateway := &warrenv1alpha1.FleetGateway{ObjectMeta: name, Spec: warrenv1alpha1.FleetGatewaySpec{
			ClusterSelector: selector, ProviderAccount: name.Name, Namespace: proxyNamespace,
		}}
		for _, object := range []client.Object{&corev1.Secret{ObjectMeta: name, StringData: credential}, account, gateway} {
			require.NoError(t, v.hub.Cluster.Create(t.Context(), object))
		}
	}
	return apps
}

// loadWebImage gives the node an image that, like the chart's own nginx, runs as root and serves port 80 with no settings.
func loadWebImage(t *testing.T) {
	t.Helper()
	standin, err := filepath.Abs("dist/linux-" + runtime.GOARCH + "/standin")
	require.NoError(t, err)
	archive := filepath.Join(t.TempDir(), "web.tar")
	execute(t, "go", "-C", "hack/image", "run", ".", "-binary", standin, "-arch", runtime.GOARCH, "-user", "0:0",
		"-env", "HTTP_ADDRESS=:80", "-env", "NAME=chart", "-tag", chartImage+":"+chartImageTag, "-output", archive)
	execute(t, "ctr", "--namespace=k8s.io", "images", "import", archive)
}

func execute(t *testing.T, program string, args ...string) {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), program, args...)
	output, err := cmd.CombinedOutput()
	require.NoError(t, err, "%s\n%s", cmd, output)
}
