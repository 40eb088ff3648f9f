package access

import (
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/warren-operator/warren/pkg/apis/warren/v1alpha1"
	cloudflareapi "github.com/warren-operator/warren/pkg/internal/cloudflare/api"
	"github.com/warren-operator/warren/pkg/internal/hub/accesspolicy"
	"github.com/warren-operator/warren/pkg/internal/hublease"
)

// inputs is everything that a plan for one account follows from.
type inputs struct {
	hub       hublease.Identity
	accountID string
	policies  accesspolicy.Set
	demand    demand

	teamName                  string
	applications              []cloudflareapi.Application
	reusable                  []cloudflareapi.AccessPolicy
	groups, identityProviders []cloudflareapi.Named
	// zones are those that the ProviderAccounts see. After a zonesErr some may be missing.
	zones    []cloudflareapi.Zone
	zonesErr error
	// records has the DNS records of the zones that zonesToRead names, by zone ID. A zone that could not be listed is absent.
	records map[string][]cloudflareapi.Record

	// refused has the URIs that Cloudflare has recently refused, and failed the policies for which a call has just failed.
	refused, failed map[string]error
	// maxAdded is the most URIs that one step may add.
	maxAdded int
}

// step is one call. Exactly one of its last four fields is set.
type step struct {
	policy string
	// added are the URIs that are new to saveApplication.
	added []string

	saveApplication                 *cloudflareapi.Application
	savePolicy                      *cloudflareapi.AccessPolicy
	deleteApplication, deletePolicy string
}

// plan is what should change in an account. Only its first step is applied before the next plan is made.
type plan struct {
	steps []step
	// statuses has what is so now, for each policy that has hostnames in the account.
	statuses map[string]v1alpha1.CloudflareAccessStatus
	// leavesNothing says that the hub has nothing in the account.
	leavesNothing bool
}

// inventory is an account's applications and reusable policies, arranged for looking up.
type inventory struct {
	// ownApplications and ownPolicies are the hub's, by their marks with the hub's present ID.
	ownApplications map[mark][]cloudflareapi.Application
	ownPolicies     map[mark][]cloudflareapi.AccessPolicy
	// ownURIs are those of ownApplications.
	ownURIs sets.Set[string]
	// foreign has others' applications by each of their URIs, and foreignPaths by the hostname of each URI that has a path.
	foreign, foreignPaths map[string]cloudflareapi.Application
}

func (in *inputs) inventory() inventory {
	inv := inventory{
		ownApplications: map[mark][]cloudflareapi.Application{}, ownPolicies: map[mark][]cloudflareapi.AccessPolicy{}, ownURIs: sets.New[string](),
		foreign: map[string]cloudflareapi.Application{}, foreignPaths: map[string]cloudflareapi.Application{},
	}
	for _, app := range in.applications {
		if m, isOwn := in.ownMark(app.Name); isOwn {
			inv.ownApplications[m] = append(inv.ownApplications[m], app)
			inv.ownURIs.Insert(app.URIs...)
			continue
		}
		for _, uri := range app.URIs {
			if host, path, _ := strings.Cut(uri, "/"); path == "" || path == "*" {
				inv.foreign[host] = app
			} else {
				inv.foreign[uri], inv.foreignPaths[host] = app, app
			}
		}
	}
	for _, policy := range in.reusable {
		if m, isOwn := in.ownMark(policy.Name); isOwn {
			inv.ownPolicies[m] = append(inv.ownPolicies[m], policy)
		}
	}
	return inv
}

// ownMark returns the mark in a name as this hub would write it, if it is this hub's or that of a hub which it replaces.
func (in *inputs) ownMark(name string) (_ mark, isOwn bool) {
	m, found := parseMark(name)
	return mark{m.policy, m.role, in.hub.ID}, found && in.hub.Owns(m.hub)
}

// decide is the planner. It does no I/O.
func decide(in *inputs) plan {
	inv, hostnames := in.inventory(), in.demand.hostnamesByPolicy()
	names := sets.KeySet(hostnames)
	for m := range inv.ownApplications {
		names.Insert(m.policy)
	}
	for m := range inv.ownPolicies {
		names.Insert(m.policy)
	}
	p := plan{statuses: map[string]v1alpha1.CloudflareAccessStatus{}, leavesNothing: len(inv.ownApplications)+len(inv.ownPolicies) == 0}
	for _, name := range sets.List(names) {
		planner := newPolicyPlanner(in, inv, name)
		planner.plan(hostnames[name])
		if in.failed[name] == nil {
			p.steps = append(p.steps, planner.steps...)
		}
		if status := planner.status(); len(status.Applications)+len(status.Problems) > 0 || len(hostnames[name]) > 0 {
			p.statuses[name] = status
		}
	}
	return p
}

// zonesToRead returns the IDs of the zones whose records a plan depends on: those with a wildcard that
// has opted in, and those with a hostname that has an application although the claims say nothing of it.
func (in *inputs) zonesToRead() []string {
	ids := sets.New[string]()
	add := func(name string) {
		if zone, found := cloudflareapi.ZoneOf(name, in.zones); found {
			ids.Insert(zone.ID)
		}
	}
	for m, apps := range in.inventory().ownApplications {
		for _, app := range apps {
			for _, uri := range app.URIs {
				if name := hostOf(uri); in.demand.winner(name).Name != m.policy && !in.demand.hasLeft(name, m.policy) {
					add(name)
				}
			}
		}
	}
	for name := range in.demand.uses {
		if isOptedInWildcard(name, in.demand.winner(name)) {
			add(name)
		}
	}
	return sets.List(ids)
}

// recordsAround returns the records of a hostname's zone. known is false if they could not be listed.
func (in *inputs) recordsAround(name string) (records []cloudflareapi.Record, known bool) {
	zone, inAccount := cloudflareapi.ZoneOf(name, in.zones)
	records, known = in.records[zone.ID]
	return records, known || (!inAccount && in.zonesErr == nil)
}

// mayBeServed reports whether a hostname has, or may have, a record that leads to a tunnel.
func (in *inputs) mayBeServed(name string) bool {
	records, known := in.recordsAround(name)
	return !known || slices.ContainsFunc(records, func(r cloudflareapi.Record) bool { return r.Name == name && r.TunnelID() != "" })
}

func hostOf(uri string) string {
	host, _, _ := strings.Cut(uri, "/")
	return host
}

// wildcardOver returns the wildcard that covers a hostname at Access, where a wildcard stands for one label.
func wildcardOver(name string) string {
	_, parent, _ := strings.Cut(name, ".")
	return "*." + parent
}
