package tunnelroute

import (
	"cmp"
	"maps"
	"path"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/warren-operator/warren/pkg/apis/cloudflare/v1alpha1"
	"github.com/warren-operator/warren/pkg/apis/cloudflare/v1alpha2"
	"github.com/warren-operator/warren/pkg/internal/cloudflare"
	"github.com/warren-operator/warren/pkg/internal/reconcile"
)

// defaultCAFile is the key of originCaPool that all of a tunnel's rules trust.
const defaultCAFile = "tls.crt"

// inputs is everything that a tunnel's routes follow from.
type inputs struct {
	spec     v1alpha2.TunnelSpec
	zone     string
	detached []string
	// caFiles are the keys of the originCaPool Secret.
	caFiles []string
	// bindings are those that want routes on this tunnel.
	bindings []*v1alpha1.TunnelBinding
	services map[string]*corev1.Service

	// address is the tunnel's.
	address string
	marks   marks
	config  cloudflare.Config
	records []cloudflare.Record
}

// plan is how Cloudflare should change, in this order: a hostname resolves only while it has a rule.
type plan struct {
	remove []cloudflare.Record
	config cloudflare.Config
	write  []cloudflare.Record

	Result
}

// Result says what came of a tunnel's bindings.
type Result struct {
	// Routes has, for each binding's name, one Route per subject.
	Routes map[string][]Route
	// Detached are the detached hostnames that no binding has named since.
	Detached []string
}

// Route is what came of one subject. It has no Hostname if it was dropped.
type Route struct {
	Hostname, Target string
	Err              error
}

func (p plan) changesNothing(in inputs) bool {
	return len(p.remove) == 0 && len(p.write) == 0 && p.config.Equal(in.config)
}

// takesAway says whether a record or a hostname's rule would go.
func (p plan) takesAway(in inputs) bool {
	kept := make(map[match]bool, len(p.config.Ingress))
	for _, rule := range p.config.Ingress {
		kept[matchOf(rule)] = true
	}
	return len(p.remove) > 0 || slices.ContainsFunc(in.config.Ingress, func(rule cloudflare.Rule) bool { return !kept[matchOf(rule)] })
}

// fail gives an error to each route of a hostname that has none yet.
func (p plan) fail(hostname string, err error) {
	for _, routes := range p.Routes {
		for i := range routes {
			if routes[i].Hostname == hostname && routes[i].Err == nil {
				routes[i].Err = err
			}
		}
	}
}

// match is the requests that a rule takes.
type match struct{ hostname, path string }

func matchOf(rule cloudflare.Rule) match { return match{rule.Hostname, rule.Path} }

func decide(in inputs) (plan, error) {
	fallback, err := checkService(cmp.Or(strings.TrimSpace(in.spec.FallbackTarget), notFound))
	if err != nil {
		return plan{}, reconcile.Stalled("InvalidSpec", "the Tunnel's fallbackTarget %w", err)
	}
	var p plan
	// wantsRecord has every hostname that a binding names, and whether one wants DNS for it.
	rules, wantsRecord := p.collectRules(in)

	p.Detached = slices.DeleteFunc(slices.Clone(in.detached), func(hostname string) bool {
		_, named := wantsRecord[hostname]
		return named
	})
	for _, rule := range in.config.Ingress {
		if rule.Hostname != "" && slices.Contains(p.Detached, rule.Hostname) {
			rules, wantsRecord[rule.Hostname] = append(rules, rule), false
		}
	}
	slices.SortFunc(rules, specificFirst)
	p.config.Ingress = slices.Concat(rules, []cloudflare.Rule{{Service: fallback}})
	p.config.OriginRequest.NoTLSVerify = in.spec.NoTLSVerify
	if slices.Contains(in.caFiles, defaultCAFile) {
		p.config.OriginRequest.CAPool = path.Join(CertsDir, defaultCAFile)
	}
	p.decideRecords(in, wantsRecord)
	return p, nil
}

// collectRules translates every subject. Of two for the same requests, the older binding's wins.
func (p *plan) collectRules(in inputs) (rules []cloudflare.Rule, wantsRecord map[string]bool) {
	p.Routes, wantsRecord = map[string][]Route{}, map[string]bool{}
	taken := map[match]string{}
	for _, binding := range slices.SortedFunc(slices.Values(in.bindings), oldestFirst) {
		routes := make([]Route, len(binding.Subjects))
		for i, subject := range binding.Subjects {
			rule, err := ruleFor(subject, in)
			if holder, ok := taken[matchOf(rule)]; ok {
				rule, err = cloudflare.Rule{}, reconcile.Stalled("RouteTaken",
					"subject %s: TunnelBinding %s already routes %s with this path; change one of them", subject.Name, holder, rule.Hostname)
			}
			routes[i] = Route{Hostname: rule.Hostname, Target: rule.Service, Err: err}
			if rule.Hostname != "" {
				rules, taken[matchOf(rule)] = append(rules, rule), binding.Name
				wantsRecord[rule.Hostname] = wantsRecord[rule.Hostname] || !binding.TunnelRef.DisableDNSUpdates
			}
		}
		p.Routes[binding.Name] = routes
	}
	return rules, wantsRecord
}

func (p *plan) decideRecords(in inputs, wantsRecord map[string]bool) {
	existing := map[string]cloudflare.Record{}
	for _, record := range in.records {
		_, named := wantsRecord[record.Name]
		switch {
		case in.marks.own(record) && !named && !slices.Contains(p.Detached, record.Name):
			p.remove = append(p.remove, record)
		case in.marks.own(record) || (!in.marks.own(existing[record.Name]) && excludesCNAME(record, in.zone)):
			existing[record.Name] = record
		}
	}
	for _, hostname := range slices.Sorted(maps.Keys(wantsRecord)) {
		have, exists := existing[hostname]
		want := cloudflare.Record{
			ID: have.ID, Type: "CNAME", Name: hostname, Content: in.address,
			Proxied: true, TTL: cloudflare.AutomaticTTL, Comment: in.marks.current(),
		}
		switch {
		case !wantsRecord[hostname] || have == want:
		case exists && !in.marks.own(have):
			p.fail(hostname, reconcile.Stalled("HostnameTaken",
				"%s already has a DNS record (%s %s) that %s; remove it there, or use another hostname",
				hostname, have.Type, have.Content, describeOwner(have.Comment)))
		default:
			p.write = append(p.write, want)
		}
	}
}

func excludesCNAME(record cloudflare.Record, zone string) bool {
	return record.Type == "A" || record.Type == "AAAA" || record.Type == "CNAME" || (record.Type == "NS" && record.Name != zone)
}

func oldestFirst(a, b *v1alpha1.TunnelBinding) int {
	return cmp.Or(a.CreationTimestamp.Compare(b.CreationTimestamp.Time), cmp.Compare(a.Name, b.Name))
}

// specificFirst is a total order, since cloudflared takes the first rule that
// matches: exact names, then deeper wildcards, and within a name longer paths.
func specificFirst(a, b cloudflare.Rule) int {
	wildcard := func(rule cloudflare.Rule) int { return strings.Count(rule.Hostname, "*") }
	depth := func(rule cloudflare.Rule) int { return strings.Count(rule.Hostname, ".") }
	return cmp.Or(
		cmp.Compare(wildcard(a), wildcard(b)),
		cmp.Compare(depth(b), depth(a)),
		cmp.Compare(a.Hostname, b.Hostname),
		cmp.Compare(len(b.Path), len(a.Path)),
		cmp.Compare(a.Path, b.Path),
	)
}
