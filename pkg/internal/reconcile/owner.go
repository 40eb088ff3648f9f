package reconcile

import (
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// For returns a Scope whose children are another object's, for those that
// several reconciled objects share.
func (s *Scope) For(owner client.Object) (_ *Scope, err error) {
	other := *s
	other.object, other.stored, other.crd = owner, clone(owner), ""
	other.kind, err = s.Client.GroupVersionKindFor(owner)
	return &other, err
}

// ChildLabels are those by which an object that Ensure did not make is cached like one that it did.
func ChildLabels() labels.Set { return labels.Set{ManagedByLabel: Manager} }
