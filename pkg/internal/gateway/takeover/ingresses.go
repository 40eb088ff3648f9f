package takeover

import (
	"fmt"
	"slices"
	"strings"

	networkingv1 "k8s.io/api/networking/v1"

	"github.com/warren-operator/warren/pkg/internal/gateway/ingress"
)

// ReasonNotAdopted is the reason for an Ingress or a host that stays unpublished because the predecessor did not serve it.
const ReasonNotAdopted = "NotAdopted"

// Withhold moves the Ingresses that the predecessor did not serve out of a translation's input, and returns their outcomes.
// The input's Dialects name the adopted classes. isTakenOver reports whether an Ingress's address leads to Warren already.
func (p Predecessor) Withhold(in *ingress.Input, isTakenOver func(*networkingv1.Ingress) bool) (withheld []ingress.Outcome) {
	in.Ingresses = slices.DeleteFunc(in.Ingresses, func(ing *networkingv1.Ingress) bool {
		if in.Dialects[ingress.ClassOf(ing)] != p.Dialect {
			return false
		}
		why := in.WhyUnservedBefore(ing)
		if len(ing.Status.LoadBalancer.Ingress) == 0 && why == "" {
			why = "its status has no address"
		}
		// An Ingress that Warren serves may be edited in ways that the predecessor would have refused.
		if why == "" || isTakenOver(ing) {
			return false
		}
		withheld = append(withheld, ingress.Outcome{Ingress: ing, Verdict: ingress.Refused, Refusal: p.NotServed("this Ingress (" + why + ")")})
		return true
	})
	return withheld
}

// NotServed says why an Ingress or a host stays unpublished.
func (p Predecessor) NotServed(what string) *ingress.Problem {
	return &ingress.Problem{Reason: ReasonNotAdopted, Message: fmt.Sprintf(
		"%s did not serve %s, and a takeover publishes nothing new; to publish it, give the Ingress a FleetGateway's class", p.Title, what)}
}

// AddTunnels adds the addresses of Cloudflare tunnels in an Ingress's status to a list. They tell this
// cluster's DNS records from those that STRRL's controller keeps for another cluster in the same zone.
func AddTunnels(addresses []string, ing *networkingv1.Ingress) []string {
	for _, entry := range ing.Status.LoadBalancer.Ingress {
		if strings.HasSuffix(entry.Hostname, ".cfargotunnel.com") && !slices.Contains(addresses, entry.Hostname) && len(addresses) < mostRecorded {
			addresses = append(slices.Clip(addresses), entry.Hostname)
		}
	}
	return addresses
}
