package contract

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	ngrokv1alpha1 "github.com/warren-operator/warren/pkg/apis/ngrok/v1alpha1"
	"github.com/warren-operator/warren/pkg/internal/names"
	ngrokapi "github.com/warren-operator/warren/pkg/internal/ngrok/api"
	"github.com/warren-operator/warren/pkg/internal/ngrok/trafficpolicy"
)

// Admit returns the admission of an endpoint's spec, given its resolved policy as
// JSON. The caller may then set Shared and WhileReady. An error is the user's to fix.
func Admit(endpoint *ngrokv1alpha1.AgentEndpoint, agent, policy string) (*ngrokv1alpha1.Admission, error) {
	spec := endpoint.Spec.DeepCopy()
	public, err := ParseURL(spec.URL)
	if err != nil {
		return nil, fmt.Errorf("spec.url: %w", err)
	}
	upstream, err := ParseUpstream(spec.Upstream.URL, public.Scheme)
	if err != nil {
		return nil, fmt.Errorf("spec.upstream.url: %w", err)
	}
	if spec.Upstream.VerifyTLS != nil && !upstream.IsTLS() {
		return nil, errors.New("spec.upstream.verifyTLS needs an upstream that starts with https:// or tls://")
	}
	metadata, err := Metadata(spec.Metadata)
	if err != nil {
		return nil, fmt.Errorf("spec.metadata: %w", err)
	}
	spec.Upstream.URL = upstream.String()
	admission := &ngrokv1alpha1.Admission{
		UID: endpoint.UID, Agent: agent, URL: public.String(), Description: spec.Description,
		Metadata: metadata, Upstream: spec.Upstream, TLSTermination: spec.TLSTermination,
	}
	SetPolicy(admission, policy)
	if len(spec.Bindings) > 0 {
		admission.Binding = spec.Bindings[0]
	}
	for _, ref := range spec.ClientCertificateRefs {
		if ref.Namespace != "" && ref.Namespace != endpoint.Namespace {
			return nil, fmt.Errorf("spec.clientCertificateRefs: Secret %s/%s is in another namespace; copy it to %s", ref.Namespace, ref.Name, endpoint.Namespace)
		}
		admission.ClientCertificateRefs = append(admission.ClientCertificateRefs, ngrokv1alpha1.ObjectRef{Name: ref.Name})
	}
	for _, secret := range Secrets(admission) {
		if len(validation.IsDNS1123Subdomain(secret)) > 0 {
			return nil, fmt.Errorf("%q cannot be the name of a Secret", secret)
		}
	}
	return admission, nil
}

// SetPolicy gives an admission a traffic policy in JSON. One with no rules is left out.
func SetPolicy(admission *ngrokv1alpha1.Admission, policy string) {
	if admission.TrafficPolicy = policy; policy == "{}" {
		admission.TrafficPolicy = ""
	}
}

// Admitted reports whether the named agent is to serve the endpoint.
func Admitted(endpoint *ngrokv1alpha1.AgentEndpoint, agent string) bool {
	admission := endpoint.Status.Admitted
	return admission != nil && admission.UID == endpoint.UID && admission.Agent == agent && endpoint.DeletionTimestamp == nil
}

// Revision identifies an admission in reports.
func Revision(admission *ngrokv1alpha1.Admission) string {
	encoded, err := json.Marshal(admission)
	if err != nil {
		panic(err) // An admission holds only strings and booleans.
	}
	return names.Digest(string(encoded))
}

// Secrets returns the names of the Secrets that an agent needs to serve an admission.
func Secrets(admission *ngrokv1alpha1.Admission) []string {
	var secrets []string
	for _, ref := range admission.ClientCertificateRefs {
		secrets = append(secrets, ref.Name)
	}
	if verify := admission.Upstream.VerifyTLS; verify != nil && verify.CAsRef != nil {
		secrets = append(secrets, verify.CAsRef.Name)
	}
	if termination := admission.TLSTermination; termination != nil {
		secrets = append(secrets, termination.ServerCertificateRef.Name)
		if termination.MutualTLS != nil {
			secrets = append(secrets, termination.MutualTLS.ClientCAsRef.Name)
		}
	}
	return secrets
}

// Metadata returns a metadata field as ngrok stores it: a string unchanged, and a
// map as compact JSON with sorted keys.
func Metadata(field *apiextensionsv1.JSON) (string, error) {
	var text string
	if field == nil || len(field.Raw) == 0 || json.Unmarshal(field.Raw, &text) == nil {
		return text, nil
	}
	var pairs map[string]string
	if err := json.Unmarshal(field.Raw, &pairs); err != nil {
		return "", errors.New("it must be a string or a map of strings; quote numbers and booleans")
	}
	return string(ngrokapi.Encode(pairs)), nil
}

// LacksRestriction reports whether an earlier admission lacks a restriction of the wanted admission: a part of the traffic policy, a check
// of the client's or the upstream's certificate, or a private binding. If so, the earlier admission must not be served as a fallback.
func LacksRestriction(earlier, wanted *ngrokv1alpha1.Admission) bool {
	return PolicyOf(earlier).Lacks(PolicyOf(wanted)) ||
		clientCheck(earlier) < clientCheck(wanted) ||
		wanted.Upstream.VerifyTLS != nil && earlier.Upstream.VerifyTLS == nil ||
		IsPrivate(wanted.URL, wanted.Binding) && !IsPrivate(earlier.URL, earlier.Binding)
}

// PolicyOf returns an admission's traffic policy.
func PolicyOf(admission *ngrokv1alpha1.Admission) trafficpolicy.Policy {
	policy, err := trafficpolicy.Parse([]byte(admission.TrafficPolicy))
	if err != nil {
		return trafficpolicy.Policy{"unreadable": {nil}} // An unreadable policy still shows that the user wants rules.
	}
	return policy
}

// clientCheck ranks the check of a client's certificate: none, requested or required.
func clientCheck(admission *ngrokv1alpha1.Admission) int {
	switch termination := admission.TLSTermination; {
	case termination == nil || termination.MutualTLS == nil:
		return 0
	case termination.MutualTLS.Mode == "request":
		return 1
	}
	return 2
}

// IsPrivate reports whether the host or a binding asks for a private endpoint, even if the two contradict each other.
func IsPrivate(url string, bindings ...string) bool {
	parsed, _ := ParseURL(url)
	return strings.HasSuffix(parsed.Host, ".internal") ||
		slices.ContainsFunc(bindings, func(binding string) bool { return binding != "" && binding != "public" })
}
