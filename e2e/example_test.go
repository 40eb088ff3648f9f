package e2e

import (
	"context"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/warren-operator/warren/e2e/internal/rig"
	warrenv1alpha1 "github.com/warren-operator/warren/pkg/apis/warren/v1alpha1"
)

func TestTheFleetExampleHandsItsClustersOverWithNeverTwoWriters(t *testing.T) {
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

	// Each greeting is wiped as soon as it is written, so that both replicas have something to write at every moment.
	wiping, stopWiping := context.WithCancel(t.Context())
	var wipers sync.WaitGroup
	for _, sp := range spokes {
		wipers.Go(func() {
			wait.UntilWithContext(wiping, func(ctx context.Context) {
				hello := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: sp.namespace, Name: "hello"}}
				_ = sp.server.Patch(ctx, hello, client.RawPatch(types.MergePatchType, []byte(`{"data":null}`)))
			}, 20*time.Millisecond)
		})
	}
	awaitLeaseTerms := func(want int) (stamps []rig.Stamp) {
		eventually(t, func(c *assert.CollectT) {
			stamps = slices.Concat(spokes[0].stamps(), spokes[1].stamps())
			assert.Len(c, rig.LeaseTerms(stamps), want)
		})
		return stamps
	}
	start("b")
	awaitLeaseTerms(3)
	require.NoError(t, first.Process.Signal(syscall.SIGTERM))
	require.NoError(t, first.Wait())
	awaitLeaseTerms(4)
	stopWiping()
	wipers.Wait()

	expectGreeters("b", "b")
	require.NoError(t, rig.CheckOneWriter(awaitLeaseTerms(4)))
}
