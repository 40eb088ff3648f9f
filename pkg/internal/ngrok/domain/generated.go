package domain

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	ingressv1alpha1 "github.com/warren-operator/warren/pkg/apis/ngrok/ingress/v1alpha1"
	ngrokv1alpha1 "github.com/warren-operator/warren/pkg/apis/ngrok/v1alpha1"
	"github.com/warren-operator/warren/pkg/fleet"
	"github.com/warren-operator/warren/pkg/internal/names"
	ngrokaccount "github.com/warren-operator/warren/pkg/internal/ngrok/account"
	"github.com/warren-operator/warren/pkg/internal/ngrok/agent/contract"
	"github.com/warren-operator/warren/pkg/internal/reconcile"
)

// generatedLabel is on a Domain that Warren made, and deletes once no endpoint or Service uses it.
const generatedLabel = "warren.dev/generated"

func isGenerated(d *domain) bool { return d.Labels[generatedLabel] == "true" }

// Generator makes Domains for endpoints and Services.
type Generator struct {
	// ReclaimPolicy is that of a generated Domain, unless its user's reconcile policy leaves things behind.
	ReclaimPolicy ingressv1alpha1.ReclaimPolicy
}

// Ensure returns the Domain of a host in the reconciled object's namespace, and makes one if there is none. A generated
// Domain that is being deleted gets a successor to leave its reservation to, as it would otherwise wait for its user for ever.
func (g Generator) Ensure(ctx context.Context, scope *reconcile.Scope, host string) (*ingressv1alpha1.Domain, error) {
	all := &ingressv1alpha1.DomainList{}
	if err := scope.Client.List(ctx, all, client.InNamespace(scope.Namespace)); err != nil {
		return nil, err
	}
	if found := findByHost(all.Items, host); found != nil && (found.DeletionTimestamp == nil || !isGenerated(found)) {
		if scope.Policy != reconcile.Manage {
			return found, retain(ctx, scope, found)
		}
		return found, nil
	}
	made := &domain{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: scope.Namespace, Name: nameFor(host, all.Items),
			Labels: labels.Set{generatedLabel: "true"}, Annotations: ngrokaccount.InheritedAnnotations(scope.Object()),
		},
		Spec: ingressv1alpha1.DomainSpec{Domain: host, ReclaimPolicy: g.ReclaimPolicy},
	}
	if scope.Policy != reconcile.Manage {
		made.Spec.ReclaimPolicy = ingressv1alpha1.ReclaimRetain
	}
	return made, scope.Client.Create(ctx, made)
}

// DNSTarget returns the name that a host's clients resolve: ngrok's CNAME target, or else the
// host itself. It is empty until the host's Domain in the reconciled object's namespace has a reservation.
func DNSTarget(ctx context.Context, scope *reconcile.Scope, host string) (string, error) {
	all := &ingressv1alpha1.DomainList{}
	if err := scope.Client.List(ctx, all, client.InNamespace(scope.Namespace)); err != nil {
		return "", err
	}
	return dnsTargetIn(all.Items, host), nil
}

// dnsTargetIn skips the Domains that have no reservation yet, since one that is being deleted knows the target before its
// successor does. It goes by status.domain: a host under a wildcard has no ID, and an older CRD drops the wildcard's fields.
func dnsTargetIn(all []domain, host string) string {
	reserved := slices.DeleteFunc(all, func(d domain) bool { return d.Status.Domain == "" })
	if found := findByHost(reserved, host); found != nil {
		return cmp.Or(found.Status.CNAMETarget, host)
	}
	return ""
}

// Retain keeps the reservations of the Domains that were generated for the reconciled object from being released with it.
func Retain(ctx context.Context, scope *reconcile.Scope) (err error) {
	for _, key := range generatedFor(ctx, scope.Client, scope.Object()) {
		d := &domain{}
		if scope.Client.Get(ctx, key, d) == nil {
			err = errors.Join(err, retain(ctx, scope, d))
		}
	}
	return err
}

func retain(ctx context.Context, scope *reconcile.Scope, d *domain) error {
	if !isGenerated(d) || d.Spec.ReclaimPolicy == ingressv1alpha1.ReclaimRetain {
		return nil
	}
	patch := client.MergeFrom(d.DeepCopy())
	d.Spec.ReclaimPolicy = ingressv1alpha1.ReclaimRetain
	return client.IgnoreNotFound(scope.Client.Patch(ctx, d, patch))
}

// findByHost goes by the Domains' specs, and not by their names. It prefers a Domain that is not being deleted.
func findByHost(all []domain, host string) (found *domain) {
	slices.SortFunc(all, func(a, b domain) int { return cmp.Compare(a.Name, b.Name) })
	for i := range all {
		if hostOf(&all[i]) == host && (found == nil || found.DeletionTimestamp != nil) {
			found = &all[i]
		}
	}
	return found
}

// nameFor is ngrok-operator's name for a host, with a digest if another Domain has that.
func nameFor(host string, taken []domain) string {
	name := strings.Trim(strings.NewReplacer(".", "-", "_", "-", "*", "wildcard").Replace(host), "-")
	if slices.ContainsFunc(taken, func(d domain) bool { return d.Name == name }) {
		name += "-" + names.Digest(host)[:8]
	}
	return names.Fit(name, validation.DNS1123SubdomainMaxLength)
}

// Watch wakes the objects of a list's kind when a Domain that they use changes.
func Watch(list client.ObjectList) fleet.Watch {
	return fleet.Watch{Object: &domain{}, Map: func(ctx context.Context, cache client.Reader, changed client.Object) []types.NamespacedName {
		host := hostOf(changed.(*domain))
		return reconcile.Matching(ctx, cache, list, changed.GetNamespace(), func(user client.Object) bool { return slices.Contains(hostsOf(user), host) })
	}}
}

// hostsOf returns the hosts that an endpoint or a Service asks for, or still serves.
func hostsOf(user runtime.Object) (hosts []string) {
	var urls []string
	switch user := user.(type) {
	case *ngrokv1alpha1.AgentEndpoint:
		urls = []string{user.Spec.URL, user.Status.AssignedURL}
		if user.Status.Admitted != nil {
			urls = append(urls, user.Status.Admitted.URL)
		}
	case *ngrokv1alpha1.CloudEndpoint:
		urls = []string{user.Spec.URL, user.Status.AssignedURL}
	case *corev1.Service:
		if _, url := ngrokaccount.Annotation(user, "url"); user.Spec.Type == corev1.ServiceTypeLoadBalancer {
			urls = []string{url}
		}
	}
	for _, url := range urls {
		if parsed, err := contract.ParseURL(url); err == nil && parsed.Scheme != "tcp" && !slices.Contains(hosts, parsed.Host) {
			hosts = append(hosts, parsed.Host)
		}
	}
	return hosts
}

// usageChanged reports whether an update of an endpoint or a Service matters to a generated Domain.
func usageChanged(before, after client.Object) bool {
	return !slices.Equal(hostsOf(before), hostsOf(after)) || !maps.Equal(ngrokaccount.InheritedAnnotations(before), ngrokaccount.InheritedAnnotations(after))
}

// generatedFor maps an endpoint or a Service to the generated Domains that it uses.
func generatedFor(ctx context.Context, cache client.Reader, user client.Object) []types.NamespacedName {
	hosts := hostsOf(user)
	if len(hosts) == 0 {
		return nil
	}
	return reconcile.Matching(ctx, cache, &ingressv1alpha1.DomainList{}, user.GetNamespace(), func(d *domain) bool {
		return isGenerated(d) && slices.Contains(hosts, hostOf(d))
	})
}

// syncGenerated gives a generated Domain the inherited annotations of its first user, or deletes the Domain if it has no user.
func syncGenerated(ctx context.Context, scope *reconcile.Scope, d *domain) (deleted bool, err error) {
	if !isGenerated(d) {
		return false, nil
	}
	for _, from := range []client.Reader{scope.Client, scope.APIReader} {
		user, err := firstUser(ctx, from, d)
		if err != nil {
			return false, err
		}
		if user != nil {
			return false, scope.EditMetadata(ctx, func(o client.Object) {
				annotations := maps.Clone(o.GetAnnotations())
				maps.DeleteFunc(annotations, func(key, _ string) bool { return slices.Contains(ngrokaccount.InheritedKeys, key) })
				o.SetAnnotations(labels.Merge(annotations, ngrokaccount.InheritedAnnotations(user)))
			})
		}
	}
	if err := scope.ConfirmDeletion(ctx, "agentendpoints."+ngrokv1alpha1.GroupVersion.Group, "cloudendpoints."+ngrokv1alpha1.GroupVersion.Group); err != nil {
		return false, err
	}
	log.FromContext(ctx).Info("Deleting a generated Domain that nothing uses")
	return true, scope.Client.Delete(ctx, d, client.Preconditions{ResourceVersion: &d.ResourceVersion})
}

func firstUser(ctx context.Context, from client.Reader, d *domain) (first client.Object, _ error) {
	for _, list := range []client.ObjectList{&ngrokv1alpha1.AgentEndpointList{}, &ngrokv1alpha1.CloudEndpointList{}, &corev1.ServiceList{}} {
		users, err := reconcile.ListCached(ctx, from, list, client.InNamespace(d.Namespace))
		for _, user := range users {
			if slices.Contains(hostsOf(user), hostOf(d)) && (first == nil || user.GetName() < first.GetName()) {
				first = user
			}
		}
		if first != nil || err != nil {
			return first, err
		}
	}
	return nil, nil
}
