package contract

import (
	"cmp"
	"slices"

	"k8s.io/apimachinery/pkg/types"

	ngrokv1alpha1 "github.com/warren-operator/warren/pkg/apis/ngrok/v1alpha1"
)

// Report is what one replica tells the hub, through package podreport.
type Report struct {
	// Problem is why the replica has no session with the edge.
	Problem   *Problem                     `json:"problem,omitempty"`
	Endpoints map[types.UID]EndpointReport `json:"endpoints,omitempty"`
}

// EndpointReport is the state of one endpoint in one replica.
type EndpointReport struct {
	// Revision identifies the latest admission that the replica has acted on.
	Revision string `json:"revision"`
	// URL is set while the replica is bound. If Problem is set too, the replica serves an earlier admission.
	URL string `json:"url,omitempty"`
	// Pooled is set if that bind lets other replicas serve the URL too.
	Pooled bool `json:"pooled,omitempty"`
	// Problem is why the replica does not serve the latest admission.
	Problem *Problem `json:"problem,omitempty"`
}

// Problem is a cause and its remedy, fit for a condition.
type Problem struct { //nolint:errname // It is a field of a report first, and an error second.
	Reason  Reason `json:"reason"`
	Message string `json:"message"`
	// Code is the n of ERR_NGROK_n if the edge answered. Only the agent needs it.
	Code int `json:"-"`
}

func (p *Problem) Error() string { return p.Message }

// HasReason reports whether there is a problem, and it has the reason. p may be nil.
func (p *Problem) HasReason(reason Reason) bool { return p != nil && p.Reason == reason }

// Reason is the kind of a Problem.
type Reason string

// The reasons of a Problem. An agent keeps retrying, whatever the reason.
const (
	// WaitingForAgent means that no live replica has acted on the admission yet.
	WaitingForAgent Reason = "WaitingForAgent"
	// EdgeUnreachable means that the replica has no connection to ngrok.
	EdgeUnreachable Reason = "EdgeUnreachable"
	// NoReadyEndpoints means that the Service that WhileReady names has no ready endpoint.
	NoReadyEndpoints Reason = "NoReadyEndpoints"
	// URLInUse means that another endpoint is online at the URL, and is not pooled.
	URLInUse Reason = "URLInUse"
	// RateLimited means that the account has lately started too many sessions or endpoints.
	RateLimited Reason = "RateLimited"
	// NgrokAPIError means any other refusal, or that the edge stopped the endpoint.
	NgrokAPIError Reason = "NgrokAPIError"

	// AuthtokenRefused means that the token is missing, wrong or revoked.
	AuthtokenRefused Reason = "AuthtokenRefused"
	// NotAllowed means that the token's ACL lacks the URL.
	NotAllowed Reason = "NotAllowed"
	// NotReserved means that the account does not hold the address or domain.
	NotReserved Reason = "NotReserved"
	// PlanLimit means that the plan lacks a feature, or that a quota is used up.
	PlanLimit Reason = "PlanLimit"
	// TrafficPolicyError means that the edge refused the policy.
	TrafficPolicyError Reason = "TrafficPolicyError"
	// ConfigurationError means that a URL or a Secret cannot be used.
	ConfigurationError Reason = "ConfigurationError"
)

// Stalled reports whether only the user can fix the problem.
func (r Reason) Stalled() bool {
	return r == PlanLimit || r == TrafficPolicyError || r == ConfigurationError
}

// Summary is the state of one endpoint across all replicas.
type Summary struct {
	// URLs has every URL that a replica has bound for the endpoint, under this admission or an earlier one.
	URLs []string
	// Problem is nil if and only if a replica serves the admission.
	Problem *Problem
	// ServesEarlier is set while a replica is bound under an earlier admission.
	ServesEarlier bool
	// FormerURLs are where replicas stay bound because they cannot serve the admission or have yet to try, if that is for another URL.
	FormerURLs []string
}

// Summarize combines the reports of an agent's live replicas for one endpoint.
// If the endpoint has no admission, only URLs is meaningful.
func Summarize(endpoint *ngrokv1alpha1.AgentEndpoint, live []Report) Summary {
	var summary Summary
	var refusal, inUse, offline *Problem
	revision, served := Revision(endpoint.Status.Admitted), false
	for _, replica := range live {
		offline = cmp.Or(offline, replica.Problem)
		report := replica.Endpoints[endpoint.UID]
		if report.URL != "" && !slices.Contains(summary.URLs, report.URL) {
			summary.URLs = append(summary.URLs, report.URL)
		}
		if report.URL != "" && (report.Revision != revision || report.Problem != nil) {
			summary.ServesEarlier = true
			if admission := endpoint.Status.Admitted; admission != nil && report.URL != admission.URL {
				summary.FormerURLs = append(summary.FormerURLs, report.URL)
			}
		}
		switch {
		case report.Revision != revision:
		case report.Problem == nil:
			served = true
		case report.Problem.Reason == URLInUse: // A standby replica always reports this, so any other refusal says more.
			inUse = cmp.Or(inUse, report.Problem)
		default:
			refusal = cmp.Or(refusal, report.Problem)
		}
	}
	if !served {
		summary.Problem = cmp.Or(refusal, inUse, offline, &Problem{Reason: WaitingForAgent, Message: "no agent replica serves the endpoint; look at the agent's pods if this lasts"})
	}
	return summary
}
