package inspect

import (
	"cmp"
	"context"
	"errors"
	"net/url"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/warren-operator/warren/pkg/apis/warren/v1alpha1"
	"github.com/warren-operator/warren/pkg/fleet"
	"github.com/warren-operator/warren/pkg/internal/feature"
	"github.com/warren-operator/warren/pkg/internal/hub/account"
	"github.com/warren-operator/warren/pkg/internal/hub/claim"
	"github.com/warren-operator/warren/pkg/internal/hub/discovery"
)

// checkGrants reports the clusters that have lost a grant, or will. It asks only the hub, since a discovered
// cluster's objects cannot be read from here.
func (f Fleet) checkGrants(ctx context.Context, members []v1alpha1.MemberCluster, accounts []v1alpha1.ProviderAccount) (all []feature.Finding) {
	claims, err := f.Hub.Claims(ctx)
	if err != nil {
		all = append(all, feature.Finding{Check: checkGrants, Result: feature.Skipped, Message: err.Error()})
	}
	for i := range members {
		member, found := &members[i], feature.Findings{Cluster: members[i].Name}
		for _, err := range withheldGrants(member, accounts) {
			found.Add(checkGrants, feature.Failed, "%v", err)
		}
		f.checkBeforeUpgrade(ctx, member, usedBy(member, accounts), claims, &found)
		for _, held := range claims {
			warnOfWithdrawals(held, &found)
		}
		all = append(all, found.All...)
	}
	return all
}

// usedBy returns the accounts in which a cluster holds something.
func usedBy(member *v1alpha1.MemberCluster, accounts []v1alpha1.ProviderAccount) []v1alpha1.ProviderAccount {
	return slices.DeleteFunc(slices.Clone(accounts), func(a v1alpha1.ProviderAccount) bool {
		return !slices.ContainsFunc(a.Status.Users, func(user v1alpha1.AccountUser) bool { return user.Cluster == member.Name })
	})
}

// withheldGrants returns an error for each account that a cluster uses, and that grants it nothing because it is a discovered cluster.
func withheldGrants(member *v1alpha1.MemberCluster, accounts []v1alpha1.ProviderAccount) (errs []error) {
	for _, used := range usedBy(member, accounts) {
		if err := account.GrantsOf(&used, member.Name, member.Labels).Withheld("", ""); err != nil {
			errs = append(errs, err)
		}
	}
	return errs
}

// checkBeforeUpgrade reports what a discovered cluster will lose once the upgraded hub gives it its source labels.
func (f Fleet) checkBeforeUpgrade(ctx context.Context, member *v1alpha1.MemberCluster, used []v1alpha1.ProviderAccount, claims []*claim.Spec, found *feature.Findings) {
	hasSecret := member.Status.SecretVersion != ""
	if len(used) == 0 || !hasSecret || member.Labels[v1alpha1.SourceNamespaceLabel] != "" {
		return
	}
	source, err := f.sourceLabels(ctx, member)
	if err != nil {
		found.Add(checkGrants, feature.Skipped, "looking for its Secret: %v", err)
	}
	if source == nil {
		return
	}
	for i := range used {
		before := account.GrantsOf(&used[i], member.Name, member.Labels)
		after := account.GrantsOf(&used[i], member.Name, labels.Merge(member.Labels, source))
		if lost := lostNames(member.Name, claims, before, after); len(lost) > 0 {
			found.Add(checkGrants, feature.Failed, "after the upgrade, ProviderAccount %s no longer grants it %s; add a grant whose clusterSelector has %s: %s",
				used[i].Name, strings.Join(lost, ", "), v1alpha1.SourceNamespaceLabel, source[v1alpha1.SourceNamespaceLabel])
		}
	}
}

// sourceLabels returns the labels that the hub gives a discovered cluster, or nil if a kubeconfig Secret registers the cluster.
func (f Fleet) sourceLabels(ctx context.Context, member *v1alpha1.MemberCluster) (labels.Set, error) {
	own := &corev1.Secret{}
	if err := f.Hub.Get(ctx, f.Hub.Key(member.Name), own); client.IgnoreNotFound(err) != nil || own.Labels[v1alpha1.KubeconfigLabel] == "true" {
		return nil, err
	}
	// Only the hub's flags say which namespaces it reads, so the Secret is told by the version in the MemberCluster's status.
	for _, source := range []fleet.Source{discovery.ArgoCD(metav1.NamespaceAll), discovery.ClusterAPI(metav1.NamespaceAll)} {
		secrets := &metav1.PartialObjectMetadataList{}
		secrets.SetGroupVersionKind(corev1.SchemeGroupVersion.WithKind("SecretList"))
		if err := f.Hub.List(ctx, secrets, client.MatchingLabelsSelector{Selector: source.Selector}); err != nil {
			return nil, err
		}
		for _, secret := range secrets.Items {
			if secret.ResourceVersion == member.Status.SecretVersion {
				return labels.Set{v1alpha1.SourceLabel: source.Name, v1alpha1.SourceNamespaceLabel: secret.Namespace}, nil
			}
		}
	}
	return nil, errors.New("no Secret of Argo CD or Cluster API is the one that the hub last read; run this again while the hub is running")
}

// lostNames returns the namespaces and hostnames of a cluster's claims that the grants allow before a change, and not after it.
func lostNames(cluster string, claims []*claim.Spec, before, after account.Grants) []string {
	lost := sets.New[string]()
	check := func(namespace, host string) {
		if before.Allows(namespace, host) == nil && after.Allows(namespace, host) != nil {
			lost.Insert(describeUse(namespace, host))
		}
	}
	for _, held := range claims {
		for _, holder := range held.Holders {
			if holder.Cluster != cluster || holder.Account != before.Account {
				continue
			}
			check(cmp.Or(holder.OnBehalfOf, holder.Namespace), publicHost(held))
			for _, rule := range held.Rules {
				check(rule.Grantee(), rule.Hostname)
			}
		}
	}
	return sets.List(lost)
}

func describeUse(namespace, host string) string {
	switch {
	case host != "":
		return host
	case namespace != "":
		return "namespace " + namespace
	}
	return "its ClusterTunnels"
}

// publicHost returns the hostname in a claim on an ngrok domain or URL. It leaves out TCP addresses and internal
// hosts, since most are generated, and then need no hostname in a grant.
func publicHost(held *claim.Spec) string {
	if claim.IsIntent(held) {
		return ""
	}
	if held.Type == v1alpha1.ClaimDomain {
		return held.Name
	}
	parsed, err := url.Parse(held.Name)
	if held.Type != v1alpha1.ClaimURL || err != nil || parsed.Scheme == "tcp" || strings.HasSuffix(parsed.Hostname(), ".internal") {
		return ""
	}
	return parsed.Hostname()
}

// warnOfWithdrawals warns of each name of a claim that the findings' cluster holds without a grant.
func warnOfWithdrawals(held *claim.Spec, found *feature.Findings) {
	warn := func(name string, holder claim.Holder, at *metav1.Time) {
		if at != nil && at.After(time.Now()) {
			found.Add(checkGrants, feature.Warning, "%s has lost its grant in ProviderAccount %s, and is served until %s unless that is restored",
				name, holder.Account, at.UTC().Format(time.RFC3339))
		}
	}
	for _, holder := range held.Holders {
		if holder.Cluster != found.Cluster || holder.Account == "" {
			continue
		}
		warn(held.Name, holder, holder.WithdrawAt)
		// A hostname has a rule for each of its paths.
		for _, rule := range slices.CompactFunc(slices.Clone(held.Rules), func(a, b v1alpha1.ClaimedRule) bool {
			return a.Hostname == b.Hostname && a.WithdrawAt.Equal(b.WithdrawAt)
		}) {
			warn(rule.Hostname, holder, rule.WithdrawAt)
		}
	}
}
