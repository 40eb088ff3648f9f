//go:build e2e

package pods

import (
	"io"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/go-logr/logr"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/warren-operator/warren/e2e/internal/rig"
	"github.com/warren-operator/warren/e2e/internal/sim/cloudflaresim"
)

// A tunnel's rules are at Cloudflare or in its pods' file.
const (
	remote = cloudflaresim.RemoteConfig
	local  = cloudflaresim.LocalConfig
)

// This test installs Gateway API's CRDs, so it must come after the release's, which expects none.
func TestVisitorsThroughTheRealConnector(t *testing.T) {
	if !isolated() {
		t.Skip("cloudflared runs only where there is no route out, so this needs the cluster that e2e/pods/node starts")
	}
	log.SetLogger(logr.Discard())
	v := prepareVisitors(t)
	for _, story := range []struct {
		name string
		run  func(*testing.T)
	}{
		{"a new Helm chart is published", v.publishChart},
		{"a remote tunnel serves", v.serve("remote", remote, "", "quic")},
		{"a local tunnel serves", v.serve("local", local, "", "quic")},
		{"a tunnel serves over HTTP2", v.serve("http2", remote, "protocol: http2", "http2")},
		{"a shared hostname fails over", v.failOver},
		{"a Gateway is published", v.publishGateway},
		{"an AccessTunnel carries TCP", v.carryTCP},
		{"a headless Service answers on its target port", v.reachHeadlessService},
		{"access guards a whole remote tunnel", v.guardTunnel("guarded-remote", remote, "required: true,")},
		{"access guards a whole local tunnel", v.guardTunnel("guarded-local", local, "required: true,")},
		{"an audTag alone guards a remote tunnel", v.guardTunnel("tagged-remote", remote, "")},
		{"an audTag alone guards a local tunnel", v.guardTunnel("tagged-local", local, "")},
		{"an AccessPolicy protects a hostname", v.protectByPolicy},
		{"no spelling of a path passes a remote guard", v.guardPath("path-remote", remote)},
		{"no spelling of a path passes a local guard", v.guardPath("path-local", local)},
		{"pods that cannot be scheduled show", v.lackNode},
		{"pods that cannot be pulled show", v.lackImage},
		{"pods that a policy refuses show", v.lackQuota},
		{"a blocked port shows", v.loseEdge},
		{"rules that a connector rejects show", v.refuseRules("rejected", "auto")},
		{"rules that a connector rejects over HTTP2 show", v.refuseRules("rejected-http2", "http2")},
	} {
		t.Run(story.name, func(t *testing.T) {
			t.Parallel()
			story.run(t)
		})
	}
}

// visitorStories share a hub that runs as a process, and serves the node's cluster as two spokes.
// Each story has tunnels and hostnames of its own.
type visitorStories struct {
	fleet      *rig.Rig
	hub        *rig.Hub
	nodeConfig *rest.Config
	edge       *edge
	team       accessTeam
	// east has the backends web, api and admin, and locked is a second namespace of that spoke.
	east, locked, west *spoke
}

func prepareVisitors(t *testing.T) *visitorStories {
	t.Helper()
	fleet, err := rig.New(t.Context(), io.Discard)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, fleet.Close()) })
	servers, err := fleet.StartClusters(t.Context(), "hub")
	require.NoError(t, err)
	require.NoError(t, servers[0].CreateNamespace(t.Context(), hubNamespace))

	v := &visitorStories{fleet: fleet, team: startAccessTeam(t)}
	v.hub, err = servers[0].NewHub(t.Context(), hubNamespace)
	require.NoError(t, err)
	v.hub.Flags = []string{"--image=" + *image + ":" + *version, "--failback-delay=1s"}
	v.hub.Flags = append(v.hub.Flags, exposeNgrokEdge(t, v.hub.Ngrok)...)
	require.NoError(t, v.hub.StartReplicas(t.Context(), "a"))
	v.edge = startEdge(t, v.hub.Cloudflare.Server)

	node := &rig.Cluster{Name: "node", KubeconfigPath: os.Getenv("E2E_KUBECONFIG")}
	v.nodeConfig, err = clientcmd.BuildConfigFromFlags("", node.KubeconfigPath)
	require.NoError(t, err)
	v.nodeConfig.QPS = -1
	node.Client, err = client.New(v.nodeConfig, client.Options{Scheme: servers[0].Scheme()})
	require.NoError(t, err)
	require.NoError(t, node.InstallGatewayAPI(t.Context()))
	t.Cleanup(func() {
		if t.Failed() {
			v.describe(t)
		}
	})

	namespace := func(name string) *spoke {
		s := &spoke{Cluster: node, name: name, namespace: name}
		createRestrictedNamespace(t, node, name)
		token := map[string]string{"CLOUDFLARE_API_TOKEN": v.hub.Cloudflare.Account.Token}
		require.NoError(t, node.Create(t.Context(), &corev1.Secret{ObjectMeta: s.named("cloudflare"), StringData: token}))
		return s
	}
	v.east, v.locked, v.west = namespace("east"), namespace("locked"), namespace("west")
	assignArbitraryUsers(t, node, v.east.namespace)
	for name, namespaces := range map[string]string{"east": "east,locked", "west": "west"} {
		v.warren(t, "cluster", "add", name, "--spoke-kubeconfig="+node.KubeconfigPath, "--namespaces="+namespaces,
			"--service-account-namespace="+name, "--timeout=1m")
	}
	v.grantHostnames(t)
	v.east.startBackends(t, "web", "api", "admin")
	return v
}

func (v *visitorStories) warren(t *testing.T, args ...string) {
	t.Helper()
	outcome, err := v.fleet.RunWarren(t.Context(), v.hub.Cluster.KubeconfigPath, append(args, "--namespace="+hubNamespace)...)
	require.NoError(t, err)
	require.Zero(t, outcome.ExitCode, outcome)
}

// addTunnel applies a Tunnel with these further lines in its spec. Warren creates
// only remote tunnels, so a local one is made at Cloudflare first.
func (v *visitorStories) addTunnel(t *testing.T, s *spoke, name string, source cloudflaresim.ConfigSource, settings ...string) {
	t.Helper()
	field := "newTunnel"
	if source == local {
		field = "existingTunnel"
		_, err := v.hub.Cloudflare.Account.AddTunnel(name, local)
		require.NoError(t, err)
	}
	s.apply(t, "tunnel.yaml", map[string]string{"NAME": name, "SOURCE": field, "SETTINGS": strings.Join(settings, "\n  ")})
}

// awaitServing waits until the binding of this name is Ready, and the tunnel of this name has settled.
func (v *visitorStories) awaitServing(t *testing.T, s *spoke, name string) cloudflaresim.Tunnel {
	t.Helper()
	s.awaitBinding(t, name)
	return v.awaitSettled(t, s, name)
}

// awaitSettled waits until a tunnel's pods have rolled, and all have its current rules.
// From then on each request must get the right answer at the first try.
func (v *visitorStories) awaitSettled(t *testing.T, s *spoke, name string) (tunnel cloudflaresim.Tunnel) {
	t.Helper()
	eventually(t, func(c *assert.CollectT) {
		deployment := &appsv1.Deployment{}
		s.read(t.Context(), c, name, deployment)
		size, status := *deployment.Spec.Replicas, deployment.Status
		require.Equal(c, deployment.Generation, status.ObservedGeneration)
		require.Equal(c, []int32{size, size, size}, []int32{status.Replicas, status.UpdatedReplicas, status.ReadyReplicas})

		tunnel, _ = v.hub.Cloudflare.Account.TunnelNamed(name)
		connectors, err := v.hub.Cloudflare.Account.Connectors(tunnel.ID)
		require.NoError(c, err)
		require.Len(c, connectors, int(size))
		_, tag, _ := strings.Cut(deployment.Spec.Template.Spec.Containers[0].Image, ":")
		for _, connector := range connectors {
			require.Equal(c, cloudflaresim.Connector{Version: tag, ConfigVersion: tunnel.ConfigVersion, Connections: 4}, connector)
		}
	})
	return tunnel
}

// describe logs what helps to explain a failure. It runs after the test's context has ended.
func (v *visitorStories) describe(t *testing.T) {
	for _, args := range [][]string{
		{"get", "pods,tunnels,tunnelbindings", "--all-namespaces", "--output=wide"},
		{"get", "events", "--all-namespaces", "--field-selector=type=Warning"},
	} {
		output, err := exec.Command("kubectl", append(args, "--kubeconfig="+v.east.KubeconfigPath)...).CombinedOutput() //nolint:noctx // See above.
		t.Logf("kubectl %s (error: %v)\n%s", strings.Join(args, " "), err, output)
	}
	t.Logf("The hub:\n%s", v.hub.Replicas()[0].LogTail())
}
