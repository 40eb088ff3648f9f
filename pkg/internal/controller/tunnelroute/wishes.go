package tunnelroute

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"github.com/warren-operator/warren/pkg/apis/cloudflare/v1alpha1"
	"github.com/warren-operator/warren/pkg/apis/cloudflare/v1alpha2"
	warrenv1alpha1 "github.com/warren-operator/warren/pkg/apis/warren/v1alpha1"
	"github.com/warren-operator/warren/pkg/internal/account"
	"github.com/warren-operator/warren/pkg/internal/cloudflare"
	"github.com/warren-operator/warren/pkg/internal/hostname"
	"github.com/warren-operator/warren/pkg/internal/reconcile"
)

// spokeView is what a tunnel's wishes follow from.
type spokeView struct {
	tunnel *v1alpha2.Tunnel
	domain string
	zones  []cloudflare.Zone
	grants account.Grants
	// caFiles are the keys of the originCaPool Secret.
	caFiles []string
	// bindings include those of other tunnels.
	bindings []*v1alpha1.TunnelBinding
	// held are those whose routes stay as they are, by their policy or for want of a credential.
	held     sets.Set[types.NamespacedName]
	services map[types.NamespacedName]*corev1.Service
}

// wishes is what a tunnel and its bindings ask for.
type wishes struct {
	// routes has those of older bindings first.
	routes []wish
	// frozen hostnames keep the rules and the record that they have. With allFrozen, every one does.
	frozen    frozen
	allFrozen bool
	// departing has the hostnames of each binding that is being deleted.
	departing map[types.NamespacedName][]string
	// abandoned are those among them whose DNS was Warren's or cloudflare-operator's to keep.
	// inherited are those among these that only cloudflare-operator has served.
	abandoned, inherited sets.Set[string]

	// fallback and origin are the tunnel's own settings. Where one is not set, the old one stays.
	fallback string
	origin   *cloudflare.Origin
	caFiles  []string
	// detached are the detached hostnames that no binding has named since.
	detached []string
	err      error
}

// frozen has, for each hostname, the namespaces whose rules for it stay. An empty one stands for all.
type frozen map[string][]string

func (f frozen) add(namespace string, hostnames ...string) {
	for _, name := range hostnames {
		f[name] = append(f[name], namespace)
	}
}

func (f frozen) has(namespace, name string) bool {
	return slices.ContainsFunc(f[name], func(by string) bool { return by == "" || namespace == "" || by == namespace })
}

// wish is one subject. Its rule has no Service if it is refused.
type wish struct {
	binding types.NamespacedName
	subject string
	rule    cloudflare.Rule
	err     error
	warning string

	// zone has no ID if DNS is left to someone else.
	zone cloudflare.Zone
	// from is the tunnel that its binding is moving here from, if that needs the hostname no more.
	from *Ref
	// priority is nil unless the hostname may be shared.
	priority *int32
	// service is the one whose endpoints decide ready, if any.
	service string
	ready   bool
}

func (w wish) routed() bool { return w.rule.Service != "" }

func (v spokeView) wishes() wishes {
	w := wishes{frozen: frozen{}, abandoned: sets.New[string](), inherited: sets.New[string](), departing: map[types.NamespacedName][]string{}, caFiles: v.caFiles}
	self := Ref(client.ObjectKeyFromObject(v.tunnel))
	for _, binding := range slices.SortedFunc(slices.Values(v.bindings), oldestFirst) {
		key, going := client.ObjectKeyFromObject(binding), binding.DeletionTimestamp != nil
		switch finalized := controllerutil.ContainsFinalizer(binding, Finalizer); {
		case Wanted(binding) != self && Serving(binding) != self, going && !finalized:
		case v.held.Has(key), !finalized:
			// Nothing new is made for a binding before its finalizer is stored.
			w.freeze(v, binding, v.hostnamesOf(binding)...)
		case going:
			w.depart(v, binding)
		case Wanted(binding) != self:
			// It is moving away, and is served here until it has arrived.
			w.freeze(v, binding, Served(binding)...)
		default:
			w.add(v, binding)
		}
	}
	w.detached = slices.DeleteFunc(slices.Clone(v.tunnel.Status.DetachedHostnames), func(name string) bool {
		return slices.ContainsFunc(w.routes, func(route wish) bool { return route.routed() && route.rule.Hostname == name })
	})
	w.frozen.add("", w.detached...)
	w.readSettings(v)
	return w
}

func (w *wishes) depart(v spokeView, binding *v1alpha1.TunnelBinding) {
	hostnames := v.hostnamesOf(binding)
	if w.departing[client.ObjectKeyFromObject(binding)] = hostnames; binding.TunnelRef.DisableDNSUpdates {
		return
	}
	if w.abandoned.Insert(hostnames...); binding.Status.Tunnel == "" {
		w.inherited.Insert(Served(binding)...)
	}
}

// freeze keeps hostnames as they are, except where allowedBindings no longer gives them to the binding.
func (w *wishes) freeze(v spokeView, binding *v1alpha1.TunnelBinding, hostnames ...string) {
	for _, name := range hostnames {
		reachedOut := slices.ContainsFunc(binding.Status.Services, func(was v1alpha1.ServiceInfo) bool {
			return was.Hostname == name && was.Target != notFound && !strings.Contains(was.Target, "."+binding.Namespace+".svc:")
		})
		if v.admit(binding.Namespace, name, reachedOut) == nil {
			w.frozen.add(binding.Namespace, name)
		}
	}
}

func (w *wishes) readSettings(v spokeView) {
	var err error
	if w.fallback, err = checkService(cmp.Or(strings.TrimSpace(v.tunnel.Spec.FallbackTarget), notFound)); err != nil {
		w.err = reconcile.Stalled("InvalidSpec", "spec.fallbackTarget %w", err)
	}
	if origin, err := tunnelOrigin(v.tunnel.Spec, v.caFiles); err != nil {
		w.err = errors.Join(w.err, reconcile.Stalled("InvalidSpec", "spec: %w", err))
	} else {
		w.origin = &origin
	}
}

func (v spokeView) hostnamesOf(binding *v1alpha1.TunnelBinding) []string {
	hostnames := Served(binding)
	for _, subject := range binding.Subjects {
		if name, err := subjectHostname(subject, v.domain); err == nil {
			hostnames = append(hostnames, name)
		}
	}
	return hostnames
}

func (w *wishes) add(v spokeView, binding *v1alpha1.TunnelBinding) {
	for _, subject := range binding.Subjects {
		route := wish{binding: client.ObjectKeyFromObject(binding), subject: subject.Name}
		switch err := route.read(v, binding, subject); {
		case err == nil:
		case reconcile.Explain(err).Reason == "NotAllowed":
			route.rule.Service, route.err = "", err
		default:
			// A mistake takes no working hostname down. If it is in the hostname, there is no telling which one that was.
			route.rule.Service, route.err = "", err
			if slices.Contains(Served(binding), route.rule.Hostname) {
				w.freeze(v, binding, route.rule.Hostname)
			} else {
				w.freeze(v, binding, Served(binding)...)
			}
		}
		w.routes = append(w.routes, route)
	}
}

// read returns an error that drops the subject. One that does not is left in the wish.
func (w *wish) read(v spokeView, binding *v1alpha1.TunnelBinding, subject v1alpha1.Subject) (err error) {
	invalid := func(err error) error { return reconcile.Stalled("InvalidSubject", "subject %s: %w", subject.Name, err) }
	if w.rule.Hostname, err = subjectHostname(subject, v.domain); err != nil {
		return invalid(err)
	}
	if err := checkPath(subject.Spec.Path); err != nil {
		return invalid(err)
	}
	w.rule.Path = subject.Spec.Path
	if err := v.grants.Allows(binding.Namespace, w.rule.Hostname); err != nil {
		return err
	}
	if w.rule.Origin, err = subjectOrigin(subject.Spec, v.caFiles); err != nil {
		return invalid(err)
	}
	service := v.services[types.NamespacedName{Namespace: binding.Namespace, Name: strings.TrimSpace(subject.Name)}]
	reachesOut := strings.TrimSpace(subject.Spec.Target) != "" || w.rule.Origin.ProxyType != "" || ptr.Deref(w.rule.Origin.BastionMode, false) ||
		(service != nil && service.Spec.Type == corev1.ServiceTypeExternalName)
	if err := v.admit(binding.Namespace, w.rule.Hostname, reachesOut); err != nil {
		return fmt.Errorf("subject %s: %w", subject.Name, err)
	}
	if err := w.readTarget(subject, service); err != nil {
		return invalid(err)
	}
	if !binding.TunnelRef.DisableDNSUpdates {
		if err := w.readDNS(v, binding); err != nil {
			return invalid(err)
		}
	}
	return nil
}

func (w *wish) readTarget(subject v1alpha1.Subject, service *corev1.Service) (err error) {
	if target := strings.TrimSpace(subject.Spec.Target); target != "" {
		if w.rule.Service, err = checkService(target); err != nil {
			return fmt.Errorf("target %w", err)
		}
	} else if w.rule.Service, w.warning, err = serviceURL(service, subject.Spec); errors.Is(err, errNoPort) {
		port := "a port"
		if subject.Spec.Port != nil {
			port = "port " + subject.Spec.Port.String()
		}
		w.rule.Service = notFound
		w.err = reconcile.Waiting("ServiceNotFound", "%s answers 404 until Service %s exists and has %s", w.rule.Hostname, subject.Name, port)
		return nil
	} else if err != nil {
		return err
	}
	if w.ready = !backedBy(w.rule.Service, service); !w.ready {
		w.service = service.Name
	}
	return nil
}

func (w *wish) readDNS(v spokeView, binding *v1alpha1.TunnelBinding) error {
	name := w.rule.Hostname
	zone, found := cloudflare.ZoneOf(name, v.zones)
	if !found {
		return fmt.Errorf("%s is in no zone of the account that the credential can see; correct fqdn, or set disableDNSUpdates", name)
	}
	w.zone = zone
	if strings.Count(name, ".") > strings.Count(zone.Name, ".")+1 && zone.Type != "partial" {
		w.warn(fmt.Sprintf("Universal SSL covers only one level below %s, so HTTPS for %s needs an advanced or custom certificate", zone.Name, name))
	}
	if from := Serving(binding); from != Wanted(binding) && !v.stillServes(from, name) {
		w.from = &from
	}

	typed, set := binding.Annotations[warrenv1alpha1.FailoverPriorityAnnotation]
	switch priority, err := strconv.ParseInt(strings.TrimSpace(typed), 10, 32); {
	case !set:
	case err != nil:
		return fmt.Errorf("the annotation %s must be a whole number", warrenv1alpha1.FailoverPriorityAnnotation)
	case v.grants.Shares(binding.Namespace, name):
		w.priority = new(int32(priority))
	default:
		w.warn(warrenv1alpha1.FailoverPriorityAnnotation + " has no effect without a hub credential whose grant has allowSharing")
	}
	return nil
}

func (w *wish) warn(warning string) { w.warning = strings.TrimPrefix(w.warning+"; "+warning, "; ") }

// admit applies the tunnel's allowedBindings.
func (v spokeView) admit(namespace, name string, reachesOut bool) error {
	refused := "the hostname " + name
	for _, allowed := range v.tunnel.Spec.AllowedBindings {
		covered := len(allowed.Hostnames) == 0 || slices.ContainsFunc(allowed.Hostnames, func(typed string) bool {
			pattern, _ := hostname.Clean(typed)
			return hostname.Covers(pattern, name)
		})
		if covered && (len(allowed.Namespaces) == 0 || slices.Contains(allowed.Namespaces, namespace)) {
			if allowed.AllowTargets || !reachesOut {
				return nil
			}
			refused = "a target beyond its own pods"
		}
	}
	if len(v.tunnel.Spec.AllowedBindings) == 0 {
		return nil
	}
	return reconcile.Stalled("NotAllowed", "spec.allowedBindings of %s does not give namespace %s %s",
		Ref(client.ObjectKeyFromObject(v.tunnel)), namespace, refused)
}

// stillServes says whether another tunnel has a binding that stays with it and has a hostname.
func (v spokeView) stillServes(tunnel Ref, name string) bool {
	return slices.ContainsFunc(v.bindings, func(b *v1alpha1.TunnelBinding) bool {
		return Wanted(b) == tunnel && b.DeletionTimestamp == nil && slices.Contains(Served(b), name)
	})
}

func oldestFirst(a, b *v1alpha1.TunnelBinding) int {
	return cmp.Or(a.CreationTimestamp.Compare(b.CreationTimestamp.Time), cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name))
}
