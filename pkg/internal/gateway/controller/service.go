package controller

import (
	"cmp"
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/warren-operator/warren/pkg/internal/failure"
	"github.com/warren-operator/warren/pkg/internal/gateway/dataplane"
	"github.com/warren-operator/warren/pkg/internal/gateway/translate"
)

const (
	addressNotUsable = string(gatewayv1.GatewayReasonAddressNotUsable)
	// loadBalancerRemedy is left to the user, because a load balancer may cost money and open the Gateway to the internet.
	loadBalancerRemedy = "if it is an address for a load balancer, such as one on your LAN, set serviceType: LoadBalancer in the ConfigMap that spec.infrastructure.parametersRef names"
)

// service returns the proxy's Service as the cache has it, or nil.
func (r *reconciliation) service() *corev1.Service {
	return dataplane.Child[*corev1.Service](r.proxy, r.proxy.ProxyName())
}

// applyService applies the proxy's Service. A static address becomes the load balancer's IP if there is one, and otherwise the cluster IP.
func (r *reconciliation) applyService(ctx context.Context, result *translate.Result) error {
	service := r.proxy.Service(cmp.Or(result.Parameters.ServiceType, corev1.ServiceTypeClusterIP), result.Ports...)
	var static []string
	for _, address := range r.gateway.Spec.Addresses {
		if address.Value != "" {
			static = append(static, address.Value)
		}
	}
	switch {
	case len(static) == 0:
		service.Spec.IPFamilyPolicy = r.proxy.FamilyPolicy()
		return r.proxy.Apply(ctx, service)
	case len(static) > 1:
		return failure.Stalled(addressNotUsable, "a Gateway has one address, and spec.addresses asks for %q", static)
	case service.Spec.Type == corev1.ServiceTypeLoadBalancer:
		service.Spec.LoadBalancerIP = static[0]
		return r.proxy.Apply(ctx, service)
	}
	service.Spec.ClusterIP = static[0]
	err := r.deleteForNewIP(ctx, service)
	if err == nil {
		err = r.proxy.Apply(ctx, service)
	}
	if apierrors.IsInvalid(err) {
		return failure.Stalled(addressNotUsable, "%s is no free address in the cluster's range for Services; %s: %w", static[0], loadBalancerRemedy, err)
	}
	return err
}

// deleteForNewIP deletes the Service if its cluster IP, which is immutable, must change, but only once the new address is known to be free.
func (r *reconciliation) deleteForNewIP(ctx context.Context, want *corev1.Service) error {
	have := r.service()
	if have == nil || have.Spec.ClusterIP == want.Spec.ClusterIP {
		return nil
	}
	// A dry run refuses an address that is out of range, but not one that is taken, so every Service is checked too.
	if len(r.scope.Member.Spec.Namespaces) > 0 {
		return failure.Stalled(addressNotUsable, "Warren sees only some of this cluster's namespaces, and cannot tell whether %s is free; "+
			"if it is, delete Service %s to have it made with that address; %s", want.Spec.ClusterIP, have.Name, loadBalancerRemedy)
	}
	var all corev1.ServiceList
	if err := r.scope.Client.List(ctx, &all, client.UnsafeDisableDeepCopy); err != nil {
		return err
	}
	if slices.ContainsFunc(all.Items, func(s corev1.Service) bool { return slices.Contains(s.Spec.ClusterIPs, want.Spec.ClusterIP) }) {
		return failure.Stalled(addressNotUsable, "another Service has the address %s", want.Spec.ClusterIP)
	}
	trial := want.DeepCopy()
	trial.Name, trial.GenerateName = "", namePrefix
	if err := r.scope.Client.Create(ctx, trial, client.DryRunAll); err != nil {
		return err
	}
	if err := r.scope.ConfirmDeletion(ctx, parentCRDs...); err != nil {
		return err
	}
	return r.scope.RemoveCached(ctx, have)
}

// addressesOf returns the Gateway's status addresses. service is nil if there is none.
func addressesOf(service *corev1.Service) (addresses []gatewayv1.GatewayStatusAddress) {
	const limit = 16 // The Gateway CRD allows no more.
	add := func(kind gatewayv1.AddressType, value string) {
		if value != "" && len(addresses) < limit {
			addresses = append(addresses, gatewayv1.GatewayStatusAddress{Type: &kind, Value: value})
		}
	}
	switch {
	case service == nil:
	case service.Spec.Type == corev1.ServiceTypeLoadBalancer:
		for _, ingress := range service.Status.LoadBalancer.Ingress {
			add(gatewayv1.IPAddressType, ingress.IP)
			add(gatewayv1.HostnameAddressType, ingress.Hostname)
		}
	default:
		for _, ip := range service.Spec.ClusterIPs {
			add(gatewayv1.IPAddressType, ip)
		}
	}
	return addresses
}
