//go:build e2e

package pods

import (
	"context"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/warren-operator/warren/e2e/internal/rig"
)

func listen(t *testing.T, host string) net.Listener {
	t.Helper()
	listener, err := (&net.ListenConfig{}).Listen(t.Context(), "tcp", net.JoinHostPort(host, "0"))
	require.NoError(t, err, "E2E_HOST must be an address of this machine")
	t.Cleanup(func() { _ = listener.Close() })
	return listener
}

// exposeHandler serves where pods can reach it, and returns the URL.
func exposeHandler(t *testing.T, host string, handler http.Handler) string {
	t.Helper()
	listener := listen(t, host)
	server := &http.Server{Handler: handler, ReadHeaderTimeout: rig.Patience}
	go func() { _ = server.Serve(listener) }()
	return "http://" + listener.Addr().String()
}

// exposeNgrokEdge takes agents where pods can reach it, and returns the hub's flags that send them there.
func exposeNgrokEdge(t *testing.T, ngrok rig.Ngrok) []string {
	t.Helper()
	agents, roots := listen(t, os.Getenv("E2E_HOST")), filepath.Join(t.TempDir(), "ca.crt")
	require.NoError(t, os.WriteFile(roots, ngrok.CA(), 0o600))
	go ngrok.ServeAgents(agents)
	return []string{"--ngrok-server-addr=" + agents.Addr().String(), "--ngrok-root-cas=" + roots}
}

// exposeCluster relays to an API server on loopback from where pods can reach it, and returns the URL.
func exposeCluster(t *testing.T, host string, cluster *rig.Cluster) string {
	t.Helper()
	config, err := clientcmd.BuildConfigFromFlags("", cluster.KubeconfigPath)
	require.NoError(t, err)
	listener := listen(t, host)
	go func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			go relay(t.Context(), client, strings.TrimPrefix(config.Host, "https://"))
		}
	}()
	return "https://" + listener.Addr().String()
}

func relay(ctx context.Context, client net.Conn, address string) {
	defer client.Close()
	server, err := (&net.Dialer{}).DialContext(ctx, "tcp", address)
	if err != nil {
		return
	}
	go func() {
		defer server.Close()
		_, _ = io.Copy(server, client)
	}()
	_, _ = io.Copy(client, server)
}
