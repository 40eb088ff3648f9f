package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/warren-operator/warren/e2e/internal/rig"
	"github.com/warren-operator/warren/e2e/internal/sim/cloudflaresim"
	cloudflarev1alpha1 "github.com/warren-operator/warren/pkg/apis/cloudflare/v1alpha1"
	warrenv1alpha1 "github.com/warren-operator/warren/pkg/apis/warren/v1alpha1"
)

const (
	turnsPerIngressChange = 5
	turnsPerIngress       = 12 * turnsPerIngressChange
	ingressesInPlay       = 2

	// gatewayAccountName is that of the ProviderAccount that the FleetGateways use.
	gatewayAccountName = "gateways"
	// foreignClass is another controller's.
	foreignClass = "nginx"
	proxyPrefix  = "warren-ingress-"
)

var (
	// gatewayClasses are the names of the FleetGateways. They select one spoke on each server, by gatewayLabels.
	gatewayClasses    = []string{"public", "partner"}
	gatewaySpokeNames = spokeNames[4:6]
	gatewayLabels     = map[string]string{"ingress": "true"}

	ingressBackends = []string{"web-old", "web-new"}
)

// fleetIngresses makes, edits and deletes Ingresses, and moves them between two FleetGateways and another controller.
type fleetIngresses struct{}

// gatewayZone is the Cloudflare account in which the FleetGateways publish, and the spokes that they select.
type gatewayZone struct {
	account *cloudflaresim.Account
	zone    *cloudflaresim.Zone
	spokes  []*spoke
}

func newGatewayZone(at rig.Cloudflare) *gatewayZone {
	account := at.AddAccount(gatewayAccountName)
	return &gatewayZone{account: account, zone: account.AddZone("example.net")}
}

func (s *spoke) hasGateways() bool { return slices.Contains(gatewaySpokeNames, s.name) }

// gatewayTunnelName is the name at Cloudflare of a FleetGateway's tunnel in a cluster.
func gatewayTunnelName(class, cluster string) string { return class + "-" + cluster }

func (s *spoke) gatewayTunnel(class string) cloudflaresim.Tunnel {
	tunnel, _ := s.gateways.account.TunnelNamed(gatewayTunnelName(class, s.name))
	return tunnel
}

func (fleetIngresses) prepare(ctx context.Context, s *spoke) error {
	if s.name != gatewaySpokeNames[0] {
		return nil
	}
	name, account := metav1.ObjectMeta{Namespace: s.hub.Namespace, Name: gatewayAccountName}, s.gateways.account
	selector := &metav1.LabelSelector{MatchLabels: gatewayLabels}
	err := errors.Join(
		s.hub.Cluster.Create(ctx, &corev1.Secret{ObjectMeta: name, StringData: map[string]string{"CLOUDFLARE_API_TOKEN": account.Token}}),
		s.hub.Cluster.Create(ctx, &warrenv1alpha1.ProviderAccount{ObjectMeta: name, Spec: warrenv1alpha1.ProviderAccountSpec{
			Provider: warrenv1alpha1.ProviderCloudflare, SecretRef: warrenv1alpha1.SecretReference{Name: name.Name},
			AccountID: account.ID, Grants: []warrenv1alpha1.Grant{{ClusterSelector: selector}},
		}}),
	)
	for _, class := range gatewayClasses {
		err = errors.Join(err, s.hub.Cluster.Create(ctx, &warrenv1alpha1.FleetGateway{
			ObjectMeta: metav1.ObjectMeta{Namespace: s.hub.Namespace, Name: class},
			Spec:       warrenv1alpha1.FleetGatewaySpec{ClusterSelector: selector, ProviderAccount: gatewayAccountName},
		}))
	}
	return err
}

// establish makes an Ingress that no user changes, and reports the proxies' pods as ready, since the fleet has no nodes.
func (fleetIngresses) establish(ctx context.Context, s *spoke) error {
	if !s.hasGateways() {
		return nil
	}
	s.gateways.spokes = append(s.gateways.spokes, s)
	err := s.server.Create(ctx, s.newIngress(steadyName, gatewayClasses[0], s.ingressHostname(steadyName), ingressBackends[0]))
	for _, name := range ingressBackends {
		err = errors.Join(err, s.server.Create(ctx, &corev1.Service{ObjectMeta: s.meta(name), Spec: corev1.ServiceSpec{Ports: []corev1.ServicePort{{Port: 80}}}}))
	}
	for _, class := range gatewayClasses {
		err = errors.Join(err, rig.Await(ctx, func(ctx context.Context) error {
			proxy := &appsv1.Deployment{}
			if err := s.server.Get(ctx, client.ObjectKey{Namespace: s.namespace, Name: proxyPrefix + class}, proxy); err != nil {
				return err
			}
			return s.server.ReportReady(ctx, proxy)
		}))
	}
	return err
}

func (s *spoke) ingressHostname(label string) string {
	return label + "-" + s.name + "." + s.gateways.zone.Name
}

func (s *spoke) newIngress(name, class, hostname, service string) *networkingv1.Ingress {
	rule := networkingv1.IngressRule{Host: hostname}
	rule.HTTP = &networkingv1.HTTPIngressRuleValue{Paths: []networkingv1.HTTPIngressPath{{
		Path: "/", PathType: new(networkingv1.PathTypePrefix),
		Backend: networkingv1.IngressBackend{Service: &networkingv1.IngressServiceBackend{Name: service, Port: networkingv1.ServiceBackendPort{Number: 80}}},
	}}}
	return &networkingv1.Ingress{ObjectMeta: s.meta(name), Spec: networkingv1.IngressSpec{IngressClassName: &class, Rules: []networkingv1.IngressRule{rule}}}
}

func classOf(ingress *networkingv1.Ingress) string {
	return ptr.Deref(ingress.Spec.IngressClassName, "")
}

func (fleetIngresses) change(ctx context.Context, s *spoke, turn int, random *rand.Rand) error {
	if turn%turnsPerIngressChange != 0 || !s.hasGateways() {
		return nil
	}
	// The Ingress that left play last is skipped, as a replica that was stopped could still write rules from before it.
	s.keepIngress(ctx, fmt.Sprint("site-", turn/turnsPerIngress-2))
	name := fmt.Sprint("site-", turn/turnsPerIngress+random.IntN(ingressesInPlay))
	ingress := s.newIngress(name, gatewayClasses[random.IntN(len(gatewayClasses))],
		s.ingressHostname(fmt.Sprint(name, "-", random.IntN(2))), ingressBackends[random.IntN(len(ingressBackends))])
	switch random.IntN(6) {
	case 0:
		return s.server.Delete(ctx, ingress)
	case 1:
		ingress.Spec.IngressClassName = new(foreignClass)
	}
	return s.patchOrCreate(ctx, ingress)
}

// keepSteadyIngress puts the FleetGateways' tunnels, and the Ingress that no user changes, under the spoke's servingWatch.
func (s *spoke) keepSteadyIngress() error {
	if !s.hasGateways() {
		return nil
	}
	facts := routeFacts(s.gateways.zone, s.ingressHostname(steadyName), s.gatewayTunnel(gatewayClasses[0]))
	if len(facts) == 0 {
		return errors.New("the steady Ingress of " + s.name + " does not serve")
	}
	for _, class := range gatewayClasses {
		facts = append(facts, tunnelFact(s.gatewayTunnel(class)))
	}
	s.serving.keep(facts...)
	return nil
}

// keepIngress does the same for an Ingress that its user will not change again, if it serves.
func (s *spoke) keepIngress(ctx context.Context, name string) {
	if !s.rewinding.TryRLock() {
		return
	}
	defer s.rewinding.RUnlock()
	ingress, all := &networkingv1.Ingress{}, &cloudflarev1alpha1.TunnelBindingList{}
	if s.server.Get(ctx, client.ObjectKey{Namespace: s.namespace, Name: name}, ingress) != nil || s.server.List(ctx, all, client.InNamespace(s.namespace)) != nil {
		return
	}
	// A restore can bring back the binding of an earlier class, which Warren may serve before it sees the Ingress.
	class, hostname := classOf(ingress), ingress.Spec.Rules[0].Host
	its := slices.DeleteFunc(all.Items, func(b binding) bool { return b.Subjects[0].Spec.FQDN != hostname })
	if len(its) == 1 && gatewayOf(&its[0]) == class && its[0].DeletionTimestamp == nil && meta.IsStatusConditionTrue(its[0].Status.Conditions, warrenv1alpha1.ConditionReady) {
		s.serving.keep(routeFacts(s.gateways.zone, hostname, s.gatewayTunnel(class))...)
	}
}
