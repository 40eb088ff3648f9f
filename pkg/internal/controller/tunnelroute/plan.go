package tunnelroute

import (
	"cmp"
	"maps"
	"path"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/warren-operator/warren/pkg/apis/cloudflare/v1alpha1"
	"github.com/warren-operator/warren/pkg/apis/cloudflare/v1alpha2"
	"github.com/warren-operator/warren/pkg/internal/cloudflare"
	"github.com/warren-operator/warren/pkg/internal/reconcile"
)

// defaultCAFile is the key of originCaPool that all of a tunnel's rules trust.
const defaultCAFile = "tls.crt"

// inputs is everything that a tunnel's routes follow from.
type inputs struct {
	tunnel *v1alpha2.Tunnel
	zone   string
	// caFiles are the keys of the originCaPool Secret.
	caFiles []string
	// bindings are all those of the namespace that want routes, on any Tunnel.
	bindings []*v1alpha1.TunnelBinding
	services map[string]*corev1.Service

	// address is the tunnel's.
	address string
	// marksOf returns the marks of a Tunnel of the namespace.
	marksOf func(tunnel string) marks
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
	// Routes has those of each binding, by its name.
	Routes map[string][]Route
	// Unwritten says that a DNS record could not be written.
	Unwritten bool
	// Detached are the detached hostnames that no binding has named since.
	Detached []string
	// TunnelErr is a fault of the Tunnel's own, which the rules were made in spite of.
	TunnelErr error
}

// Route is what came of a subject. It has no Hostname if nothing is served for it.
type Route struct {
	Hostname, Target string
	Err              error
}

func (p plan) changesNothing(in inputs) bool {
	return len(p.remove) == 0 && len(p.write) == 0 && p.config.Equal(in.config)
}

// altersRecords says whether a record that exists would be changed or deleted.
func (p plan) altersRecords() bool {
	return len(p.remove) > 0 || slices.ContainsFunc(p.write, func(r cloudflare.Record) bool { return r.ID != "" })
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

// wishes is what a tunnel's bindings ask for.
type wishes struct {
	rules []cloudflare.Rule
	// taken has the binding of each rule.
	taken map[match]string
	// named has each hostname with a rule, and whether it is to have a record.
	named map[string]bool
	// frozen hostnames keep the rules and the record that they have.
	frozen sets.Set[string]
	// inherited has, for the hostnames of a binding that is moving here, its last Tunnel.
	inherited map[string]string
}

func decide(in inputs) plan {
	p := plan{Result: Result{Routes: map[string][]Route{}}}
	w := wishes{taken: map[match]string{}, named: map[string]bool{}, frozen: sets.New[string](), inherited: map[string]string{}}
	for _, binding := range slices.SortedFunc(slices.Values(in.bindings), oldestFirst) {
		if IsFor(binding, in.tunnel.Name) {
			p.Routes[binding.Name] = w.add(binding, in)
		} else if binding.Status.Tunnel == in.tunnel.Name {
			// It is moving away, and is served here until it has arrived.
			w.frozen.Insert(served(binding)...)
		}
	}
	p.Detached = slices.DeleteFunc(slices.Clone(in.tunnel.Status.DetachedHostnames), func(hostname string) bool {
		_, named := w.named[hostname]
		return named
	})
	w.frozen.Insert(p.Detached...)

	p.decideConfig(in, w)
	p.decideRecords(in, w)
	return p
}

// add translates a binding's subjects. Of two for the same requests, the first wins.
func (w *wishes) add(binding *v1alpha1.TunnelBinding, in inputs) (routes []Route) {
	for _, subject := range binding.Subjects {
		rule, err := ruleFor(subject, in)
		switch holder, taken := w.taken[matchOf(rule)]; {
		case rule.Hostname == "":
			routes = append(append(routes, Route{Err: err}), w.freeze(binding, subject, in.zone)...)
		case taken:
			routes = append(routes, Route{Err: reconcile.Stalled("RouteTaken",
				"subject %s: TunnelBinding %s already routes %s with this path; change one of them", subject.Name, holder, rule.Hostname)})
		default:
			routes = append(routes, Route{Hostname: rule.Hostname, Target: rule.Service, Err: err})
			w.rules, w.taken[matchOf(rule)] = append(w.rules, rule), binding.Name
			w.named[rule.Hostname] = w.named[rule.Hostname] || !binding.TunnelRef.DisableDNSUpdates
			if from := binding.Status.Tunnel; from != "" && from != in.tunnel.Name && !in.stillServes(from, rule.Hostname) {
				w.inherited[rule.Hostname] = from
			}
		}
	}
	return routes
}

// freeze keeps a typing mistake from taking a working hostname down. If the
// mistake is in the hostname, there is no telling which of the binding's it was.
func (w *wishes) freeze(binding *v1alpha1.TunnelBinding, subject v1alpha1.Subject, zone string) (kept []Route) {
	hostname, err := subjectHostname(subject, zone)
	for _, was := range binding.Status.Services {
		if err != nil || was.Hostname == hostname {
			w.frozen.Insert(was.Hostname)
			kept = append(kept, Route{Hostname: was.Hostname, Target: was.Target})
		}
	}
	return kept
}

// stillServes says whether another Tunnel has a binding that serves a hostname.
func (in inputs) stillServes(tunnel, hostname string) bool {
	return slices.ContainsFunc(in.bindings, func(b *v1alpha1.TunnelBinding) bool {
		return IsFor(b, tunnel) && slices.Contains(served(b), hostname)
	})
}

func served(binding *v1alpha1.TunnelBinding) (hostnames []string) {
	for _, service := range binding.Status.Services {
		hostnames = append(hostnames, service.Hostname)
	}
	return hostnames
}

func (p *plan) decideConfig(in inputs, w wishes) {
	last := cloudflare.Rule{Service: notFound}
	for _, rule := range in.config.Ingress {
		_, replaced := w.taken[matchOf(rule)]
		// A connector rejects all of its rules if one names a file that it lacks.
		usable := rule.OriginRequest.CAPool == "" || slices.Contains(in.caFiles, path.Base(rule.OriginRequest.CAPool))
		if rule.Hostname == "" {
			last.Service = rule.Service
		} else if w.frozen.Has(rule.Hostname) && !replaced && usable {
			w.rules = append(w.rules, rule)
		}
	}
	if fallback, err := checkService(cmp.Or(strings.TrimSpace(in.tunnel.Spec.FallbackTarget), notFound)); err == nil {
		last.Service = fallback
	} else {
		p.TunnelErr = reconcile.Stalled("InvalidSpec", "spec.fallbackTarget %w", err)
	}
	p.config.Ingress = append(slices.SortedFunc(slices.Values(w.rules), specificFirst), last)
	p.config.OriginRequest.NoTLSVerify = in.tunnel.Spec.NoTLSVerify
	if slices.Contains(in.caFiles, defaultCAFile) {
		p.config.OriginRequest.CAPool = path.Join(CertsDir, defaultCAFile)
	}
}

func (p *plan) decideRecords(in inputs, w wishes) {
	ours := in.marksOf(in.tunnel.Name)
	existing := map[string]cloudflare.Record{}
	for _, record := range in.records {
		_, named := w.named[record.Name]
		switch {
		case ours.own(record) && !named && !w.frozen.Has(record.Name):
			p.remove = append(p.remove, record)
		case ours.own(record) || (!ours.own(existing[record.Name]) && excludesCNAME(record, in.zone)):
			existing[record.Name] = record
		}
	}
	for _, hostname := range slices.Sorted(maps.Keys(w.named)) {
		have, exists := existing[hostname]
		want := cloudflare.Record{
			ID: have.ID, Type: "CNAME", Name: hostname, Content: in.address,
			Proxied: true, TTL: cloudflare.AutomaticTTL, Comment: ours.current(),
		}
		switch from := w.inherited[hostname]; {
		case !w.named[hostname] || have == want:
		case !exists || ours.own(have) || (from != "" && in.marksOf(from).own(have)):
			p.write = append(p.write, want)
		default:
			p.fail(hostname, reconcile.Stalled("HostnameTaken",
				"%s already has a DNS record (%s %s) that %s; remove it there, or use another hostname",
				hostname, have.Type, have.Content, describeOwner(have.Comment)))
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
