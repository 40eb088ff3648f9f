package routing

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/multicluster-runtime/pkg/multicluster"

	"github.com/warren-operator/warren/pkg/apis/cloudflare/v1alpha2"
	cloudflareapi "github.com/warren-operator/warren/pkg/internal/cloudflare/api"
	"github.com/warren-operator/warren/pkg/internal/cloudflare/failover/election"
	"github.com/warren-operator/warren/pkg/internal/cloudflare/takeover"
	"github.com/warren-operator/warren/pkg/internal/failure"
	"github.com/warren-operator/warren/pkg/internal/hub/accesspolicy"
	"github.com/warren-operator/warren/pkg/internal/hub/account"
	"github.com/warren-operator/warren/pkg/internal/hub/claim"
	"github.com/warren-operator/warren/pkg/internal/keylock"
	"github.com/warren-operator/warren/pkg/internal/reconcile"
)

// Router writes the rules and DNS records of a replica's tunnels, for one caller at a time on each tunnel. It carries no traffic.
type Router struct {
	Settings Settings
	Claims   *claim.Claims
	Accounts account.Accounts
	Policies accesspolicy.Policies
	Clock    clock.PassiveClock
	// Status has the results that the binding controller shows.
	Status StatusStore

	locks    keylock.Locks[claim.Identity]
	memories byTunnel[*memory]
}

// ForgetCluster must be called when the controller of a kind of tunnel stops in a cluster.
func (r *Router) ForgetCluster(cluster multicluster.ClusterName, kind string) {
	r.Status.tunnels.deleteCluster(cluster.String(), kind)
	r.memories.deleteCluster(cluster.String(), kind)
}

// Forget tells a tunnel's bindings that the tunnel has gone, or is going.
func (r *Router) Forget(scope *reconcile.Scope, tunnel Ref) {
	key := tunnelKey{scope.Member.Name, tunnel}
	if existed := r.Status.tunnels.delete(key); existed || scope.Object().GetUID() != "" {
		r.Status.tunnelChanges.Notify(key)
	}
	r.memories.delete(key)
}

// Request is what the reconcile of a Tunnel or ClusterTunnel asks for.
type Request struct {
	Target

	Object *v1alpha2.Tunnel
	// CAFiles are the keys of the originCaPool Secret, unless that Secret is missing.
	CAFiles       []string
	CAPoolMissing bool
	// PauseBindings treats every binding that is not being deleted as paused, so that routes are only removed.
	PauseBindings bool
}

// SyncResult is what a tunnel has after a Sync. A later Sync may return it again, so it must not be modified.
type SyncResult struct {
	Config cloudflareapi.Config
	// ForeignRules are the rules that Warren did not write.
	ForeignRules []cloudflareapi.Rule
	// Unprotected is the first foreign rule that lacks the protection which the tunnel's object asks for, if any.
	Unprotected *cloudflareapi.Rule

	bindings map[types.NamespacedName]BindingResult
}

// Sync makes a tunnel's rules and records match its bindings, and updates the object's list of detached hostnames.
// A result may come with an error, and is to be passed to StatusStore.Report all the same.
func (r *Router) Sync(ctx context.Context, scope *reconcile.Scope, req Request) (result *SyncResult, err error) {
	defer func() {
		if result == nil {
			r.Status.Fail(scope, Ref(client.ObjectKeyFromObject(req.Object)), err)
		}
	}()
	s, unlock, err := r.newSyncer(ctx, req.Target, scope)
	if err != nil {
		return nil, err
	}
	defer unlock()
	s.in.visibleNamespaces = visibleNamespaces(scope, req.Object.Namespace)
	s.confirmRemoval = func() error { return scope.ConfirmDeletion(ctx, BindingCRD) }
	view := &spokeView{tunnel: req.Object, domain: req.Domain.Name, zones: req.Zones, grants: req.Grants, caFiles: req.CAFiles, pauseBindings: req.PauseBindings}
	view.readsPolicies = s.in.policies.IsReadable()
	if req.CAPoolMissing {
		view.caFiles = caFilesInUse(s.in.config)
	}

	synced, err := s.sync(ctx, view)
	if err != nil {
		return nil, err
	}
	req.Object.Status.DetachedHostnames = slices.Clone(synced.detached)
	return synced.result, errors.Join(synced.settingsErr, s.in.retriableErr())
}

func resultOf(view *spokeView, p *plan) *SyncResult {
	rules, bindings := p.rules, view.ownBindings()
	result := &SyncResult{Config: *rules.in.config, bindings: make(map[types.NamespacedName]BindingResult, len(bindings))}
	for _, rule := range result.Config.Ingress {
		if !rules.writtenByOthers(matchOf(rule)) || rules.derived.has(rule) {
			continue
		}
		if result.ForeignRules = append(result.ForeignRules, rule); result.Unprotected == nil && !rules.desired.protection.isEnforcedBy(rule) {
			result.Unprotected = new(rule)
		}
	}
	routes := make(map[types.NamespacedName][]Route, len(bindings))
	for _, route := range p.routes() {
		routes[route.Binding] = append(routes[route.Binding], route)
	}
	for _, binding := range bindings {
		key := client.ObjectKeyFromObject(binding)
		own := BindingResult{uid: binding.UID, generation: binding.Generation, Routes: routes[key]}
		hostnames, deleted := rules.desired.deleted[key]
		for _, name := range hostnames {
			if err, pending := p.pendingRemoval[name]; pending {
				own.Err = cmp.Or(own.Err, err, failure.Waiting("HandingOver", "%s is being handed to another cluster", name))
			}
		}
		if slices.ContainsFunc(own.Routes, func(route Route) bool { return route.OriginURL == "" }) {
			own.Kept = slices.DeleteFunc(ServedHostnames(binding), func(name string) bool { return !rules.keepsHostname(name) || !rules.routed.Has(name) })
		}
		hasNothingToRoute := len(binding.Subjects) == 0 && binding.DeletionTimestamp == nil && !view.paused.Has(key)
		if deleted || len(own.Routes) > 0 || hasNothingToRoute {
			result.bindings[key] = own
		}
	}
	return result
}

// RemoveAll removes all of a tunnel's records and claims on hostnames, and Warren's rules if the Target has Rules.
// neverSynced says that cloudflare-operator set the tunnel up, so that no claim names its records.
func (r *Router) RemoveAll(ctx context.Context, scope *reconcile.Scope, t Target, leftovers takeover.Leftovers, neverSynced bool) error {
	t.API = t.API.Fresh()
	s, unlock, err := r.newSyncer(ctx, t, scope)
	if err != nil {
		return err
	}
	defer unlock()
	s.in.desired = desiredState{fallback: notFound, leftovers: leftovers, leavesTunnel: true}
	for _, entry := range s.in.claimOn(TunnelKey(t.Tunnel)).Rules {
		s.formerHostnames = append(s.formerHostnames, entry.Hostname)
	}
	p, err := s.converge(ctx, s.planRoutes)
	if err != nil {
		return err
	}
	// Warren has written nothing in a zone that the credential may not list, but cloudflare-operator may have.
	for _, id := range slices.Sorted(maps.Keys(s.in.zones)) {
		if err := s.in.zones[id].listErr; err != nil && (neverSynced || !failure.IsStalled(err)) {
			return err
		}
	}
	for _, name := range slices.Sorted(maps.Keys(p.pendingRemoval)) {
		scope.RequeueAfter(election.WriteTime)
		return fmt.Errorf("removing %s: %w", name, cmp.Or(p.pendingRemoval[name], failure.Waiting("HandingOver", "it is being handed to another cluster")))
	}
	return nil
}

// RemoveRules removes Warren's rules from a tunnel that an object no longer uses.
func (r *Router) RemoveRules(ctx context.Context, scope *reconcile.Scope, t Target) error {
	s, unlock, err := r.newSyncer(ctx, t, scope)
	if err != nil {
		return err
	}
	defer unlock()
	if err := s.readRules(ctx, s.started); err != nil {
		return err
	}
	s.in.desired = desiredState{fallback: notFound, leavesTunnel: true}
	p := newPlan()
	if newRulePlanner(s.in).plan(p, nil); p.config == nil {
		return nil
	}
	if err := s.confirmRemoval(); err != nil {
		return err
	}
	return s.writeRules(ctx, *p.config)
}

// Withdraw removes the hostnames whose grace period has ended. It plans with no routes and with every hostname
// kept, so the planner only starts or ends grace periods, and keepsRule drops the rules that have expired.
// As in every plan, a kept rule that lacks the check of its AccessPolicy is closed.
//
// It reads nothing from the spoke, and returns when the next grace period ends.
func (r *Router) Withdraw(ctx context.Context, t Target) (due time.Time, err error) {
	s, unlock, err := r.newSyncer(ctx, t, nil)
	if err != nil {
		return due, err
	}
	defer unlock()
	s.in.desired = desiredState{kept: keptHostnames{all: true}, caFiles: caFilesInUse(s.in.config)}
	p, err := s.converge(ctx, s.planRoutes)
	if err != nil {
		return due, err
	}
	return p.recheck, errors.Join(slices.Collect(maps.Values(p.pendingRemoval))...)
}

// LacksProtection reports whether Withdraw would change something for the sake of an AccessPolicy. It reads only the rules.
func (r *Router) LacksProtection(ctx context.Context, t Target) (bool, error) {
	s, unlock, err := r.newSyncer(ctx, t, nil)
	if err != nil {
		return false, err
	}
	defer unlock()
	s.in.desired = desiredState{kept: keptHostnames{all: true}, caFiles: caFilesInUse(s.in.config)}
	s.readClaims()
	return lacksProtection(s.in), nil
}

// FailOver runs the election of each hostname that a tunnel shares, and points the records at the winners.
// It reads nothing from the spoke and no rules, and returns when time alone may next change a result.
func (r *Router) FailOver(ctx context.Context, t Target, health election.Health) (due time.Time, err error) {
	s, unlock, err := r.newSyncer(ctx, t, nil)
	if err != nil {
		return due, err
	}
	defer unlock()
	s.in.health = health
	p, err := s.converge(ctx, func(ctx context.Context) (*plan, error) {
		if err := s.readZones(ctx, s.readClaims()); err != nil {
			return nil, err
		}
		return decideFailover(s.in), nil
	})
	if err != nil {
		return due, err
	}
	return p.recheck, s.in.retriableErr()
}

// Target is a tunnel at Cloudflare, with the credential and the grants with which to change it.
type Target struct {
	API    *cloudflareapi.Client
	Tunnel cloudflareapi.Tunnel
	Holder claim.Holder
	Grants account.Grants
	// Zones are the account's zones, and Domain is the zone that the tunnel's object names.
	Zones  []cloudflareapi.Zone
	Domain cloudflareapi.Zone
	// Rules is nil if the rules cannot be reached, or are about to be deleted with the tunnel.
	Rules   RuleStore
	Authors RuleAuthors
	// PodsOutdated is set only if each write to Rules restarts the connectors. It reports whether no pod has become ready since.
	PodsOutdated func(context.Context) (bool, error)
	// TakeOverFrom is the ID of the Mark whose records on the tunnel become this object's, if any.
	TakeOverFrom string
}

// RuleAuthors says who writes a tunnel's rules. The tunnel-wide settings apply to everyone's rules,
// so unless Warren is the only author it puts the object's settings on each of its own rules instead.
type RuleAuthors int

const (
	// OnlyWarren writes the rules of a tunnel that Warren created, or that is configured by a file.
	OnlyWarren RuleAuthors = iota
	// WarrenUntilRemote says that only Warren has written the rules so far, in a file, but that they are
	// being moved to Cloudflare, where others may add to them because Warren did not create the tunnel.
	WarrenUntilRemote
	// WarrenAndOthers write the rules of an existing tunnel that is configured at Cloudflare.
	WarrenAndOthers
)

// RuleStore is where a tunnel's connectors get their rules.
type RuleStore interface {
	// Read returns rules no older than since. stored is false if they have yet to be written to this store.
	Read(ctx context.Context, since time.Time) (config cloudflareapi.Config, stored bool, err error)
	// Write returns the version that Cloudflare gave the rules, or zero for a file.
	Write(ctx context.Context, config cloudflareapi.Config) (version int64, err error)
}

// UseRemoteRules makes Cloudflare the tunnel's RuleStore. movingFrom, if set, has the rules until they are first written there.
func (t *Target) UseRemoteRules(createdByWarren bool, movingFrom RuleStore) {
	t.Rules, t.Authors, t.PodsOutdated = remoteRules{t.API, t.Tunnel, movingFrom}, OnlyWarren, nil
	if !createdByWarren && movingFrom != nil {
		t.Authors = WarrenUntilRemote
	} else if !createdByWarren {
		t.Authors = WarrenAndOthers
	}
}

type remoteRules struct {
	api        *cloudflareapi.Client
	tunnel     cloudflareapi.Tunnel
	movingFrom RuleStore
}

func (r remoteRules) Read(ctx context.Context, since time.Time) (_ cloudflareapi.Config, stored bool, _ error) {
	if r.movingFrom != nil {
		// For a locally configured tunnel, Cloudflare may show only what a connector reported.
		config, _, err := r.movingFrom.Read(ctx, since)
		return config, false, err
	}
	config, err := r.api.Since(since).Config(ctx, r.tunnel)
	return config, true, err
}

func (r remoteRules) Write(ctx context.Context, config cloudflareapi.Config) (version int64, err error) {
	return r.api.PutConfig(ctx, r.tunnel, config)
}
