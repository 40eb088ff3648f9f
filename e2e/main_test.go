// Package e2e tests the real warren binary from outside, on real API servers.
//
// Each test is a story with a hub namespace, simulators and replicas of its own.
// Stories share three API servers, and keep apart by registering only their own
// namespaces; one that changes something cluster-wide starts another server.
package e2e

import (
	"context"
	"errors"
	"fmt"
	"os"
	"testing"

	"github.com/go-logr/logr"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/warren-operator/warren/e2e/internal/rig"
)

var (
	fleet                             *rig.Rig
	hubServer, eastServer, westServer *rig.Cluster
)

func TestMain(m *testing.M) {
	log.SetLogger(logr.Discard())
	if err := runOnFleet(m); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func runOnFleet(m *testing.M) (err error) {
	ctx := context.Background()
	if fleet, err = rig.New(ctx, os.Stderr); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, fleet.Close()) }()

	servers, err := fleet.StartClusters(ctx, "hub", "east", "west")
	if err != nil {
		return err
	}
	hubServer, eastServer, westServer = servers[0], servers[1], servers[2]
	for _, server := range []*rig.Cluster{eastServer, westServer} {
		if err := server.ApplyYAML(ctx, "", rig.SecretProviderClassCRD); err != nil {
			return err
		}
	}
	m.Run()
	return nil
}
