package ingress

import (
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/warren-operator/warren/pkg/internal/gateway/signin"
)

// The ports and the listener that Result.AddTo gives a snapshot. A tunnel should dial HTTPPort, which has every host.
const (
	HTTPPort  = 80
	HTTPSPort = 443
	// HTTPListener names the listener on HTTPPort.
	HTTPListener = "http"
)

// Input is everything that a translation reads. None of it is changed.
type Input struct {
	// Ingresses are those of one class, in any order, without the ones that are being deleted.
	Ingresses []*networkingv1.Ingress
	// Services and Secrets have those that ServiceNames and SecretNames name, as far as they exist.
	Services map[types.NamespacedName]*corev1.Service
	Secrets  map[types.NamespacedName]*corev1.Secret
	Dialect  Dialect
	// Dialects overrides Dialect by the name of a class, where one proxy also serves adopted classes.
	Dialects map[string]Dialect
	// Holders has the namespace that holds each host now, as in an earlier Result.Holders. A holder
	// keeps its host for as long as it asks for it. Any other host goes to the oldest Ingress.
	Holders map[string]string
	// Forbid returns why a namespace may not use a host, or nil if it may. The host is empty for
	// a rule that has none. A nil function allows everything.
	Forbid func(namespace, host string) *Problem
	// TrafficPolicy says how far ngrok enforces a namespace's policy on a host. A nil function means PolicyUnavailable.
	TrafficPolicy func(namespace, policy, host string) PolicyState
	// SignIn has what the hosts' TunnelBindings or AgentEndpoints say of AccessPolicies.
	SignIn signin.Publications
}

// Dialect names the controller that a class was adopted from, whose annotations are then read too.
type Dialect string

// The dialects. ingress-nginx's annotations are read in all of them.
const (
	Standard Dialect = ""
	STRRL    Dialect = "STRRL"
	Ngrok    Dialect = "ngrok-operator"
)

// PolicyState says how far an ngrok traffic policy is in force on a host.
type PolicyState int

const (
	// PolicyUnavailable refuses the Ingress: the policy is missing, or the provider cannot enforce it.
	PolicyUnavailable PolicyState = iota
	// PolicyPending publishes the host with the policy. The Ingress's paths answer 503 meanwhile.
	PolicyPending
	// PolicyEnforced says that every endpoint of the host has the policy.
	PolicyEnforced
)
