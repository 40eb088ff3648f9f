//go:build e2e

package pods

import (
	"bufio"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/rest"

	warrenv1alpha1 "github.com/warren-operator/warren/pkg/apis/warren/v1alpha1"
)

// metricsReader is the ServiceAccount that the release lets scrape.
const metricsReader = "prometheus"

func (r *release) refuseBadObjects(t *testing.T) {
	account := ngrokAccount("bad", warrenv1alpha1.Grant{Hostnames: []string{"https://shop.example.com"}})
	err := r.hub.Create(t.Context(), account)
	require.ErrorContains(t, err, `admission webhook "provideraccount.warren.dev" denied`)
	require.ErrorContains(t, err, "spec.grants[0].hostnames[0]")

	member := &warrenv1alpha1.MemberCluster{ObjectMeta: onHub("bad"), Spec: warrenv1alpha1.MemberClusterSpec{DisabledFeatures: []string{"ngrock"}}}
	err = r.hub.Create(t.Context(), member)
	require.ErrorContains(t, err, `admission webhook "membercluster.warren.dev" denied`)
	require.ErrorContains(t, err, "spec.disabledFeatures[0]")

	member.Namespace = r.self.namespace
	assert.NoError(t, r.hub.Create(t.Context(), member), "another namespace may be another release's")
}

func (r *release) guardMetrics(t *testing.T) {
	url := "https://" + r.forward(t, "service/warren-metrics", "metrics") + "/metrics"

	status, _ := scrape(t, url, "")
	assert.Equal(t, http.StatusUnauthorized, status)
	status, _ = scrape(t, url, r.newAccount(t, "bystander"))
	assert.Equal(t, http.StatusForbidden, status)
	status, body := scrape(t, url, r.newAccount(t, metricsReader))
	assert.Equal(t, http.StatusOK, status)
	assert.Contains(t, body, "\nwarren_")
}

// newAccount returns the token of a new ServiceAccount.
func (r *release) newAccount(t *testing.T, name string) string {
	t.Helper()
	require.NoError(t, r.hub.Create(t.Context(), &corev1.ServiceAccount{ObjectMeta: onHub(name)}))
	return strings.TrimSpace(r.run(t, "kubectl", "create", "token", name, "--namespace="+hubNamespace))
}

// forward returns a loopback address that leads to a port until the test ends.
func (r *release) forward(t *testing.T, target, port string) string {
	t.Helper()
	cmd := r.command(t, "kubectl", "port-forward", "--namespace="+hubNamespace, "--address=127.0.0.1", target, ":"+port)
	cmd.Stderr = t.Output()
	output, err := cmd.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, cmd.Start())
	t.Cleanup(func() { _ = cmd.Wait() }) // The test's context has killed it.
	line, err := bufio.NewReader(output).ReadString('\n')
	require.NoError(t, err)
	address, _, _ := strings.Cut(strings.TrimPrefix(line, "Forwarding from "), " ")
	return address
}

func scrape(t *testing.T, url, token string) (status int, body string) {
	t.Helper()
	// A replica makes its certificate in memory, so there is no CA to check it against.
	client, err := rest.HTTPClientFor(&rest.Config{BearerToken: token, TLSClientConfig: rest.TLSClientConfig{Insecure: true}})
	require.NoError(t, err)
	request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, url, http.NoBody)
	require.NoError(t, err)
	response, err := client.Do(request)
	require.NoError(t, err)
	defer response.Body.Close()
	content, err := io.ReadAll(response.Body)
	require.NoError(t, err)
	return response.StatusCode, string(content)
}
