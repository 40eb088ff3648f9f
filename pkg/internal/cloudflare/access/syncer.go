package access

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/log"

	cloudflareapi "github.com/warren-operator/warren/pkg/internal/cloudflare/api"
	"github.com/warren-operator/warren/pkg/internal/failure"
	"github.com/warren-operator/warren/pkg/internal/hub/accesspolicy"
)

const (
	// maxSteps is more than it takes to replace all of an account's applications and policies.
	maxSteps = 8 * cloudflareapi.MaxApplications
	// maxProbes bounds the calls spent on finding out which destination Cloudflare refuses.
	maxProbes = 16
	// maxAgeToChange is how old a listing may be when something in it is replaced or deleted.
	maxAgeToChange = 10 * time.Second
)

// openedAccount is a ProviderAccount's client, or the reason why there is none.
type openedAccount struct {
	name string
	api  *cloudflareapi.Client
	err  error
}

// syncer reads a plan's inputs and applies its steps, for one account with one credential.
type syncer struct {
	in *inputs
	// api calls Access. accounts read zones and records, in the listings that the tunnels' reconciles share.
	api      *cloudflareapi.Client
	accounts []openedAccount
	now      time.Time
	// recordsSince is when the claims last changed. A record is deleted before its claim, so a listing from then on shows that.
	recordsSince time.Time
	probes       int
}

// converge plans, applies the plan's first step, and plans again. It returns the first plan that has no step.
// A step's failure is in the status of its policy, and holds up no other.
func (s *syncer) converge(ctx context.Context) (plan, error) {
	s.begin()
	relisted := false
	for range maxSteps {
		if err := s.read(ctx); err != nil {
			return plan{}, err
		}
		p := decide(s.in)
		switch {
		case len(p.steps) == 0:
			return p, nil
		case !relisted:
			s.api, relisted = s.api.Since(s.now.Add(-maxAgeToChange)), true
			continue
		}
		err := s.apply(ctx, p.steps[0])
		if failure.IsInterrupted(err) || ctx.Err() != nil {
			return plan{}, errors.Join(err, ctx.Err())
		}
		s.noteOutcome(p.steps[0], err)
	}
	return plan{}, errors.New("the Access applications changed at every step; something else may be writing them")
}

func (s *syncer) read(ctx context.Context) (err error) {
	in, access := s.in, s.api.Access(s.in.accountID)
	if in.teamName, err = access.TeamName(ctx); err != nil {
		return err
	}
	var knownApplications, knownPolicies []string
	var needsGroups, needsProviders bool
	for _, policy := range in.policies.All() {
		last := lastStatus(policy, in.accountID)
		for _, app := range last.Applications {
			knownApplications = append(knownApplications, app.ID)
		}
		if isUsed(policy, in.demand, in.accountID) {
			needsGroups, needsProviders = needsGroups || len(policy.Spec.Allow.Groups) > 0, needsProviders || len(policy.Spec.IdentityProviders) > 0
		}
	}
	if in.applications, err = access.Applications().List(ctx, knownApplications...); err != nil {
		return err
	}
	for _, app := range in.applications {
		if _, isOwn := in.ownMark(app.Name); isOwn {
			knownPolicies = append(knownPolicies, app.PolicyIDs...)
		}
	}
	slices.Sort(knownPolicies)
	if in.reusable, err = access.Policies().List(ctx, slices.Compact(knownPolicies)...); err != nil {
		return err
	}
	if needsGroups {
		if in.groups, err = access.Groups(ctx); err != nil {
			return err
		}
	}
	if needsProviders {
		if in.identityProviders, err = access.IdentityProviders(ctx); err != nil {
			return err
		}
	}
	return s.readZones(ctx)
}

// isUsed reports whether a policy has hostnames in an account, or had some when its status was written.
func isUsed(policy *accesspolicy.Policy, d demand, accountID string) bool {
	return d.policies.Has(policy.Name) || lastStatus(policy, accountID).ProviderAccount != ""
}

// readZones asks every ProviderAccount, since each token may see only its own zones. One that fails holds up no other's hostnames.
func (s *syncer) readZones(ctx context.Context) error {
	in, readers := s.in, map[string]*cloudflareapi.Client{}
	in.zones, in.zonesErr, in.records = nil, nil, map[string][]cloudflareapi.Record{}
	for _, opened := range s.accounts {
		var zones []cloudflareapi.Zone
		err := opened.err
		if err == nil {
			zones, err = opened.api.ZonesWith(ctx, sets.List(in.demand.zoneIDs[opened.name]))
		}
		if failure.IsInterrupted(err) {
			return err
		}
		in.zonesErr = cmp.Or(in.zonesErr, err)
		for _, zone := range cloudflareapi.ZonesIn(zones, in.accountID) {
			if readers[zone.ID] == nil {
				in.zones = append(in.zones, zone)
			}
			// A token may see a zone and not its records. One with which Warren writes records there sees both.
			if readers[zone.ID] == nil || in.demand.zoneIDs[opened.name].Has(zone.ID) {
				readers[zone.ID] = opened.api
			}
		}
	}
	for _, id := range in.zonesToRead() {
		if records, err := readers[id].Since(s.recordsSince).Records(ctx, id); err == nil {
			in.records[id] = records
		}
	}
	return nil
}

func (s *syncer) apply(ctx context.Context, next step) (err error) {
	var did string
	switch access := s.api.Access(s.in.accountID); {
	case next.savePolicy != nil:
		did, err = "Wrote an Access policy", access.Policies().Save(ctx, *next.savePolicy)
	case next.saveApplication != nil:
		did, err = "Wrote an Access application", access.Applications().Save(ctx, *next.saveApplication)
	case next.deleteApplication != "":
		did, err = "Deleted an Access application", access.Applications().Delete(ctx, next.deleteApplication)
	default:
		did, err = "Deleted an Access policy", access.Policies().Delete(ctx, next.deletePolicy)
	}
	if err == nil {
		log.FromContext(ctx).Info(did, "accessPolicy", next.policy)
	}
	return err
}

func (s *syncer) begin() {
	s.in.failed, s.in.maxAdded, s.probes = map[string]error{}, cloudflareapi.MaxDestinations, maxProbes
}

// noteOutcome has the next plan add half as many destinations after a refusal, until the one that Cloudflare refuses is found.
func (s *syncer) noteOutcome(tried step, err error) {
	switch {
	case err == nil:
	case len(tried.added) == 0 || !cloudflareapi.DestinationRefused(err):
		s.in.failed[tried.policy] = err
	case len(tried.added) > 1 && s.probes > 0:
		s.in.maxAdded, s.probes = len(tried.added)/2, s.probes-1
	default:
		s.in.maxAdded = cloudflareapi.MaxDestinations
		for _, uri := range tried.added {
			s.in.refused[uri] = err
		}
	}
}
