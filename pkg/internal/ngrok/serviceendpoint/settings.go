package serviceendpoint

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/warren-operator/warren/pkg/apis/warren/v1alpha1"
	"github.com/warren-operator/warren/pkg/internal/annotations"
	"github.com/warren-operator/warren/pkg/internal/failure"
	ngrokaccount "github.com/warren-operator/warren/pkg/internal/ngrok/account"
)

// allPortsAnnotation serves every port of a Service that would have only one served.
const allPortsAnnotation = "warren.dev/all-ports"

type endpointURL = ngrokaccount.EndpointURL

// settings are what a Service's annotations and source ranges ask for.
type settings struct {
	// url is the first port's. It is nil if Warren is to reserve an address.
	url                       *endpointURL
	binding, policy           string
	sourceRanges              []netip.Prefix
	verbose, pooled, allPorts bool
	region                    v1alpha1.NgrokRegion

	// unknownStrategy is the message about a mapping-strategy that was ignored.
	unknownStrategy string
	// invalid is a mistake that keeps the Service's endpoints at the URLs that they have.
	invalid error
	// unenforceable is a restriction that cannot be applied, and so keeps the Service offline.
	unenforceable error
	// unwantedAddress is set if the Service seems to expect a domain, so that it must not be given its first address.
	unwantedAddress error
}

func (s settings) isPrivate() bool { return s.url != nil && s.url.Binding != ngrokaccount.Public }

// isTooPublic reports whether a route is public although the Service asks for a private URL.
func (s settings) isTooPublic(r route) bool {
	return s.isPrivate() && r.url.Binding == ngrokaccount.Public
}

// readSettings reads a Service. unserved are its annotations that Warren does not serve.
func readSettings(service *corev1.Service, cluster v1alpha1.NgrokSettings, unserved annotations.Findings) (s settings) {
	invalid := func(key, problem string, args ...any) error {
		return failure.Stalled("InvalidAnnotation", "annotation %s: %s", key, fmt.Sprintf(problem, args...))
	}
	s.region, s.invalid = regionOf(service, cluster)
	s.pooled = ngrokaccount.WantsPooling(service)
	s.allPorts = strings.EqualFold(strings.TrimSpace(service.Annotations[allPortsAnnotation]), "true")
	switch key, value := ngrokaccount.Annotation(service, "mapping-strategy"); {
	case value == "endpoints-verbose":
		s.verbose = true
	case key != "" && value != "endpoints" && value != "endpoints-collapsed":
		s.unknownStrategy = fmt.Sprintf("%s is %.40q, which is neither endpoints nor endpoints-verbose, so endpoints is used", key, value)
	}
	if key, value := ngrokaccount.Annotation(service, "pooling-enabled"); key != "" && value == "" {
		s.invalid = invalid(key, "it is empty; set it to true, or remove it")
	}

	s.sourceRanges, s.unenforceable = sourceRanges(service)
	var key string
	if key, s.policy = ngrokaccount.Annotation(service, "traffic-policy"); key != "" && len(validation.IsDNS1123Subdomain(s.policy)) > 0 {
		s.unenforceable = invalid(key, "%.100q is not the name of one NgrokTrafficPolicy", s.policy)
	}
	if key, s.binding = ngrokaccount.Annotation(service, "bindings"); key != "" && !ngrokaccount.IsBinding(s.binding) {
		s.unenforceable = invalid(key, "%.40q is not one of public, internal and kubernetes", s.binding)
	}

	key, text := ngrokaccount.Annotation(service, "url")
	var err error
	if s.url, err = parseURL(text, key != "", s.binding); err != nil {
		s.invalid = invalid(annotations.NgrokPrefixes[0]+"url", "%v", err)
		if s.binding != "" && s.binding != ngrokaccount.Public {
			s.unenforceable = cmp.Or(s.unenforceable, s.invalid)
		}
	}

	if domainKey, _ := ngrokaccount.Annotation(service, "domain"); domainKey != "" && key == "" {
		s.unwantedAddress = invalid(domainKey, "it is retired; set ngrok.com/url to tls://HOST, or to tcp:// for a public TCP address")
	}

	if s.invalid = cmp.Or(unserved.Err(), s.invalid); unserved.Unprotected() {
		s.unenforceable = unserved.Err()
	}
	return s
}

// parseURL reads the url annotation. It returns nil if Warren is to reserve an address.
func parseURL(text string, annotated bool, binding string) (*endpointURL, error) {
	scheme, rest, hasScheme := strings.Cut(strings.ToLower(text), "://")
	hasNoHost, isPublic := !annotated || scheme == "tcp" && rest == "", binding == "" || binding == ngrokaccount.Public
	switch {
	case hasNoHost && isPublic && (hasScheme || !annotated):
		return nil, nil
	case hasNoHost:
		return nil, fmt.Errorf("it needs a host, like tcp://db.internal:5432, or else to be tcp:// with the binding %s", ngrokaccount.Public)
	case scheme != "tcp" && scheme != "tls":
		return nil, fmt.Errorf("it must be %s, tcp://host:port or tls://host; for HTTP, write an AgentEndpoint", "tcp://")
	}
	parsed, err := ngrokaccount.ParseEndpointURL(text, binding)
	if err != nil {
		return nil, err
	}
	if len(validation.IsDNS1123Subdomain(parsed.Host)) > 0 {
		return nil, fmt.Errorf("%s cannot be a Service's hostname; name one host, or write an AgentEndpoint", parsed.Host)
	}
	return &parsed, nil
}

// sourceRanges reads spec.loadBalancerSourceRanges, or failing that Kubernetes's older annotation.
func sourceRanges(service *corev1.Service) (ranges []netip.Prefix, _ error) {
	texts := service.Spec.LoadBalancerSourceRanges
	if annotated := strings.TrimSpace(service.Annotations[corev1.AnnotationLoadBalancerSourceRangesKey]); len(texts) == 0 && annotated != "" {
		texts = strings.Split(annotated, ",")
	}
	for _, text := range texts {
		prefix, err := netip.ParsePrefix(strings.TrimSpace(text))
		if err != nil {
			return nil, failure.Stalled("InvalidSourceRange", "source range %.60q is not a CIDR; write it like 192.0.2.0/24", text)
		}
		ranges = append(ranges, prefix)
	}
	return ranges, nil
}

func policyName(service *corev1.Service) string {
	_, name := ngrokaccount.Annotation(service, "traffic-policy")
	return name
}

// regionAnnotation overrides the MemberCluster's region for one Service.
const regionAnnotation = "warren.dev/ngrok-region"

// regionOf returns the region for a Service's new addresses. It is empty if neither the Service nor its cluster names one.
func regionOf(service *corev1.Service, cluster v1alpha1.NgrokSettings) (v1alpha1.NgrokRegion, error) {
	text, annotated := service.Annotations[regionAnnotation]
	if !annotated {
		return cluster.Region, nil
	}
	region := v1alpha1.NgrokRegion(strings.ToLower(strings.TrimSpace(text)))
	if !slices.Contains(v1alpha1.NgrokRegions(), region) {
		return "", failure.Stalled("InvalidAnnotation", "annotation %s: %.40q is not one of %v", regionAnnotation, text, v1alpha1.NgrokRegions())
	}
	return region, nil
}
