package main

import (
	"context"
	"fmt"
	"math/rand/v2"

	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"
	secretsstorev1 "sigs.k8s.io/secrets-store-csi-driver/apis/v1"

	"github.com/warren-operator/warren/e2e/internal/rig"
)

const (
	placeholderAnnotation = "warren.dev/placeholder"
	classDigestAnnotation = "warren.dev/class-digest"

	// Changes go to a few classes at a time and then move on for good, so that
	// a later change cannot hide a mistake that Warren left unrepaired.
	classesInPlay = 3
	turnsPerClass = 20
)

// vaults are the specs that a class can have. Each also has a class of its own
// name that never changes, whose pod shows what a current one looks like.
var vaults = []string{"red", "green", "blue"}

// notAgents leaves out the Deployments that Services have.
var notAgents, _ = labels.Parse("!warren.dev/agent")

type class = secretsstorev1.SecretProviderClass

// placeholders makes, edits and deletes SecretProviderClasses, and damages their Deployments.
type placeholders struct{}

func (placeholders) prepare(ctx context.Context, s *spoke) error {
	if err := s.server.ApplyYAML(ctx, "", rig.SecretProviderClassCRD); err != nil {
		return err
	}
	for _, vault := range vaults {
		// The CRD takes a moment to be served.
		err := rig.Await(ctx, func(ctx context.Context) error { return s.server.Create(ctx, newClass(s.namespace, vault, vault)) })
		if err != nil {
			return err
		}
	}
	return nil
}

func newClass(namespace, name, vault string) *class {
	return &class{
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name, Annotations: map[string]string{placeholderAnnotation: "true"}},
		Spec:       secretsstorev1.SecretProviderClassSpec{Provider: "azure", Parameters: map[string]string{"keyvaultName": vault}},
	}
}

func (placeholders) change(ctx context.Context, s *spoke, turn int, random *rand.Rand) error {
	c := newClass(s.namespace, fmt.Sprint("class-", turn/turnsPerClass+random.IntN(classesInPlay)), vaults[random.IntN(len(vaults))])
	deployment := &appsv1.Deployment{ObjectMeta: metav1.ObjectMeta{Namespace: c.Namespace, Name: c.Name}}
	merge := func(patch string) client.Patch { return client.RawPatch(types.MergePatchType, []byte(patch)) }
	switch random.IntN(8) {
	case 0:
		return s.server.Delete(ctx, c)
	case 1:
		return s.server.Patch(ctx, c, merge(`{"metadata":{"annotations":null}}`))
	case 2:
		return s.server.Delete(ctx, deployment)
	case 3:
		return s.server.Patch(ctx, deployment, merge(`{"spec":{"replicas":0}}`))
	default:
		if err := s.server.Patch(ctx, c, client.Merge); err == nil || client.IgnoreNotFound(err) != nil {
			return err
		}
		return s.server.Create(ctx, c)
	}
}

func (placeholders) inspect(ctx context.Context, s *spoke) (defects, error) {
	var classes secretsstorev1.SecretProviderClassList
	if err := s.server.List(ctx, &classes, client.InNamespace(s.namespace)); err != nil {
		return nil, err
	}
	var deployments appsv1.DeploymentList
	if err := s.server.List(ctx, &deployments, client.InNamespace(s.namespace), client.MatchingLabelsSelector{Selector: notAgents}); err != nil {
		return nil, err
	}
	return comparePlaceholders(s.name, classes.Items, deployments.Items), nil
}

func comparePlaceholders(cluster string, classes []class, deployments []appsv1.Deployment) defects {
	var found defects
	report := func(name string, problem problem) {
		found = append(found, defect{object{cluster, "deployments", name}, problem})
	}
	wanted, made := map[string]bool{}, map[string]*appsv1.Deployment{}
	for _, deployment := range deployments {
		made[deployment.Name] = &deployment
	}
	for _, c := range classes {
		if c.Annotations[placeholderAnnotation] != "true" {
			continue
		}
		wanted[c.Name] = true
		switch deployment := made[c.Name]; {
		case deployment == nil:
			report(c.Name, missing)
		case !isCurrent(deployment, &c, made[c.Spec.Parameters["keyvaultName"]]):
			report(c.Name, outdated)
		}
	}
	for _, deployment := range deployments {
		switch owner := metav1.GetControllerOf(&deployment); {
		case wanted[deployment.Name], owner != nil && owner.Kind == "Tunnel":
		case isProxy(&deployment): // The workload fleetIngresses checks these.
		case owner != nil && wanted[owner.Name]:
			report(deployment.Name, duplicated)
		default:
			report(deployment.Name, leaked)
		}
	}
	return found
}

// isCurrent relies on the pod's class digest following the class's spec, which is what rolls it.
// No model has the spec of an Ingress's class.
func isCurrent(deployment *appsv1.Deployment, c *class, model *appsv1.Deployment) bool {
	digest := deployment.Spec.Template.Annotations[classDigestAnnotation]
	return model != nil && metav1.IsControlledBy(deployment, c) && ptr.Deref(deployment.Spec.Replicas, 0) == 1 && digest != "" &&
		(len(c.OwnerReferences) > 0 || digest == model.Spec.Template.Annotations[classDigestAnnotation])
}
