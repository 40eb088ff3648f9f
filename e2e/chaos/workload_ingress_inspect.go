package main

import (
	"bytes"
	"compress/gzip"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	cloudflarev1alpha1 "github.com/warren-operator/warren/pkg/apis/cloudflare/v1alpha1"
	cloudflarev1alpha2 "github.com/warren-operator/warren/pkg/apis/cloudflare/v1alpha2"
	warrenv1alpha1 "github.com/warren-operator/warren/pkg/apis/warren/v1alpha1"
)

// snapshotKey is where a proxy's Secret has its configuration, as compressed JSON.
const snapshotKey = "snapshot.json.gz"

// gatewayOf returns the FleetGateway that Warren made an object for, or "".
func gatewayOf(o metav1.Object) string {
	return o.GetAnnotations()[warrenv1alpha1.FleetGatewayAnnotation]
}

func isProxy(d *appsv1.Deployment) bool {
	return gatewayOf(d) != "" && metav1.GetControllerOf(d) == nil
}

// gatewayState is one spoke's Ingresses, and what Warren has made there for FleetGateways.
type gatewayState struct {
	cluster, namespace string
	// classes are the FleetGateways that select the spoke.
	classes     []string
	ingresses   []networkingv1.Ingress
	tunnels     []tunnelObject
	bindings    []binding
	deployments []appsv1.Deployment
	// routes has a proxyFact for each hostname in the proxies' snapshots.
	routes []string
}

// inspect also looks at the hub and at Cloudflare, for all spokes together, when it is asked about the first that has gateways.
func (fleetIngresses) inspect(ctx context.Context, s *spoke) (defects, error) {
	state, err := s.readGateways(ctx)
	if err != nil || s.name != gatewaySpokeNames[0] {
		return state.compare(), err
	}
	published, err := s.gateways.inspect(ctx, client.NewNamespacedClient(s.hub.Cluster, s.hub.Namespace))
	return append(state.compare(), published...), err
}

func (z *gatewayZone) inspect(ctx context.Context, hub client.Reader) (found defects, err error) {
	var (
		gateways warrenv1alpha1.FleetGatewayList
		claims   warrenv1alpha1.FleetClaimList
		wanted   []string
	)
	if err := errors.Join(hub.List(ctx, &gateways), hub.List(ctx, &claims)); err != nil {
		return nil, err
	}
	for _, gateway := range gateways.Items {
		if int(gateway.Status.ReadyClusters) != len(z.spokes) {
			found = append(found, defect{object{resource: "fleetgateways", name: fmt.Sprint(gateway.Name, gateway.Status.Problems)}, unready})
		}
	}
	for _, s := range z.spokes {
		state, err := s.readGateways(ctx)
		if err != nil {
			return nil, err
		}
		wanted = append(wanted, state.wantedAtCloudflare()...)
	}
	at := cloudflareState{tunnels: z.account.Tunnels(), records: z.zone.Records()}
	for _, held := range claims.Items {
		if held.Spec.Scope == z.zone.ID || held.Spec.Scope == z.account.ID {
			at.claims = append(at.claims, held.Spec)
		}
	}
	compareSets(wanted, at.facts(), func(fact string, p problem) {
		found = append(found, defect{object{resource: "cloudflare", name: fact}, p})
	})
	return found, nil
}

func (s *spoke) readGateways(ctx context.Context) (gatewayState, error) {
	var (
		ingresses   networkingv1.IngressList
		tunnels     cloudflarev1alpha2.TunnelList
		bindings    cloudflarev1alpha1.TunnelBindingList
		deployments appsv1.DeploymentList
	)
	state, server := gatewayState{cluster: s.name, namespace: s.namespace}, client.NewNamespacedClient(s.server, s.namespace)
	if s.hasGateways() {
		state.classes = gatewayClasses
	}
	err := errors.Join(server.List(ctx, &ingresses), server.List(ctx, &tunnels), server.List(ctx, &bindings), server.List(ctx, &deployments))
	state.ingresses, state.tunnels, state.bindings, state.deployments = ingresses.Items, tunnels.Items, bindings.Items, deployments.Items
	for _, class := range state.classes {
		secret := &corev1.Secret{}
		if err := server.Get(ctx, client.ObjectKey{Name: proxyPrefix + class}, secret); err != nil {
			return state, err
		}
		routes, unreadable := routesIn(class, secret.Data[snapshotKey])
		state.routes, err = append(state.routes, routes...), errors.Join(err, unreadable)
	}
	return state, err
}

func proxyFact(class, hostname, service string) string {
	return "route from " + hostname + " to " + service + " in the proxy of " + class
}

// routesIn reads as little of a snapshot's format as it can: which hostnames lead to a route that names which Service.
func routesIn(class string, stored []byte) ([]string, error) {
	var snapshot struct {
		Listeners []struct {
			Attachments []struct {
				Route     int
				Hostnames []string
			}
		}
		Routes []json.RawMessage
	}
	plain, err := gzip.NewReader(bytes.NewReader(stored))
	if err != nil {
		return nil, err
	}
	if err := json.NewDecoder(plain).Decode(&snapshot); err != nil {
		return nil, err
	}
	facts := sets.New[string]()
	for _, listener := range snapshot.Listeners {
		for _, attached := range listener.Attachments {
			for _, service := range ingressBackends {
				if bytes.Contains(snapshot.Routes[attached.Route], []byte(service)) {
					facts.Insert(proxyFact(class, strings.Join(attached.Hostnames, ","), service))
				}
			}
		}
	}
	return sets.List(facts), nil
}

// tunnelOf returns an empty Tunnel if the class has none.
func (g gatewayState) tunnelOf(class string) tunnelObject {
	if i := slices.IndexFunc(g.tunnels, func(t tunnelObject) bool { return gatewayOf(&t) == class }); i >= 0 {
		return g.tunnels[i]
	}
	return tunnelObject{}
}

func (g gatewayState) ingressesOf(class string) []networkingv1.Ingress {
	return slices.DeleteFunc(slices.Clone(g.ingresses), func(ingress networkingv1.Ingress) bool { return classOf(&ingress) != class })
}

// compare wants a proxy and a Tunnel for each class, and a route, a binding and an address for each of its Ingresses and no other.
func (g gatewayState) compare() (found defects) {
	var wanted []string
	for _, class := range g.classes {
		wanted = append(wanted, "proxy of "+class, "Tunnel of "+class)
		for _, ingress := range g.ingressesOf(class) {
			rule := ingress.Spec.Rules[0]
			wanted = append(wanted, proxyFact(class, rule.Host, rule.HTTP.Paths[0].Backend.Service.Name), "binding for "+rule.Host+" of "+class,
				"address "+g.tunnelOf(class).Status.TunnelID+".cfargotunnel.com on "+ingress.Name)
		}
	}
	compareSets(wanted, g.facts(), func(fact string, p problem) { found = append(found, defect{object{g.cluster, "ingresses", fact}, p}) })
	return found
}

// facts words each thing in the way that compare words what is wanted.
func (g gatewayState) facts() []string {
	facts := slices.Clone(g.routes)
	for _, deployment := range g.deployments {
		if isProxy(&deployment) {
			facts = append(facts, "proxy of "+gatewayOf(&deployment))
		}
	}
	for _, tunnel := range g.tunnels {
		if class := gatewayOf(&tunnel); class != "" {
			facts = append(facts, "Tunnel of "+class)
		}
	}
	for _, b := range g.bindings {
		if class := gatewayOf(&b); class != "" {
			facts = append(facts, "binding for "+b.Subjects[0].Spec.FQDN+" of "+class)
		}
	}
	for _, ingress := range g.ingresses {
		for _, address := range ingress.Status.LoadBalancer.Ingress {
			facts = append(facts, "address "+address.Hostname+" on "+ingress.Name)
		}
	}
	return facts
}

// wantedAtCloudflare is a tunnel and a claim for each class, and a rule, a record and a claim for each of its Ingresses.
func (g gatewayState) wantedAtCloudflare() (wanted []string) {
	for _, class := range g.classes {
		tunnel, name := g.tunnelOf(class), gatewayTunnelName(class, g.cluster)
		origin := "http://" + proxyPrefix + class + "." + g.namespace + ".svc.cluster.local:80"
		wanted = append(wanted, "tunnel "+name+" "+tunnel.Status.TunnelID, "claim "+tunnel.Status.TunnelID+" by "+tunnel.Name)
		for _, ingress := range g.ingressesOf(class) {
			host := ingress.Spec.Rules[0].Host
			wanted = append(wanted, "rule "+host+" in "+name+" to "+origin, "record "+host+" to "+name, "claim "+host+" by "+tunnel.Name)
		}
	}
	return wanted
}
