package routing

import (
	"context"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/warren-operator/warren/pkg/apis/warren/v1alpha1"
	"github.com/warren-operator/warren/pkg/internal/failure"
	"github.com/warren-operator/warren/pkg/internal/hub/claim"
)

// This file has the reads and writes that a sync makes for the sake of AccessPolicies.

// policiesRecheck is how soon hostnames are tried again after the hub's AccessPolicies could not be confirmed.
const policiesRecheck = 10 * time.Second

// confirmPolicies refuses the routes of new hostnames unless the hub has no AccessPolicy that the inputs lack.
// What the tunnel serves already stays, and a sync that publishes nothing new asks the hub nothing.
func (s *syncer) confirmPolicies(ctx context.Context) error {
	if s.in.grants.Account == "" {
		return nil
	}
	published := sets.New[string]()
	for _, rule := range s.in.config.Ingress {
		published.Insert(rule.Hostname)
	}
	for _, held := range s.router.Claims.HeldBy(s.in.self, v1alpha1.ClaimHostname) {
		published.Insert(held.Name)
	}
	isNew := func(route desiredRoute) bool { return route.hasRule() && !published.Has(route.rule.Hostname) }
	if !slices.ContainsFunc(s.in.desired.routes, isNew) {
		return nil
	}
	err := s.router.Policies.Confirm(ctx, s.in.policies)
	if err == nil || failure.IsInterrupted(err) {
		return err
	}
	s.policiesErr = err
	for i := range s.in.desired.routes {
		if route := &s.in.desired.routes[i]; isNew(*route) {
			route.refuse(fmt.Errorf("%s is not published yet, as a policy may cover it: %w", route.rule.Hostname, err))
			s.in.desired.kept.add(route.binding.Namespace, route.rule.Hostname)
		}
	}
	return nil
}

// readPodsForSignIn finds out whether a locally configured tunnel's pods have its rules, if one of those is under a policy.
func (s *syncer) readPodsForSignIn(ctx context.Context) (err error) {
	if s.target.PodsOutdated != nil && claim.HasProtectedRule(s.tunnelClaim) {
		s.in.podsOutdated, err = s.target.PodsOutdated(ctx)
	}
	return err
}

// RecordPolicies notes in the claims which of a tunnel's hostnames have come under an AccessPolicy, and calls nothing at Cloudflare.
// It is for a suspended cluster, whose rules must stay as they are. The hostnames get their
// application all the same, so that the edge asks for a sign-in, and the tunnel is not elected for them.
func (r *Router) RecordPolicies(ctx context.Context, t Target) error {
	s, unlock, err := r.newSyncer(ctx, t, nil)
	if err != nil {
		return err
	}
	defer unlock()
	s.in.desired = desiredState{kept: keptHostnames{all: true}}
	s.readClaims()
	for _, change := range decideRecords(s.in).claims {
		if _, err := r.Claims.Edit(ctx, change.key, change.change); err != nil {
			return err
		}
	}
	return nil
}
