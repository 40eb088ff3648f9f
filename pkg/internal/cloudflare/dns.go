package cloudflare

import (
	"context"
	"net/http"
	"net/url"
	"slices"

	sdk "github.com/cloudflare/cloudflare-go"

	"github.com/warren-operator/warren/pkg/internal/provider"
	"github.com/warren-operator/warren/pkg/internal/reconcile"
)

const (
	// MaxBatch is the most changes that every plan allows in one Batch.
	MaxBatch = 200
	// AutomaticTTL is the only TTL of a proxied record.
	AutomaticTTL = 1

	recordsPerPage = 5000
)

// Record is a DNS record.
type Record struct {
	ID      string `json:"id,omitempty"`
	Type    string `json:"type"`
	Name    string `json:"name"`
	Content string `json:"content"`
	Proxied bool   `json:"proxied"`
	TTL     int    `json:"ttl"`
	Comment string `json:"comment,omitempty"`
}

// Records returns a zone's records.
func (c *Client) Records(ctx context.Context, zoneID string) ([]Record, error) {
	return c.api.records.Read(ctx, c.key(zoneID), c.since, func() ([]Record, error) {
		var records []Record
		for page := 1; ; page++ {
			listed, info, err := c.sdk.ListDNSRecords(ctx, resource(zoneID),
				sdk.ListDNSRecordsParams{ResultInfo: sdk.ResultInfo{Page: page, PerPage: recordsPerPage}})
			if err != nil {
				return nil, failure("list DNS records", err)
			}
			for _, r := range listed {
				records = append(records, Record{r.ID, r.Type, r.Name, r.Content, r.Proxied != nil && *r.Proxied, r.TTL, r.Comment})
			}
			if page >= info.TotalPages {
				return records, nil
			}
		}
	})
}

// Batch is changes to a zone that land together or not at all.
type Batch struct {
	// Owner keeps one owner's failing batches from holding up another's.
	Owner string
	// Delete has record IDs.
	Delete []string
	// Write creates each record that has no ID, and changes each that has one.
	Write []Record
}

type recordID struct {
	ID string `json:"id"`
}

type batchDocument struct {
	Deletes []recordID `json:"deletes,omitempty"`
	Patches []Record   `json:"patches,omitempty"`
	Posts   []Record   `json:"posts,omitempty"`
}

// ChangeRecords applies a Batch.
func (c *Client) ChangeRecords(ctx context.Context, zoneID string, batch Batch) error {
	var request batchDocument
	replaced := map[string]bool{}
	for _, id := range batch.Delete {
		request.Deletes, replaced[id] = append(request.Deletes, recordID{id}), true
	}
	for _, record := range batch.Write {
		if record.ID == "" {
			request.Posts = append(request.Posts, record)
		} else {
			request.Patches, replaced[record.ID] = append(request.Patches, record), true
		}
	}
	name := "write " + batch.Owner
	if len(batch.Write) == 0 {
		name = "delete " + batch.Owner
	}
	err := c.api.records.Change(ctx, c.key(zoneID), name, func(records []Record) ([]Record, error) {
		reply, err := raw[batchDocument](ctx, c, http.MethodPost, "/zones/"+url.PathEscape(zoneID)+"/dns_records/batch", request)
		kept := slices.DeleteFunc(slices.Clone(records), func(r Record) bool { return replaced[r.ID] })
		return slices.Concat(kept, reply.Patches, reply.Posts), failure("change DNS records", err)
	})
	if provider.HasCode(err, "81044", "81053", "81057", "81058") {
		// A record had come or gone since the last listing. The next one shows it.
		return reconcile.Waiting("RecordsChanged", "%w", err)
	}
	return err
}
