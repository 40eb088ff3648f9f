package rig

import (
	"bytes"
	"context"
	_ "embed"
	"errors"
	"fmt"
	"io"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/yaml"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// SecretProviderClassCRD stands in for the CRD that comes with the Secrets Store CSI driver.
//
//go:embed secretproviderclass-crd.yaml
var SecretProviderClassCRD []byte

// ApplyYAML does what kubectl apply --server-side --namespace does with a YAML stream.
func (c *Cluster) ApplyYAML(ctx context.Context, namespace string, manifests []byte) error {
	documents := yaml.NewYAMLToJSONDecoder(bytes.NewReader(manifests))
	for {
		var object *unstructured.Unstructured
		if err := documents.Decode(&object); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		if object == nil { // A document of only comments.
			continue
		}
		if object.GetNamespace() == "" {
			object.SetNamespace(namespace)
		}
		err := c.Apply(ctx, client.ApplyConfigurationFromUnstructured(object), client.FieldOwner("rig"), client.ForceOwnership)
		if err != nil {
			return fmt.Errorf("applying %s %s to %s: %w", object.GetKind(), object.GetName(), c.Name, err)
		}
	}
}

// CreateNamespace makes a namespace, which must be new.
func (c *Cluster) CreateNamespace(ctx context.Context, name string) error {
	return c.Create(ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name}})
}
