package cloudflaresim

import "slices"

// Records returns the zone's records, oldest first.
func (z *Zone) Records() []Record {
	z.account.server.mu.Lock()
	defer z.account.server.mu.Unlock()
	return slices.Clone(z.records)
}

// RecordsNamed returns the records whose full name is exactly this one.
func (z *Zone) RecordsNamed(name string) []Record {
	z.account.server.mu.Lock()
	defer z.account.server.mu.Unlock()
	return z.recordsNamed(name)
}

func (z *Zone) recordsNamed(name string) []Record {
	var named []Record
	for _, record := range z.records {
		if record.Name == name {
			named = append(named, record)
		}
	}
	return named
}

// AddRecord creates a record and returns it as stored, with its ID.
func (z *Zone) AddRecord(record Record) (Record, error) {
	z.account.server.mu.Lock()
	defer z.account.server.mu.Unlock()
	return z.insert(record)
}

// UpdateRecord overwrites the record that has the same ID.
func (z *Zone) UpdateRecord(record Record) error {
	z.account.server.mu.Lock()
	defer z.account.server.mu.Unlock()
	_, err := z.overwrite(record)
	return err
}

// DeleteRecord deletes the record with this ID.
func (z *Zone) DeleteRecord(id string) error {
	z.account.server.mu.Lock()
	defer z.account.server.mu.Unlock()
	_, err := z.removeRecord(recordInput{ID: id})
	return err
}
