package access

import (
	"cmp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/warren-operator/warren/pkg/apis/warren/v1alpha1"
	cloudflareapi "github.com/warren-operator/warren/pkg/internal/cloudflare/api"
	"github.com/warren-operator/warren/pkg/internal/failure"
	"github.com/warren-operator/warren/pkg/internal/hostname"
	"github.com/warren-operator/warren/pkg/internal/hub/accesspolicy"
)

// foreignApplication says that someone else's application is in the way.
var foreignApplication = &failure.Cause{Reason: "ForeignApplication"}

// admitHostnames returns the hostnames that are to be in the policy's own applications, and reports
// those that cannot be served. If the policy names an application, the ones that it covers are served by that.
func (p *policyPlanner) admitHostnames(hostnames []string) (wanted []string) {
	if p.isDeleted {
		return nil
	}
	if named := strings.TrimSpace(p.policy.Spec.Cloudflare.Application); named != "" {
		p.useNamedApplication(named, hostnames)
		return nil
	}
	for _, name := range hostnames {
		if err := p.checkHostname(name); err != nil {
			p.report(err, name)
			continue
		}
		if other, found := p.foreignPaths[name]; found {
			p.report(foreignApplication.Stalled("application %q, which Warren did not make, covers a path of the hostname, and connectors refuse "+
				"requests for that path; remove it at Cloudflare, and use spec.exemptPaths if it is a bypass", other.Name), name)
		}
		wanted = append(wanted, name)
	}
	return wanted
}

// checkHostname returns why Warren may not put an application of the policy in front of a hostname.
func (p *policyPlanner) checkHostname(name string) error {
	winner := p.in.demand.winner(name)
	other, isTaken := p.foreign[name]
	if !isTaken && winner.Pattern == "" && !p.ownURIs.Has(name) {
		// An exact hostname would override the wildcard, which only the hub's administrator may decide.
		other, isTaken = p.foreign[wildcardOver(name)]
	}
	_, inZone := cloudflareapi.ZoneOf(name, p.in.zones)
	switch {
	case winner.Name == "":
		return accesspolicy.NotEnforceable.Stalled("the annotation counts only where Warren keeps the hostname's DNS record; list the hostname in the policy's spec.hostnames")
	case winner.Name != p.name:
		return accesspolicy.Conflict.Stalled("another tunnel has the hostname under AccessPolicy %s; name the same policy in each", winner.Name)
	case !inZone && p.in.zonesErr == nil:
		return accesspolicy.NotEnforceable.Stalled("the hostname is in no zone of the account that the credential can see")
	case !inZone && !p.ownURIs.Has(name):
		return p.in.zonesErr
	case isTaken:
		return foreignApplication.Stalled("the hostname has the application %q, which Warren did not make; "+
			"remove it at Cloudflare, or name it in the policy's spec.cloudflare.application", other.Name)
	case isOptedInWildcard(name, winner):
		return p.checkWildcard(name)
	}
	return nil
}

func isOptedInWildcard(name string, inForce v1alpha1.PolicyInForce) bool {
	return hostname.IsWildcard(name) && inForce.Name != "" && inForce.Pattern == ""
}

// checkWildcard refuses a wildcard whose application would also stand in front of a public hostname, which may be anyone's.
func (p *policyPlanner) checkWildcard(wildcard string) error {
	records, known := p.in.recordsAround(wildcard)
	if !known && !p.ownURIs.Has(wildcard) {
		return failure.Waiting("ProviderUnavailable", "the zone's DNS records could not be listed")
	}
	for _, record := range records {
		_, hasOthers := p.foreign[record.Name]
		isPublic := record.Proxied && !hasOthers && p.in.demand.winner(record.Name).Name == ""
		if isPublic && record.Name != wildcard && wildcardOver(record.Name) == wildcard {
			return accesspolicy.NotEnforceable.Stalled("a sign-in on the wildcard would also stand in front of %s, which is public; "+
				"publish exact hostnames, or list the wildcard in the policy's spec.hostnames", record.Name)
		}
	}
	return nil
}

// useNamedApplication serves the hostnames whose requests meet an application that someone else made.
func (p *policyPlanner) useNamedApplication(named string, hostnames []string) {
	matches := slices.DeleteFunc(slices.Clone(p.in.applications), func(app cloudflareapi.Application) bool {
		_, isOwn := p.in.ownMark(app.Name)
		return isOwn || !isCalled(named, app.ID, app.Name)
	})
	if len(matches) != 1 {
		p.report(failure.Stalled("ApplicationNotFound", "spec.cloudflare.application must mean one application that Warren did not make, and the account has %d of that name or ID", len(matches)))
		return
	}
	for _, name := range hostnames {
		meets, isExact := p.foreign[name]
		if !isExact && !p.ownURIs.Has(name) {
			meets = p.foreign[wildcardOver(name)]
		}
		switch winner := p.in.demand.winner(name).Name; {
		case meets.ID != matches[0].ID:
			p.report(failure.Stalled("HostnameNotCovered", "application %q does not cover the hostname; add it there at Cloudflare", matches[0].Name), name)
		case winner != p.name:
			p.report(p.checkHostname(name), name)
		default:
			p.served[name] = meets
		}
	}
}

// exemptURIs returns the destinations that bypass Access on a hostname.
func (p *policyPlanner) exemptURIs(name string) (uris []string) {
	for _, path := range p.rules.ExemptPaths {
		if _, isTaken := p.foreign[name+path.String()]; !isTaken {
			uris = append(uris, name+path.String())
		}
	}
	return uris
}

// staying returns the URIs that stay in the policy's applications although nothing asks for them: those of a deleted policy's
// hostnames, and those of a hostname that the claims say nothing of, while its DNS record still leads to a tunnel.
func (p *policyPlanner) staying(r role) sets.Set[string] {
	uris := sets.New[string]()
	for _, app := range p.ownApplications[p.mark(r)] {
		for _, uri := range app.URIs {
			name := hostOf(uri)
			stays := p.isDeleted
			if p.in.demand.winner(name).Name != p.name {
				stays = !p.in.demand.hasLeft(name, p.name) && p.in.mayBeServed(name)
			}
			if stays && ((r == roleSignIn && uri == name) || (r == roleExempt && slices.Contains(p.exemptURIs(name), uri))) {
				uris.Insert(uri)
			}
		}
	}
	return uris
}

func hasSettings(app, settings cloudflareapi.Application) bool {
	return app.Session == settings.Session && sets.New(app.PolicyIDs...).Equal(sets.New(settings.PolicyIDs...)) &&
		sets.New(app.IdentityProviders...).Equal(sets.New(settings.IdentityProviders...))
}

// planApplications spreads URIs over the policy's applications of one role. A URI never moves between
// them, as that would change its AUD. One that another of the hub's applications has waits until that has let it go.
func (p *policyPlanner) planApplications(r role, wanted sets.Set[string], settings cloudflareapi.Application) {
	var missing []string
	for _, uri := range sets.List(wanted.Difference(p.ownURIs)) {
		if err := p.in.refused[uri]; err != nil {
			p.report(err, hostOf(uri))
		} else {
			missing = append(missing, uri)
		}
	}
	size := cloudflareapi.MaxDestinations
	if limit := int(p.policy.Spec.Cloudflare.HostnamesPerApplication); limit > 0 {
		size = limit
	}
	// save plans an application with the URIs that it keeps, and as many of the missing ones as fit.
	save := func(app cloudflareapi.Application, kept []string) {
		added := missing[:max(0, min(len(missing), size-len(kept), p.in.maxAdded))]
		missing = missing[len(added):]
		switch name := p.mark(r).String(); {
		case len(kept)+len(added) == 0:
			p.steps = append(p.steps, step{policy: p.name, deleteApplication: app.ID})
		case len(added) > 0, len(kept) < len(app.URIs), app.Name != name, !hasSettings(app, settings):
			app.Name, app.URIs = name, slices.Concat(kept, added)
			app.PolicyIDs, app.Session, app.IdentityProviders = settings.PolicyIDs, settings.Session, settings.IdentityProviders
			p.steps = append(p.steps, step{policy: p.name, saveApplication: &app, added: added})
		}
	}

	placed := sets.New[string]()
	for _, app := range slices.SortedFunc(slices.Values(p.ownApplications[p.mark(r)]), func(a, b cloudflareapi.Application) int { return cmp.Compare(a.ID, b.ID) }) {
		kept := slices.DeleteFunc(slices.Clone(app.URIs), func(uri string) bool { return !wanted.Has(uri) || placed.Has(uri) })
		placed.Insert(kept...)
		save(app, kept)
	}
	for room := cloudflareapi.MaxApplications - len(p.in.applications); len(missing) > 0 && room > 0; room-- {
		save(cloudflareapi.Application{}, nil)
	}
	for _, uri := range missing {
		p.report(failure.Stalled("TooManyApplications", "the account has no room for another application, as it may have %d; "+
			"delete some, or protect a wildcard", cloudflareapi.MaxApplications), hostOf(uri))
	}
}
