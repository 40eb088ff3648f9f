// Package ingress translates the Ingresses of one class to the proxy's snapshot. It has no client.
//
// Call Fit, or Translate for a preview. Neither fails because of an Ingress: what is wrong with
// one is in its Outcome. Pass each Result's Holders to the next call, or an old Ingress could be
// edited to take a host from a younger one. docs/ingress-annotations.md has the rules.
package ingress

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	networkingv1 "k8s.io/api/networking/v1"

	"github.com/warren-operator/warren/pkg/internal/annotations"
	"github.com/warren-operator/warren/pkg/internal/gateway/proxy/snapshot"
)

// translation is the state of one call.
type translation struct {
	*Input

	// sources are oldest first.
	sources []*source
	hosts   map[string]*host
	result  Result
}

// source is one Ingress during a translation.
type source struct {
	Outcome
	settings

	// hosts are those that the Ingress asks for and its namespace holds.
	hosts    map[string]*host
	reported map[Problem]bool
	// regexCost estimates what the Ingress's regular expressions compile to.
	regexCost int
	// settingsBytes is the size of the annotations and Secrets that are copied into each of the Ingress's rules.
	settingsBytes int
	// routeBytes and certificateBytes estimate what the Ingress adds to Result.Routes and Result.Listeners.
	routeBytes, certificateBytes int
}

// Translate decides what to serve, publish and report.
func Translate(in *Input) *Result { return &translate(in, nil).result }

func translate(in *Input, evicted map[eviction]bool) *translation {
	t := &translation{Input: in, hosts: map[string]*host{}}
	checkers := map[Dialect]*annotations.Checker{Standard: {Kind: Standard.kind()}, STRRL: {Kind: STRRL.kind()}, Ngrok: {Kind: Ngrok.kind()}}
	for _, ing := range slices.SortedFunc(slices.Values(in.Ingresses), byAge) {
		s := &source{Outcome: Outcome{Ingress: ing}, hosts: map[string]*host{}}
		t.readAnnotations(s, checkers[in.dialectOf(ing)])
		t.sources = append(t.sources, s)
	}
	t.assignHosts()
	for _, s := range t.sources {
		if evicted[eviction{ingress: s.Ingress}] {
			s.evict()
		}
		t.checkTrafficPolicy(s)
		t.readTLS(s, evicted[eviction{ingress: s.Ingress, certificates: true}])
	}
	t.addPaths()
	for _, s := range t.sources {
		t.nameDifferences(s)
	}
	t.collect()
	return t
}

func byAge(a, b *networkingv1.Ingress) int {
	return cmp.Or(a.CreationTimestamp.Compare(b.CreationTimestamp.Time), cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name))
}

// collect fills in the result.
func (t *translation) collect() {
	t.result.Holders = make(map[string]string, len(t.hosts))
	t.result.Listeners = []snapshot.Listener{{Name: HTTPListener, Port: HTTPPort}}
	for _, name := range slices.Sorted(maps.Keys(t.hosts)) {
		h := t.hosts[name]
		t.result.Holders[name] = h.namespace
		attachments := t.addRoutes(h)
		t.result.Listeners[0].Attachments = append(t.result.Listeners[0].Attachments, attachments...)
		t.addHTTPSListener(h, attachments)
		t.publish(h)
	}
	t.result.Outcomes = make([]Outcome, len(t.sources))
	for i, s := range t.sources {
		s.setVerdict()
		t.result.Outcomes[i] = s.Outcome
	}
}

func (s *source) setVerdict() {
	if s.Refusal == nil && len(s.hosts) == 0 && len(s.Failures) > 0 {
		s.Refusal, s.Failures = &s.Failures[0], s.Failures[1:]
	}
	switch {
	case s.Refusal != nil:
		s.Verdict = Refused
	case len(s.Failures)+len(s.Warnings)+len(s.Differences) > 0:
		s.Verdict = ServedWithDifference
	default:
		s.Verdict = Served
	}
}

// report adds a problem to one of the source's lists, once.
func (s *source) report(list *[]Problem, reason, format string, args ...any) {
	problem := Problem{Reason: reason, Message: fmt.Sprintf(format, args...)}
	if s.reported == nil {
		s.reported = map[Problem]bool{}
	}
	if !s.reported[problem] {
		s.reported[problem], *list = true, append(*list, problem)
	}
}

func (s *source) fail(reason, format string, args ...any) {
	s.report(&s.Failures, reason, format, args...)
}

func (s *source) differs(format string, args ...any) {
	s.report(&s.Differences, ReasonDifference, format, args...)
}

// refuse closes all of the Ingress's paths, because protection that it asks for is not in force. The first cause is reported.
func (s *source) refuse(format string, args ...any) {
	if s.Refusal == nil {
		s.Refusal = &Problem{Reason: annotations.ReasonUnprotected, Message: "nothing is served: " + fmt.Sprintf(format, args...)}
	}
}
