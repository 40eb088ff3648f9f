package e2e

import (
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	warrenv1alpha1 "github.com/warren-operator/warren/pkg/apis/warren/v1alpha1"
)

func TestTheFleetExampleShardsItsOwnController(t *testing.T) {
	t.Parallel()
	program, err := fleet.Build(t.Context(), "./pkg/fleet/example", io.Discard)
	require.NoError(t, err)
	s := openStory(t, hubServer)
	kubeconfig := filepath.Join(t.TempDir(), "kubeconfig")
	require.NoError(t, os.WriteFile(kubeconfig, s.Account.Kubeconfig(), 0o600))
	start := func(name string) *exec.Cmd {
		replica := exec.CommandContext(t.Context(), program, "--kubeconfig", kubeconfig, "--namespace", s.hub.namespace, "--replica-name", name)
		require.NoError(t, replica.Start())
		t.Cleanup(func() { _ = replica.Wait() }) // It is killed as the test ends.
		return replica
	}
	var spokes []*spoke
	expectGreeters := func(want ...string) {
		eventually(t, func(c *assert.CollectT) {
			var greeters []string
			for _, sp := range spokes {
				greeted := &corev1.ConfigMap{ObjectMeta: named("hello")}
				require.NoError(c, sp.fetch(greeted))
				greeters = append(greeters, greeted.Data["greeter"])
			}
			assert.ElementsMatch(c, want, greeters)
		})
	}

	first := start("a")
	eventually(t, func(c *assert.CollectT) {
		assert.NoError(c, hubServer.List(t.Context(), &warrenv1alpha1.MemberClusterList{}))
	})
	spokes = []*spoke{s.join("east", eastServer), s.join("west", westServer)}
	for _, sp := range spokes {
		sp.create(&corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "hello", Labels: map[string]string{"example.com/greet": "true"}}})
	}
	expectGreeters("a", "a")
	start("b")
	expectGreeters("a", "b")
	require.NoError(t, first.Process.Signal(syscall.SIGTERM))
	require.NoError(t, first.Wait())
	expectGreeters("b", "b")
}
