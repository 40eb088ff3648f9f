package routing

import (
	"errors"
	"fmt"
	"net/netip"
	"reflect"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"

	"github.com/warren-operator/warren/pkg/apis/cloudflare/v1alpha2"
	"github.com/warren-operator/warren/pkg/apis/warren/v1alpha1"
	cloudflareapi "github.com/warren-operator/warren/pkg/internal/cloudflare/api"
	"github.com/warren-operator/warren/pkg/internal/hostname"
)

const (
	// unavailable answers in place of a rule that lacks the protection asked of it.
	// Removing that rule would hand its requests to a broader one, which may have none.
	unavailable = "http_status:503"

	socksProxy = "socks-proxy"
	bastion    = "bastion"
)

// protection is the settings of a tunnel or a subject that keep requests out. It is
// read apart from the other settings, so that a mistake in those does not drop it.
//
// cloudflared takes access and ipRules only from a rule's own originRequest, and never from the top level.
type protection struct {
	// access, if set, always has its Required field set.
	access  *v1alpha2.OriginAccess
	ipRules []v1alpha2.IPRule

	// accessErr and ipRulesErr say why those cannot be given to cloudflared.
	accessErr, ipRulesErr error
	// unenforceable is set for protection that no rule could have.
	unenforceable error
}

var errBastionIgnoresIPRules = errors.New("cloudflared does not apply ipRules to a bastion; use the target socks-proxy, or remove them")

func protectionOf(typed *v1alpha2.OriginRequest) (p protection) {
	if typed == nil {
		return p
	}
	if typed.Access != nil {
		p.access, p.accessErr = accessOf(*typed.Access)
		if typed.Access.Required == nil && !p.requiresAccess() {
			p.access = nil // An empty block does not turn the tunnel's off.
		}
	}
	for _, rule := range typed.IPRules {
		prefix, err := netip.ParsePrefix(strings.TrimSpace(rule.Prefix))
		if err != nil {
			p.ipRulesErr = fmt.Errorf("originRequest.ipRules: %.60q is not like 10.0.0.0/8", rule.Prefix)
		}
		p.ipRules = append(p.ipRules, v1alpha2.IPRule{Prefix: prefix.String(), Ports: append([]int32(nil), rule.Ports...), Allow: rule.Allow})
	}
	if len(p.ipRules) > 0 && ptr.Deref(typed.BastionMode, false) {
		p.unenforceable = errBastionIgnoresIPRules
	}
	return p
}

func accessOf(typed v1alpha2.OriginAccess) (*v1alpha2.OriginAccess, error) {
	access := &v1alpha2.OriginAccess{
		TeamName: strings.TrimSpace(typed.TeamName), AudTag: []string{}, Environment: strings.TrimSpace(typed.Environment),
	}
	for _, tag := range typed.AudTag {
		if tag = strings.TrimSpace(tag); tag != "" {
			access.AudTag = append(access.AudTag, tag)
		}
	}
	// A block with nothing in it, as a chart's defaults give, asks for nothing.
	access.Required = new(ptr.Deref(typed.Required, access.TeamName != "" || len(access.AudTag) > 0))
	if *access.Required && (access.TeamName == "" || len(access.AudTag) == 0) {
		return access, errors.New("originRequest.access needs a teamName and an audTag")
	}
	return access, nil
}

// protectionOn returns the protection of a rule that is ready to be written.
func protectionOn(rule cloudflareapi.Rule) protection {
	return protection{access: rule.Origin.Access, ipRules: rule.Origin.IPRules}
}

func (p protection) err() error { return errors.Join(p.accessErr, p.ipRulesErr, p.unenforceable) }

func (p protection) requiresAccess() bool {
	return p.access != nil && ptr.Deref(p.access.Required, false)
}

func (p protection) isRequested() bool {
	return p.requiresAccess() || len(p.ipRules) > 0 || p.unenforceable != nil
}

// isEnforcedBy says whether a rule lets nothing through that the protection would keep out.
// Where a setting has a mistake, any earlier value of that setting on the rule will do.
func (p protection) isEnforcedBy(rule cloudflareapi.Rule) bool {
	if !reachesOrigin(rule) {
		return true
	}
	hasAccess := rule.Origin.ChecksAccess() && (p.accessErr != nil || reflect.DeepEqual(rule.Origin.Access, p.access))
	hasIPRules := len(rule.Origin.IPRules) > 0 && (p.ipRulesErr != nil || reflect.DeepEqual(rule.Origin.IPRules, p.ipRules))
	switch {
	case p.unenforceable != nil, p.requiresAccess() && !hasAccess:
		return false
	case len(p.ipRules) > 0 && rule.Service == socksProxy:
		return hasIPRules
	}
	return len(p.ipRules) == 0 || !isBastion(rule)
}

// addTo gives a rule the tunnel's protection where it has none of its own. It
// returns an error if the rule would be left without protection that was asked for.
func (p protection) addTo(rule cloudflareapi.Rule) (cloudflareapi.Rule, error) {
	origin, err := rule.Origin.Edit(), p.unenforceable
	if origin.Access == nil && p.requiresAccess() {
		origin.Access, err = p.access, errors.Join(err, p.accessErr)
	}
	switch {
	case len(origin.IPRules) > 0:
	case p.ipRulesErr == nil:
		origin.IPRules = p.ipRules
	case rule.Service == socksProxy, isBastion(rule):
		err = errors.Join(err, p.ipRulesErr)
	}
	if len(origin.IPRules) > 0 && isBastion(rule) {
		err = errors.Join(err, errBastionIgnoresIPRules)
	}
	return withOrigin(rule, origin), err
}

// weakenedBy returns an error if a subject's own settings would let in more than the tunnel's do.
// Another application of the same Access team is no weaker: the tunnel's owner decides who may enter it.
func (p protection) weakenedBy(own cloudflareapi.Origin) error {
	switch {
	case p.requiresAccess() && own.Access != nil && (!own.ChecksAccess() || own.Access.TeamName != p.access.TeamName):
		return errors.New("turn off the tunnel's access, or name another team in it")
	case len(p.ipRules) > 0 && len(own.IPRules) > 0 && !reflect.DeepEqual(own.IPRules, p.ipRules):
		return errors.New("replace the tunnel's ipRules")
	}
	return nil
}

// withOrigin returns a rule with other settings. If they are the same, the rule keeps the fields that Warren does not know.
func withOrigin(rule cloudflareapi.Rule, origin cloudflareapi.Origin) cloudflareapi.Rule {
	if origin.Equal(rule.Origin) {
		return rule
	}
	return cloudflareapi.Rule{Hostname: rule.Hostname, Path: rule.Path, Service: rule.Service, Origin: origin}
}

// closedRule returns a rule that answers the same requests with 503.
func closedRule(rule cloudflareapi.Rule) cloudflareapi.Rule {
	return cloudflareapi.Rule{Hostname: rule.Hostname, Path: rule.Path, Service: unavailable}
}

func reachesOrigin(rule cloudflareapi.Rule) bool {
	scheme, _, _ := strings.Cut(rule.Service, ":")
	return !slices.Contains([]string{"http_status", "hello_world", "hello-world"}, scheme)
}

func isBastion(rule cloudflareapi.Rule) bool {
	return rule.Service == bastion || (rule.Service != socksProxy && ptr.Deref(rule.Origin.BastionMode, false))
}

// A rule may be kept although no subject asks for it: after a mistake, during a move, or under a
// reconcile policy. The functions below make sure that such a rule still gets any protection that is asked for.

// withTunnelProtection returns a kept rule with the protection that the tunnel asks for now.
func (r *rulePlanner) withTunnelProtection(rule cloudflareapi.Rule) cloudflareapi.Rule {
	if !reachesOrigin(rule) {
		return rule
	}
	origin, asked, former := rule.Origin.Edit(), r.desired.protection, r.in.config.Origin
	if origin.Access != nil && origin.Access.Required == nil {
		own := protectionOf(&v1alpha2.OriginRequest{Access: origin.Access})
		if origin.Access = own.access; own.accessErr != nil {
			return closedRule(rule)
		}
	}
	// Settings that the rule inherited follow the tunnel's, and so do those that a tenant may not replace.
	entry := r.claimed[matchOf(rule)]
	inheritsAccess := entry.InheritsAccess || reflect.DeepEqual(origin.Access, former.Access)
	inheritsIPRules := entry.InheritsIPRules || reflect.DeepEqual(origin.IPRules, former.IPRules)
	weakened := r.desired.tenancy.isTenant(entry.Namespace) && asked.weakenedBy(origin) != nil
	if asked.requiresAccess() && asked.accessErr == nil && (weakened || inheritsAccess) {
		origin.Access = nil
	}
	if len(asked.ipRules) > 0 && asked.ipRulesErr == nil && (weakened || inheritsIPRules) {
		origin.IPRules = nil
	}
	protected, err := asked.addTo(withOrigin(rule, origin))
	if err != nil {
		return closedRule(rule)
	}
	return withOrigin(rule, protected.Origin)
}

// closeUnprotected makes rules answer 503 where a subject asks for protection, and its requests
// would otherwise reach an origin without it: by the subject's last good rule, or by a broader rule.
func (r *rulePlanner) closeUnprotected(own ruleSet, wanted sets.Set[match], others []cloudflareapi.Rule, claimed map[match]v1alpha1.ClaimedRule) {
	var unserved []protectedSubject
	for _, subject := range r.desired.protectedSubjects {
		// Even a subject that is served may have left a rule behind, on a hostname that another's mistake keeps as it is.
		r.closeLastGoodRule(subject, own, wanted)
		if !wanted.Has(matchOf(subject.requests)) {
			unserved = append(unserved, subject)
		}
	}
	if len(unserved) == 0 {
		return
	}
	all := slices.Clone(others)
	for _, rule := range own {
		all = append(all, *rule)
	}
	room := r.capacityLeft(all)
	for _, subject := range unserved {
		m, rule := matchOf(subject.requests), closedRule(subject.requests)
		_, hasOwn := own[m]
		_, exists := r.current[m]
		exposed := func(broader cloudflareapi.Rule) bool {
			return (matchesAnyHost(broader) || hostname.Covers(broader.Hostname, m.hostname)) && !subject.isEnforcedBy(broader)
		}
		mayAdd := subject.mayClose && !hasOwn && (!exists || r.managesRule(m))
		if mayAdd && slices.ContainsFunc(all, exposed) && room.reserve(1, rule.Size()) == nil {
			own[m], claimed[m] = &rule, v1alpha1.ClaimedRule{Hostname: m.hostname, PathDigest: m.pathDigest, Namespace: subject.namespace, OnBehalfOf: subject.onBehalfOf}
		}
	}
}

// closeLastGoodRule closes a subject's kept rule if it lacks the protection. Any rule that no
// subject names counts as this subject's, because the subject's hostname or path may have been edited.
func (r *rulePlanner) closeLastGoodRule(subject protectedSubject, own ruleSet, wanted sets.Set[match]) {
	for _, name := range subject.formerHostnames {
		for _, entry := range r.claimedByHostname[name] {
			m := match{entry.Hostname, entry.PathDigest}
			rule, kept := own[m]
			isSubjects := (m == matchOf(subject.requests) || !r.desired.namedRequests.Has(m)) && (entry.Namespace == "" || entry.Namespace == subject.namespace)
			if kept && !wanted.Has(m) && isSubjects && !subject.isEnforcedBy(*rule) {
				own[m] = new(closedRule(*rule))
			}
		}
	}
}
