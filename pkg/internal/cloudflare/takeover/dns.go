package takeover

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/warren-operator/warren/pkg/apis/cloudflare/v1alpha1"
	cloudflareapi "github.com/warren-operator/warren/pkg/internal/cloudflare/api"
)

// txtPrefix begins the name of each TXT record of cloudflare-operator's.
const txtPrefix = "_managed."

// TXT is the record with which cloudflare-operator marks a hostname as a tunnel's. The zero value is no record.
type TXT struct {
	// ID is the TXT record's own, and RecordID that of the CNAME which it marks.
	ID         string `json:"-"`
	RecordID   string `json:"DnsId"`
	TunnelName string `json:"TunnelName"`
	TunnelID   string `json:"TunnelId"`
}

// FindTXT returns a hostname's TXT record among a zone's records. Of several, it prefers the one that names a tunnel.
func FindTXT(zone map[string][]cloudflareapi.Record, hostname, tunnelID string) (found TXT) {
	for _, record := range zone[txtPrefix+hostname] {
		if txt, ok := parseTXT(record.Content); ok && record.Type == "TXT" && !found.Names(tunnelID) {
			txt.ID = record.ID
			found = txt
		}
	}
	return found
}

var unquoter = strings.NewReplacer(`" "`, "", `\"`, `"`, `\\`, `\`)

// unquote returns a TXT record's content as it was before Cloudflare's dashboard quoted, escaped or split it.
func unquote(content string) string {
	content = strings.TrimSpace(content)
	if inner, quoted := strings.CutPrefix(content, `"`); quoted {
		content = unquoter.Replace(strings.TrimSuffix(inner, `"`))
	}
	return content
}

func parseTXT(content string) (txt TXT, ok bool) {
	err := json.Unmarshal([]byte(unquote(content)), &txt)
	return txt, err == nil && txt.TunnelID != ""
}

// Names reports whether the TXT record exists and gives its hostname to a tunnel.
func (t TXT) Names(tunnelID string) bool { return t.ID != "" && t.TunnelID == tunnelID }

// Proves reports whether cloudflare-operator wrote a CNAME for a tunnel, so that Warren may adopt it.
func (t TXT) Proves(record cloudflareapi.Record, tunnel cloudflareapi.Tunnel) bool {
	return t.Names(tunnel.ID) && (record.Content == tunnel.Address() || record.ID == t.RecordID)
}

// Conflict says whose a hostname is, if the TXT record gives it to another tunnel. Otherwise it returns "".
func (t TXT) Conflict(hostname, tunnelID string) string {
	if t.ID == "" || t.Names(tunnelID) {
		return ""
	}
	return fmt.Sprintf("belongs to cloudflare-operator's tunnel %s (%s), by the TXT record %s", t.TunnelName, t.TunnelID, txtPrefix+hostname)
}

// IsOutdatedBy reports whether writing a CNAME to a tunnel makes the TXT record untrue.
// A TXT record that stays true is kept, so that users can go back to cloudflare-operator.
func (t TXT) IsOutdatedBy(written cloudflareapi.Record, tunnelID string) bool {
	return t.ID != "" && (!t.Names(tunnelID) || written.ID == "")
}

// Leftovers selects the hostnames whose records are to go although only cloudflare-operator may have marked them. Other
// hostnames with a TXT record are left alone: cloudflare-operator lost track of them, and a wildcard rule may serve them.
type Leftovers struct {
	// All selects every hostname with a TXT record, for a tunnel that is being deleted.
	All bool
	// Hostnames are those of deleted bindings, and unclaimed those among them that Warren never served.
	Hostnames, unclaimed []string
}

// AddBinding selects the hostnames of a binding that is being deleted. served are those in its status.
func (l *Leftovers) AddBinding(binding *v1alpha1.TunnelBinding, hostnames, served []string) {
	if binding.TunnelRef.DisableDNSUpdates {
		return
	}
	l.Hostnames = append(l.Hostnames, hostnames...)
	if binding.Status.Tunnel == "" { // Only Warren sets this field.
		l.unclaimed = append(l.unclaimed, served...)
	}
}

// In returns the selected hostnames of one of an account's zones.
func (l Leftovers) In(zoneID string, records []cloudflareapi.Record, zones []cloudflareapi.Zone) (hostnames []string) {
	for _, record := range records {
		if name, isTXT := strings.CutPrefix(record.Name, txtPrefix); isTXT && (l.All || slices.Contains(l.Hostnames, name)) {
			hostnames = append(hostnames, name)
		}
	}
	for _, name := range l.unclaimed {
		if zone, _ := cloudflareapi.ZoneOf(name, zones); zone.ID == zoneID {
			hostnames = append(hostnames, name)
		}
	}
	return hostnames
}
