package main

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/warren-operator/warren/e2e/internal/rig"
	"github.com/warren-operator/warren/e2e/internal/sim/cloudflaresim"
	cloudflarev1alpha1 "github.com/warren-operator/warren/pkg/apis/cloudflare/v1alpha1"
	cloudflarev1alpha2 "github.com/warren-operator/warren/pkg/apis/cloudflare/v1alpha2"
	warrenv1alpha1 "github.com/warren-operator/warren/pkg/apis/warren/v1alpha1"
)

const (
	turnsPerProtectedChange = 8
	// protectedName is that of the ProviderAccount, the AccessPolicy, each spoke's Tunnel, and the label that holds the spoke's name.
	protectedName   = "protected"
	tokenName       = "service-token"
	protectedDomain = "example.io"
	// sharedProtected is a hostname that both spokes stand for.
	sharedProtected = "admin.shared." + protectedDomain
	// protectedOrigin is behind every protected hostname, and publicOrigin behind a wildcard over them.
	protectedOrigin, publicOrigin = "http://secrets", "http://public"
	// tokenDuration is short, so that the token is rotated during the faults.
	tokenDuration = time.Minute
)

var (
	protectedSpokeNames = spokeNames[6:8]
	// In each spoke's zone the policy lists listedNames, and the bindings of optInNames ask for it.
	listedNames, optInNames = []string{"wiki", "grafana"}, []string{"preview", "staging"}
	staffMember             = cloudflaresim.Visitor{Email: "ann@example.com"}

	errOpen = errors.New("a protected hostname was served without the check")
)

// protection makes and deletes the bindings of hostnames under an AccessPolicy, below a public
// wildcard, and moves one of them between two spokes. The policy also issues a service token to the first of them.
type protection struct{}

// protectedAccount is the Cloudflare account of those hostnames. It looks at every state that Cloudflare is ever in.
type protectedAccount struct {
	*cloudflaresim.Account

	mu sync.Mutex
	// opened has the first time that each hostname was open.
	opened map[string]error
}

func newProtectedAccount(at rig.Cloudflare) *protectedAccount {
	a := &protectedAccount{Account: at.AddAccount(protectedName), opened: map[string]error{}}
	for _, name := range append(slices.Clone(protectedSpokeNames), "shared") {
		a.AddZone(name + "." + protectedDomain)
	}
	at.Observe(a.check)
	return a
}

func protectedHostname(name, cluster string) string {
	return name + "." + cluster + "." + protectedDomain
}

func protectedHostnames(names []string) (all []string) {
	for _, cluster := range protectedSpokeNames {
		for _, name := range names {
			all = append(all, protectedHostname(name, cluster))
		}
	}
	return all
}

// check ignores DNS and Access's applications. A wildcard's record, a failover or the deletion
// of an application can bring a stranger's request to any of the tunnels, so only their rules count.
func (a *protectedAccount) check(state cloudflaresim.State) {
	a.mu.Lock()
	defer a.mu.Unlock()
	optIn := protectedHostnames(optInNames)
	for _, host := range slices.Concat(protectedHostnames(listedNames), optIn, []string{sharedProtected}) {
		for tunnel, rule := range state.RuleByTunnel(a.Account, host, "/") {
			// A hostname that opts in belongs to the wildcard while it has no binding.
			isExposed := rule.Service == protectedOrigin || (rule.Service == publicOrigin && !slices.Contains(optIn, host))
			if isExposed && rule.IsOpen() && a.opened[host] == nil {
				a.opened[host] = fmt.Errorf("%w: at %s, %s led to %s in tunnel %s", errOpen, time.Now().Format(clockFormat), host, rule.Service, tunnel)
			}
		}
	}
}

func (a *protectedAccount) err() (err error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	for _, host := range slices.Sorted(maps.Keys(a.opened)) {
		err = errors.Join(err, a.opened[host])
	}
	return err
}

func (s *spoke) isProtected() bool { return slices.Contains(protectedSpokeNames, s.name) }

func (s *spoke) protectedLabels() map[string]string { return map[string]string{protectedName: s.name} }

func (protection) prepare(ctx context.Context, s *spoke) error {
	if s.name != protectedSpokeNames[0] {
		return nil
	}
	name := metav1.ObjectMeta{Namespace: s.hub.Namespace, Name: protectedName}
	selector := metav1.LabelSelector{MatchExpressions: []metav1.LabelSelectorRequirement{{Key: protectedName, Operator: metav1.LabelSelectorOpExists}}}
	token := warrenv1alpha1.ServiceToken{
		Name: tokenName, ProviderAccount: protectedName, Duration: &metav1.Duration{Duration: tokenDuration},
		Secret: &warrenv1alpha1.ServiceTokenSecret{ClusterSelector: metav1.LabelSelector{MatchLabels: s.protectedLabels()}, Namespace: s.namespace, Name: tokenName},
	}
	return errors.Join(
		s.hub.Cluster.Create(ctx, &corev1.Secret{ObjectMeta: name, StringData: map[string]string{"CLOUDFLARE_API_TOKEN": s.protected.Token}}),
		s.hub.Cluster.Create(ctx, &warrenv1alpha1.ProviderAccount{ObjectMeta: name, Spec: warrenv1alpha1.ProviderAccountSpec{
			Provider: warrenv1alpha1.ProviderCloudflare, SecretRef: warrenv1alpha1.SecretReference{Name: name.Name},
			AccountID: s.protected.ID, Grants: []warrenv1alpha1.Grant{{ClusterSelector: &selector, AllowSharing: true}},
		}}),
		s.hub.Cluster.Create(ctx, &warrenv1alpha1.AccessPolicy{ObjectMeta: name, Spec: warrenv1alpha1.AccessPolicySpec{
			Hostnames: append(protectedHostnames(listedNames), sharedProtected), ExemptPaths: []string{"/healthz"},
			Allow: warrenv1alpha1.AccessAllow{Emails: []string{staffMember.Email}, ServiceTokens: []warrenv1alpha1.ServiceToken{token}},
		}}),
	)
}

func (protection) establish(ctx context.Context, s *spoke) error {
	if !s.isProtected() {
		return nil
	}
	tunnel := &tunnelObject{ObjectMeta: s.meta(protectedName), Spec: cloudflarev1alpha2.TunnelSpec{
		Cloudflare: cloudflarev1alpha2.CloudflareDetails{Domain: s.name + "." + protectedDomain}, NewTunnel: &cloudflarev1alpha2.NewTunnel{Name: s.name},
	}}
	tunnel.Annotations = map[string]string{warrenv1alpha1.ProviderAccountAnnotation: protectedName}
	wildcard := s.newBinding("wildcard", protectedName, protectedHostname("*", s.name))
	wildcard.Subjects[0].Spec.Target = publicOrigin
	return s.createOnceServed(ctx, tunnel, wildcard, s.protectedBinding(listedNames[0]), s.protectedBinding(optInNames[0]), s.protectedCandidacy(1))
}

func (s *spoke) protectedBinding(name string) *binding {
	b := s.newBinding(name, protectedName, protectedHostname(name, s.name))
	if b.Subjects[0].Spec.Target = protectedOrigin; slices.Contains(optInNames, name) {
		b.Annotations = map[string]string{warrenv1alpha1.AccessPolicyAnnotation: protectedName}
	}
	return b
}

func (s *spoke) protectedCandidacy(priority int) *binding {
	b := s.protectedBinding("admin")
	b.Subjects[0].Spec.FQDN, b.Annotations = sharedProtected, map[string]string{warrenv1alpha1.FailoverPriorityAnnotation: strconv.Itoa(priority)}
	return b
}

func (protection) change(ctx context.Context, s *spoke, turn int, random *rand.Rand) error {
	if !s.isProtected() || turn%turnsPerProtectedChange != 0 {
		return nil
	}
	names := slices.Concat(listedNames, optInNames)
	switch b := s.protectedBinding(names[random.IntN(len(names))]); random.IntN(5) {
	case 0:
		return s.patchOrCreate(ctx, s.protectedCandidacy(random.IntN(10)))
	case 1, 2:
		return s.server.Delete(ctx, b)
	default:
		return s.patchOrCreate(ctx, b)
	}
}

// inspect wants each hostname to admit the staff and the service token, so that closing everything does not pass.
func (protection) inspect(ctx context.Context, s *spoke) (found defects, _ error) {
	if !s.isProtected() {
		return nil, nil
	}
	var all cloudflarev1alpha1.TunnelBindingList
	if err := s.server.List(ctx, &all, client.InNamespace(s.namespace)); err != nil {
		return nil, err
	}
	visitors := map[string]cloudflaresim.Visitor{"sign-in": staffMember}
	if s.name == protectedSpokeNames[0] {
		token := &corev1.Secret{}
		if err := s.server.Get(ctx, client.ObjectKey{Namespace: s.namespace, Name: tokenName}, token); client.IgnoreNotFound(err) != nil {
			return nil, err
		}
		visitors["service token"] = cloudflaresim.Visitor{
			ClientID: string(token.Data["CLOUDFLARE_ACCESS_SERVICE_TOKEN_ID"]), ClientSecret: string(token.Data["CLOUDFLARE_ACCESS_SERVICE_TOKEN_TOKEN"]),
		}
		if len(s.protected.ServiceTokens()) > 1 {
			found = append(found, defect{object{"", "service tokens", tokenName}, duplicated})
		}
	}
	for _, b := range all.Items {
		if b.Subjects[0].Spec.Target != protectedOrigin {
			continue
		}
		for way, visitor := range visitors {
			if origin, _ := s.hub.Cloudflare.Visit(b.Subjects[0].Spec.FQDN, "/", visitor); b.DeletionTimestamp != nil {
				found = append(found, defect{object{s.name, "tunnelbindings", b.Name}, leaked})
			} else if origin != protectedOrigin {
				found = append(found, defect{object{s.name, way, b.Subjects[0].Spec.FQDN}, unready})
			}
		}
	}
	return found, nil
}
