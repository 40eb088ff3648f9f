//go:build e2e

package e2e

import (
	"encoding/json"
	"fmt"
	"math"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/prometheus/common/model"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// The proxy and the agent get a cluster label, as the Prometheus in their spoke would give them.
const prometheusConfig = `
global: {scrape_interval: 1s, evaluation_interval: 1s}
rule_files: [alerts.yaml]
scrape_configs:
  - job_name: warren
    static_configs:
      - targets: [a, b]
      - targets: [proxy, agent]
        labels: {cluster: east}
    relabel_configs:
      - {source_labels: [__address__], target_label: instance}
      - {source_labels: [__address__], target_label: __metrics_path__, replacement: /$1}
      - {target_label: __address__, replacement: %q}
`

var alertDelay = regexp.MustCompile(`(?m)^( +for:) \w+$`)

// prometheus is a real one, with Warren's alerts. Only their delays are shortened.
type prometheus struct {
	t       *testing.T
	url     string
	started time.Time
	targets sync.Map
}

func startPrometheus(t *testing.T) *prometheus {
	t.Helper()
	program, err := exec.LookPath("prometheus")
	require.NoError(t, err, "hack/install-tools.sh installs it")
	address, err := fleet.ReservePort()
	require.NoError(t, err)
	p := &prometheus{t: t, url: "http://" + address.String(), started: time.Now()}

	directory := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if target, known := p.targets.Load(strings.TrimPrefix(r.URL.Path, "/")); known {
			http.Redirect(w, r, target.(string), http.StatusFound) //nolint:gosec // The test stored it.
		}
	}))
	t.Cleanup(directory.Close)
	dir := t.TempDir()
	rules := alertDelay.ReplaceAllString(readFile(t, "observability/alerts.yaml"), "$1 2s")
	require.NoError(t, os.WriteFile(filepath.Join(dir, "alerts.yaml"), []byte(rules), 0o600))
	require.NoError(t, os.WriteFile(filepath.Join(dir, "config.yaml"), fmt.Appendf(nil, prometheusConfig, directory.Listener.Addr()), 0o600))

	server, err := fleet.StartServer(t.Context(), program, []string{
		"--config.file=" + filepath.Join(dir, "config.yaml"), "--storage.tsdb.path=" + filepath.Join(dir, "data"),
		"--web.listen-address=" + address.String(), "--enable-feature=exemplar-storage",
	}, p.url, "/-/ready")
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, server.Kill()) })
	return p
}

func readFile(t *testing.T, path string) string {
	t.Helper()
	content, err := os.ReadFile("../" + path)
	require.NoError(t, err)
	return string(content)
}

func (p *prometheus) scrape(name, url string) { p.targets.Store(name, url) }

// ask calls the API about the whole time that Prometheus has run.
func ask[T any](t require.TestingT, p *prometheus, path, key, value string) T {
	form := url.Values{key: {value}, "start": {fmt.Sprint(p.started.Unix())}, "end": {fmt.Sprint(time.Now().Unix() + 1)}, "step": {"1"}}
	req, err := http.NewRequestWithContext(p.t.Context(), http.MethodGet, p.url+"/api/v1/"+path+"?"+form.Encode(), nil)
	require.NoError(t, err)
	resp, err := http.DefaultClient.Do(req)
	require.NoError(t, err)
	defer resp.Body.Close()
	var answer struct {
		Error string
		Data  T
	}
	require.NoError(t, json.NewDecoder(resp.Body).Decode(&answer))
	require.Empty(t, answer.Error, value)
	return answer.Data
}

// hasData says whether a query has ever given a number.
func (p *prometheus) hasData(t require.TestingT, query string) bool {
	return slices.ContainsFunc(ask[struct{ Result model.Matrix }](t, p, "query_range", "query", query).Result, func(series *model.SampleStream) bool {
		return slices.ContainsFunc(series.Values, func(point model.SamplePair) bool { return !math.IsNaN(float64(point.Value)) })
	})
}

func (p *prometheus) await(query string) {
	p.t.Helper()
	eventually(p.t, func(c *assert.CollectT) {
		assert.NotEmpty(c, ask[struct{ Result model.Vector }](c, p, "query", "query", query).Result, query)
	})
}

func (p *prometheus) awaitFiring(alert, labels string) {
	p.t.Helper()
	p.await(fmt.Sprintf(`ALERTS{alertstate="firing", alertname=%q, %s}`, alert, labels))
}

func (p *prometheus) awaitCleared(alert string) {
	p.t.Helper()
	p.await(fmt.Sprintf(`absent(ALERTS{alertname=%q})`, alert))
}

// exemplars returns the IDs of the traces that a histogram points at.
func (p *prometheus) exemplars(t require.TestingT, histogram string) (traces []string) {
	type series struct {
		Exemplars []struct{ Labels map[string]string }
	}
	for _, found := range ask[[]series](t, p, "query_exemplars", "query", histogram+"_bucket") {
		for _, exemplar := range found.Exemplars {
			traces = append(traces, exemplar.Labels["trace_id"])
		}
	}
	return traces
}
