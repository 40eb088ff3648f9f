package cloudflaresim

import (
	"cmp"
	"net/http"
	"slices"
	"strconv"
	"strings"
)

// A recordChange is one kind of write, which can come alone or in a batch.
type recordChange func(*Zone, recordInput) (Record, error)

var recordListing = listing[Record]{defaultPageSize: 100, maxPageSize: 5000, filters: recordFilters()}

func recordFilters() map[string]filter[Record] {
	filters := map[string]filter[Record]{
		"type":    func(r Record, recordType string) bool { return r.Type == RecordType(recordType) },
		"proxied": func(r Record, proxied string) bool { return strconv.FormatBool(r.Proxied) == proxied },
		"tag":     func(r Record, tag string) bool { return slices.Contains(r.Tags, tag) },
	}
	fields := map[string]func(Record) string{
		"name":    func(r Record) string { return r.Name },
		"content": func(r Record) string { return r.Content },
		"comment": func(r Record) string { return r.Comment },
	}
	comparisons := map[string]func(text, value string) bool{
		"":            strings.EqualFold,
		".exact":      strings.EqualFold,
		".contains":   strings.Contains,
		".startswith": strings.HasPrefix,
		".endswith":   strings.HasSuffix,
	}
	for name, field := range fields {
		for suffix, compare := range comparisons {
			filters[name+suffix] = func(r Record, value string) bool {
				return compare(strings.ToLower(field(r)), strings.ToLower(value))
			}
		}
	}
	return filters
}

func listRecords(zone *Zone, r *http.Request) (any, error) {
	sorted := slices.SortedStableFunc(slices.Values(zone.records), func(a, b Record) int {
		return cmp.Or(cmp.Compare(a.Type, b.Type), cmp.Compare(a.Name, b.Name))
	})
	return recordListing.list(sorted, r.URL.Query())
}

func getRecord(zone *Zone, r *http.Request) (any, error) {
	i, err := zone.indexOf(r.PathValue("record"))
	if err != nil {
		return nil, err
	}
	return zone.records[i], nil
}

func writeRecord(change recordChange) func(*Zone, *http.Request) (any, error) {
	return func(zone *Zone, r *http.Request) (any, error) {
		in, err := readBody[recordInput](r)
		if err != nil {
			return nil, err
		}
		in.ID = r.PathValue("record")
		return change(zone, in)
	}
}

func deleteRecord(zone *Zone, r *http.Request) (any, error) {
	record, err := zone.removeRecord(recordInput{ID: r.PathValue("record")})
	if err != nil {
		return nil, err
	}
	return struct {
		ID string `json:"id"`
	}{record.ID}, nil
}
