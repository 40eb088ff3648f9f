package ingress

import (
	"github.com/warren-operator/warren/pkg/internal/gateway/proxy/snapshot"
	"github.com/warren-operator/warren/pkg/internal/gateway/signin"
)

// requireSignIn returns an Ingress's rules on a host, guarded if the Ingress asks for an AccessPolicy.
func (t *translation) requireSignIn(s *source, h *host, rules []snapshot.Rule) []snapshot.Rule {
	policy := signin.Asked(s.Ingress.Annotations)
	if policy == "" || s.Refusal != nil {
		return rules
	}
	if why := t.SignIn.Check(h.name, policy); why != nil {
		s.fail(why.Reason, "%s", why.Message)
	}
	return t.SignIn.Guard(rules, signin.Request{Policy: policy, Hostnames: []string{h.name}})
}

// accessPolicyOf counts refused Ingresses too, so that a mistake in one does not open the others' paths.
func (t *translation) accessPolicyOf(h *host) (policy string) {
	for _, s := range h.sources {
		policy = t.SignIn.Choose(h.name, policy, signin.Annotation(s.Ingress.Annotations))
	}
	return policy
}
