package takeover

import (
	"encoding/json"
	"slices"
	"strings"

	"github.com/warren-operator/warren/pkg/apis/warren/v1alpha1"
	cloudflareapi "github.com/warren-operator/warren/pkg/internal/cloudflare/api"
	"github.com/warren-operator/warren/pkg/internal/failure"
)

// STRRL's cloudflare-tunnel-ingress-controller marks each of its CNAMEs with a TXT record of this prefix, which names the controller.
const strrlPrefix, strrlController = "_ctic_managed.", "strrl.dev/cloudflare-tunnel-ingress-controller"

// NotAdopted is the cause when a hostname of an adopted Ingress gets neither a record nor a rule.
var NotAdopted = &failure.Cause{Reason: "NotAdopted"}

// Adoption is a FleetGateway's request to switch a hostname's CNAME from STRRL's tunnel, and to make no record if there is none.
type Adoption struct {
	allowed bool
	// tunnels are the addresses at which the CNAME may point. There are none until the FleetGateway is ready for the switch.
	tunnels []string
}

// AdoptionOf returns what the annotations of a FleetGateway's binding request, or nil. allowed is whether spec.adopt lists STRRL.
func AdoptionOf(annotations map[string]string, allowed bool) *Adoption {
	tunnels, requested := annotations[v1alpha1.AdoptRecordAnnotation]
	if !requested {
		return nil
	}
	return &Adoption{allowed: allowed, tunnels: strings.FieldsFunc(tunnels, func(r rune) bool { return r == ',' })}
}

// Check returns the IDs of the TXT records that prove a hostname's CNAME to be STRRL's, or why the CNAME may not be switched.
func (a *Adoption) Check(zone map[string][]cloudflareapi.Record, hostname string) (proof []string, _ error) {
	for _, record := range zone[strrlPrefix+hostname] {
		var txt struct {
			Controller string `json:"controller"`
		}
		if record.Type == "TXT" && json.Unmarshal([]byte(unquote(record.Content)), &txt) == nil && txt.Controller == strrlController {
			proof = append(proof, record.ID)
		}
	}
	leadsToCluster := slices.ContainsFunc(zone[hostname], func(record cloudflareapi.Record) bool {
		return record.IsCNAME() && slices.Contains(a.tunnels, record.Content)
	})
	switch {
	case !a.allowed:
		return nil, NotAdopted.Stalled("%s is left as it is; to take it over, add %s to the MemberCluster's spec.adopt on the hub", hostname, v1alpha1.AdoptSTRRL)
	case len(a.tunnels) == 0:
		return nil, NotAdopted.Waiting("%s is left as it is until STRRL's controller has stopped and Warren's proxy is ready", hostname)
	case len(proof) == 0 || !leadsToCluster:
		return nil, NotAdopted.Stalled("%s has no CNAME that the TXT record %s proves STRRL's controller made for this cluster, and a takeover publishes "+
			"nothing new; to publish it, remove any record that it has, and give the Ingress a FleetGateway's class", hostname, strrlPrefix+hostname)
	}
	return proof, nil
}
