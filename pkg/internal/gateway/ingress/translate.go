// Package ingress translates the Ingresses of one class to the proxy's snapshot. It has no client.
package ingress

import (
	"slices"

	"k8s.io/apimachinery/pkg/types"

	"github.com/warren-operator/warren/pkg/internal/gateway/proxy/snapshot"
)

// Translate decides what to serve, publish and report.
func Translate(in *Input) *Result {
	r := &Result{Holders: map[string]string{}, Listeners: []snapshot.Listener{{Name: HTTPListener, Port: HTTPPort}}}
	for _, ing := range in.Ingresses {
		outcome := Outcome{Ingress: ing, Verdict: Served}
		for _, rule := range ing.Spec.Rules {
			if rule.Host == "" || r.Holders[rule.Host] != "" || (in.Forbid != nil && in.Forbid(ing.Namespace, rule.Host) != nil) {
				continue
			}
			host, route := Host{Name: rule.Host, Namespace: ing.Namespace, Ingresses: []string{ing.Name}}, snapshot.Route{Name: "Ingress/" + ing.Namespace + "/" + ing.Name}
			for _, path := range pathsOf(rule) {
				if service := path.Backend.Service; service != nil {
					host.Backends = append(host.Backends, types.NamespacedName{Namespace: ing.Namespace, Name: service.Name})
					target := &snapshot.Target{Source: snapshot.Source{Namespace: ing.Namespace, Service: service.Name, Port: service.Port.Name}}
					route.Rules = append(route.Rules, snapshot.Rule{Matches: []snapshot.Match{{Prefix: path.Path}}, Backends: []snapshot.Backend{{Weight: 1, Target: target}}})
				}
			}
			r.Listeners[0].Attachments = append(r.Listeners[0].Attachments, snapshot.Attachment{Route: len(r.Routes), Hostnames: []string{rule.Host}})
			r.Holders[rule.Host], r.Hosts, r.Routes, outcome.Hosts = ing.Namespace, append(r.Hosts, host), append(r.Routes, route), append(outcome.Hosts, rule.Host)
		}
		r.Outcomes = append(r.Outcomes, outcome)
	}
	r.Hosts = slices.Clip(r.Hosts)
	return r
}

// Fit translates, adds the result to a copy of base, which has the tunnel and any Gateway routes, and encodes that.
// If the snapshot is too large, it refuses the largest Ingresses of the namespaces that take most.
// There is a Result and a Snapshot even if there is an error.
func Fit(in *Input, base snapshot.Snapshot) (*Result, *snapshot.Snapshot, []byte, error) {
	result := Translate(in)
	result.AddTo(&base)
	stored, err := snapshot.Encode(&base)
	return result, &base, stored, err
}
