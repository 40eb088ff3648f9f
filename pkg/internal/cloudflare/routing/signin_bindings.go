package routing

import (
	"github.com/warren-operator/warren/pkg/apis/cloudflare/v1alpha1"
	warrenv1alpha1 "github.com/warren-operator/warren/pkg/apis/warren/v1alpha1"
	"github.com/warren-operator/warren/pkg/internal/annotations"
	"github.com/warren-operator/warren/pkg/internal/hub/accesspolicy"
)

// askedPolicy is a binding's access-policy annotation, for one of its hostnames.
type askedPolicy struct {
	name, namespace string
	// mayPublish says that the grants and the tunnel give the hostname to that namespace.
	mayPublish bool
}

// addAskedPolicy notes a binding's access-policy annotation for each hostname that it has or had. That holds for a
// binding that is paused or has a mistake too, since its last good rule must not stay public.
func (d *desiredState) addAskedPolicy(v spokeView, binding *v1alpha1.TunnelBinding) {
	asked := accesspolicy.Asked(binding.Annotations)
	if asked == "" || !v.readsPolicies {
		return
	}
	for _, name := range v.hostnamesOf(binding) {
		d.askedPolicies[name] = append(d.askedPolicies[name], askedPolicy{name: asked, namespace: binding.Namespace, mayPublish: v.admitHostname(binding, name) == nil})
	}
}

func (d *desiredState) addShownPolicies(v spokeView, binding *v1alpha1.TunnelBinding) {
	for _, route := range binding.Status.Routes {
		if route.AccessPolicy != "" && v.readsPolicies && v.admitHostname(binding, route.Hostname) == nil {
			d.shownPolicies[route.Hostname] = accesspolicy.Asked(map[string]string{warrenv1alpha1.AccessPolicyAnnotation: route.AccessPolicy})
		}
	}
}

// addArriving notes the hostnames that a binding brings from another tunnel, whether or not Warren keeps their DNS records.
func (d *desiredState) addArriving(v spokeView, binding *v1alpha1.TunnelBinding) {
	from := CurrentTunnel(binding)
	if from == v.tenancy.tunnel {
		return
	}
	for _, name := range v.hostnamesOf(binding) {
		if v.admitHostname(binding, name) == nil {
			d.arriving[from] = append(d.arriving[from], name)
		}
	}
}

// checkAnnotations returns a binding's annotations that are not served. A hub that cannot read AccessPolicies may also
// have the FleetClaim CRD of an earlier release, which could not store one, so there the annotation itself is not served.
func (v spokeView) checkAnnotations(binding *v1alpha1.TunnelBinding) annotations.Findings {
	found := annotations.Check(BindingKind, binding.Annotations)
	if asked := accesspolicy.Asked(binding.Annotations); !v.readsPolicies && asked != "" && asked != warrenv1alpha1.NoAccessPolicy {
		found = append(found, annotations.Finding{
			Key: warrenv1alpha1.AccessPolicyAnnotation, Severity: annotations.Unprotected,
			Message: "the hub may not read AccessPolicies; apply this release's CRDs and roles to the hub, and restart it",
		})
	}
	return found
}
