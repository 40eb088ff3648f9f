package reconcile

import (
	"cmp"
	"context"
	"encoding/json"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"github.com/warren-operator/warren/pkg/internal/failure"
	"github.com/warren-operator/warren/pkg/internal/migrate"
	"github.com/warren-operator/warren/pkg/internal/names"
)

const (
	// digestAnnotation holds a digest of what Warren last applied. Values cannot be compared instead, because webhooks change them.
	digestAnnotation = "warren.dev/applied-digest"
	// createOnly is a resource version that no object has. An apply that carries it can create an object, but never change one.
	createOnly = "1"
)

// Apply writes a child of the reconciled object into Scope.Namespace, by server-side apply.
// It never changes someone else's object, and sends nothing while the child is up to date.
// After a write, want holds the stored child.
//
// A field that want leaves out is removed if Warren set it. Fields that others set stay,
// except under the exclusive paths. If want was derived from the stored child, give it that
// child's resource version: Apply then returns failure.ErrStale if the child has changed since.
func (s *Scope) Apply(ctx context.Context, want client.Object, exclusive ...Field) error {
	if err := s.addDetachFinalizer(ctx); err != nil {
		return err
	}
	want.SetNamespace(s.Namespace)
	want.SetOwnerReferences([]metav1.OwnerReference{{
		APIVersion: s.kind.GroupVersion().String(), Kind: s.kind.Kind,
		Name: s.object.GetName(), UID: s.object.GetUID(), Controller: new(true),
	}})
	// Only Warren may say that a child is an export, because exports that are not asked for get deleted.
	return s.apply(ctx, want, append(slices.Clip(exclusive), Annotation(exporterAnnotation)))
}

// ChildProblem returns an error if a child that this reconcile has applied does not take effect: another controller keeps changing
// one of its fields, or its pods are refused. Apply does not fail for that, so that the remaining children are still written.
// The skeleton reports the error if nothing else failed, and only a controller that writes its own status has to ask.
func (s *Scope) ChildProblem() error { return *s.childProblem }

// ApplyCrossNamespace is Apply for a child in want's own namespace, which no owner reference can
// leave. The child's name must be unique to the reconciled object, whose controller must delete it.
func (s *Scope) ApplyCrossNamespace(ctx context.Context, want client.Object, exclusive ...Field) error {
	return s.apply(ctx, want, exclusive)
}

func (s *Scope) apply(ctx context.Context, want client.Object, exclusive []Field) error {
	config, err := configurationOf(want)
	if err != nil {
		return err
	}
	key, cached, live := client.ObjectKeyFromObject(want), emptyLike(want), emptyLike(want)
	if s.Client.Get(ctx, key, cached) == nil && cached.GetDeletionTimestamp() == nil && compare(cached, config, exclusive).upToDate() {
		s.RepairsOf(cached, "", childPace).report(cached)
		s.NotePodRefusal(cached)
		return nil
	}
	// The cache may be behind, and holds none of other people's objects.
	err = s.APIReader.Get(ctx, key, live)
	switch {
	case client.IgnoreNotFound(err) != nil:
		return err
	case want.GetResourceVersion() != "" && want.GetResourceVersion() != live.GetResourceVersion():
		return failure.ErrStale
	case err != nil:
		return explainRefusal(want, logWrite(ctx, "create", want, s.serverSideApply(ctx, want, live, config)))
	}
	if err := s.checkWritable(live, want); err != nil {
		return err
	}
	repairs := s.RepairsOf(live, "", childPace)
	defer repairs.report(live)
	diff := compare(live, config, exclusive)
	if diff.upToDate() || (diff.isRepair() && !repairs.Allow()) {
		return nil
	}
	err = s.update(ctx, want, live, config, diff)
	if apierrors.IsInvalid(err) && diff.sameDigest {
		// The API server accepted this configuration before, so what someone has put in the place of
		// Warren's fields rules them out: another source for a volume, say, or another port of the same name.
		diff.reclaimAll(config)
		err = s.update(ctx, want, live, config, diff)
	}
	if diff.isRepair() && (err == nil || apierrors.IsConflict(err)) {
		repairs.Count(diff.describeEdit())
	}
	return explainRefusal(want, logWrite(ctx, "update", want, err))
}

// configurationOf adds Warren's label and digest to want, and returns the fields to apply.
func configurationOf(want client.Object) (document, error) {
	if deployment, ok := want.(*appsv1.Deployment); ok {
		// The API server copies each of these fields to the other, so the two can only be removed together.
		pod := &deployment.Spec.Template.Spec
		pod.DeprecatedServiceAccount = cmp.Or(pod.ServiceAccountName, pod.DeprecatedServiceAccount)
	}
	content, err := contentOf(want)
	if err != nil {
		return nil, err
	}
	want.SetLabels(labels.Merge(want.GetLabels(), ChildLabels()))
	want.SetAnnotations(labels.Merge(want.GetAnnotations(), labels.Set{digestAnnotation: ""}))
	encoded, err := json.Marshal([]any{content, want.GetLabels(), want.GetAnnotations(), want.GetFinalizers()})
	if err != nil {
		return nil, err
	}
	want.GetAnnotations()[digestAnnotation] = names.Digest(string(encoded))
	content["metadata"], err = runtime.DefaultUnstructuredConverter.ToUnstructured(&metav1.ObjectMeta{
		Labels: want.GetLabels(), Annotations: want.GetAnnotations(), Finalizers: want.GetFinalizers(), OwnerReferences: want.GetOwnerReferences(),
	})
	return content, err
}

// checkWritable returns why want may not be written over the live object of its name.
func (s *Scope) checkWritable(live, want client.Object) error {
	crossNamespace := !metav1.IsControlledBy(want, s.object)
	switch {
	case crossNamespace && (metav1.GetControllerOfNoCopy(live) != nil || !s.Owns(live)):
		return failure.Stalled("NameTaken", "%s already exists in %s and is not this %s's; rename or delete it", describe(live), live.GetNamespace(), s.kind.Kind)
	case !s.ownsOrExports(live):
		return failure.Stalled("NameTaken", "%s already exists and is not this %s's; rename or delete one of them", describe(live), s.kind.Kind)
	case isExport(want) && !isExport(live):
		return failure.Stalled("NameTaken", "Warren uses %s for something else; export to another name", describe(live))
	case live.GetDeletionTimestamp() != nil:
		return failure.Waiting("Terminating", "%s is still being deleted", describe(live))
	}
	return nil
}

// update applies config over live. An apply removes only fields that Warren manages, so an ordinary update first clears the way if need be.
func (s *Scope) update(ctx context.Context, want, live client.Object, config document, diff difference) error {
	before := clone(live)
	// The defaults of a rolling update have no manager, and the strategy Recreate forbids them.
	if recreates(want) && !recreates(live) {
		diff.warren.reclaimed.Insert(fieldpath.MakePathOrDie("spec", "strategy", "rollingUpdate"))
	}
	if err := diff.transferReclaimed(live); err != nil {
		return err
	}
	// An object has one controller, and a restored child may still name the object that was backed up. The new
	// controller takes its place in one write, because a child with none would outlive the object if the apply were cut short.
	if metav1.GetControllerOfNoCopy(live) != nil && !metav1.IsControlledBy(live, s.object) {
		RemoveController(live)
		live.SetOwnerReferences(append(live.GetOwnerReferences(), want.GetOwnerReferences()...))
	}
	if !equality.Semantic.DeepEqual(before, live) {
		if err := s.Client.Update(ctx, live, client.FieldOwner(Manager+"-adoption")); err != nil {
			return err
		}
	}
	return s.serverSideApply(ctx, want, live, config)
}

func recreates(child client.Object) bool {
	deployment, ok := child.(*appsv1.Deployment)
	return ok && deployment.Spec.Strategy.Type == appsv1.RecreateDeploymentStrategyType
}

// serverSideApply fails with a conflict unless the child is still as live has it, or is still absent if live is empty.
func (s *Scope) serverSideApply(ctx context.Context, want, live client.Object, config document) error {
	kind, err := s.Client.GroupVersionKindFor(want)
	if err != nil {
		return err
	}
	body := &unstructured.Unstructured{Object: runtime.DeepCopyJSON(config)}
	body.SetGroupVersionKind(kind)
	body.SetNamespace(want.GetNamespace())
	body.SetName(want.GetName())
	body.SetUID(live.GetUID())
	body.SetResourceVersion(cmp.Or(live.GetResourceVersion(), createOnly))
	encoded, err := body.MarshalJSON()
	if err != nil {
		return err
	}
	err = s.Client.Patch(ctx, want, client.RawPatch(types.ApplyPatchType, encoded), client.FieldOwner(Manager), client.ForceOwnership)
	if apierrors.IsForbidden(err) && migrate.MayLackPatch(kind) {
		return migrate.ApplyWithoutPatch(ctx, s.Client, Manager, body, live, want)
	}
	return err
}
