package fleetgateway

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/warren-operator/warren/pkg/internal/failure"
	"github.com/warren-operator/warren/pkg/internal/gateway/dataplane"
	"github.com/warren-operator/warren/pkg/internal/gateway/ingress"
	"github.com/warren-operator/warren/pkg/internal/gateway/signin"
	"github.com/warren-operator/warren/pkg/internal/reconcile"
)

// outcomeFacts are what, besides the translation, decides what each Ingress is told.
type outcomeFacts struct {
	gateway   string
	published map[string]publication
	signIn    signin.Publications
	// unpublished has the publications that cannot be written, and unreadable the namespaces whose endpoints the proxy cannot be given.
	unpublished, unreadable dataplane.Failures
	proxyFault              error
}

// outcome is what one Ingress is to show.
type outcome struct {
	ingress *networkingv1.Ingress
	// addresses belong in status.loadBalancer if setAddresses is set. Otherwise the status stays as it is.
	addresses    []string
	setAddresses bool
	// failure is why some or all of it is not served. While a hostname is pending, no failure is no proof of success.
	failure error
	pending bool
	// warnings and differences do not keep it from being served.
	warnings, differences []ingress.Problem
	// signIn says which AccessPolicies protect its hosts, and is empty if none does.
	signIn string
}

// decide returns an outcome for each translated Ingress, and for each other one that still has this FleetGateway's address.
func (f outcomeFacts) decide(translated []ingress.Outcome, all []*networkingv1.Ingress) []outcome {
	outcomes, own := make([]outcome, 0, len(translated)), make(sets.Set[types.UID], len(translated))
	for i := range translated {
		own.Insert(translated[i].Ingress.UID)
		outcomes = append(outcomes, f.outcomeOf(&translated[i]))
	}
	for _, ing := range all {
		if !own.Has(ing.UID) && f.wroteAddresses(ing) {
			outcomes = append(outcomes, outcome{ingress: ing, setAddresses: true, pending: true})
		}
	}
	return outcomes
}

func (f outcomeFacts) outcomeOf(translated *ingress.Outcome) outcome {
	ing := translated.Ingress
	o := outcome{ingress: ing, warnings: translated.Warnings, differences: translated.Differences, signIn: f.signIn.Describe(translated.Hosts)}
	var failures []error
	if refusal := translated.Refusal; refusal != nil {
		failures = append(failures, failure.Stalled(refusal.Reason, "%s", refusal.Message))
	}
	for _, problem := range translated.Failures {
		failures = append(failures, failure.Stalled(problem.Reason, "%s", problem.Message))
	}
	if err := f.unreadable[ing.Namespace]; err != nil {
		failures = append(failures, fmt.Errorf("the proxy cannot be allowed to read the namespace's endpoints: %w", err))
	}
	for _, name := range translated.Hosts {
		existing := f.published[name]
		hasReported := existing.hasReported && existing.namespace == ing.Namespace
		if err := f.unpublished[name]; err != nil {
			failures = append(failures, fmt.Errorf("%s: %w", name, err))
		} else if hasReported && existing.err != nil {
			failures = append(failures, existing.err)
		}
		o.pending = o.pending || !hasReported
	}
	if len(translated.Hosts) > 0 && f.proxyFault != nil {
		failures = append(failures, f.proxyFault)
	}
	if len(failures) > 0 {
		// The first failure gives the reason, and the message has them all.
		first := failure.Classify(failures[0])
		o.failure = &failure.Error{Outcome: first.Outcome, Reason: first.Reason, Err: errors.Join(failures...)}
	}
	o.addresses, o.setAddresses = f.addressesOf(translated)
	return o
}

// addressesOf adds a hostname's address once the hostname works. It removes none because of an outage, which
// would have tools such as Argo CD report a failed rollout, and external-dns delete the record.
func (f outcomeFacts) addressesOf(translated *ingress.Outcome) (addresses []string, changed bool) {
	ing := translated.Ingress
	stored, isPublished := addressesIn(ing), len(translated.Hosts) > 0
	for _, rule := range ing.Spec.Rules {
		existing := f.published[rule.Host]
		if existing.namespace != ing.Namespace {
			continue
		}
		isPublished = isPublished || existing.isServed
		works := existing.hasReported && existing.err == nil && f.proxyFault == nil && slices.Contains(translated.Hosts, rule.Host)
		if existing.address != "" && (works || slices.Contains(stored, existing.address)) {
			addresses = append(addresses, existing.address)
		}
	}
	if !isPublished {
		return nil, f.wroteAddresses(ing)
	}
	slices.Sort(addresses)
	addresses = slices.Compact(addresses)
	return addresses, len(addresses) > 0 && !slices.Equal(addresses, stored)
}

func (f outcomeFacts) wroteAddresses(ing *networkingv1.Ingress) bool {
	return len(ing.Status.LoadBalancer.Ingress) > 0 && statusWriterOf(ing) == f.gateway
}

func addressesIn(ing *networkingv1.Ingress) (addresses []string) {
	for _, entry := range ing.Status.LoadBalancer.Ingress {
		addresses = append(addresses, cmp.Or(entry.IP, entry.Hostname))
	}
	return addresses
}

// HasWrittenStatus reports whether a FleetGateway wrote an Ingress's addresses.
func HasWrittenStatus(ing *networkingv1.Ingress) bool { return statusWriterOf(ing) != "" }

// statusWriterOf returns the FleetGateway that wrote an Ingress's addresses, or "". The API
// server records that, and drops the record as soon as another controller writes its own.
func statusWriterOf(ing *networkingv1.Ingress) string {
	for _, entry := range ing.ManagedFields {
		if name, ok := strings.CutPrefix(entry.Manager, reconcile.IngressStatusManager); ok {
			return name
		}
	}
	return ""
}
