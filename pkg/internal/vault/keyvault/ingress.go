package keyvault

import (
	"cmp"
	"context"
	"encoding/json"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/warren-operator/warren/pkg/apis/warren/v1alpha1"
	"github.com/warren-operator/warren/pkg/fleet"
	"github.com/warren-operator/warren/pkg/internal/names"
	"github.com/warren-operator/warren/pkg/internal/reconcile"
	"github.com/warren-operator/warren/pkg/internal/vault/takeover"
)

const (
	managedKey = "kubernetes.azure.com/tls-cert-keyvault-managed"
	// classAnnotation named an Ingress's class before spec.ingressClassName did.
	classAnnotation = "kubernetes.io/ingress.class"
	// entryAnnotation holds the digest of Warren's entry in spec.tls, to tell that entry from a user's for the same Secret.
	entryAnnotation = "warren.dev/tls-entry"
)

type ingress = networkingv1.Ingress

func ingressOwner(gateways FleetGateways) ownerKind[*ingress] {
	return ownerKind[*ingress]{
		empty:    &ingress{},
		kind:     schema.GroupKind{Group: networkingv1.GroupName, Kind: "Ingress"},
		wanted:   func(i *ingress) bool { return isSet(i.Annotations[uriKey]) || i.Annotations[entryAnnotation] != "" },
		requests: gateways.ingressRequests,
		planEdit: planIngressTLS,
		usage:    ingressUsage,
		watches: []fleet.Watch{
			{Object: &nginx{}, Requires: nginxCRD, WholeCluster: true, Changed: reconcile.BeyondStatus, Map: ingressesOfNginx},
			{Object: &v1alpha1.MemberCluster{}, OnHub: true, Changed: servedClassesDiffer, Map: ingressesOfMember},
		},
	}
}

func (g FleetGateways) ingressRequests(ctx context.Context, scope *reconcile.Scope, i *ingress, settings Settings, existing []*class) ([]request, error) {
	if !isSet(i.Annotations[uriKey]) {
		return nil, nil
	}
	className := ptr.Deref(i.Spec.IngressClassName, "")
	r := request{
		namespace: i.Namespace, name: "keyvault-" + i.Name, field: uriKey, uri: i.Annotations[uriKey],
		serviceAccount: i.Annotations[serviceAccountKey], addOnServes: className == DefaultIngressClass,
	}
	if slices.Contains(settings.IngressClasses, className) {
		return []request{r}, nil
	}
	served, err := isNginxClass(ctx, scope, className, existing)
	if served {
		r.nginxClass, r.addOnServes = className, true
	} else if err == nil {
		served, err = g.serve(ctx, scope, i)
	}
	if err != nil {
		return nil, err
	} else if !served {
		return nil, notServed("spec.ingressClassName", className, "ingressClasses", settings.IngressClasses)
	}
	return []request{r}, nil
}

// isNginxClass reports whether an NginxIngressController has an ingress class. While that kind cannot be
// read, the earlier result on the Ingress's existing classes holds, because unreadable does not mean deleted.
func isNginxClass(ctx context.Context, scope *reconcile.Scope, name string, existing []*class) (bool, error) {
	if name == "" {
		return false, nil
	}
	wasServed := slices.ContainsFunc(existing, func(c *class) bool { return c.Annotations[nginxClassAnnotation] == name })
	if len(scope.Member.Spec.Namespaces) > 0 {
		return wasServed, nil
	}
	listedBy := func(reader client.Reader) (bool, error) {
		var all nginxList
		err := reader.List(ctx, &all)
		return slices.ContainsFunc(all.Items, func(n nginx) bool { return n.Spec.IngressClassName == name }), err
	}
	served, err := listedBy(scope.Client)
	if reconcile.IsUnwatched(err) {
		return wasServed, nil
	}
	if served || len(existing) == 0 || err != nil {
		return served, err
	}
	// A certificate is about to be deleted, and the cache may lack a controller that was applied together with the Ingress.
	if served, err = listedBy(scope.APIReader); served || client.IgnoreNotFound(err) != nil {
		return served, err
	}
	return false, scope.ConfirmDeletion(ctx, nginxCRD)
}

func ingressesOfNginx(ctx context.Context, cache client.Reader, changed client.Object) []types.NamespacedName {
	return reconcile.Matching(ctx, cache, &networkingv1.IngressList{}, metav1.NamespaceAll, func(i *ingress) bool {
		return isSet(i.Annotations[uriKey]) && ptr.Deref(i.Spec.IngressClassName, "") == changed.(*nginx).Spec.IngressClassName
	})
}

func planIngressTLS(_ context.Context, scope *reconcile.Scope, before *ingress, results []result, _ []*class) (*edit, error) {
	i := before.DeepCopy()
	switch managed := strings.ToLower(strings.TrimSpace(i.Annotations[managedKey])); {
	case len(results) == 0 && scope.Policy != reconcile.Manage:
		delete(i.Annotations, entryAnnotation) // The Secret stays, and the entry becomes the user's.
	case len(results) == 0, managed == "", managed == "false":
		removeEntry(i)
	case managed != "true":
		return nil, invalidInput(`%s is %q, so spec.tls is left as it is; set it to "true" or "false"`, managedKey, i.Annotations[managedKey])
	case results[0].class != nil:
		setEntry(i, results[0].class)
	}
	if equality.Semantic.DeepEqual(before, i) {
		return nil, nil
	}
	content, contentErr := json.Marshal(i.Spec.TLS)
	patch, patchErr := client.MergeFromWithOptions(before, client.MergeFromWithOptimisticLock{}).Data(i)
	if err := cmp.Or(contentErr, patchErr); err != nil {
		return nil, err
	}
	return &edit{patch: client.RawPatch(types.MergePatchType, patch), field: "spec.tls", digest: names.Digest(string(content), i.Annotations[entryAnnotation])}, nil
}

// setEntry adds or updates Warren's entry in spec.tls. It is appended, so the user's entries win for the hosts that
// they name. If one of those names the same Secret, Warren's entry has only the hosts that the user left out.
func setEntry(i *ingress, c *class) {
	entry := networkingv1.IngressTLS{SecretName: c.Name}
	for _, rule := range i.Spec.Rules {
		if rule.Host != "" && !slices.Contains(entry.Hosts, rule.Host) {
			entry.Hosts = append(entry.Hosts, rule.Host)
		}
	}
	at := slices.IndexFunc(i.Spec.TLS, isOwnEntry(i))
	if at < 0 {
		at = takeover.FindTLSEntry(i.Spec.TLS, c, entry.Hosts)
	}
	namedByUser := false
	for n, other := range i.Spec.TLS {
		if n != at && other.SecretName == c.Name {
			namedByUser = true
			entry.Hosts = slices.DeleteFunc(entry.Hosts, sets.New(other.Hosts...).Has)
		}
	}
	switch {
	case namedByUser && len(entry.Hosts) == 0:
		removeEntry(i)
		return
	case at < 0:
		i.Spec.TLS = append(i.Spec.TLS, entry)
	default:
		i.Spec.TLS[at] = entry
	}
	metav1.SetMetaDataAnnotation(&i.ObjectMeta, entryAnnotation, entryDigest(entry))
}

// removeEntry removes Warren's entry from spec.tls, unless the user has edited it or applied a manifest that has it.
func removeEntry(i *ingress) {
	var applied ingress
	_ = json.Unmarshal([]byte(i.Annotations[corev1.LastAppliedConfigAnnotation]), &applied) // Without the annotation, applied stays empty.
	if !slices.ContainsFunc(applied.Spec.TLS, isOwnEntry(i)) {
		i.Spec.TLS = slices.DeleteFunc(i.Spec.TLS, isOwnEntry(i))
	}
	delete(i.Annotations, entryAnnotation)
}

func isOwnEntry(i *ingress) func(networkingv1.IngressTLS) bool {
	return func(entry networkingv1.IngressTLS) bool { return entryDigest(entry) == i.Annotations[entryAnnotation] }
}

func entryDigest(entry networkingv1.IngressTLS) string {
	return names.Digest(append([]string{entry.SecretName}, entry.Hosts...)...)
}
