//go:build e2e

package charts

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"
)

func TestDashboardsAndAlertsComeOnlyOnRequest(t *testing.T) {
	for _, object := range render(t, hub) {
		assert.NotEqual(t, "PrometheusRule", object.GetKind())
		assert.NotContains(t, object.GetName(), "dashboard")
	}
}

func TestTheChartShipsTheDashboardsUnchanged(t *testing.T) {
	sources, err := filepath.Glob("../observability/dashboards/*.json")
	require.NoError(t, err)
	shipped := ofKind[corev1.ConfigMap](t, render(t, hub, "--set=metrics.dashboards.enabled=true,metrics.dashboards.namespace=grafana"), "ConfigMap")
	require.Len(t, sources, 4)
	require.Len(t, shipped, len(sources))
	for i, path := range sources {
		source, err := os.ReadFile(path)
		require.NoError(t, err)
		assert.Equal(t, strings.TrimSpace(string(source)), strings.TrimSpace(shipped[i].Data["warren-"+filepath.Base(path)]))
		assert.Equal(t, "grafana", shipped[i].Namespace)
		assert.Equal(t, "1", shipped[i].Labels["grafana_dashboard"])
	}
}

func TestTheChartShipsTheAlertsUnchanged(t *testing.T) {
	const enabled = "--set=metrics.prometheusRule.enabled=true,metrics.prometheusRule.labels.release=prometheus"
	source, err := os.ReadFile("../observability/alerts.yaml")
	require.NoError(t, err)
	rule := theOne[unstructured.Unstructured](t, render(t, hub, enabled), "PrometheusRule")
	shipped, err := yaml.Marshal(rule.Object["spec"])
	require.NoError(t, err)
	assert.YAMLEq(t, string(source), string(shipped))
	assert.Equal(t, "prometheus", rule.GetLabels()["release"])

	message, err := template(t, hub, enabled, "--set=metrics.enabled=false").CombinedOutput()
	require.Error(t, err)
	assert.Contains(t, string(message), "needs metrics.enabled")
}
