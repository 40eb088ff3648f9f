package reconcile

import (
	"slices"

	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// document is a JSON object.
type document = map[string]any

// contentOf returns what an object says, apart from its metadata and status.
func contentOf(obj client.Object) (document, error) {
	content, err := runtime.DefaultUnstructuredConverter.ToUnstructured(obj)
	for _, field := range []string{"apiVersion", "kind", "metadata", "status"} {
		delete(content, field)
	}
	return content, err
}

// covers says whether have holds every value in want. It may have more fields,
// such as the API server's defaults, but no more list items.
func covers(have, want any) bool {
	switch want := want.(type) {
	case nil:
		return true
	case document:
		have, _ := have.(document)
		for field, value := range want {
			if !covers(have[field], value) {
				return false
			}
		}
		return true
	case []any:
		have, _ := have.([]any)
		return slices.EqualFunc(have, want, covers)
	default:
		return have == want
	}
}
