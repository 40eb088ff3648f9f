//go:build e2e

package pods

import (
	"context"
	"io"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/warren-operator/warren/e2e/internal/rig"
	"github.com/warren-operator/warren/e2e/internal/sim/cloudflaresim"
	"github.com/warren-operator/warren/e2e/internal/sim/ngroksim"
)

const (
	releaseName  = "warren"
	hubNamespace = "warren-system"
)

// release is one installation of the hub's chart, and the world around it.
type release struct {
	hub       *rig.Cluster
	hubConfig *rest.Config
	// second is an API server with no nodes, which pods reach at secondURL.
	second     *rig.Cluster
	secondURL  string
	cloudflare rig.Cloudflare
	ngrok      rig.Ngrok
	edgeAddr   string
	// edge is Cloudflare's. It is nil on a cluster that has a route out.
	edge       *edge
	warrenPath string

	// self is the hub's own cluster, as `warren cluster add` registers it, and
	// charted is that cluster again, under the spoke chart's roles.
	self, charted, remote *spoke
	// depot and hidden dial out. depot is the hub's own cluster once more, with real relay pods. hidden is an API
	// server on this machine's loopback, to which no pod has a route. It is nil on a cluster that has a route out.
	depot, hidden *spoke
	// hiddenLink is the way from hidden's relays to the hub.
	hiddenLink *link
}

func prepareRelease(t *testing.T) *release {
	t.Helper()
	kubeconfig, host := os.Getenv("E2E_KUBECONFIG"), os.Getenv("E2E_HOST")
	require.NotEmpty(t, kubeconfig, "E2E_KUBECONFIG must name the cluster's kubeconfig")
	require.NotEmpty(t, host, "E2E_HOST must be the address at which the cluster's pods reach this machine")

	fleet, err := rig.New(t.Context(), io.Discard)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, fleet.Close()) })
	servers, err := fleet.StartClusters(t.Context(), "second")
	require.NoError(t, err)

	r := &release{second: servers[0], hub: &rig.Cluster{Name: "hub", KubeconfigPath: kubeconfig}}
	r.warrenPath, err = fleet.Build(t.Context(), "./cmd/warren", io.Discard)
	require.NoError(t, err)
	r.hubConfig, err = clientcmd.BuildConfigFromFlags("", kubeconfig)
	require.NoError(t, err)
	r.hubConfig.QPS = -1
	r.hub.Client, err = client.New(r.hubConfig, client.Options{Scheme: r.second.Scheme()})
	require.NoError(t, err)
	r.secondURL = exposeCluster(t, host, r.second)

	r.cloudflare.Server = cloudflaresim.New(time.Now)
	r.cloudflare.URL = exposeHandler(t, host, r.cloudflare.Server) + cloudflaresim.BasePath
	r.cloudflare.Account = r.cloudflare.AddAccount("example")
	r.cloudflare.Zone = r.cloudflare.Account.AddZone(rig.Zone)
	if isolated() {
		r.edge = startEdge(t, r.cloudflare.Server)
	}
	r.ngrok.Server = ngroksim.New(time.Now)
	r.ngrok.URL = exposeHandler(t, host, r.ngrok.Server)
	r.ngrok.Account = r.ngrok.AddAccount()
	agents := listen(t, host)
	go r.ngrok.ServeAgents(agents)
	r.edgeAddr = agents.Addr().String()

	r.self = &spoke{Cluster: r.hub, name: "self", namespace: "shop", realConnectors: isolated()}
	r.charted = &spoke{Cluster: r.hub, name: "charted", namespace: "store", realConnectors: isolated()}
	r.remote = &spoke{Cluster: r.second, name: "remote", namespace: "shop"}

	r.depot = &spoke{Cluster: r.hub, name: "depot", namespace: "depot", realConnectors: isolated()}
	if isolated() {
		hidden, err := fleet.StartClusters(t.Context(), "hidden")
		require.NoError(t, err)
		r.hidden, r.hiddenLink = &spoke{Cluster: hidden[0], name: "hidden", namespace: "shop"}, newLink(t)
	}

	createRestrictedNamespace(t, r.hub, hubNamespace)
	for _, s := range r.spokes() {
		createRestrictedNamespace(t, s.Cluster, s.namespace)
	}
	// The pods of charted keep their images' users.
	assignArbitraryUsers(t, r.hub, hubNamespace, r.self.namespace)
	return r
}

func (r *release) spokes() []*spoke {
	return slices.DeleteFunc([]*spoke{r.self, r.charted, r.remote, r.depot, r.hidden}, func(s *spoke) bool { return s == nil })
}

// command returns a command whose current context is the hub.
func (r *release) command(t *testing.T, program string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(t.Context(), program, args...)
	cmd.Env = append(os.Environ(), "KUBECONFIG="+r.hub.KubeconfigPath)
	return cmd
}

func (r *release) run(t *testing.T, program string, args ...string) string {
	t.Helper()
	cmd := r.command(t, program, args...)
	output, err := cmd.CombinedOutput()
	require.NoError(t, err, "%s\n%s", cmd, output)
	return string(output)
}

func (r *release) helm(t *testing.T, args ...string) {
	t.Helper()
	r.run(t, "helm", helmArgs(args...)...)
}

func helmArgs(args ...string) []string {
	return append(args, "--namespace="+hubNamespace, "--wait", "--timeout=2m")
}

func packaged(chart string) string {
	return "dist/" + chart + "-" + strings.TrimPrefix(*version, "v") + ".tgz"
}

// replicas includes those that are terminating.
func (r *release) replicas(ctx context.Context, t require.TestingT) []corev1.Pod {
	var pods corev1.PodList
	require.NoError(t, r.hub.List(ctx, &pods, client.InNamespace(hubNamespace), client.MatchingLabels{"app.kubernetes.io/name": "warren"}))
	return pods.Items
}

// describe logs what helps to explain a failure.
func (r *release) describe(t *testing.T) {
	for _, args := range [][]string{
		{"get", "pods,events", "--all-namespaces"},
		{"get", "memberclusters", "--all-namespaces", "--output=wide"},
		{"logs", "--namespace=" + hubNamespace, "--selector=app.kubernetes.io/name=warren", "--tail=60", "--prefix"},
	} {
		output, err := r.command(t, "kubectl", args...).CombinedOutput()
		t.Logf("kubectl %s (error: %v)\n%s", strings.Join(args, " "), err, output)
	}
}

func createRestrictedNamespace(t *testing.T, cluster *rig.Cluster, name string) {
	t.Helper()
	require.NoError(t, cluster.Create(t.Context(), &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{
		Name: name, Labels: map[string]string{"pod-security.kubernetes.io/enforce": "restricted"},
	}}))
}

func onHub(name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: hubNamespace, Name: name}
}

func eventually(t *testing.T, check func(*assert.CollectT)) {
	t.Helper()
	require.EventuallyWithT(t, check, rig.Patience, rig.PollInterval)
}
