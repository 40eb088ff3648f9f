package reconcile

import (
	"cmp"
	"context"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/warren-operator/warren/pkg/internal/conditions"
	"github.com/warren-operator/warren/pkg/internal/failure"
	"github.com/warren-operator/warren/pkg/internal/names"
)

// RecordStatusEvent announces a new status of an object that has no conditions, and reports whether the
// event was written. The object's resource version does not change with that status, so the time names the event.
func (s *Scope) RecordStatusEvent(ctx context.Context, outcome failure.Outcome, reason, message string) bool {
	log.FromContext(ctx).Info("Readiness changed", "ready", outcome == failure.OutcomeSuccess, "reason", reason, "message", message)
	return s.createEvent(ctx, isWarning(outcome), reason, message, strconv.FormatInt(s.Now().UnixNano(), 10))
}

// RecordEvent records at most one event for each reason and resource version of the object. The skeleton announces changes of readiness itself.
func (s *Scope) RecordEvent(ctx context.Context, warning bool, reason, message string) {
	s.createEvent(ctx, warning, reason, cmp.Or(message, "the object is ready"), s.object.GetResourceVersion())
}

// RecordEventOnce records at most one event for each reason and message, whichever replica asks, and reports whether there is one now.
func (s *Scope) RecordEventOnce(ctx context.Context, warning bool, reason, message string) bool {
	return s.createEvent(ctx, warning, reason, message, message)
}

func isWarning(outcome failure.Outcome) bool {
	return outcome == failure.OutcomeStalled || outcome == failure.OutcomeTransient
}

// createEvent writes within the reconcile, unlike client-go's recorder, so that no write outlives the lease term.
// Events with the same object, reason and uniqueKey have the same name, so the API server keeps only the first.
func (s *Scope) createEvent(ctx context.Context, warning bool, reason, message, uniqueKey string) (written bool) {
	name, now := s.object.GetName()+"."+names.Digest(string(s.object.GetUID()), uniqueKey, reason), metav1.NewTime(s.Now())
	event := &corev1.Event{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: cmp.Or(s.object.GetNamespace(), metav1.NamespaceDefault),
			Name:      names.Fit(name, validation.DNS1123SubdomainMaxLength),
		},
		InvolvedObject: s.ObjectReference(),
		Type:           corev1.EventTypeNormal,
		Reason:         reason,
		Message:        conditions.Shorten(message),
		Source:         corev1.EventSource{Component: Manager},
		FirstTimestamp: now,
		LastTimestamp:  now,
		Count:          1,
	}
	if warning {
		event.Type = corev1.EventTypeWarning
	}
	err := client.IgnoreAlreadyExists(s.Client.Create(ctx, event))
	if err != nil {
		log.FromContext(ctx).V(1).Info("Could not record an event", "error", err.Error())
	}
	return err == nil
}

// ObjectReference identifies the object that is being reconciled.
func (s *Scope) ObjectReference() corev1.ObjectReference {
	return corev1.ObjectReference{
		APIVersion: s.kind.GroupVersion().String(), Kind: s.kind.Kind,
		Namespace: s.object.GetNamespace(), Name: s.object.GetName(), UID: s.object.GetUID(),
	}
}
