package fleetgateway

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/warren-operator/warren/pkg/internal/failure"
	"github.com/warren-operator/warren/pkg/internal/gateway/ingress"
	"github.com/warren-operator/warren/pkg/internal/gateway/proxy/snapshot"
	"github.com/warren-operator/warren/pkg/internal/gateway/signin"
	"github.com/warren-operator/warren/pkg/internal/gateway/takeover"
	"github.com/warren-operator/warren/pkg/internal/gateway/translate"
	"github.com/warren-operator/warren/pkg/internal/hostname"
	"github.com/warren-operator/warren/pkg/internal/hub/account"
)

// grants say which namespace may ask for which new hostname.
type grants struct {
	account.Grants

	// none, if set, is why no namespace may ask for any.
	none error
}

// planInput is all that a plan follows from.
type planInput struct {
	ingresses *ingress.Input
	// routes is nil in a cluster without Gateway API.
	routes *translate.Input
	grants grants
	// published has the existing publications, and holders the last plan's holders, by hostname.
	published map[string]publication
	holders   map[string]string
	signIn    signin.Publications
	// priority is the cluster's, or nil.
	priority   *int32
	tunnel     snapshot.Tunnel
	parameters translate.Parameters
	adoption   adoption
}

// plan is what the proxy serves, and what is published.
type plan struct {
	snapshot *snapshot.Snapshot
	stored   []byte
	// hosts are served and published. unserved are published and still asked for, so their publications stay although the proxy refuses them.
	hosts     []host
	unserved  []publication
	holders   map[string]string
	ingresses []ingress.Outcome
	// routes is nil if the input had none.
	routes *translate.Result
}

// host is a hostname to publish.
type host struct {
	translate.Host

	// namespace holds the hostname, and is the one whose grant counts.
	namespace string
	backends  translate.Backends
	// priority is empty unless other clusters may share the hostname.
	priority string
	// skipDNS and ngrok are what a predecessor's annotations ask for.
	skipDNS bool
	ngrok   ingress.NgrokSettings
}

// request is an Ingress or a route that names a hostname.
type request struct {
	namespace, host string
	created         metav1.Time
}

func (in *planInput) decide() (*plan, error) {
	holders := map[string]string{}
	for name, existing := range in.published {
		holders[name] = existing.namespace
	}
	maps.Copy(holders, in.holders)
	ofIngresses, ofRoutes := in.requests()
	routed := in.holdersOfRouted(holders, ofIngresses, ofRoutes)
	admit := func(namespace, name string) error {
		return cmp.Or(in.checkGrant(namespace, name), routed.check(namespace, name))
	}

	p, base := &plan{}, snapshot.Snapshot{Tunnel: in.tunnel}
	if in.routes != nil {
		routes := *in.routes
		routes.SignIn = in.signIn
		routes.Tunnel, routes.Sharing = in.tunnel, &translate.Sharing{Parameters: in.parameters, Admit: admit}
		p.routes, _, _ = translate.Fit(&routes) // What does not fit by itself does not fit below either.
		base = *p.routes.Snapshot
	}
	base.AccessLog = in.parameters.AccessLog
	ingresses := *in.ingresses
	ingresses.SignIn = in.signIn
	ingresses.Holders, ingresses.Forbid = holders, func(namespace, name string) *ingress.Problem {
		isNew := in.adoption.checkServedBefore(takeover.Host{Namespace: namespace, Name: name}, in.published[name])
		if err := cmp.Or(admit(namespace, name), isNew); err != nil {
			return &ingress.Problem{Reason: failure.Classify(err).Reason, Message: err.Error()}
		}
		return nil
	}
	result, served, stored, err := ingress.Fit(&ingresses, base)
	p.snapshot, p.stored, p.ingresses, p.holders = served, stored, slices.Concat(in.adoption.withheld, result.Outcomes), result.Holders
	p.hosts = in.hostsOf(result, p.routes, routed.byHost)
	for _, h := range p.hosts {
		p.holders[h.Name] = h.namespace
	}
	p.unserved = in.unservedOf(p.hosts, slices.Concat(ofIngresses, ofRoutes, in.withheldRequests()))
	return p, err
}

// checkGrant returns why the proxy may not serve a hostname for a namespace. One that has lost its
// grant is served for as long as its publication is, so that there is one grace period for both.
func (in *planInput) checkGrant(namespace, name string) error {
	if existing := in.published[name]; existing.isServed && existing.namespace == namespace {
		return nil
	}
	if name == "" && in.grants.none == nil && !in.grants.AllowsEveryName(namespace) {
		return account.NotGranted.Stalled("a rule with no host stands for every hostname, and namespace %s is not granted all; give it a host", namespace)
	}
	return cmp.Or(in.grants.none, in.grants.Allows(namespace, name))
}

func (in *planInput) requests() (ofIngresses, ofRoutes []request) {
	for _, ing := range in.ingresses.Ingresses {
		for _, rule := range ing.Spec.Rules {
			ofIngresses = append(ofIngresses, request{ing.Namespace, rule.Host, ing.CreationTimestamp})
		}
	}
	if in.routes == nil {
		return ofIngresses, nil
	}
	for _, route := range in.routes.Routes {
		if !route.AttachesTo(in.routes.Gateway) {
			continue
		}
		for _, name := range route.Hostnames() {
			ofRoutes = append(ofRoutes, request{route.GetNamespace(), name, route.GetCreationTimestamp()})
		}
	}
	return ofIngresses, ofRoutes
}

// withheldRequests keep the record of an adopted Ingress that has lost its status, as after a restore from a backup.
func (in *planInput) withheldRequests() (requests []request) {
	for _, withheld := range in.adoption.withheld {
		for _, rule := range withheld.Ingress.Spec.Rules {
			requests = append(requests, request{namespace: withheld.Ingress.Namespace, host: rule.Host})
		}
	}
	return requests
}

// routedHolders has the namespaces that hold the hostnames which routes have a part in.
type routedHolders struct {
	// byHost is for this plan, and present has the holders so far.
	byHost, present map[string]string
	// ofRoutes has what routes ask for. A route's wildcard matches any number of labels, and an Ingress's only one.
	ofRoutes sets.Set[takeover.Host]
}

// check refuses a hostname that another namespace holds, by itself or as part of a wildcard.
func (h routedHolders) check(namespace, name string) error {
	if holder := h.byHost[name]; (holder != "" && holder != namespace) || h.isUnderOthersWildcard(namespace, name) {
		return failure.Stalled(ingress.ReasonHostConflict, "host %s is held by another namespace", name)
	}
	return nil
}

// isUnderOthersWildcard goes by the nearest wildcard that matches a hostname. A present holder keeps its own from a wildcard.
func (h routedHolders) isUnderOthersWildcard(namespace, name string) bool {
	if h.present[name] == namespace {
		return false
	}
	_, parent, _ := strings.Cut(name, ".")
	for isNearest := true; parent != ""; isNearest = false {
		wildcard := "*." + parent
		holder := h.byHost[wildcard]
		if matches := isNearest || h.ofRoutes.Has(takeover.Host{Namespace: holder, Name: wildcard}); matches && holder != "" && wildcard != name {
			return holder != namespace
		}
		_, parent, _ = strings.Cut(parent, ".")
	}
	return false
}

// holdersOfRouted settles what routes have a part in: their hostnames, and all wildcards. It uses the rule that package ingress
// applies among Ingresses: the present holder keeps it while it asks, and otherwise the oldest request wins.
func (in *planInput) holdersOfRouted(present map[string]string, ofIngresses, ofRoutes []request) routedHolders {
	holders := routedHolders{byHost: map[string]string{}, present: present, ofRoutes: sets.New[takeover.Host]()}
	if len(ofRoutes) == 0 {
		return holders
	}
	routed := sets.New[string]()
	for _, asked := range ofRoutes {
		routed.Insert(asked.host)
		holders.ofRoutes.Insert(takeover.Host{Namespace: asked.namespace, Name: asked.host})
	}
	requests := slices.DeleteFunc(slices.Concat(ofIngresses, ofRoutes), func(asked request) bool {
		return (!routed.Has(asked.host) && !hostname.IsWildcard(asked.host)) || in.checkGrant(asked.namespace, asked.host) != nil
	})
	// A wildcard is settled before the names under it, so that a request which it refuses holds nothing.
	depth := func(asked request) int { return strings.Count(strings.TrimPrefix(asked.host, "*."), ".") }
	slices.SortFunc(requests, func(a, b request) int {
		return cmp.Or(cmp.Compare(depth(a), depth(b)), a.created.Compare(b.created.Time), strings.Compare(a.namespace, b.namespace))
	})
	for _, asked := range requests {
		isFirst := holders.byHost[asked.host] == "" && !holders.isUnderOthersWildcard(asked.namespace, asked.host)
		if isFirst || present[asked.host] == asked.namespace {
			holders.byHost[asked.host] = asked.namespace
		}
	}
	return holders
}

func (in *planInput) hostsOf(ingresses *ingress.Result, routes *translate.Result, holders map[string]string) []host {
	priority := ""
	if in.priority != nil {
		priority = strconv.Itoa(int(*in.priority))
	}
	byName := make(map[string]host, len(ingresses.Hosts))
	for _, h := range ingresses.Hosts {
		byName[h.Name] = host{
			Host: translate.Host{Name: h.Name, Port: ingress.HTTPPort, AccessPolicy: h.AccessPolicy}, namespace: h.Namespace, skipDNS: h.SkipDNS, ngrok: h.Ngrok,
			backends: translate.Backends{Services: h.Backends, AlwaysHealthy: h.Redirects}, priority: cmp.Or(h.FailoverPriority, priority),
		}
	}
	if routes != nil {
		for _, h := range routes.Hosts {
			ofRoutes, ofIngresses := routes.Backends[h.Name], byName[h.Name]
			ofRoutes.Services = slices.Concat(ofRoutes.Services, ofIngresses.backends.Services)
			h.AccessPolicy = in.signIn.Choose(h.Name, ofIngresses.AccessPolicy, h.AccessPolicy)
			byName[h.Name] = host{
				Host: h, namespace: holders[h.Name], backends: ofRoutes, priority: cmp.Or(ofIngresses.priority, priority), skipDNS: ofIngresses.skipDNS, ngrok: ofIngresses.ngrok,
			}
		}
	}
	return slices.SortedFunc(maps.Values(byName), func(a, b host) int { return strings.Compare(a.Name, b.Name) })
}

// unservedOf keeps a mistake, or the loss of a grant, from releasing a hostname's record or domain.
func (in *planInput) unservedOf(hosts []host, requests []request) (unserved []publication) {
	done := make(sets.Set[string], len(hosts))
	for _, h := range hosts {
		done.Insert(h.Name)
	}
	for _, asked := range requests {
		if existing := in.published[asked.host]; !done.Has(asked.host) && existing.namespace == asked.namespace {
			done.Insert(asked.host)
			unserved = append(unserved, existing)
		}
	}
	return unserved
}
