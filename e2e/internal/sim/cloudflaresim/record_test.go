package cloudflaresim_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/cloudflare/cloudflare-go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/warren-operator/warren/e2e/internal/sim/cloudflaresim"
)

type newRecord = cloudflare.CreateDNSRecordParams

func TestRecordIsCreatedPatchedAndDeleted(t *testing.T) {
	f := newFixture(t)
	created, err := f.api.CreateDNSRecord(t.Context(), f.inZone, newRecord{
		Type: "CNAME", Name: "shop.example.com", Content: "a.example.net", Proxied: new(true), TTL: 300, Comment: "mine",
	})
	require.NoError(t, err)
	assert.Equal(t, 1, created.TTL, "a proxied record's TTL is automatic")

	f.clock.Step(time.Hour)
	_, err = f.api.UpdateDNSRecord(t.Context(), f.inZone, cloudflare.UpdateDNSRecordParams{ID: created.ID, Content: "b.example.net"})
	require.NoError(t, err)
	read, err := f.api.GetDNSRecord(t.Context(), f.inZone, created.ID)
	require.NoError(t, err)
	created.Content, created.ModifiedOn = "b.example.net", f.clock.Now()
	assert.Equal(t, created, read)

	require.NoError(t, f.api.DeleteDNSRecord(t.Context(), f.inZone, created.ID))
	assertRefused(t, f.api.DeleteDNSRecord(t.Context(), f.inZone, created.ID), http.StatusNotFound, 81044)
}

func TestNamesOutsideTheZoneGetTheZoneAppended(t *testing.T) {
	f := newFixture(t)
	for given, stored := range map[string]string{
		"@":                 "example.com",
		"web":               "web.example.com",
		"Shop.Example.com.": "shop.example.com",
		"web.example.org":   "web.example.org.example.com",
		"notexample.com":    "notexample.com.example.com",
		"_managed.*":        "_managed.*.example.com",
	} {
		assert.Equal(t, stored, f.addRecord(t, cloudflaresim.TXT, given, "text").Name)
	}
}

func TestBadAndConflictingRecordsAreRefused(t *testing.T) {
	f := newFixture(t)
	f.addRecord(t, cloudflaresim.A, "host", "192.0.2.1")
	f.addRecord(t, cloudflaresim.CNAME, "alias", "a.example.net")
	f.addRecord(t, cloudflaresim.TXT, "alias", "text may stand beside a CNAME")
	f.addRecord(t, cloudflaresim.NS, "delegated", "ns.example.net")
	before := f.zone.Records()

	for name, tc := range map[string]struct {
		record newRecord
		code   int
	}{
		"CNAME beside an A":     {newRecord{Type: "CNAME", Name: "host", Content: "b.example.net"}, 81053},
		"second CNAME":          {newRecord{Type: "CNAME", Name: "alias", Content: "b.example.net"}, 81053},
		"AAAA beside a CNAME":   {newRecord{Type: "AAAA", Name: "alias", Content: "2001:db8::1"}, 81053},
		"TXT beside an NS":      {newRecord{Type: "TXT", Name: "delegated", Content: "text"}, 81056},
		"duplicate":             {newRecord{Type: "A", Name: "host", Content: "192.0.2.1"}, 81058},
		"long comment":          {newRecord{Type: "TXT", Name: "new", Content: "text", Comment: strings.Repeat("c", 101)}, 9313},
		"comment of two lines":  {newRecord{Type: "TXT", Name: "new", Content: "text", Comment: "a\nb"}, 1004},
		"tags on the Free plan": {newRecord{Type: "TXT", Name: "new", Content: "text", Tags: []string{"a:b"}}, 1004},
		"proxied TXT":           {newRecord{Type: "TXT", Name: "new", Content: "text", Proxied: new(true)}, 1004},
		"short TTL":             {newRecord{Type: "TXT", Name: "new", Content: "text", TTL: 59}, 1004},
		"space in the name":     {newRecord{Type: "TXT", Name: "a b", Content: "text"}, 1004},
		"no name":               {newRecord{Type: "TXT", Content: "text"}, 1004},
		"IPv6 in an A":          {newRecord{Type: "A", Name: "new", Content: "2001:db8::1"}, 1004},
		"CNAME to itself":       {newRecord{Type: "CNAME", Name: "new", Content: "new.example.com"}, 1004},
	} {
		t.Run(name, func(t *testing.T) {
			_, err := f.api.CreateDNSRecord(t.Context(), f.inZone, tc.record)
			assertRefused(t, err, http.StatusBadRequest, tc.code)
		})
	}
	assert.Equal(t, before, f.zone.Records())
}

func TestCommentLengthIsInCharactersAndFollowsThePlan(t *testing.T) {
	f := newFixture(t)
	record := f.addRecord(t, cloudflaresim.TXT, "note", "text")

	record.Comment = strings.Repeat("é", 100)
	require.NoError(t, f.zone.UpdateRecord(record))
	record.Comment += "é"
	require.ErrorContains(t, f.zone.UpdateRecord(record), "9313")
	f.zone.SetPlan(cloudflaresim.Pro)
	require.NoError(t, f.zone.UpdateRecord(record))
}

func TestRecordQuotaHoldsUnderConcurrentCalls(t *testing.T) {
	f := newFixture(t)
	for i := range 190 {
		f.addRecord(t, cloudflaresim.TXT, fmt.Sprint("old", i), "text")
	}
	errs := make([]error, 20)
	var callers sync.WaitGroup
	for i := range errs {
		callers.Go(func() {
			_, errs[i] = f.api.CreateDNSRecord(t.Context(), f.inZone, newRecord{Type: "TXT", Name: fmt.Sprint("new", i), Content: "text"})
		})
	}
	callers.Wait()

	for _, err := range errs {
		if err != nil {
			assertRefused(t, err, http.StatusBadRequest, 81045)
		}
	}
	records, info, err := f.api.ListDNSRecords(t.Context(), f.inZone, cloudflare.ListDNSRecordsParams{})
	require.NoError(t, err)
	assert.Len(t, records, 200)
	assert.Equal(t, 2, info.TotalPages)
}

func TestRecordsAreFiltered(t *testing.T) {
	f := newFixture(t)
	f.addRecord(t, cloudflaresim.TXT, "_owner.shop", "text")
	f.addRecord(t, cloudflaresim.A, "host", "192.0.2.1")
	shop := f.addRecord(t, cloudflaresim.CNAME, "shop", "a.example.net")
	shop.Comment = "Managed by us"
	require.NoError(t, f.zone.UpdateRecord(shop))

	for query, want := range map[string][]string{
		"name=SHOP.example.com":          {"shop"},
		"name.endswith=shop.example.com": {"shop", "_owner.shop"},
		"content.contains=0.2":           {"host"},
		"comment.startswith=managed":     {"shop"},
		"proxied=false":                  {"host", "_owner.shop"},
		"type=A&proxied=true":            nil,
		"type=A&proxied=true&match=any":  {"host", "shop"},
		"per_page=2&page=2":              {"_owner.shop"},
		"per_page=2&page=3":              nil,
	} {
		reply, err := f.api.Raw(t.Context(), http.MethodGet, "/zones/"+f.zone.ID+"/dns_records?"+query, nil, nil)
		require.NoError(t, err)
		var records []cloudflare.DNSRecord
		require.NoError(t, json.Unmarshal(reply.Result, &records))
		var got []string
		for _, record := range records {
			got = append(got, strings.TrimSuffix(record.Name, ".example.com"))
		}
		assert.Equal(t, want, got, query)
	}
}
