package routing

import (
	"cmp"
	"errors"
	"fmt"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/warren-operator/warren/pkg/apis/cloudflare/v1alpha1"
	warrenv1alpha1 "github.com/warren-operator/warren/pkg/apis/warren/v1alpha1"
	cloudflareapi "github.com/warren-operator/warren/pkg/internal/cloudflare/api"
	"github.com/warren-operator/warren/pkg/internal/cloudflare/takeover"
	"github.com/warren-operator/warren/pkg/internal/failure"
)

// ServiceNotFound is the cause when a route answers 404 because its Service, or that Service's port, is missing.
var ServiceNotFound = &failure.Cause{Reason: "ServiceNotFound"}

// desiredRoute is what one subject of a binding asks for.
type desiredRoute struct {
	binding types.NamespacedName
	subject string
	rule    cloudflareapi.Rule
	err     error
	warning string

	// onBehalfOf is the namespace that asks for the route, if the binding is a FleetGateway's.
	onBehalfOf string
	// zone has no ID if DNS is left to someone else.
	zone cloudflareapi.Zone
	// movingFrom is the tunnel that the binding is leaving for this one, if no other binding there needs the hostname.
	movingFrom *Ref
	// adoption is set if the route may only take over an existing record of another controller's.
	adoption *takeover.Adoption
	// priority is nil unless the hostname may be shared.
	priority *int32
	// service is the Service of the binding's namespace that the rule leads to, if any. Its endpoints decide ready.
	service string
	ready   bool
	// noReadyBackend says that the Service is a Gateway's proxy, which has nowhere to send the requests.
	noReadyBackend bool
	// withinNamespace says that the rule is admitted only because it leads to that Service.
	withinNamespace bool
	// inheritsAccess and inheritsIPRules say that the subject has no such setting of its own.
	inheritsAccess, inheritsIPRules bool
	// accessPolicy names the AccessPolicy whose check the rule has. hadOwnCheck says that the subject or its tunnel asked for another.
	accessPolicy string
	hadOwnCheck  bool
	// cnameInPlace is the user's word that a partial zone's own DNS leads to Cloudflare.
	cnameInPlace bool
}

func (r desiredRoute) hasRule() bool     { return r.rule.Service != "" }
func (r desiredRoute) needsRecord() bool { return r.hasRule() && r.zone.ID != "" }
func (r desiredRoute) isShareable() bool { return r.priority != nil }
func (r desiredRoute) isMoving() bool    { return r.movingFrom != nil }

// adoptionProof returns the IDs of the TXT records that let the route take over another controller's record, if it may.
func (r desiredRoute) adoptionProof(zone *zoneState) (ids []string) {
	if r.adoption != nil {
		ids, _ = r.adoption.Check(zone.records, r.rule.Hostname)
	}
	return ids
}

// grantee returns the namespace whose grants count for the route.
func (r desiredRoute) grantee() string { return cmp.Or(r.onBehalfOf, r.binding.Namespace) }

func (r *desiredRoute) refuse(err error) { r.rule.Service, r.err = "", err }

// buildRule turns a subject into a rule. An error that it returns refuses the subject. An error that still allows a rule goes in r.err.
func (r *desiredRoute) buildRule(v spokeView, binding *v1alpha1.TunnelBinding, subject v1alpha1.Subject, tunnelWide protection, badPathGuards map[string]v1alpha1.Subject) (err error) {
	invalid := func(err error) error { return failure.Stalled("InvalidSubject", "subject %s: %w", subject.Name, err) }
	if r.rule.Hostname, err = subjectHostname(subject, v.domain); err != nil {
		return invalid(err)
	}
	if err := checkPath(subject.Spec.Path); err != nil {
		return invalid(err)
	}
	r.rule.Path = subject.Spec.Path
	if err := v.admitHostname(binding, r.rule.Hostname); err != nil {
		return err
	}
	if kind := strings.TrimSpace(subject.Kind); kind != "" && !strings.EqualFold(kind, "Service") {
		return invalid(fmt.Errorf("kind %.40q is not served; name a Service", kind))
	}
	var originErr error
	r.rule.Origin, originErr = subjectOrigin(subject.Spec, v.caFiles)
	if err := r.readTarget(v, binding, subject); err != nil {
		return invalid(errors.Join(originErr, err))
	}
	switch r.withinNamespace, err = v.tenancy.admitTarget(binding.Namespace, r.rule); {
	case err != nil && originErr != nil:
		return fmt.Errorf("subject %s: %w; besides, %s", subject.Name, err, originErr.Error())
	case err != nil:
		return fmt.Errorf("subject %s: %w", subject.Name, err)
	case originErr != nil:
		return invalid(originErr)
	}
	if err := r.protect(v, binding, tunnelWide, badPathGuards); err != nil {
		return err
	}
	if !binding.TunnelRef.DisableDNSUpdates {
		if err := r.readDNS(v, binding); err != nil {
			return invalid(err)
		}
	}
	return nil
}

func (r *desiredRoute) protect(v spokeView, binding *v1alpha1.TunnelBinding, tunnelWide protection, badPathGuards map[string]v1alpha1.Subject) (err error) {
	if err := tunnelWide.weakenedBy(r.rule.Origin); err != nil && v.tenancy.isTenant(binding.Namespace) {
		return failure.Stalled("NotAllowed", "subject %s: namespace %s may not %w; remove that setting from the subject", r.subject, binding.Namespace, err)
	}
	if guard, unsure := badPathGuards[r.rule.Hostname]; unsure && !r.rule.Origin.ChecksAccess() {
		return failure.Stalled("InvalidSubject", "subject %s is not served until the path of subject %s, which guards a part of %s, is valid", r.subject, guard.Name, r.rule.Hostname)
	}
	if len(r.rule.Origin.IPRules) > 0 && r.rule.Service != socksProxy {
		r.warn("ipRules limit only where the target socks-proxy connects, and never who may visit")
	}
	r.inheritsAccess, r.inheritsIPRules = r.rule.Origin.Access == nil, len(r.rule.Origin.IPRules) == 0
	if r.rule, err = tunnelWide.addTo(r.rule); err != nil {
		return failure.Stalled("ProtectionInvalid", "subject %s is not served without the protection that it or its tunnel asks for: %w", r.subject, err)
	}
	return nil
}

func (r *desiredRoute) readTarget(v spokeView, binding *v1alpha1.TunnelBinding, subject v1alpha1.Subject) (err error) {
	key := types.NamespacedName{Namespace: binding.Namespace, Name: strings.TrimSpace(subject.Name)}
	if target := strings.TrimSpace(subject.Spec.Target); target != "" {
		if r.rule.Service, err = checkService(target); err != nil {
			return fmt.Errorf("target %w", err)
		}
		key, _ = v.tenancy.serviceAt(hostOf(r.rule.Service))
	} else if r.rule.Service, r.warning, err = serviceURL(v.tenancy.services[key], v.endpoints[key], subject.Spec, v.targets[matchOf(r.rule)]); errors.Is(err, errNoPort) {
		port := "a port"
		if subject.Spec.Port != nil {
			port = "port " + subject.Spec.Port.String()
		}
		r.rule.Service = notFound
		r.err = ServiceNotFound.Waiting("%s answers 404 until Service %s exists and has %s", r.rule.Hostname, subject.Name, port)
		return nil
	} else if err != nil {
		return err
	}
	service := v.tenancy.services[key]
	if service != nil && key.Namespace == binding.Namespace && service.Spec.Type != corev1.ServiceTypeExternalName {
		r.service = service.Name
	}
	r.noReadyBackend = isTrue(binding.Annotations[warrenv1alpha1.NoReadyBackendAnnotation])
	r.ready = r.service == "" && !r.noReadyBackend
	return nil
}

func (r *desiredRoute) readDNS(v spokeView, binding *v1alpha1.TunnelBinding) error {
	name := r.rule.Hostname
	zone, found := cloudflareapi.ZoneOf(name, v.zones)
	if !found {
		return fmt.Errorf("%s is in no zone of the account that the credential can see; correct fqdn, or set disableDNSUpdates", name)
	}
	r.zone, r.cnameInPlace = zone, isTrue(binding.Annotations[warrenv1alpha1.CNAMEInPlaceAnnotation])
	if strings.Count(name, ".") > strings.Count(zone.Name, ".")+1 && !zone.Partial() {
		r.warn(fmt.Sprintf("Universal SSL covers only one level below %s, so HTTPS for %s needs an advanced or custom certificate", zone.Name, name))
	}
	if from := CurrentTunnel(binding); from != DesiredTunnel(binding) && !v.stillServes(from, name) {
		r.movingFrom = &from
	}
	if r.onBehalfOf != "" {
		r.adoption = takeover.AdoptionOf(binding.Annotations, v.adoptsSTRRL)
	}

	typed, set := binding.Annotations[warrenv1alpha1.FailoverPriorityAnnotation]
	switch priority, err := strconv.ParseInt(strings.TrimSpace(typed), 10, 32); {
	case !set:
	case err != nil:
		return fmt.Errorf("the annotation %s must be a whole number", warrenv1alpha1.FailoverPriorityAnnotation)
	case v.grants.Shares(r.grantee(), name):
		r.priority = new(int32(priority))
	default:
		r.warn(warrenv1alpha1.FailoverPriorityAnnotation + " has no effect without a hub credential whose grant has allowSharing")
	}
	return nil
}

func (r *desiredRoute) warn(warning string) {
	r.warning = strings.TrimPrefix(r.warning+"; "+warning, "; ")
}

func isTrue(annotation string) bool {
	value, _ := strconv.ParseBool(strings.TrimSpace(annotation))
	return value
}
