//go:build e2e

// Package conformance installs the chart on a cluster with real pods, and runs
// Gateway API's conformance suite against it. `make conformance` runs it from the
// root of the checkout, and arguments after -- go to the suite.
package conformance

import (
	"context"
	"flag"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/warren-operator/warren/e2e/internal/rig"
	"github.com/warren-operator/warren/e2e/internal/sim/cloudflaresim"
	"github.com/warren-operator/warren/e2e/internal/sim/ngroksim"
)

const (
	project = "https://github.com/warren-operator/warren"
	// The first is in the node's range for Services, and the second is not.
	usableAddress, unusableAddress = "10.96.0.200", "192.0.2.1"
)

var (
	version = flag.String("version", "", "the version of the image, and of the chart in dist/")
	image   = flag.String("image", "", "the image's repository")
	report  = flag.String("report", "", "where to write the suite's report")
)

func TestGatewayAPIOnRealPods(t *testing.T) {
	require.NotEmpty(t, os.Getenv("E2E_KUBECONFIG"), "`make conformance` runs this beside a cluster")
	t.Setenv("KUBECONFIG", os.Getenv("E2E_KUBECONFIG"))
	install(t)
	t.Run("the conformance suite passes", runSuite)
	t.Run("no request fails as pods are replaced with the hub gone", replacePodsWithoutHub)
}

func install(t *testing.T) {
	// Retries are only in the experimental channel.
	module := run(t, "go", "list", "-m", "-f", "{{.Dir}}", "sigs.k8s.io/gateway-api")
	run(t, "kubectl", "apply", "--server-side", "--kustomize="+module+"/config/crd/experimental")
	run(t, "helm", "install", "warren", "dist/warren-"+strings.TrimPrefix(*version, "v")+".tgz",
		"--namespace=warren-system", "--create-namespace", "--wait", "--timeout=3m", "--set=image.repository="+*image,
		"--set=providers.cloudflareURL="+expose(t, cloudflaresim.New(time.Now))+cloudflaresim.BasePath,
		"--set=providers.ngrokURL="+expose(t, ngroksim.New(time.Now)))
	run(t, "dist/linux-"+runtime.GOARCH+"/warren", "cluster", "add", "self", "--self")
	run(t, "kubectl", "apply", "--filename=config/samples/gateway/class.yaml")
	run(t, "kubectl", "wait", "--for=condition=Accepted", "gatewayclass/warren", "--timeout=90s")
}

func runSuite(t *testing.T) {
	suite := exec.CommandContext(t.Context(), "bin/conformance.test", append([]string{
		"-test.v", "-test.parallel=8", "--gateway-class=warren", "--conformance-profiles=GATEWAY-HTTP,GATEWAY-GRPC",
		"--usable-address=" + usableAddress, "--unusable-address=" + unusableAddress,
		"--mode=cluster-ip", "--report-output=" + *report, "--version=" + *version,
		"--organization=warren-operator", "--project=warren", "--url=" + project, "--contact=" + project + "/issues",
	}, flag.Args()...)...)
	suite.Stdout, suite.Stderr = os.Stdout, os.Stderr
	err := suite.Run()
	logs := run(t, "kubectl", "logs", "--namespace=warren-system", "--selector=app.kubernetes.io/name=warren", "--tail=-1")
	for line := range strings.Lines(logs) {
		if strings.Contains(line, `"level":"ERROR"`) {
			t.Log(line)
		}
	}
	require.NoError(t, err)
	// Further arguments may choose a part of the suite.
	if flag.NArg() == 0 {
		written, err := os.ReadFile(*report)
		require.NoError(t, err)
		require.NoError(t, checkReport(written))
	}
}

func replacePodsWithoutHub(t *testing.T) {
	const inShop, timeout = "--namespace=shop", "--timeout=2m"
	run(t, "kubectl", "apply", "--filename=e2e/conformance/testdata/shop.yaml")
	run(t, "kubectl", "wait", inShop, timeout, "--for=condition=Programmed", "gateway/shop")
	run(t, "kubectl", "rollout", "status", inShop, timeout, "deployment/echo")
	url := "http://" + run(t, "kubectl", "get", inShop, "gateway/shop", "--output=jsonpath={.status.addresses[0].value}")
	require.NoError(t, rig.Await(t.Context(), func(ctx context.Context) error { return get(ctx, url) }))
	run(t, "helm", "uninstall", "warren", "--namespace=warren-system", "--wait")
	before := strings.Fields(run(t, "kubectl", "get", "pods", inShop, "--output=name"))

	loading, stop := context.WithCancel(t.Context())
	defer stop()
	var (
		load     errgroup.Group
		answered int
	)
	load.Go(func() error {
		for tick := time.Tick(5 * time.Millisecond); loading.Err() == nil; <-tick {
			if err := get(t.Context(), url); err != nil {
				return err
			}
			answered++
		}
		return nil
	})
	run(t, "kubectl", "rollout", "restart", inShop, "deployment/echo", "deployment/warren-gateway-shop")
	run(t, "kubectl", append([]string{"wait", inShop, timeout, "--for=delete"}, before...)...)
	stop()

	require.NoError(t, load.Wait())
	require.NoError(t, get(t.Context(), url))
	assert.Positive(t, answered)
	t.Logf("%d requests were answered meanwhile", answered)
}

func get(ctx context.Context, url string) error {
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return err
	}
	res, err := http.DefaultClient.Do(req)
	if err != nil {
		return err
	}
	defer res.Body.Close()
	body, err := io.ReadAll(res.Body)
	if res.StatusCode != http.StatusOK {
		return fmt.Errorf("%s: %s", res.Status, body)
	}
	return err
}

// expose serves a simulator where pods can reach it.
func expose(t *testing.T, handler http.Handler) string {
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", net.JoinHostPort(os.Getenv("E2E_HOST"), "0"))
	require.NoError(t, err)
	server := &httptest.Server{Listener: listener, Config: &http.Server{Handler: handler, ReadHeaderTimeout: rig.Patience}}
	server.Start()
	t.Cleanup(server.Close)
	return server.URL
}

func run(t *testing.T, program string, args ...string) string {
	t.Helper()
	var complaints strings.Builder
	cmd := exec.CommandContext(t.Context(), program, args...)
	cmd.Stderr = &complaints
	output, err := cmd.Output()
	require.NoError(t, err, "%s\n%s%s", cmd, output, &complaints)
	return strings.TrimSpace(string(output))
}
