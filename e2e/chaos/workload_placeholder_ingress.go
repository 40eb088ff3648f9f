package main

import (
	"context"
	"fmt"
	"math/rand/v2"
	"strings"

	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	secretsstorev1 "sigs.k8s.io/secrets-store-csi-driver/apis/v1"
)

const (
	uriAnnotation   = "kubernetes.azure.com/tls-cert-keyvault-uri"
	generatedPrefix = "keyvault-"
)

// keyVaultFlags let every Ingress read the vaults.
var keyVaultFlags = []string{"--keyvault-tenant-id=chaos", "--keyvault-node-allow=*/" + strings.Join(vaults, ",*/")}

// ingresses makes, edits and deletes Ingresses that name a certificate, and damages
// their classes. The workload of placeholders looks after the Deployments.
type ingresses struct{}

func (ingresses) prepare(context.Context, *spoke) error { return nil }

func uriOf(vault string) string { return "https://" + vault + ".vault.azure.net/certificates/shop" }

func (ingresses) change(ctx context.Context, s *spoke, turn int, random *rand.Rand) error {
	ingress := &networkingv1.Ingress{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: s.namespace, Name: fmt.Sprint("ingress-", turn/turnsPerClass+random.IntN(classesInPlay)),
			Annotations: map[string]string{uriAnnotation: uriOf(vaults[random.IntN(len(vaults))]), "kubernetes.azure.com/tls-cert-keyvault-managed": "true"},
		},
		Spec: networkingv1.IngressSpec{IngressClassName: new("webapprouting.kubernetes.azure.com"), Rules: []networkingv1.IngressRule{{Host: "shop.example.com"}}},
	}
	switch random.IntN(8) {
	case 0:
		return s.server.Delete(ctx, ingress)
	case 1:
		return s.server.Patch(ctx, ingress, client.RawPatch(types.MergePatchType, []byte(`{"metadata":{"annotations":{"`+uriAnnotation+`":null}}}`)))
	case 2:
		return s.server.Delete(ctx, newClass(s.namespace, generatedPrefix+ingress.Name, ""))
	case 3, 4:
		if err := s.server.Patch(ctx, ingress, client.Merge); err == nil || client.IgnoreNotFound(err) != nil {
			return err
		}
		return s.server.Create(ctx, ingress)
	default:
		return nil // Each change costs Warren several writes.
	}
}

func (ingresses) inspect(ctx context.Context, s *spoke) (defects, error) {
	var all networkingv1.IngressList
	if err := s.server.List(ctx, &all, client.InNamespace(s.namespace)); err != nil {
		return nil, err
	}
	var classes secretsstorev1.SecretProviderClassList
	if err := s.server.List(ctx, &classes, client.InNamespace(s.namespace)); err != nil {
		return nil, err
	}
	return compareIngresses(s.name, all.Items, classes.Items), nil
}

func compareIngresses(cluster string, all []networkingv1.Ingress, classes []class) (found defects) {
	report := func(resource, name string, problem problem) {
		found = append(found, defect{object{cluster, resource, name}, problem})
	}
	unclaimed := map[string]*class{}
	for _, c := range classes {
		if strings.HasPrefix(c.Name, generatedPrefix) {
			unclaimed[c.Name] = &c
		}
	}
	for _, ingress := range all {
		name, uri, tls := generatedPrefix+ingress.Name, ingress.Annotations[uriAnnotation], ingress.Spec.TLS
		if uri == "" {
			if len(tls) > 0 {
				report("ingresses", ingress.Name, outdated)
			}
			continue
		}
		if len(tls) != 1 || tls[0].SecretName != name {
			report("ingresses", ingress.Name, outdated)
		}
		if c := unclaimed[name]; c == nil {
			report("secretproviderclasses", name, missing)
		} else if !metav1.IsControlledBy(c, &ingress) || uriOf(c.Spec.Parameters["keyvaultName"]) != uri {
			report("secretproviderclasses", name, outdated)
		}
		delete(unclaimed, name)
	}
	for name := range unclaimed {
		report("secretproviderclasses", name, leaked)
	}
	return found
}
