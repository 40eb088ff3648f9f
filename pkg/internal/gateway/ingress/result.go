package ingress

import (
	"slices"

	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/warren-operator/warren/pkg/internal/gateway/proxy/snapshot"
)

// Result is what to serve, publish and report for one class.
type Result struct {
	// Routes and Listeners are the Ingresses' part of a snapshot. See AddTo.
	Routes    []snapshot.Route
	Listeners []snapshot.Listener
	// Hosts are the hostnames to publish, sorted.
	Hosts []Host
	// Holders has the namespace of every host, published or not. Pass it to the next translation.
	Holders map[string]string
	// Outcomes has one entry for each Ingress, oldest first.
	Outcomes []Outcome
}

// Host is a hostname to publish, which may start with "*.".
type Host struct {
	Name string
	// Namespace holds the host, and is the one whose grant counts.
	Namespace string
	// Ingresses names those that are served on the host, oldest first.
	Ingresses []string
	// Backends are the Services that the host's paths lead to, sorted.
	Backends []types.NamespacedName
	// Redirects is set if all of the host's paths redirect, so that it is healthy without a backend.
	Redirects bool
	// FailoverPriority is the value of warren.dev/failover-priority on the oldest Ingress that has it, or empty.
	FailoverPriority string
	// AccessPolicy is the value of that annotation for the host's TunnelBinding or AgentEndpoint, or empty.
	AccessPolicy string
	// SkipDNS is set if the host needs its tunnel rule, while someone else keeps its DNS record.
	SkipDNS bool
	// New is set if the controller that the class was adopted from would not have published the host.
	New   bool
	Ngrok NgrokSettings
}

// NgrokSettings are what ngrok-operator's annotations ask of a host's endpoint.
type NgrokSettings struct {
	// TrafficPolicy names a policy in the host's namespace.
	TrafficPolicy         string
	Pooling               bool
	Description, Metadata string
}

// Outcome is what became of one Ingress.
type Outcome struct {
	Ingress *networkingv1.Ingress
	Verdict Verdict
	// Hosts are those of Result.Hosts on which this Ingress is served.
	Hosts []string
	// Refusal is why nothing of the Ingress is served. It is nil unless the verdict is Refused.
	Refusal *Problem
	// Failures are the hosts, paths and certificates that fail alone.
	Failures []Problem
	// Warnings name the annotations that have no effect.
	Warnings []Problem
	// Differences say where requests are routed otherwise than by the controller that the Ingress was written for.
	Differences []Problem
}

// Problems returns the refusal, the failures, the warnings and the differences, in that order.
func (o *Outcome) Problems() []Problem {
	var refusal []Problem
	if o.Refusal != nil {
		refusal = []Problem{*o.Refusal}
	}
	return slices.Concat(refusal, o.Failures, o.Warnings, o.Differences)
}

// Verdict sums up an Outcome.
type Verdict string

// The verdicts. An Ingress with any failure, warning or difference is ServedWithDifference.
const (
	Served               Verdict = "Served"
	ServedWithDifference Verdict = "ServedWithDifference"
	Refused              Verdict = "Refused"
)

// Problem is fit for an event. Its message names the host, path or annotation, and never quotes an annotation's value or a Secret.
type Problem struct {
	Reason, Message string
}

// The reasons of problems, besides those of package annotations and of Input.Forbid.
const (
	ReasonHostConflict       = "HostConflict"
	ReasonPathConflict       = "PathConflict"
	ReasonInvalidPath        = "InvalidPath"
	ReasonInvalidBackend     = "InvalidBackend"
	ReasonInvalidCertificate = "InvalidCertificate"
	ReasonNoHostname         = "NoHostname"
	ReasonPolicyPending      = "TrafficPolicyPending"
	ReasonTooLarge           = "TooLarge"
	ReasonDifference         = "RoutingDiffers"
)

// AddTo adds the routes and listeners to a snapshot, which may have a Gateway's already. A listener
// that has the port and hostname of an existing one is merged into that. The Result is not changed.
func (r *Result) AddTo(s *snapshot.Snapshot) {
	type address struct {
		port     int32
		hostname string
	}
	existing := map[address]int{}
	for i, l := range s.Listeners {
		existing[address{l.Port, l.Hostname}] = i
	}
	offset := len(s.Routes)
	s.Routes, s.Listeners = slices.Concat(s.Routes, r.Routes), slices.Clone(s.Listeners)
	for _, l := range r.Listeners {
		l.Attachments = slices.Clone(l.Attachments)
		for i := range l.Attachments {
			l.Attachments[i].Route += offset
		}
		if i, ok := existing[address{l.Port, l.Hostname}]; ok {
			s.Listeners[i].Attachments = slices.Concat(s.Listeners[i].Attachments, l.Attachments)
		} else {
			s.Listeners = append(s.Listeners, l)
		}
	}
}
