// Package signin decides what a proxy serves of the Ingresses and routes that ask for an AccessPolicy.
// Packages translate and ingress call it. It has no client.
//
// Visitors sign in at the provider's edge, for a whole hostname, so a hostname's TunnelBinding or
// AgentEndpoint gets the annotation. The proxy and the provider learn of a change in no fixed order.
// The proxy therefore serves such a route only through the tunnel, and only on the hostnames
// whose TunnelBinding or AgentEndpoint reports that the policy is in force.
package signin

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/warren-operator/warren/pkg/apis/warren/v1alpha1"
	"github.com/warren-operator/warren/pkg/internal/gateway/proxy/snapshot"
	"github.com/warren-operator/warren/pkg/internal/hostname"
	"github.com/warren-operator/warren/pkg/internal/names"
)

// The reasons that conditions and events give.
const (
	ReasonInForce      = "AccessPolicyInForce"
	ReasonPending      = "AccessPolicyPending"
	ReasonConflict     = "AccessPolicyConflict"
	ReasonNotPublished = "AccessPolicyNotPublished"
)

// Annotation returns the value of an object's annotation, which may be v1alpha1.NoAccessPolicy, or "" if it has none.
// An empty value gives a pair of quotes, which names no policy and so serves nothing.
func Annotation(annotations map[string]string) string {
	value, found := annotations[v1alpha1.AccessPolicyAnnotation]
	if !found {
		return ""
	}
	return cmp.Or(names.Fit(strings.ToLower(strings.TrimSpace(value)), validation.DNS1123SubdomainMaxLength), `""`)
}

// Asked returns the policy that an object's annotations ask for, or "".
func Asked(annotations map[string]string) string { return policyIn(Annotation(annotations)) }

func policyIn(annotation string) string {
	if annotation == v1alpha1.NoAccessPolicy {
		return ""
	}
	return annotation
}

// Publication is what a hostname's TunnelBinding or AgentEndpoint says of sign-in.
type Publication struct {
	// Asked is the policy in its annotation, and InForce the one in its status. The latter may protect the hostname unasked.
	Asked, InForce string
}

func (p Publication) enforces(policy string) bool { return p.Asked == policy && p.InForce == policy }

// Publications has all of one proxy's, by hostname.
type Publications map[string]Publication

// Choose returns the annotation for a hostname's publication, from those of the objects that have the hostname, oldest first.
// The policy that the hostname has stays for as long as any of them asks for it. It is taken back only if none asks for a policy.
func (p Publications) Choose(host string, annotations ...string) string {
	if current := p[host].Asked; current != "" && slices.Contains(annotations, current) {
		return current
	}
	if i := slices.IndexFunc(annotations, func(value string) bool { return policyIn(value) != "" }); i >= 0 {
		return annotations[i]
	}
	return cmp.Or(annotations...)
}

// Request is one route's request for sign-in.
type Request struct {
	Policy string
	// Hostnames are those that the route is attached with. The empty one stands for all.
	Hostnames []string
	// OfGateway is set if the route's Gateway asks for the policy, which all of its hostnames then get.
	OfGateway bool
}

// Guard returns copies of a route's rules that the proxy serves only behind the policy.
func (p Publications) Guard(rules []snapshot.Rule, req Request) []snapshot.Rule {
	signIn, guarded := &snapshot.SignIn{Hostnames: p.enforcedOn(req)}, slices.Clone(rules)
	for i := range guarded {
		var protection snapshot.Protection
		if earlier := guarded[i].Protection; earlier != nil {
			protection = *earlier
		}
		protection.SignIn = signIn
		guarded[i].Protection = &protection
	}
	return guarded
}

// enforcedOn returns snapshot.SignIn.Hostnames. A route with a wildcard also matches the requests for
// hostnames below it. Those are published by themselves, and may lose the policy without asking this route.
func (p Publications) enforcedOn(req Request) map[string]bool {
	enforced := map[string]bool{}
	for _, pattern := range req.Hostnames {
		matchesOthers := hostname.IsWildcard(pattern) || (pattern == "" && req.OfGateway)
		if !matchesOthers {
			continue
		}
		for host, published := range p {
			if pattern == "" || hostname.Covers(pattern, host) {
				enforced[host] = req.OfGateway && published.enforces(req.Policy)
			}
		}
	}
	for _, host := range req.Hostnames {
		if host != "" {
			enforced[host] = p[host].enforces(req.Policy)
		}
	}
	return enforced
}

// Problem is why a route is closed on a hostname.
type Problem struct{ Reason, Message string }

// Check returns nil if the policy is in force on a hostname that a route names.
func (p Publications) Check(host, policy string) *Problem {
	published := p[host]
	switch other := cmp.Or(published.InForce, published.Asked); {
	case host == "":
		return &Problem{ReasonNotPublished, fmt.Sprintf("nothing is served without a hostname, since AccessPolicy %s protects only what a tunnel publishes", policy)}
	case published.enforces(policy):
		return nil
	case other != "" && other != policy:
		return &Problem{ReasonConflict, fmt.Sprintf("%s answers 503: it is under AccessPolicy %s, and cannot have %s too; name the same, or use another hostname", host, other, policy)}
	}
	return &Problem{ReasonPending, fmt.Sprintf("%s answers 503 until AccessPolicy %s is in force there", host, policy)}
}

// Describe says which policies are in force on some hostnames, or returns "" if none is.
func (p Publications) Describe(hostnames []string) string {
	byPolicy := map[string][]string{}
	for _, host := range hostnames {
		if policy := p[host].InForce; policy != "" {
			byPolicy[policy] = append(byPolicy[policy], host)
		}
	}
	var sentences []string
	for _, policy := range slices.Sorted(maps.Keys(byPolicy)) {
		slices.Sort(byPolicy[policy])
		sentences = append(sentences, fmt.Sprintf("AccessPolicy %s protects %s", policy, strings.Join(slices.Compact(byPolicy[policy]), ", ")))
	}
	return strings.Join(sentences, "; ")
}
