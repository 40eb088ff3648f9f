package cloudflaresim_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"testing"

	"github.com/cloudflare/cloudflare-go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/warren-operator/warren/e2e/internal/sim/cloudflaresim"
)

type batch struct {
	Posts   []cloudflare.DNSRecord `json:"posts,omitempty"`
	Puts    []cloudflare.DNSRecord `json:"puts,omitempty"`
	Patches []cloudflare.DNSRecord `json:"patches,omitempty"`
	Deletes []cloudflare.DNSRecord `json:"deletes,omitempty"`
}

func (f *fixture) runBatch(t *testing.T, changes batch) (batch, error) {
	var result batch
	reply, err := f.api.Raw(t.Context(), http.MethodPost, "/zones/"+f.zone.ID+"/dns_records/batch", changes, nil)
	if err != nil {
		return result, err
	}
	return result, json.Unmarshal(reply.Result, &result)
}

func TestBatchRunsDeletesPatchesPutsThenPosts(t *testing.T) {
	f := newFixture(t)
	a := f.addRecord(t, cloudflaresim.CNAME, "a", "first.example.net")
	b := f.addRecord(t, cloudflaresim.CNAME, "b", "second.example.net")
	c := f.addRecord(t, cloudflaresim.CNAME, "c", "third.example.net")

	// Each step takes the name that the one before it frees.
	result, err := f.runBatch(t, batch{
		Deletes: []cloudflare.DNSRecord{{ID: a.ID}},
		Patches: []cloudflare.DNSRecord{{ID: b.ID, Name: "a"}},
		Puts:    []cloudflare.DNSRecord{{ID: c.ID, Type: "CNAME", Name: "b", Content: c.Content}},
		Posts:   []cloudflare.DNSRecord{{Type: "CNAME", Name: "c", Content: "fourth.example.net"}},
	})
	require.NoError(t, err)

	assert.True(t, f.zone.RecordsNamed("a.example.com")[0].Proxied, "a patch keeps what it leaves out")
	assert.False(t, f.zone.RecordsNamed("b.example.com")[0].Proxied, "a put resets what it leaves out")
	require.Len(t, result.Posts, 1)
	assert.Equal(t, f.zone.RecordsNamed("c.example.com")[0].ID, result.Posts[0].ID)
}

func TestFailedBatchChangesNothingAndReportsItsFirstError(t *testing.T) {
	f := newFixture(t)
	a := f.addRecord(t, cloudflaresim.CNAME, "a", "first.example.net")
	b := f.addRecord(t, cloudflaresim.CNAME, "b", "second.example.net")

	_, err := f.runBatch(t, batch{
		Deletes: []cloudflare.DNSRecord{{ID: a.ID}},
		Patches: []cloudflare.DNSRecord{{ID: b.ID, Comment: "changed"}},
		Posts:   []cloudflare.DNSRecord{{Type: "A", Name: "b", Content: "192.0.2.1"}, {Type: "A", Name: "c", Content: "nonsense"}},
	})
	assertRefused(t, err, http.StatusBadRequest, 81053)
	assert.Equal(t, []cloudflaresim.Record{a, b}, f.zone.Records())
}

func TestBatchSizeFollowsThePlan(t *testing.T) {
	f := newFixture(t)
	var changes batch
	for i := range 201 {
		changes.Posts = append(changes.Posts, cloudflare.DNSRecord{Type: "TXT", Name: fmt.Sprint("r", i), Content: "text"})
	}

	_, err := f.runBatch(t, changes)
	require.ErrorContains(t, err, "1 to 200 operations")
	f.zone.SetPlan(cloudflaresim.Pro)
	_, err = f.runBatch(t, changes)
	require.NoError(t, err)
	assert.Len(t, f.zone.Records(), 201)
}
