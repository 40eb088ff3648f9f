//go:build e2e

package charts

import (
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
)

var variants = map[string][]string{
	"hub":                 {hub},
	"hub, everything":     {hub, everything},
	"hub, bare":           {hub, "--set=webhooks.enabled=false,metrics.enabled=false,podDisruptionBudget.enabled=false"},
	"spoke":               {spoke},
	"spoke, with CRDs":    {spoke, "--set=namespaces={shop,store},crds.install=true,tokenSecret=true"},
	"spoke, with a relay": {spoke, withRelay},
}

func TestChartsPassStrictLint(t *testing.T) {
	for name, args := range variants {
		t.Run(name, func(t *testing.T) {
			output(t, exec.CommandContext(t.Context(), "helm", append([]string{"lint", "--strict"}, args...)...))
		})
	}
}

func TestRenderingTwiceGivesTheSameOutput(t *testing.T) {
	for name, args := range variants {
		t.Run(name, func(t *testing.T) {
			first := output(t, template(t, args[0], args[1:]...))
			assert.Equal(t, string(first), string(output(t, template(t, args[0], args[1:]...))))
		})
	}
}

func TestReleasesShareAClusterAndANamespace(t *testing.T) {
	seen := map[string]bool{}
	for _, object := range slices.Concat(
		render(t, hub, everything),
		render(t, spoke, "--set=namespaces={warren-system},crds.install=true,tokenSecret=true"),
		render(t, hub, everything, "--namespace=other", "--set=crds.install=false"),
		render(t, spoke, "--namespace=other"),
	) {
		assert.False(t, seen[identify(object)], "two releases hold %s", identify(object))
		seen[identify(object)] = true
	}
}

func TestBadValuesAreRefusedByName(t *testing.T) {
	for _, c := range []struct{ chart, set, where, why string }{
		{hub, "replicas=0", "replicas", "1"},
		{hub, "replicaCount=3", "replicaCount", "not allowed"},
		{hub, "crds.management=manual", "management", "auto"},
		{hub, "leaseDuration=500ms", "leaseDuration", "pattern"},
		{hub, "concurrency=100", "concurrency", "maximum"},
		{hub, "formerHubIDs={old}", "formerHubIDs", "pattern"},
		{hub, "syncPeriod=soon", "syncPeriod", "pattern"},
		{hub, "targetNamespaces={shop,}", "targetNamespaces", "pattern"},
		{hub, "podSettings.all.nodeSelectors.pool=edge", "podSettings", "nodeSelectors"},
		{hub, "imageRegistry=https://mirror.example.com", "imageRegistry", "pattern"},
		{hub, "otlp.endpoint=collector:4318", "endpoint", "https?://"},
		{hub, "kubeconfigs.allow={exec}", "allow", "proxy-url"},
		{hub, "kubeconfigs.allowExec={kubelogin get-token}", "allowExec", "https://"},
		{hub, "metrics.profiling=true,metrics.secure=false", "metrics.profiling", "metrics.secure"},
		{hub, "metrics.certSecret=tls,metrics.secure=false", "metrics.certSecret", "metrics.secure"},
		{hub, "metrics.serviceMonitor.enabled=true,metrics.enabled=false", "serviceMonitor", "metrics.enabled"},
		{hub, "crds.management=none,crds.patterns={*}", "crds.patterns", "auto"},
		{hub, "webhooks.port=443", "port", "minimum"},
		{hub, "webhooks.port=8081", "webhooks.port", "probes"},
		{hub, "webhooks.port=8443", "webhooks.port", "metrics"},
		{hub, "flowSchema.matchingPrecedence=9000", "matchingPrecedence", "maximum"},
		{hub, "relay.enabled=true,relay.port=9443", "relay.port", "webhooks"},
		{spoke, "relay.joinToken=east.token", "relay.joinToken", "warren cluster add"},
		{spoke, "relay.externalSecret=true,relay.httpsProxy=proxy:3128", "externalSecret", "httpsProxy"},
		{spoke, "features={ngrock}", "features", "ngrok"},
		{spoke, "namespaces={}", "namespaces", "pattern"},
		{spoke, "namespace=shop", "namespace", "not allowed"},
	} {
		t.Run(c.chart+" "+c.set, func(t *testing.T) {
			message, err := template(t, c.chart, "--set="+c.set).CombinedOutput()
			require.Error(t, err)
			assert.Contains(t, string(message), c.where)
			assert.Contains(t, string(message), c.why)
		})
	}
}

func TestCRDsComeOnRequestAndOutliveTheRelease(t *testing.T) {
	const kind, install = "CustomResourceDefinition", "--set=crds.install=true"
	for _, c := range []struct {
		chart string
		args  []string
		want  []string
	}{
		{hub, nil, nil},
		{spoke, nil, nil},
		{hub, []string{install}, []string{"accesspolicies", "fleetclaims", "fleetgateways", "fleetrollouts", "memberclusters", "provideraccounts"}},
		{spoke, []string{install, "--set=features={ngrok,placeholder}"}, []string{"agentendpoints", "cloudendpoints", "domains", "ippolicies", "ngroktrafficpolicies", "trafficpolicies"}},
		{spoke, []string{install, "--set=features={cloudflare}"}, []string{"accesstunnels", "clustertunnels", "tunnelbindings", "tunnels"}},
	} {
		t.Run(c.chart+" "+strings.Join(c.args, " "), func(t *testing.T) {
			var plurals []string
			for _, crd := range ofKind[apiextensionsv1.CustomResourceDefinition](t, render(t, c.chart, c.args...), kind) {
				plurals = append(plurals, crd.Spec.Names.Plural)
				assert.Equal(t, "keep", crd.Annotations["helm.sh/resource-policy"])
				assert.Equal(t, "warren", crd.Labels["app.kubernetes.io/part-of"])
				assert.Regexp(t, `^v\d+\.\d+\.\d+`, crd.Annotations["warren.dev/version"])
				assert.NotEmpty(t, crd.Annotations["warren.dev/content-hash"])
			}
			assert.ElementsMatch(t, c.want, plurals)
		})
	}
}
