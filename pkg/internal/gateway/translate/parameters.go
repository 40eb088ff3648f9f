package translate

import (
	"errors"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	cloudflarev1alpha1 "github.com/warren-operator/warren/pkg/apis/cloudflare/v1alpha1"
)

const maxReplicas = 100

// Parameters are the settings in the ConfigMap that a Gateway names.
type Parameters struct {
	// Replicas is nil if the number is left to an autoscaler, or to kubectl scale.
	Replicas     *int32                        `json:"replicas,omitempty"`
	ServiceType  corev1.ServiceType            `json:"serviceType,omitempty"`
	OTLPEndpoint string                        `json:"otlpEndpoint,omitempty"`
	AccessLog    bool                          `json:"accessLog,omitempty"`
	Cloudflare   *cloudflarev1alpha1.TunnelRef `json:"cloudflare,omitempty"`
	Ngrok        bool                          `json:"ngrok,omitempty"`
}

// Publishes reports whether the Gateway's hostnames are published through a tunnel.
func (p Parameters) Publishes() bool { return p.Cloudflare != nil || p.Ngrok }

// supports reports whether the tunnel can carry a kind of route. Cloudflare Tunnel cannot carry gRPC on public hostnames.
func (p Parameters) supports(kind gatewayv1.Kind) bool {
	return kind != GRPCRoute || p.Cloudflare == nil
}

var parameterKeys = []string{"accessLog", "cloudflareClusterTunnel", "cloudflareTunnel", "ngrok", "otlpEndpoint", "replicas", "serviceType"}

var errTwoTunnels = errors.New("a hostname has one way in, so set only one of cloudflareTunnel, cloudflareClusterTunnel and ngrok")

// ParametersName returns the name of the ConfigMap that a Gateway names, if it names one.
func ParametersName(gateway *gatewayv1.Gateway) (string, bool) {
	if infrastructure := gateway.Spec.Infrastructure; infrastructure != nil && infrastructure.ParametersRef != nil {
		ref := infrastructure.ParametersRef
		return ref.Name, ref.Group == corev1.GroupName && ref.Kind == "ConfigMap" && isName(ref.Name)
	}
	return "", false
}

func readParameters(gateway *gatewayv1.Gateway, source *corev1.ConfigMap) (p Parameters, _ *problem) {
	const reason = gatewayv1.GatewayReasonInvalidParameters
	switch name, valid := ParametersName(gateway); {
	case name == "":
		return p, nil
	case !valid:
		return p, problemOf(reason, `parametersRef must name a ConfigMap, with group ""`)
	case source == nil:
		return p, problemOf(reason, "ConfigMap %s does not exist", name)
	}
	for _, key := range slices.Sorted(maps.Keys(source.Data)) {
		if !slices.Contains(parameterKeys, key) {
			return Parameters{}, problemOf(reason, "ConfigMap %s has the unknown key %q; the keys are %s",
				source.Name, key, strings.Join(parameterKeys, ", "))
		}
		if value := strings.TrimSpace(source.Data[key]); value != "" {
			if err := p.set(key, value); err != nil {
				return Parameters{}, problemOf(reason, "%s in ConfigMap %s: %v", key, source.Name, err)
			}
		}
	}
	return p, nil
}

func (p *Parameters) set(key, value string) (err error) {
	switch key {
	case "replicas":
		replicas, err := strconv.ParseInt(value, 10, 32)
		if err != nil || replicas < 1 || replicas > maxReplicas {
			return fmt.Errorf("%q is not a number from 1 to %d", value, maxReplicas)
		}
		p.Replicas = new(int32(replicas))
	case "serviceType":
		for _, known := range []corev1.ServiceType{corev1.ServiceTypeClusterIP, corev1.ServiceTypeNodePort, corev1.ServiceTypeLoadBalancer} {
			if strings.EqualFold(value, string(known)) {
				p.ServiceType = known
				return nil
			}
		}
		return fmt.Errorf("%q is not ClusterIP, NodePort or LoadBalancer", value)
	case "otlpEndpoint":
		u, err := url.Parse(value)
		if err != nil || (u.Scheme != "http" && u.Scheme != "https") || u.Host == "" || u.User != nil {
			return errors.New("it must be a URL with no password, such as http://collector.monitoring:4318")
		}
		p.OTLPEndpoint = value
	case "cloudflareTunnel":
		return p.setTunnel("Tunnel", value)
	case "cloudflareClusterTunnel":
		return p.setTunnel("ClusterTunnel", value)
	case "ngrok":
		if p.Ngrok, err = parseSwitch(value); p.Ngrok && p.Cloudflare != nil {
			return errTwoTunnels
		}
	case "accessLog":
		p.AccessLog, err = parseSwitch(value)
	}
	return err
}

func parseSwitch(value string) (bool, error) {
	on, err := strconv.ParseBool(strings.ToLower(value))
	if err != nil {
		return false, fmt.Errorf(`%q is not "true" or "false"`, value)
	}
	return on, nil
}

func (p *Parameters) setTunnel(kind, name string) error {
	if !isName(name) {
		return fmt.Errorf("%q cannot be the name of a %s", name, kind)
	}
	if p.Publishes() {
		return errTwoTunnels
	}
	p.Cloudflare = &cloudflarev1alpha1.TunnelRef{Kind: kind, Name: name}
	return nil
}

func isName(name string) bool { return len(validation.IsDNS1123Subdomain(name)) == 0 }
