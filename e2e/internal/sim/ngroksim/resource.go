package ngroksim

import (
	"fmt"
	"slices"
	"strings"
	"time"
)

const (
	maxDescriptionBytes = 255
	maxMetadataBytes    = 4096
)

// Record is what every resource has.
type Record struct {
	ID          string    `json:"id"`
	Description string    `json:"description,omitempty"`
	Metadata    string    `json:"metadata,omitempty"`
	CreatedAt   time.Time `json:"created_at"`
}

func (r Record) record() Record { return r }

// Ref points at another resource.
type Ref struct {
	ID string `json:"id"`
}

type resource interface{ record() Record }

// kind describes one of the API's collections.
type kind struct {
	path, idPrefix string
	// filterable is in addition to the fields of a Record.
	filterable []string
	// The codes of the errors that each kind numbers for itself.
	descriptionTooLong, metadataTooLong, emptyPatch, notFound int
}

// notes are the fields that any resource can be created and patched with.
type notes struct {
	Description *string `json:"description"`
	Metadata    *string `json:"metadata"`
}

func (k *kind) annotate(r Record, with notes) (Record, error) {
	r.Description, r.Metadata = valueOr(with.Description, r.Description), valueOr(with.Metadata, r.Metadata)
	switch {
	case len(r.Description) > maxDescriptionBytes:
		return r, badRequest(k.descriptionTooLong, "the description is over %d bytes", maxDescriptionBytes)
	case len(r.Metadata) > maxMetadataBytes:
		return r, badRequest(k.metadataTooLong, "the metadata is over %d bytes", maxMetadataBytes)
	}
	return r, nil
}

func (k *kind) checkID(id string) error {
	if !strings.HasPrefix(id, k.idPrefix) {
		return badRequest(codeWrongIDPrefix, "%q is not an ID of %s", id, k.path)
	}
	return nil
}

// newRecord makes IDs that sort by age, so that before_id still works once its resource is gone.
func (s *Server) newRecord(k *kind, with notes) (Record, error) {
	const digits = 8
	s.issued++
	id := fmt.Sprintf("%s%0*d%s", k.idPrefix, digits, s.issued, randomText(idLength-digits))
	return k.annotate(Record{ID: id, CreatedAt: s.timestamp()}, with)
}

func (s *Server) timestamp() time.Time { return s.now().UTC().Truncate(time.Second) }

// table holds resources, oldest first. Their pointer and slice fields are
// replaced and never changed, so a shallow copy is a snapshot.
type table[T resource] []T

func (t table[T]) find(match func(T) bool) *T {
	if i := slices.IndexFunc(t, match); i >= 0 {
		return &t[i]
	}
	return nil
}

func (t table[T]) get(k *kind, id string) (*T, error) {
	if err := k.checkID(id); err != nil {
		return nil, err
	}
	if found := t.find(func(item T) bool { return item.record().ID == id }); found != nil {
		return found, nil
	}
	return nil, notFound(k.notFound)
}

func (t *table[T]) remove(k *kind, id string) error {
	_, err := t.get(k, id)
	*t = slices.DeleteFunc(*t, func(item T) bool { return item.record().ID == id })
	return err
}

func snapshot[T resource](a *Account, t *table[T]) []T {
	a.server.mu.Lock()
	defer a.server.mu.Unlock()
	return slices.Clone(*t)
}

func valueOr[T any](value *T, otherwise T) T {
	if value == nil {
		return otherwise
	}
	return *value
}
