package access

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/warren-operator/warren/pkg/apis/warren/v1alpha1"
	cloudflareapi "github.com/warren-operator/warren/pkg/internal/cloudflare/api"
	"github.com/warren-operator/warren/pkg/internal/failure"
	"github.com/warren-operator/warren/pkg/internal/hub/accesspolicy"
)

// policyPlanner decides what one AccessPolicy has in an account. This file is about who
// may enter, and about the status; plan_applications.go is about which hostname goes where.
type policyPlanner struct {
	inventory

	in   *inputs
	name string
	// policy is an empty one if isDeleted is set. Its applications then stay for as long as their hostnames do, and admit nobody.
	policy    *accesspolicy.Policy
	isDeleted bool
	rules     accesspolicy.Rules

	steps []step
	// served has the application of each hostname that tunnels may serve.
	served map[string]cloudflareapi.Application
	// problems has the hostnames of each problem, by its message.
	problems map[string]v1alpha1.AccessProblem
}

func newPolicyPlanner(in *inputs, inv inventory, name string) *policyPlanner {
	p := &policyPlanner{
		inventory: inv, in: in, name: name, policy: in.policies.Get(name),
		served: map[string]cloudflareapi.Application{}, problems: map[string]v1alpha1.AccessProblem{},
	}
	if p.isDeleted = p.policy == nil; p.isDeleted {
		p.policy = &accesspolicy.Policy{AccessPolicy: &v1alpha1.AccessPolicy{}}
	}
	p.rules = p.policy.Rules()
	return p
}

func (p *policyPlanner) mark(r role) mark { return mark{p.name, r, p.in.hub.ID} }

// report notes a problem of some hostnames or, with none, of the policy as a whole.
func (p *policyPlanner) report(err error, hostnames ...string) {
	problem, known := p.problems[err.Error()]
	if !known {
		problem = accesspolicy.ProblemOf(err)
	}
	problem.Hostnames = append(problem.Hostnames, hostnames...)
	p.problems[err.Error()] = problem
}

// plan orders the steps so that an application exists only with the policies that it is to have, and a policy goes only after its last use.
func (p *policyPlanner) plan(hostnames []string) {
	if err := p.in.failed[p.name]; err != nil {
		p.report(err)
	}
	wanted := p.admitHostnames(hostnames)
	signInURIs, exemptURIs := p.staying(roleSignIn).Insert(wanted...), p.staying(roleExempt)
	for _, name := range slices.Concat(wanted, slices.Collect(maps.Keys(p.served))) {
		exemptURIs.Insert(p.exemptURIs(name)...)
	}

	signIn, exempt := cloudflareapi.Application{Session: p.rules.Session}, cloudflareapi.Application{Session: p.rules.Session}
	if len(signInURIs) > 0 {
		var admitsPeople bool
		if signIn.IdentityProviders, admitsPeople = p.identityProviders(); admitsPeople {
			signIn.PolicyIDs = p.planReusable(rolePeople, cloudflareapi.Allow, p.people())
		}
		signIn.PolicyIDs = append(signIn.PolicyIDs, p.planReusable(roleMachines, cloudflareapi.NonIdentity, p.machines())...)
	}
	if len(exemptURIs) > 0 {
		exempt.PolicyIDs = p.planReusable(roleExempt, cloudflareapi.Bypass, []cloudflareapi.Selector{{Kind: cloudflareapi.SelectEveryone}})
	}
	policiesAreCurrent := len(p.steps) == 0
	p.noteServed(signInURIs, signIn, policiesAreCurrent)
	if !policiesAreCurrent {
		return
	}
	p.planApplications(roleSignIn, signInURIs, signIn)
	p.planApplications(roleExempt, exemptURIs, exempt)
	if len(p.steps) == 0 {
		p.planUnusedPolicies(slices.Concat(signIn.PolicyIDs, exempt.PolicyIDs))
	}
}

// planReusable plans one reusable policy, and returns its ID if it exists. Cloudflare takes no policy that includes nobody.
func (p *policyPlanner) planReusable(r role, decision cloudflareapi.Decision, include []cloudflareapi.Selector) (ids []string) {
	if len(include) == 0 {
		return nil
	}
	var policy cloudflareapi.AccessPolicy
	if existing := p.ownPolicies[p.mark(r)]; len(existing) > 0 {
		// Two writers that have each made one must agree on which stays.
		policy = slices.MinFunc(existing, func(a, b cloudflareapi.AccessPolicy) int { return cmp.Compare(a.ID, b.ID) })
		ids = []string{policy.ID}
	}
	if name := p.mark(r).String(); policy.Name != name || policy.Decision != decision || !sets.New(policy.Include...).Equal(sets.New(include...)) {
		policy.Name, policy.Decision, policy.Include = name, decision, include
		p.steps = append(p.steps, step{policy: p.name, savePolicy: &policy})
	}
	return ids
}

// planUnusedPolicies deletes the reusable policies that are neither wanted nor attached to an application.
func (p *policyPlanner) planUnusedPolicies(wanted []string) {
	attached := sets.New(wanted...)
	for _, app := range p.in.applications {
		attached.Insert(app.PolicyIDs...)
	}
	for _, r := range []role{rolePeople, roleMachines, roleExempt} {
		for _, policy := range p.ownPolicies[p.mark(r)] {
			if !attached.Has(policy.ID) {
				p.steps = append(p.steps, step{policy: p.name, deletePolicy: policy.ID})
			}
		}
	}
}

func selectors(kind cloudflareapi.SelectorKind, values []string) (all []cloudflareapi.Selector) {
	for _, value := range values {
		all = append(all, cloudflareapi.Selector{Kind: kind, Value: value})
	}
	return all
}

func (p *policyPlanner) people() []cloudflareapi.Selector {
	if p.rules.Everyone {
		return []cloudflareapi.Selector{{Kind: cloudflareapi.SelectEveryone}}
	}
	return slices.Concat(
		selectors(cloudflareapi.SelectEmail, p.rules.Emails), selectors(cloudflareapi.SelectEmailDomain, p.rules.EmailDomains),
		selectors(cloudflareapi.SelectGroup, p.resolve("Access group", p.rules.Groups, p.in.groups)),
	)
}

// machines returns those who enter without signing in: address ranges, and the service tokens that are in this account.
func (p *policyPlanner) machines() []cloudflareapi.Selector {
	var ranges, tokens []string
	for _, prefix := range p.rules.IPRanges {
		ranges = append(ranges, prefix.String())
	}
	for _, token := range p.policy.Spec.Allow.ServiceTokens {
		if id := strings.TrimSpace(token.ID); id != "" && (token.ProviderAccount == "" || p.in.demand.accounts.Has(token.ProviderAccount)) {
			tokens = append(tokens, id)
		}
		for _, issued := range p.policy.Status.ServiceTokens {
			if token.Secret != nil && issued.Name == token.Name && issued.AccountID == p.in.accountID && issued.ID != "" {
				tokens = append(tokens, issued.ID)
			}
		}
	}
	return slices.Concat(selectors(cloudflareapi.SelectIP, ranges), selectors(cloudflareapi.SelectServiceToken, tokens))
}

// identityProviders returns the IDs of the allowed login methods. To Cloudflare none means all, so if none can be found, nobody may sign in.
func (p *policyPlanner) identityProviders() (ids []string, admitsPeople bool) {
	ids = p.resolve("identity provider", p.policy.Spec.IdentityProviders, p.in.identityProviders)
	return ids, len(ids) > 0 || len(p.policy.Spec.IdentityProviders) == 0
}

// resolve returns the IDs for some names or IDs, and reports those that do not mean exactly one thing.
func (p *policyPlanner) resolve(noun string, typed []string, known []cloudflareapi.Named) (ids []string) {
	for _, entry := range typed {
		entry = strings.TrimSpace(entry)
		matches := slices.DeleteFunc(slices.Clone(known), func(n cloudflareapi.Named) bool { return !isCalled(entry, n.ID, n.Name) })
		if len(matches) != 1 {
			p.report(failure.Stalled("InvalidSpec", "%s %.80q admits nobody, as the account has %d of that name or ID", noun, entry, len(matches)))
		} else if !slices.Contains(ids, matches[0].ID) {
			ids = append(ids, matches[0].ID)
		}
	}
	return ids
}

func isCalled(typed, id, name string) bool {
	return typed != "" && (strings.EqualFold(typed, id) || strings.EqualFold(typed, strings.TrimSpace(name)))
}

// lastStatus returns what a policy's status says of an account.
func lastStatus(policy *accesspolicy.Policy, accountID string) v1alpha1.CloudflareAccessStatus {
	for _, account := range policy.Status.Cloudflare {
		if account.AccountID == accountID {
			return account
		}
	}
	return v1alpha1.CloudflareAccessStatus{AccountID: accountID}
}

// noteServed lets tunnels serve the hostnames that are in the policy's own applications. While a change to
// who may enter is outstanding, only those that they serve already count: a failing call takes nothing down, and opens nothing new.
func (p *policyPlanner) noteServed(wanted sets.Set[string], settings cloudflareapi.Application, policiesAreCurrent bool) {
	before := map[string]string{}
	for _, app := range lastStatus(p.policy, p.in.accountID).Applications {
		for _, name := range app.Hostnames {
			before[name] = app.AUD
		}
	}
	for _, app := range p.ownApplications[p.mark(roleSignIn)] {
		isCurrent := policiesAreCurrent && hasSettings(app, settings)
		for _, name := range app.URIs {
			if wanted.Has(name) && app.AUD != "" && (isCurrent || before[name] == app.AUD) {
				p.served[name] = app
			}
		}
	}
}

func (p *policyPlanner) status() v1alpha1.CloudflareAccessStatus {
	status := v1alpha1.CloudflareAccessStatus{AccountID: p.in.accountID, TeamName: p.in.teamName}
	byID := map[string]v1alpha1.AccessApplication{}
	for _, name := range slices.Sorted(maps.Keys(p.served)) {
		app := p.served[name]
		byID[app.ID] = v1alpha1.AccessApplication{ID: app.ID, AUD: app.AUD, Hostnames: append(byID[app.ID].Hostnames, name)}
	}
	for _, id := range slices.Sorted(maps.Keys(byID)) {
		status.Applications = append(status.Applications, byID[id])
	}
	for _, message := range slices.Sorted(maps.Keys(p.problems)) {
		problem := p.problems[message]
		slices.Sort(problem.Hostnames)
		problem.Hostnames = slices.Compact(problem.Hostnames)
		status.Problems = append(status.Problems, problem)
	}
	return status
}
