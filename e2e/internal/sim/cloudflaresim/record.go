package cloudflaresim

import (
	"encoding/json"
	"slices"
	"strings"
	"time"
)

// RecordType is the type of a DNS record.
type RecordType string

// The types that the simulator knows.
const (
	A     RecordType = "A"
	AAAA  RecordType = "AAAA"
	CNAME RecordType = "CNAME"
	NS    RecordType = "NS"
	TXT   RecordType = "TXT"
)

// automaticTTL leaves the TTL to Cloudflare.
const automaticTTL = 1

// Record is a DNS record.
type Record struct {
	ID         string     `json:"id"`
	Type       RecordType `json:"type"`
	Name       string     `json:"name"`
	Content    string     `json:"content"`
	TTL        int        `json:"ttl"`
	Proxied    bool       `json:"proxied"`
	Comment    string     `json:"comment,omitempty"`
	Tags       []string   `json:"tags,omitempty"`
	CreatedOn  time.Time  `json:"created_on"`
	ModifiedOn time.Time  `json:"modified_on"`
}

// leadsToHost reports whether the record is of a type that can be proxied.
func (r Record) leadsToHost() bool {
	return r.Type == A || r.Type == AAAA || r.Type == CNAME
}

// recordInput is a record in a request. Nil fields were left out.
type recordInput struct {
	ID      string      `json:"id"`
	Type    *RecordType `json:"type"`
	Name    *string     `json:"name"`
	Content *string     `json:"content"`
	TTL     *int        `json:"ttl"`
	Proxied *bool       `json:"proxied"`
	Comment *string     `json:"comment"`
	Tags    *[]string   `json:"tags"`

	// The SDK sends these whether or not they are set. They have no effect.
	CreatedOn  json.RawMessage `json:"created_on"`
	ModifiedOn json.RawMessage `json:"modified_on"`
	Settings   json.RawMessage `json:"settings"`
}

// over returns record with the fields that the input gives.
func (in recordInput) over(record Record) Record {
	setIfGiven(&record.Type, in.Type)
	setIfGiven(&record.Name, in.Name)
	setIfGiven(&record.Content, in.Content)
	setIfGiven(&record.TTL, in.TTL)
	setIfGiven(&record.Proxied, in.Proxied)
	setIfGiven(&record.Comment, in.Comment)
	setIfGiven(&record.Tags, in.Tags)
	return record
}

func setIfGiven[T any](field, value *T) {
	if value != nil {
		*field = *value
	}
}

func (z *Zone) createRecord(in recordInput) (Record, error) {
	return z.insert(in.over(Record{}))
}

func (z *Zone) patchRecord(in recordInput) (Record, error) {
	i, err := z.indexOf(in.ID)
	if err != nil {
		return Record{}, err
	}
	return z.overwrite(in.over(z.records[i]))
}

// replaceRecord resets the fields that the input leaves out.
func (z *Zone) replaceRecord(in recordInput) (Record, error) {
	return z.overwrite(in.over(Record{ID: in.ID}))
}

func (z *Zone) removeRecord(in recordInput) (Record, error) {
	i, err := z.indexOf(in.ID)
	if err != nil {
		return Record{}, err
	}
	record := z.records[i]
	z.records = slices.Delete(z.records, i, i+1)
	return record, nil
}

func (z *Zone) insert(record Record) (Record, error) {
	record.ID, record.CreatedOn = newID(), z.account.server.timestamp()
	record, err := z.accept(record)
	if err != nil {
		return Record{}, err
	}
	if len(z.records) >= z.plan.Records {
		return Record{}, badRequest(codeRecordQuota, "the zone is limited to %d records", z.plan.Records)
	}
	z.records = append(z.records, record)
	return record, nil
}

func (z *Zone) overwrite(record Record) (Record, error) {
	i, err := z.indexOf(record.ID)
	if err != nil {
		return Record{}, err
	}
	record.CreatedOn = z.records[i].CreatedOn
	if record, err = z.accept(record); err != nil {
		return Record{}, err
	}
	z.records[i] = record
	return record, nil
}

func (z *Zone) indexOf(id string) (int, error) {
	i := slices.IndexFunc(z.records, func(record Record) bool { return record.ID == id })
	if i < 0 {
		return 0, errNoSuchRecord
	}
	return i, nil
}

// accept returns the record as the zone would store it, or the reason why it cannot.
func (z *Zone) accept(record Record) (Record, error) {
	record.Name = z.qualify(record.Name)
	if record.Type == CNAME || record.Type == NS {
		record.Content = canonicalName(record.Content)
	}
	if record.TTL == 0 {
		record.TTL = automaticTTL
	}
	if err := record.validate(z.plan); err != nil {
		return Record{}, err
	}
	for _, other := range z.records {
		if err := record.conflictWith(other); err != nil {
			return Record{}, err
		}
	}
	if record.Proxied {
		record.TTL = automaticTTL
	}
	record.Tags = slices.Clone(record.Tags)
	record.ModifiedOn = z.account.server.timestamp()
	return record, nil
}

// qualify completes a name. One from another zone is not refused: it is taken as relative too.
func (z *Zone) qualify(name string) string {
	switch name = canonicalName(name); {
	case name == "@":
		return z.Name
	case z.covers(name):
		return name
	default:
		return name + "." + z.Name
	}
}

func canonicalName(name string) string {
	return strings.ToLower(strings.TrimSuffix(name, "."))
}
