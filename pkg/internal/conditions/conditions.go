// Package conditions keeps Ready and Stalled consistent on every kind.
package conditions

import (
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/warren-operator/warren/pkg/apis/warren/v1alpha1"
)

// maxMessage is also the limit of an event's note.
const maxMessage = 1024

// SetReady records a Ready condition, and beside it a Stalled condition with
// the same reason for as long as only the user can help.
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

// Shorten bounds a message, which may quote a user or a server.
func Shorten(message string) string {
	const ellipsis = "..."
	if len(message) > maxMessage {
		message = message[:maxMessage-len(ellipsis)] + ellipsis
	}
	return strings.ToValidUTF8(message, "")
}

// CurrentReady returns the Ready condition, or nil unless it is about this generation.
func CurrentReady(conditions []metav1.Condition, generation int64) *metav1.Condition {
	if ready := meta.FindStatusCondition(conditions, v1alpha1.ConditionReady); ready != nil && ready.ObservedGeneration == generation {
		return ready
	}
	return nil
}
