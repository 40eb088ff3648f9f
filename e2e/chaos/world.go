package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/warren-operator/warren/e2e/internal/rig"
)

// leaseDuration is the shortest that Warren accepts.
const leaseDuration = 2 * time.Second

// releaseDelay outlasts a restored spoke's loss of a port, and ends well before the fleet must have settled.
const releaseDelay = rig.Patience / 3

const hubServerName = "hub"

var (
	spokeServerNames = []string{"east", "west"}
	spokeNames       = []string{"spoke-0", "spoke-1", "spoke-2", "spoke-3", "spoke-4", "spoke-5", "spoke-6", "spoke-7"}
	// steadyReplicas run unless a fault stops them, and spareReplicas only while one adds them.
	steadyReplicas = []string{"a", "b", "c"}
	spareReplicas  = []string{"d", "e"}
)

// servers are the API servers, which one world after another uses.
type servers struct {
	rig    *rig.Rig
	byName map[string]*rig.Cluster
}

func startServers(ctx context.Context, fleet *rig.Rig) (servers, error) {
	s := servers{rig: fleet, byName: map[string]*rig.Cluster{}}
	names := append([]string{hubServerName}, spokeServerNames...)
	started := make([]*rig.Cluster, len(names))
	starts, ctx := errgroup.WithContext(ctx)
	for i, name := range names {
		starts.Go(func() (err error) {
			started[i], err = fleet.StartRestorableCluster(ctx, name)
			return err
		})
	}
	err := starts.Wait()
	for i, name := range names {
		s.byName[name] = started[i]
	}
	return s, err
}

// world is one installation of Warren, with everything that faults act on.
type world struct {
	servers servers
	hub     *rig.Hub
	slots   map[string]*slot
	spokes  map[string]*spoke
	// listingFaults counts those so far, so that each has another cluster change hands.
	listingFaults atomic.Int32
	claimLosses   *claimLosses
	restores      *restoreLog
	protected     *protectedAccount
}

// newWorld starts no replica. An empty program is the checkout's warren.
func newWorld(ctx context.Context, servers servers, name, program string) (w *world, err error) {
	w = &world{
		servers: servers, slots: map[string]*slot{}, spokes: map[string]*spoke{},
		claimLosses: &claimLosses{unreleased: sets.New[string]()}, restores: &restoreLog{},
	}
	hubServer := servers.byName[hubServerName]
	if err := hubServer.CreateNamespace(ctx, name); err != nil {
		return nil, err
	}
	if w.hub, err = hubServer.NewHub(ctx, name); err != nil {
		return nil, err
	}
	w.hub.Flags = append([]string{"--lease-duration=" + leaseDuration.String(), "--failback-delay=" + leaseDuration.String()}, keyVaultFlags...)
	w.hub.ListensForRelays = true
	w.hub.Env = []string{"WARREN_RELEASE_DELAY=" + releaseDelay.String()}
	for _, replica := range slices.Concat(steadyReplicas, spareReplicas) {
		if w.slots[replica], err = newSlot(servers.rig, w.hub, w.restores, replica, program); err != nil {
			return nil, err
		}
	}
	shared, gateways := newSharedZone(w.hub.Cloudflare, w.claimLosses), newGatewayZone(w.hub.Cloudflare)
	w.protected = newProtectedAccount(w.hub.Cloudflare)
	for i, spoke := range spokeNames {
		server := servers.byName[spokeServerNames[i%len(spokeServerNames)]]
		if w.spokes[spoke], err = newSpoke(ctx, w.hub, server, spoke); err != nil {
			return nil, err
		}
		w.spokes[spoke].shared, w.spokes[spoke].gateways, w.spokes[spoke].claimLosses = shared, gateways, w.claimLosses
		w.spokes[spoke].protected = w.protected
	}
	w.watchProviders(shared)
	// Each namespace costs a set of watches, so only one spoke on each server can be copied.
	for _, server := range spokeServerNames {
		err = errors.Join(err, w.spokesOn(server)[0].addCopyNamespace(ctx))
	}
	return w, err
}

func (w *world) spokesOn(server string) (spokes []*spoke) {
	for _, name := range spokeNames {
		if s := w.spokes[name]; s.server.Name == server {
			spokes = append(spokes, s)
		}
	}
	return spokes
}

// try plays the faults against a healthy fleet, lets it settle and judges it.
func (w *world) try(ctx context.Context, seed uint64, injections []injection) (verdict, error) {
	if err := w.start(ctx); err != nil {
		return verdict{}, fmt.Errorf("before the first fault: %w", err)
	}
	if err := w.disturb(ctx, seed, injections); err != nil {
		return verdict{}, err
	}
	return w.judge(ctx)
}

// disturb plays the faults against the fleet while users' objects keep changing.
func (w *world) disturb(ctx context.Context, seed uint64, injections []injection) error {
	stopChanges := w.keepChanging(ctx, seed)
	err := w.play(ctx, injections)
	stopChanges()
	if err != nil {
		return errors.Join(err, w.losses())
	}
	return nil
}

func (w *world) start(ctx context.Context) error {
	starts, startCtx := errgroup.WithContext(ctx)
	for _, name := range steadyReplicas {
		starts.Go(func() error { return w.slots[name].start(startCtx) })
	}
	if err := starts.Wait(); err != nil {
		return err
	}
	for _, name := range spokeNames {
		for _, load := range workloads {
			if err := load.prepare(ctx, w.spokes[name]); err != nil {
				return err
			}
		}
		if err := w.spokes[name].register(ctx); err != nil {
			return err
		}
	}
	if err := w.establish(ctx); err != nil {
		return err
	}
	defects, err := w.settle(ctx)
	if err := errors.Join(err, defects.err()); err != nil {
		return err
	}
	for _, s := range w.spokes {
		err = errors.Join(err, s.keepWhatServes(ctx))
	}
	return err
}

func (w *world) stop() error {
	var failures []error
	for _, replica := range w.hub.RunningReplicas() {
		failures = append(failures, replica.Kill())
	}
	for _, name := range dialOutNames {
		failures = append(failures, w.spokes[name].relay.eachPod((*rig.SpokeRelay).Kill))
	}
	return errors.Join(failures...)
}

// saveLogs copies the replicas' logs to where they outlast the rig.
func (w *world) saveLogs() error {
	dir, err := os.MkdirTemp("", "warren-chaos-")
	if err != nil {
		return err
	}
	for _, replica := range w.hub.Replicas() {
		log, err := replica.Log()
		if err != nil {
			return err
		}
		if err := os.WriteFile(filepath.Join(dir, replica.Name+".log"), log, 0o600); err != nil {
			return err
		}
	}
	fmt.Println("The replicas' logs are in", dir)
	return nil
}

// proxies returns every way to an API server.
func (w *world) proxies() []*rig.Proxy {
	proxies := w.hubProxies()
	for _, spoke := range w.spokes {
		proxies = append(proxies, spoke.proxy)
	}
	return proxies
}

func (w *world) hubProxies() []*rig.Proxy {
	var proxies []*rig.Proxy
	for _, slot := range w.slots {
		proxies = append(proxies, slot.options.HubProxy)
	}
	return proxies
}
