package cloudflaresim

import (
	"net/http"
	"slices"
)

// batch is the shape of both the request and its result.
type batch[T any] struct {
	Deletes []T `json:"deletes,omitempty"`
	Patches []T `json:"patches,omitempty"`
	Puts    []T `json:"puts,omitempty"`
	Posts   []T `json:"posts,omitempty"`
}

// runBatch applies all the changes or none, and reports only the first error.
func runBatch(zone *Zone, r *http.Request) (any, error) {
	in, err := readBody[batch[recordInput]](r)
	if err != nil {
		return nil, err
	}
	size := len(in.Deletes) + len(in.Patches) + len(in.Puts) + len(in.Posts)
	if size == 0 || size > zone.plan.BatchOperations {
		return nil, badRequest(codeBadValue, "a batch takes 1 to %d operations, not %d", zone.plan.BatchOperations, size)
	}

	var out batch[Record]
	steps := []struct {
		change  recordChange
		inputs  []recordInput
		results *[]Record
	}{
		{(*Zone).removeRecord, in.Deletes, &out.Deletes},
		{(*Zone).patchRecord, in.Patches, &out.Patches},
		{(*Zone).replaceRecord, in.Puts, &out.Puts},
		{(*Zone).createRecord, in.Posts, &out.Posts},
	}
	before := slices.Clone(zone.records)
	for _, step := range steps {
		for _, input := range step.inputs {
			record, err := step.change(zone, input)
			if err != nil {
				zone.records = before
				return nil, err
			}
			*step.results = append(*step.results, record)
		}
	}
	return out, nil
}
