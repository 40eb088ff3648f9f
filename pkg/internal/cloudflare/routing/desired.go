package routing

import (
	"cmp"
	"errors"
	"slices"
	"strings"

	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"github.com/warren-operator/warren/pkg/apis/cloudflare/v1alpha1"
	"github.com/warren-operator/warren/pkg/apis/cloudflare/v1alpha2"
	"github.com/warren-operator/warren/pkg/internal/annotations"
	cloudflareapi "github.com/warren-operator/warren/pkg/internal/cloudflare/api"
	"github.com/warren-operator/warren/pkg/internal/cloudflare/takeover"
	"github.com/warren-operator/warren/pkg/internal/failure"
	"github.com/warren-operator/warren/pkg/internal/hub/account"
)

// spokeView is what has been read of a spoke for one tunnel. The desiredState follows from it alone.
type spokeView struct {
	tunnel *v1alpha2.Tunnel
	domain string
	zones  []cloudflareapi.Zone
	grants account.Grants
	// caFiles are the keys of the originCaPool Secret.
	caFiles []string
	// pauseBindings is as in the Request.
	pauseBindings bool
	// adoptsSTRRL says that the MemberCluster lets a FleetGateway take over the records of STRRL's controller.
	adoptsSTRRL bool
	// readsPolicies is false on a hub that cannot read AccessPolicies.
	readsPolicies bool
	// bindings include the bindings of other tunnels.
	bindings []*v1alpha1.TunnelBinding
	// paused are the bindings whose routes stay as they are, because of their policy or for want of a credential.
	paused  sets.Set[types.NamespacedName]
	tenancy tenancy
	// endpoints has the EndpointSlices of the headless Services among the subjects.
	endpoints map[types.NamespacedName][]discoveryv1.EndpointSlice

	// targets has where each of the tunnel's current rules leads.
	targets map[match]string
}

// desiredState is what a tunnel and its bindings ask for.
type desiredState struct {
	// routes has those of older bindings first.
	routes []desiredRoute
	kept   keptHostnames
	// deleted has the hostnames of each binding that is being deleted.
	deleted   map[types.NamespacedName][]string
	leftovers takeover.Leftovers
	// detached are the hostnames of detached bindings that no binding has named since.
	detached []string

	// namedRequests has the hostname and path of every subject, whether or not it gets a rule.
	namedRequests     sets.Set[match]
	protectedSubjects []protectedSubject
	tenancy           tenancy
	// askedPolicies has the bindings' access-policy annotations, by hostname.
	askedPolicies map[string][]askedPolicy
	// shownPolicies has the policy that a binding's status shows to be in force, by hostname.
	shownPolicies map[string]string
	// arriving has the hostnames of the bindings that are moving here, by the tunnel that they are leaving.
	arriving map[Ref][]string

	// leavesTunnel says that Warren is removing all of its rules, including those that it derived for AccessPolicies.
	leavesTunnel bool

	// protection is the tunnel's own, which applies to every rule.
	protection protection
	// fallback and origin are the tunnel's settings. Where one is empty, the current value stays.
	fallback string
	origin   *cloudflareapi.Origin
	caFiles  []string
	// settingsErr is a mistake in those settings. tunnelErr is a mistake in the tunnel's object that refuses every subject.
	settingsErr, tunnelErr error
}

// keptHostnames keep the rules and the record that they have, although no route asks for them.
type keptHostnames struct {
	all bool
	// namespaces has, for each hostname, the namespaces whose rules for it stay. An empty namespace stands for all.
	namespaces map[string][]string
}

func (k keptHostnames) add(namespace string, hostnames ...string) {
	for _, name := range hostnames {
		k.namespaces[name] = append(k.namespaces[name], namespace)
	}
}

func (k keptHostnames) has(namespace, name string) bool {
	return k.all || slices.ContainsFunc(k.namespaces[name], func(by string) bool { return by == "" || namespace == "" || by == namespace })
}

func (v spokeView) desiredState() desiredState {
	d := desiredState{kept: keptHostnames{namespaces: map[string][]string{}}, deleted: map[types.NamespacedName][]string{}, caFiles: v.caFiles}
	bindings := v.ownBindings()
	slices.SortFunc(bindings, oldestFirst)
	d.routes, d.namedRequests, d.tenancy = make([]desiredRoute, 0, len(bindings)), make(sets.Set[match], len(bindings)), v.tenancy
	d.askedPolicies, d.shownPolicies, d.arriving = map[string][]askedPolicy{}, map[string]string{}, map[Ref][]string{}
	d.readSettings(v)
	for _, binding := range bindings {
		key, deleting := client.ObjectKeyFromObject(binding), binding.DeletionTimestamp != nil
		hasFinalizer := controllerutil.ContainsFinalizer(binding, Finalizer)
		if !deleting {
			d.addAskedPolicy(v, binding)
			d.addShownPolicies(v, binding)
			d.addArriving(v, binding)
			d.addProtectedSubjects(v, binding, v.paused.Has(key) || !hasFinalizer)
		}
		switch {
		case deleting && !hasFinalizer:
		case v.paused.Has(key), !hasFinalizer:
			// Nothing new is made for a binding before its finalizer is stored.
			d.keep(v, binding, v.hostnamesOf(binding)...)
		case deleting:
			d.deleted[key] = v.hostnamesOf(binding)
			d.leftovers.AddBinding(binding, d.deleted[key], ServedHostnames(binding))
		case DesiredTunnel(binding) != v.tenancy.tunnel:
			// The binding is moving to another tunnel, and is served here until that tunnel serves it.
			d.keep(v, binding, ServedHostnames(binding)...)
		default:
			d.addBinding(v, binding)
		}
	}
	d.detached = slices.DeleteFunc(slices.Clone(v.tunnel.Status.DetachedHostnames), func(name string) bool {
		return slices.ContainsFunc(d.routes, func(route desiredRoute) bool { return route.hasRule() && route.rule.Hostname == name })
	})
	d.kept.add("", d.detached...)
	return d
}

// keep leaves hostnames as they are, except where allowedBindings no longer gives them to the binding.
func (d *desiredState) keep(v spokeView, binding *v1alpha1.TunnelBinding, hostnames ...string) {
	for _, name := range hostnames {
		if v.tenancy.admitHostname(binding.Namespace, name) == nil {
			d.kept.add(binding.Namespace, name)
		}
	}
}

func (d *desiredState) readSettings(v spokeView) {
	d.protection = protectionOf(v.tunnel.Spec.OriginRequest)
	found, badPatterns := annotations.Check(v.tenancy.tunnel.Kind(), v.tunnel.Annotations), CheckAllowedBindings(v.tunnel.Spec)
	if found.Unprotected() {
		d.protection.unenforceable = found.Err()
	}
	if err := cmp.Or(found.Err(), badPatterns); err != nil {
		d.tunnelErr = failure.Stalled("TunnelNotReady", "%s is not ready: %s", v.tenancy.tunnel, err.Error())
	}
	var err error
	if d.fallback, err = checkService(cmp.Or(strings.TrimSpace(v.tunnel.Spec.FallbackTarget), notFound)); err != nil {
		d.settingsErr = failure.Stalled("InvalidSpec", "spec.fallbackTarget %w", err)
	}
	if d.fallback == bastion && len(d.protection.ipRules) > 0 {
		d.settingsErr = failure.Stalled("InvalidSpec", "spec.fallbackTarget: %w", errBastionIgnoresIPRules)
	}
	if origin, err := tunnelOrigin(v.tunnel.Spec, v.caFiles); err != nil {
		d.settingsErr = errors.Join(d.settingsErr, failure.Stalled("InvalidSpec", "spec: %w", err))
	} else {
		d.origin = &origin
	}
	d.settingsErr = errors.Join(d.settingsErr, badPatterns)
}

func (v spokeView) hostnamesOf(binding *v1alpha1.TunnelBinding) []string {
	hostnames := ServedHostnames(binding)
	for _, subject := range binding.Subjects {
		if name, err := subjectHostname(subject, v.domain); err == nil {
			hostnames = append(hostnames, name)
		}
	}
	return hostnames
}

func (d *desiredState) addBinding(v spokeView, binding *v1alpha1.TunnelBinding) {
	refusal, guards := d.tunnelErr, badPathGuards(binding, v.domain)
	if err := v.checkAnnotations(binding).Err(); err != nil {
		refusal = failure.Stalled(annotations.ReasonUnknown, "%w", err)
	}
	for _, subject := range binding.Subjects {
		route := desiredRoute{binding: client.ObjectKeyFromObject(binding), subject: subject.Name, onBehalfOf: v.grants.OnBehalfOf(binding)}
		if err := cmp.Or(route.buildRule(v, binding, subject, d.protection, guards), refusal); err != nil {
			// A mistake takes no working hostname down.
			route.refuse(err)
			d.keep(v, binding, formerHostnames(binding, route.rule.Hostname)...)
		}
		d.routes = append(d.routes, route)
	}
}

// formerHostnames returns the hostnames under which a subject may have been served. If the binding's status
// lacks the subject's hostname, that may have been edited, and any of those in the status may be the former one.
func formerHostnames(binding *v1alpha1.TunnelBinding, name string) []string {
	if served := ServedHostnames(binding); !slices.Contains(served, name) {
		return served
	}
	return []string{name}
}

func (v spokeView) admitHostname(binding *v1alpha1.TunnelBinding, name string) error {
	grantee := cmp.Or(v.grants.OnBehalfOf(binding), binding.Namespace)
	return cmp.Or(v.grants.Allows(grantee, name), v.tenancy.admitHostname(binding.Namespace, name))
}

// stillServes reports whether a binding that stays with another tunnel has a hostname.
func (v spokeView) stillServes(tunnel Ref, name string) bool {
	return slices.ContainsFunc(v.bindings, func(b *v1alpha1.TunnelBinding) bool {
		return DesiredTunnel(b) == tunnel && b.DeletionTimestamp == nil && slices.Contains(ServedHostnames(b), name)
	})
}

func oldestFirst(a, b *v1alpha1.TunnelBinding) int {
	return cmp.Or(a.CreationTimestamp.Compare(b.CreationTimestamp.Time), cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name))
}

// protectedSubject is a subject that asks for protection of its own.
type protectedSubject struct {
	protection

	namespace, onBehalfOf string
	// requests has the subject's hostname and path, as far as they are valid.
	requests cloudflareapi.Rule
	// formerHostnames are the hostnames under which the subject's last good rule may be.
	formerHostnames []string
	// mayClose says that the subject's namespace may have a rule for these requests, so that one which answers 503 may be added.
	mayClose bool
}

// addProtectedSubjects records the requests that a binding's subjects name, and the protection that they ask for.
func (d *desiredState) addProtectedSubjects(v spokeView, binding *v1alpha1.TunnelBinding, paused bool) {
	found, guards := v.checkAnnotations(binding), badPathGuards(binding, v.domain)
	for _, subject := range binding.Subjects {
		requests := cloudflareapi.Rule{Path: subject.Spec.Path}
		requests.Hostname, _ = subjectHostname(subject, v.domain)
		d.namedRequests.Insert(matchOf(requests))
		asked := protectionOf(subject.Spec.OriginRequest)
		if guard, unsure := guards[requests.Hostname]; unsure && !asked.requiresAccess() {
			asked = protectionOf(guard.Spec.OriginRequest)
		}
		if found.Unprotected() {
			asked.unenforceable = found.Err()
		}
		if paused || !asked.isRequested() {
			continue
		}
		if checkPath(requests.Path) != nil {
			requests.Path = ""
		}
		d.protectedSubjects = append(d.protectedSubjects, protectedSubject{
			protection: asked, namespace: binding.Namespace, onBehalfOf: v.grants.OnBehalfOf(binding),
			requests: requests, formerHostnames: append(formerHostnames(binding, requests.Hostname), requests.Hostname),
			mayClose: requests.Hostname != "" && DesiredTunnel(binding) == v.tenancy.tunnel && v.admitHostname(binding, requests.Hostname) == nil,
		})
	}
}

// badPathGuards returns, by hostname, a subject that asks for Access on a part of that hostname, but whose path is invalid, so that the part is unknown.
func badPathGuards(binding *v1alpha1.TunnelBinding, domain string) map[string]v1alpha1.Subject {
	guards := map[string]v1alpha1.Subject{}
	for _, subject := range binding.Subjects {
		if !protectionOf(subject.Spec.OriginRequest).requiresAccess() || checkPath(subject.Spec.Path) == nil {
			continue
		}
		if name, err := subjectHostname(subject, domain); err == nil {
			guards[name] = subject
		}
	}
	return guards
}
