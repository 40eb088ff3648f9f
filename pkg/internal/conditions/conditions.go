// Package conditions keeps the Ready and Stalled conditions consistent, for all code that writes or reads a status.
package conditions

import (
	"fmt"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/warren-operator/warren/pkg/apis/warren/v1alpha1"
)

// maxMessage is the longest message, in bytes. The API server sets the same limit on an event's note.
const maxMessage = 1024

// SetReady sets the Ready condition. If stalled, which means that only the user can fix the failure, it also sets a Stalled
// condition with the same reason; otherwise it removes that condition.
func SetReady(conditions *[]metav1.Condition, ready metav1.Condition, stalled bool) {
	ready.Type, ready.Message = v1alpha1.ConditionReady, Shorten(ready.Message)
	meta.SetStatusCondition(conditions, ready)
	if !stalled {
		meta.RemoveStatusCondition(conditions, v1alpha1.ConditionStalled)
		return
	}
	ready.Type, ready.Status = v1alpha1.ConditionStalled, metav1.ConditionTrue
	meta.SetStatusCondition(conditions, ready)
}

// Shorten cuts a message to fit a condition or an event. A message that quotes a user or a server can have any length.
func Shorten(message string) string {
	const ellipsis = "..."
	if len(message) > maxMessage {
		message = message[:maxMessage-len(ellipsis)] + ellipsis
	}
	return strings.ToValidUTF8(message, "")
}

// ListSome joins the first few names for a message, and counts the rest.
func ListSome(names []string) string {
	const shown = 5
	if len(names) > shown {
		return fmt.Sprintf("%s and %d more", strings.Join(names[:shown], ", "), len(names)-shown)
	}
	return strings.Join(names, ", ")
}

// CurrentReady returns the Ready condition if it describes this generation, and otherwise nil.
func CurrentReady(conditions []metav1.Condition, generation int64) *metav1.Condition {
	if ready := meta.FindStatusCondition(conditions, v1alpha1.ConditionReady); ready != nil && ready.ObservedGeneration == generation {
		return ready
	}
	return nil
}
