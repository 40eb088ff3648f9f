package translate

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/warren-operator/warren/pkg/internal/gateway/proxy/snapshot"
)

// reasonBadBackendTLS is a route's reason for a backend whose TLS settings cannot be used.
const reasonBadBackendTLS = "InvalidBackendTLS"

// PolicyStatus is a BackendTLSPolicy's entry for this Gateway.
type PolicyStatus struct {
	Policy *gatewayv1.BackendTLSPolicy `json:"-"`
	Name   string                      `json:"name"`
	// Conditions is empty if no route of the Gateway leads to a target of the policy, which is then to have no entry.
	Conditions []metav1.Condition `json:"conditions,omitempty"`
}

// backendTLS has all that decides whether and how the proxy speaks TLS to a backend.
type backendTLS struct {
	// client is the Gateway's own certificate, unless badClient says why that cannot be used.
	client    snapshot.KeyPair
	badClient *problem

	// policies are in order of precedence, and so is each list of attached.
	policies []*tlsPolicy
	attached map[Reference][]policyTarget
	// last has the policy of each backend in Input.LastSnapshot.
	last map[snapshot.Source]string
	// refusesUnknown is set while policies cannot be read, if the Gateway's backends are known to have some.
	refusesUnknown bool
}

type tlsPolicy struct {
	*gatewayv1.BackendTLSPolicy
	authorities

	name string
	// misdirected is why a target does not get the policy. It says nothing of the policy's other targets.
	misdirected *problem
	// isRelevant is set once an accepted route leads to one of the targets.
	isRelevant bool
}

// policyTarget is a policy on one port of a backend, or on all if port is empty.
type policyTarget struct {
	*tlsPolicy

	port string
	// isMissing is set if the backend has no port of that name.
	isMissing bool
}

// PolicyTargets returns the backends that a BackendTLSPolicy names.
func PolicyTargets(policy *gatewayv1.BackendTLSPolicy) []Reference {
	return mapSlice(policy.Spec.TargetRefs, func(ref gatewayv1.LocalPolicyTargetReferenceWithSectionName) Reference {
		return referenceTo(ServiceKind, policy.Namespace, &ref.Group, &ref.Kind, nil, ref.Name)
	})
}

// AncestorGateway returns the Gateway that an entry in a policy's status is for, if the entry is Warren's.
func AncestorGateway(policy *gatewayv1.BackendTLSPolicy, entry gatewayv1.PolicyAncestorStatus) (types.NamespacedName, bool) {
	ref := entry.AncestorRef
	ancestor := referenceTo(GatewayKind, policy.Namespace, ref.Group, ref.Kind, ref.Namespace, ref.Name)
	return ancestor.Key, ancestor.Kind == GatewayKind && entry.ControllerName == ControllerName
}

func backendAuthorities(policy *gatewayv1.BackendTLSPolicy) []Reference {
	return mapSlice(policy.Spec.Validation.CACertificateRefs, func(ref gatewayv1.LocalObjectReference) Reference {
		return referenceTo(configMapKind, policy.Namespace, &ref.Group, &ref.Kind, nil, ref.Name)
	})
}

func clientCertificateOf(gateway *gatewayv1.Gateway) (Reference, bool) {
	settings := gateway.Spec.TLS
	if settings == nil || settings.Backend == nil || settings.Backend.ClientCertificateRef == nil {
		return Reference{}, false
	}
	ref := settings.Backend.ClientCertificateRef
	return referenceTo(SecretKind, gateway.Namespace, ref.Group, ref.Kind, ref.Namespace, ref.Name), true
}

func (t *translation) readBackendTLS() {
	b := &t.backendTLS
	b.attached, b.last = map[Reference][]policyTarget{}, map[snapshot.Source]string{}
	if ref, ok := clientCertificateOf(t.Gateway); ok {
		b.client, b.badClient = t.readKeyPair(t.gateway, ref, string(gatewayv1.GatewayReasonInvalidClientCertificateRef))
	}
	for _, spec := range slices.SortedFunc(slices.Values(t.BackendTLSPolicies), byPrecedence) {
		policy := t.readPolicy(spec)
		b.policies = append(b.policies, policy)
		for i, backend := range PolicyTargets(spec) {
			t.attachPolicy(policy, backend, string(ptr.Deref(spec.Spec.TargetRefs[i].SectionName, "")))
		}
	}
	if t.LastSnapshot == nil {
		return
	}
	b.refusesUnknown = len(t.LastSnapshot.BackendTLSPolicies) > 0 || slices.ContainsFunc(t.Routes, reportsBadBackendTLS)
	for _, route := range t.LastSnapshot.Routes {
		// No policy applies to an Ingress, so its backends say nothing of them.
		if strings.HasPrefix(route.Name, string(HTTPRoute)) || route.IsGRPC() {
			for _, target := range route.Targets() {
				b.last[target.Source] = cmp.Or(b.last[target.Source], target.TLSPolicy)
			}
		}
	}
}

// reportsBadBackendTLS finds the only trace of a policy that could not be used, since a snapshot leaves out its backends.
func reportsBadBackendTLS(route *Route) bool {
	return slices.ContainsFunc(route.Status.Parents, func(entry gatewayv1.RouteParentStatus) bool {
		return entry.ControllerName == ControllerName &&
			slices.ContainsFunc(entry.Conditions, func(c metav1.Condition) bool { return c.Reason == reasonBadBackendTLS })
	})
}

func (t *translation) readPolicy(spec *gatewayv1.BackendTLSPolicy) *tlsPolicy {
	policy := &tlsPolicy{BackendTLSPolicy: spec, name: client.ObjectKeyFromObject(spec).String()}
	switch wellKnown := ptr.Deref(spec.Spec.Validation.WellKnownCACertificates, ""); wellKnown {
	case "":
		policy.authorities = t.readAuthorities(policyKind.Kind, spec.Namespace, backendAuthorities(spec), string(gatewayv1.BackendTLSPolicyReasonInvalidKind))
	case gatewayv1.WellKnownCACertificatesSystem:
	default:
		policy.refusal = problemOf(gatewayv1.PolicyReasonInvalid, "wellKnownCACertificates %q is not known; use System, or caCertificateRefs", wellKnown)
	}
	if len(spec.Spec.Options) > 0 {
		policy.refusal = problemOf(gatewayv1.PolicyReasonInvalid, "no option is supported; remove %q", slices.Sorted(maps.Keys(spec.Spec.Options)))
	}
	return policy
}

func (t *translation) attachPolicy(policy *tlsPolicy, backend Reference, port string) {
	target, earlier := policyTarget{tlsPolicy: policy, port: port}, t.backendTLS.attached[backend]
	_, ports, absent := t.findBackend(backend)
	if port != "" && absent == nil && !slices.ContainsFunc(ports, func(p corev1.ServicePort) bool { return p.Name == port }) {
		target.isMissing = true
		policy.misdirected = problemOf(gatewayv1.PolicyReasonTargetNotFound, "%s has no port named %s", backend, port)
	} else if i := slices.IndexFunc(earlier, func(other policyTarget) bool { return other.port == port }); i >= 0 {
		policy.misdirected = problemOf(gatewayv1.PolicyReasonConflicted, "BackendTLSPolicy %s has the same target, and takes precedence", earlier[i].Name)
	}
	t.backendTLS.attached[backend] = append(earlier, target)
}

// policyFor returns the name of the policy for a backend's port, or "" if there is none. A policy that cannot
// be used fails the backend's requests. So does one for a port that does not exist, as it may be meant for this one.
func (b *backendTLS) policyFor(backend Reference, source snapshot.Source) (string, *problem) {
	attached := b.attached[backend]
	i := slices.IndexFunc(attached, func(t policyTarget) bool { return t.port == source.Port })
	if i < 0 {
		i = slices.IndexFunc(attached, func(t policyTarget) bool { return t.port == "" })
	}
	var why *problem
	name, known := b.last[source]
	if i >= 0 {
		name, why = attached[i].name, attached[i].refusal
	} else if i = slices.IndexFunc(attached, func(t policyTarget) bool { return t.isMissing }); i >= 0 {
		name, why = attached[i].name, attached[i].misdirected
	}
	switch {
	case b.refusesUnknown && !known:
		return "", problemOf(reasonBadBackendTLS, "%s may have a BackendTLSPolicy that Warren cannot read; see the Gateway's condition %s", backend, ConditionKindsWatched)
	case why != nil:
		return "", problemOf(reasonBadBackendTLS, "BackendTLSPolicy %s cannot be used: %s", name, why.message)
	case name != "" && b.badClient != nil:
		return "", problemOf(reasonBadBackendTLS, "%s needs TLS, and the Gateway's client certificate cannot be used; see its condition ResolvedRefs", backend)
	}
	return name, nil
}

// addBackendTLS puts the policies that the served routes use in the snapshot, and every policy's status in the result.
func (t *translation) addBackendTLS() {
	if len(t.backendTLS.policies)+len(t.backendTLS.last) == 0 {
		return
	}
	used := t.markRelevantPolicies()
	served := map[string]snapshot.BackendTLSPolicy{}
	if t.LastSnapshot != nil {
		maps.Copy(served, t.LastSnapshot.BackendTLSPolicies)
	}
	for _, policy := range t.backendTLS.policies {
		served[policy.name] = policy.served()
		t.result.BackendTLSPolicies = append(t.result.BackendTLSPolicies, policy.status())
	}
	maps.DeleteFunc(served, func(name string, _ snapshot.BackendTLSPolicy) bool { return !used.Has(name) })
	for name, policy := range served {
		policy.Client = t.backendTLS.client
		served[name] = policy
	}
	t.result.Snapshot.BackendTLSPolicies = served
}

// markRelevantPolicies also returns the names of the policies that are in force.
func (t *translation) markRelevantPolicies() sets.Set[string] {
	used := sets.New[string]()
	for _, served := range t.servedRoutes {
		for _, backend := range served.backends {
			used.Insert(backend.target.TLSPolicy)
			if !t.Grants.Permit(string(backend.fromKind), backend.fromNamespace, backend.to) {
				continue
			}
			for _, attached := range t.backendTLS.attached[backend.to] {
				attached.isRelevant = true
			}
		}
	}
	return used
}

func (p *tlsPolicy) served() snapshot.BackendTLSPolicy {
	served := snapshot.BackendTLSPolicy{BackendTLS: snapshot.BackendTLS{ServerName: string(p.Spec.Validation.Hostname), Authorities: p.bundle}}
	for _, name := range p.Spec.Validation.SubjectAltNames {
		if name.Type == gatewayv1.URISubjectAltNameType {
			served.URIs = append(served.URIs, string(name.URI))
		} else {
			served.Hostnames = append(served.Hostnames, string(name.Hostname))
		}
	}
	return served
}

func (p *tlsPolicy) status() PolicyStatus {
	status := PolicyStatus{Policy: p.BackendTLSPolicy, Name: p.name}
	if p.isRelevant {
		status.Conditions = []metav1.Condition{
			conditionOf(p, gatewayv1.PolicyConditionAccepted, cmp.Or(p.misdirected, p.refusal)),
			conditionOf(p, gatewayv1.BackendTLSPolicyConditionResolvedRefs, p.unresolved),
		}
	}
	return status
}
