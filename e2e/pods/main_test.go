//go:build e2e

// Package pods tests the image and the packaged charts on a cluster with real
// pods. `make e2e` runs it from the root of the checkout.
//
// E2E_KUBECONFIG names a cluster that can be thrown away, and E2E_HOST is the
// address at which its pods reach this process. The real cloudflared runs only if
// E2E_ISOLATED is set, which e2e/pods/node does for its cluster with no route out.
package pods

import (
	"flag"
	"testing"

	"github.com/go-logr/logr"
	"sigs.k8s.io/controller-runtime/pkg/log"
)

var (
	version = flag.String("version", "", "the version of the image, and of the charts in dist/")
	image   = flag.String("image", "", "the image's repository")
)

func TestAReleaseFromInstallToUninstall(t *testing.T) {
	log.SetLogger(logr.Discard())
	r := prepareRelease(t)
	for _, step := range []struct {
		name string
		run  func(*testing.T)
	}{
		{"the chart installs under restricted Pod Security", r.install},
		{"clusters register", r.registerSpokes},
		{"the controllers work with the roles they are given", r.serveWorkloads},
		{"the webhooks refuse bad objects", r.refuseBadObjects},
		{"only readers may scrape", r.guardMetrics},
		{"an upgrade hands clusters over while objects change", r.upgradeUnderChange},
		{"a spoke that dials out comes through a cut link", r.cutLink},
		{"a bad image does not cut a relay off", r.surviveBadImage},
		{"deleted objects are cleaned up", r.cleanUpDeleted},
		{"TCP and TLS bytes cross the edge and an agent to a pod", r.carryBytes},
		{"uninstalling leaves CRDs, routes and connectors", r.uninstall},
		{"an agent's pod comes back and serves with no hub", r.carryBytesWithNoHub},
	} {
		if !t.Run(step.name, step.run) {
			r.describe(t)
			return
		}
	}
}
