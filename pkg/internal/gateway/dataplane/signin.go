package dataplane

import (
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	cloudflarev1alpha1 "github.com/warren-operator/warren/pkg/apis/cloudflare/v1alpha1"
	ngrokv1alpha1 "github.com/warren-operator/warren/pkg/apis/ngrok/v1alpha1"
	"github.com/warren-operator/warren/pkg/internal/gateway/proxy/snapshot"
	"github.com/warren-operator/warren/pkg/internal/gateway/signin"
	"github.com/warren-operator/warren/pkg/internal/hostname"
)

// SignIn returns what the proxy's publications say of sign-in.
func (p *Proxy) SignIn() signin.Publications {
	all := signin.Publications{}
	for _, child := range p.existing {
		if !IsPublication(child) {
			continue
		}
		host, found := HostnameOf(child), signin.Publication{Asked: signin.Asked(child.GetAnnotations()), InForce: accessPolicyInForce(child)}
		// While a hostname moves to another provider it has two publications, and either may bring requests.
		if other, isSecond := all[host]; (isSecond && other != found) || child.GetDeletionTimestamp() != nil {
			found.InForce = ""
		}
		all[host] = found
	}
	return all
}

// accessPolicyInForce returns the policy that a publication's status names.
func accessPolicyInForce(publication client.Object) string {
	if endpoint, ok := publication.(*ngrokv1alpha1.AgentEndpoint); ok {
		return endpoint.Status.AccessPolicy
	}
	if binding, ok := publication.(*cloudflarev1alpha1.TunnelBinding); ok && len(binding.Status.Routes) > 0 {
		return binding.Status.Routes[0].AccessPolicy
	}
	return ""
}

// HoldSignIn returns the wanted publications that may be applied now. A pod with an earlier snapshot than the
// latest may still serve a route that relies on sign-in. Until every pod has caught up, a publication that has an
// AccessPolicy is therefore neither changed nor deleted, and a wildcard that has one gets no new hostname below it.
func (p *Proxy) HoldSignIn(latest *snapshot.Snapshot, wanted []client.Object) []client.Object {
	name := p.ProxyName()
	if !lagsOnSignIn(Child[*appsv1.Deployment](p, name), Child[*corev1.ConfigMap](p, name), latest.SignInDigest()) {
		return wanted
	}
	var wildcards []string
	for _, child := range p.existing {
		if IsPublication(child) && signin.Asked(child.GetAnnotations()) != "" {
			if p.Keep(child); hostname.IsWildcard(HostnameOf(child)) {
				wildcards = append(wildcards, HostnameOf(child))
			}
		}
	}
	return slices.DeleteFunc(wanted, func(want client.Object) bool {
		if have := p.byKey[keyOf(want)]; have != nil {
			policy := signin.Asked(have.GetAnnotations())
			return policy != "" && policy != signin.Asked(want.GetAnnotations())
		}
		return slices.ContainsFunc(wildcards, func(wildcard string) bool { return hostname.Covers(wildcard, HostnameOf(want)) })
	})
}

// lagsOnSignIn reports whether a ready pod may have another SignInDigest than the given one.
func lagsOnSignIn(deployment *appsv1.Deployment, reports *corev1.ConfigMap, digest string) bool {
	if deployment == nil || reports == nil {
		return false
	}
	current, outdated := 0, 0
	for _, report := range readReports(reports).Live {
		if report.SignIn == digest {
			current++
		} else {
			outdated++
		}
	}
	return outdated > 0 && current < int(deployment.Status.ReadyReplicas)
}
