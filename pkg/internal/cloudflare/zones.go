package cloudflare

import (
	"context"
	"net/url"

	"github.com/warren-operator/warren/pkg/internal/hostname"
)

const zonesPerPage = 50

// Zone is a DNS zone and the account that has it.
type Zone struct {
	ID   string `json:"id"`
	Name string `json:"name"`
	// Type is "partial" for a zone whose DNS is elsewhere.
	Type string `json:"type"`
	// Status is "active" once the zone's records are the ones that resolve.
	Status  string `json:"status"`
	Account struct {
		ID   string `json:"id"`
		Name string `json:"name"`
	} `json:"account"`
}

func (z Zone) active() bool { return z.Status == "active" }

// Zones returns all zones that the credential can see, with clean names.
func (c *Client) Zones(ctx context.Context) ([]Zone, error) {
	return c.api.zones.Read(ctx, c.key(), c.since, func() ([]Zone, error) {
		zones, err := list[Zone](ctx, c, "/zones", url.Values{}, zonesPerPage)
		for i := range zones {
			if clean, err := hostname.Clean(zones[i].Name); err == nil {
				zones[i].Name = clean
			}
		}
		return zones, failure("list zones", err)
	})
}

// ZoneOf returns the zone with the longest name that a clean hostname is in. One that
// is not active gives way to a parent that is, which answers for it until it is delegated.
func ZoneOf(name string, zones []Zone) (best Zone, found bool) {
	for _, zone := range zones {
		better := len(zone.Name) > len(best.Name)
		if found && zone.active() != best.active() {
			better = zone.active()
		}
		if better && hostname.Within(name, zone.Name) {
			best, found = zone, true
		}
	}
	return best, found
}
