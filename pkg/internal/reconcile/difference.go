package reconcile

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"
	"sigs.k8s.io/structured-merge-diff/v6/value"

	"github.com/warren-operator/warren/pkg/internal/migrate"
)

// difference is how a stored child differs from the configuration that Warren would apply.
//
// The API server takes a field from its manager when someone else changes or removes it, but not when a
// webhook or a default does. So managedFields shows an edit, where a comparison of values would show all three.
type difference struct {
	// sameDigest says that this configuration is the one that was last applied.
	sameDigest bool
	// lost is a field of the configuration that Warren's apply does not manage.
	lost   fieldpath.Path
	warren fieldManager
	others []fieldManager
}

// fieldManager is an entry of managedFields.
type fieldManager struct {
	entry  metav1.ManagedFieldsEntry
	fields *fieldpath.Set
	// reclaimed are the fields that Warren takes over, so that an apply removes those that it does not set.
	reclaimed *fieldpath.Set
}

// managerOf takes an entry that cannot be read to manage nothing.
func managerOf(entry metav1.ManagedFieldsEntry) fieldManager {
	fields := fieldpath.NewSet()
	if entry.FieldsV1 != nil && fields.FromJSON(entry.FieldsV1.GetRawReader()) != nil {
		fields = fieldpath.NewSet()
	}
	return fieldManager{entry: entry, fields: fields, reclaimed: fieldpath.NewSet()}
}

var (
	digestPath = fieldpath.MakePathOrDie("metadata", "annotations", digestAnnotation)
	// creatorPaths are fields that only the creator of a child sets.
	creatorPaths = []fieldpath.Path{fieldpath.MakePathOrDie("metadata", "labels", ManagedByLabel), fieldpath.MakePathOrDie("spec", "selector")}
	// operatorFields are set by people and controllers that operate a child, even where a restore has hidden who did.
	// Removing them would scale or roll the pods, or open a load balancer to everyone.
	operatorFields = []Field{
		{"spec", "replicas"},
		{"spec", "template", "metadata", "annotations", "kubectl.kubernetes.io/restartedAt"},
		{"spec", "loadBalancerSourceRanges"},
		{"spec", "loadBalancerClass"},
	}
)

func compare(stored metav1.Object, config document, exclusive []Field) difference {
	digest, _, _ := unstructured.NestedString(config, Annotation(digestAnnotation)...)
	warren := metav1.ManagedFieldsEntry{Manager: Manager, Operation: metav1.ManagedFieldsOperationApply}
	d := difference{warren: managerOf(warren), sameDigest: stored.GetAnnotations()[digestAnnotation] == digest}
	for _, entry := range stored.GetManagedFields() {
		if entry.Manager == warren.Manager && entry.Operation == warren.Operation {
			d.warren = managerOf(entry)
		} else {
			d.others = append(d.others, managerOf(entry))
		}
	}
	d.lost = firstUnmanaged(config, d.warren.fields)
	for _, other := range d.others {
		isPredecessor := other.isPredecessor(stored, d.warren.fields.Empty())
		other.reclaim(func(field Field) bool {
			return field.isUnder(exclusive...) || (isPredecessor && other.passesOn(field, config))
		})
	}
	return d
}

func (d difference) upToDate() bool { return d.sameDigest && d.lost == nil && !d.reclaims() }

// isRepair reports whether a write would undo someone's edit, as opposed to carrying a change of Warren's own.
func (d difference) isRepair() bool { return d.sameDigest || !d.warren.fields.Has(digestPath) }

func (d difference) reclaims() bool {
	return !d.warren.reclaimed.Empty() || slices.ContainsFunc(d.others, func(other fieldManager) bool { return !other.reclaimed.Empty() })
}

// reclaimAll treats every other manager as a predecessor.
func (d difference) reclaimAll(config document) {
	for _, other := range d.others {
		other.reclaim(func(field Field) bool { return field[0] != "metadata" && other.passesOn(field, config) })
	}
}

// isPredecessor reports whether the manager wrote the child in Warren's place: it is an earlier
// release, an operator that Warren takes over from, or a tool that restored or replaced the child.
func (m fieldManager) isPredecessor(child metav1.Object, neverApplied bool) bool {
	created := slices.ContainsFunc(creatorPaths, m.fields.Has)
	if owner := metav1.GetControllerOfNoCopy(child); owner != nil {
		created = created || m.fields.Has(fieldpath.MakePathOrDie("metadata", "ownerReferences", fieldpath.KeyByFields("uid", string(owner.UID))))
	}
	// The API server gives this name to the unknown writer of an object that had no managedFields.
	return m.entry.Manager == "before-first-apply" || m.fields.Has(digestPath) || (neverApplied && created)
}

// passesOn reports whether a field of a predecessor's becomes Warren's.
func (m fieldManager) passesOn(field Field, config document) bool {
	switch {
	case field.isUnder(Field{"metadata", "finalizers"}, Field{"metadata", "ownerReferences"}):
		// A Field stands for the whole list, in which others may have items beside Warren's.
		return false
	case field.isSetIn(config):
		return true
	case field[0] == "metadata":
		// Anyone may have added a label or an annotation that a backup holds.
		return migrate.IsEarlierHub(m.entry) && field.isUnder(Field{"metadata", "labels"}, Field{"metadata", "annotations"})
	default:
		// A section that Warren does not fill is someone else's, such as the reports in a proxy's ConfigMap.
		return field[:1].isSetIn(config) && !field.isUnder(operatorFields...)
	}
}

func (m fieldManager) reclaim(matches func(Field) bool) {
	m.fields.Iterate(func(path fieldpath.Path) {
		if m.entry.Subresource != "status" && matches(fieldOf(path)) {
			m.reclaimed.Insert(path.Copy())
		}
	})
}

// transferReclaimed rewrites the child's managedFields so that Warren's apply alone manages the reclaimed fields.
func (d difference) transferReclaimed(child metav1.Object) error {
	if !d.reclaims() {
		return nil
	}
	warren, managers := d.warren, slices.Clone(d.others)
	warren.fields = warren.fields.Union(warren.reclaimed)
	for i, other := range managers {
		if !other.reclaimed.Empty() {
			warren.fields, warren.entry.APIVersion = warren.fields.Union(other.reclaimed), other.entry.APIVersion
			managers[i].fields = other.fields.Difference(other.reclaimed)
		}
	}
	var entries []metav1.ManagedFieldsEntry
	for _, manager := range append(managers, warren) {
		encoded, err := manager.fields.ToJSON()
		if err != nil {
			return err
		}
		manager.entry.FieldsType, manager.entry.FieldsV1 = "FieldsV1", metav1.NewFieldsV1(string(encoded))
		entries = append(entries, manager.entry)
	}
	child.SetManagedFields(entries)
	return nil
}

// describeEdit names a field that someone has changed, added or removed, and who did. A removal leaves no manager.
func (d difference) describeEdit() string {
	field, manager := d.lost.String(), ""
	for _, other := range d.others {
		other.fields.Leaves().Iterate(func(path fieldpath.Path) {
			shared := min(len(path), len(d.lost))
			if d.lost == nil && other.reclaimed.Has(path) || d.lost != nil && path[:shared].Equals(d.lost[:shared]) {
				field, manager = path.String(), other.entry.Manager
			}
		})
	}
	return fmt.Sprintf("field manager %q keeps changing %s", cmp.Or(manager, "unknown"), strings.TrimPrefix(field, "."))
}

// Field is a path in an object, such as Field{"spec", "paused"}. It includes everything below it.
type Field []string

// Annotation returns the Field of one of an object's annotations.
func Annotation(key string) Field { return Field{"metadata", "annotations", key} }

// fieldOf returns the path as far as its first list item.
func fieldOf(path fieldpath.Path) (field Field) {
	for _, element := range path {
		if element.FieldName == nil {
			break
		}
		field = append(field, *element.FieldName)
	}
	return field
}

func (f Field) isUnder(parents ...Field) bool {
	return slices.ContainsFunc(parents, func(parent Field) bool { return len(f) >= len(parent) && slices.Equal(f[:len(parent)], parent) })
}

func (f Field) isSetIn(doc document) bool {
	found, _, _ := unstructured.NestedFieldNoCopy(doc, f...)
	return found != nil
}

// document is a JSON object.
type document = map[string]any

// contentOf returns an object without its type, metadata and status.
func contentOf(obj client.Object) (document, error) {
	content, err := runtime.DefaultUnstructuredConverter.ToUnstructured(obj)
	for _, field := range []string{"apiVersion", "kind", "metadata", "status"} {
		delete(content, field)
	}
	return content, err
}

// firstUnmanaged returns the path of a value in config that is not among the managed fields, or nil if all are.
func firstUnmanaged(config any, managed *fieldpath.Set) fieldpath.Path {
	descend := func(element fieldpath.PathElement, part any) fieldpath.Path {
		below := managed.WithPrefix(element)
		if managedAsAWhole := managed.Members.Has(element) && below.Empty(); managedAsAWhole {
			return nil
		}
		if rest := firstUnmanaged(part, below); rest != nil {
			return append(fieldpath.Path{element}, rest...)
		}
		return nil
	}
	switch config := config.(type) {
	case nil:
	case document:
		for _, name := range slices.Sorted(maps.Keys(config)) {
			if path := descend(fieldpath.PathElement{FieldName: &name}, config[name]); path != nil {
				return path
			}
		}
	case []any:
		for _, item := range config {
			element, found := elementFor(item, managed)
			if !found {
				return fieldpath.Path{}
			}
			if path := descend(element, item); path != nil {
				return path
			}
		}
	default:
		return fieldpath.Path{}
	}
	return nil
}

// elementFor finds a list's item among the list's managed items. The item may leave part of its key to a default, as a port does its protocol.
func elementFor(item any, managed *fieldpath.Set) (found fieldpath.PathElement, ok bool) {
	fields, _ := item.(document)
	differs := func(key value.Field) bool {
		return fields[key.Name] != nil && !value.Equals(key.Value, value.NewValueInterface(fields[key.Name]))
	}
	managed.Members.Iterate(func(element fieldpath.PathElement) {
		hasKey := element.Key != nil && !slices.ContainsFunc(*element.Key, differs)
		hasValue := element.Value != nil && value.Equals(*element.Value, value.NewValueInterface(item))
		if hasKey || hasValue {
			found, ok = element, true
		}
	})
	return found, ok
}
