package serviceendpoint

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"net/netip"
	"net/url"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	ngrokv1alpha1 "github.com/warren-operator/warren/pkg/apis/ngrok/v1alpha1"
	"github.com/warren-operator/warren/pkg/apis/warren/v1alpha1"
	"github.com/warren-operator/warren/pkg/internal/names"
	"github.com/warren-operator/warren/pkg/internal/reconcile"
)

func endpointLabels(service *corev1.Service) labels.Set {
	return labels.Set{"warren.dev/service": service.Name}
}

// endpointName follows the address, so that changing a port keeps its endpoint.
func endpointName(service *corev1.Service, s slot) string {
	return service.Name + "-" + names.Digest(s.address.ID)[:8]
}

func agentEndpoint(service *corev1.Service, s slot, accountName, clusterDomain string) (*endpoint, error) {
	policy, err := sourceRangePolicy(service)
	domain := cmp.Or(strings.TrimSuffix(clusterDomain, "."), "cluster.local")
	return &endpoint{
		ObjectMeta: metav1.ObjectMeta{
			Name:        endpointName(service, s),
			Labels:      endpointLabels(service),
			Annotations: map[string]string{accountAnnotation: accountName},
		},
		Spec: ngrokv1alpha1.AgentEndpointSpec{
			URL:           s.url(),
			Upstream:      ngrokv1alpha1.Upstream{URL: fmt.Sprintf("tcp://%s.%s.svc.%s:%d", service.Name, service.Namespace, domain, s.port.Port)},
			TrafficPolicy: policy,
		},
	}, err
}

// The part of ngrok's traffic policy language that restricts sources.
type (
	policyDocument struct {
		OnTCPConnect []policyRule `json:"on_tcp_connect"`
	}
	policyRule struct {
		Actions []policyAction `json:"actions"`
	}
	policyAction struct {
		Type   string      `json:"type"`
		Config restrictIPs `json:"config"`
	}
	restrictIPs struct {
		Enforce bool           `json:"enforce"`
		Allow   []netip.Prefix `json:"allow"`
	}
)

// sourceRangePolicy returns nil if the Service is open to all.
func sourceRangePolicy(service *corev1.Service) (*ngrokv1alpha1.TrafficPolicy, error) {
	ranges := service.Spec.LoadBalancerSourceRanges
	if legacy := strings.TrimSpace(service.Annotations[corev1.AnnotationLoadBalancerSourceRangesKey]); len(ranges) == 0 && legacy != "" {
		ranges = strings.Split(legacy, ",")
	}
	if len(ranges) == 0 {
		return nil, nil
	}
	config := restrictIPs{Enforce: true}
	for _, text := range ranges {
		prefix, err := netip.ParsePrefix(strings.TrimSpace(text))
		if err != nil {
			return nil, reconcile.Stalled("InvalidSourceRange", "source range %q is not a CIDR; write it like 192.0.2.0/24", text)
		}
		config.Allow = append(config.Allow, prefix.Masked())
	}
	inline, err := json.Marshal(policyDocument{[]policyRule{{[]policyAction{{"restrict-ips", config}}}}})
	return &ngrokv1alpha1.TrafficPolicy{Inline: &apiextensionsv1.JSON{Raw: inline}}, err
}

// sameInlinePolicy ignores the order of keys, which the API server changes.
func sameInlinePolicy(have, want *ngrokv1alpha1.TrafficPolicy) bool {
	var found policyDocument
	if have == nil || have.Inline == nil || json.Unmarshal(have.Inline.Raw, &found) != nil {
		return false
	}
	canonical, err := json.Marshal(found)
	return err == nil && bytes.Equal(canonical, want.Inline.Raw)
}

// loadBalancerStatus lists the addresses that an agent serves, and returns an error naming the rest.
func loadBalancerStatus(service *corev1.Service, slots []slot, endpoints []endpoint) (status corev1.LoadBalancerStatus, err error) {
	var pending []string
	for _, s := range slots {
		served := slices.ContainsFunc(endpoints, func(e endpoint) bool {
			return e.Name == endpointName(service, s) && meta.IsStatusConditionTrue(e.Status.Conditions, v1alpha1.ConditionReady)
		})
		if !served {
			pending = append(pending, s.url())
			continue
		}
		address := url.URL{Host: s.address.Addr}
		port, err := strconv.ParseInt(address.Port(), 10, 32)
		if err != nil {
			return status, fmt.Errorf("ngrok's address %q has no port", s.address.Addr)
		}
		status.Ingress = append(status.Ingress, corev1.LoadBalancerIngress{
			Hostname: address.Hostname(),
			Ports:    []corev1.PortStatus{{Port: int32(port), Protocol: corev1.ProtocolTCP}},
		})
	}
	if len(pending) > 0 {
		err = reconcile.Waiting("WaitingForAgent", "reserved %s; no agent has reported its AgentEndpoint ready", strings.Join(pending, ", "))
	}
	return status, err
}
