package dataplane

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	cloudflarev1alpha1 "github.com/warren-operator/warren/pkg/apis/cloudflare/v1alpha1"
	ngrokv1alpha1 "github.com/warren-operator/warren/pkg/apis/ngrok/v1alpha1"
	"github.com/warren-operator/warren/pkg/internal/gateway/proxy/snapshot"
	"github.com/warren-operator/warren/pkg/internal/names"
)

// discardPort is the port of a peers Service, which needs one for its EndpointSlices to be usable. Nothing dials it.
const discardPort = 9

// FindPeers finds the connectors and agents that serve the proxy's publications, and the connectors of the owner's own tunnels.
func (p *Proxy) FindPeers(ctx context.Context, ownTunnels ...cloudflarev1alpha1.TunnelRef) (snapshot.Tunnel, error) {
	found := snapshot.Tunnel{ServerName: p.ServerName()}
	// An agent's Deployment is known by its name, and that of connectors by the tunnel that controls it.
	agents, tunnels := p.serving()
	if tunnels.Insert(ownTunnels...); len(agents)+len(tunnels) == 0 {
		return found, nil
	}
	var deployments appsv1.DeploymentList
	if err := p.scope.Client.List(ctx, &deployments, client.UnsafeDisableDeepCopy); err != nil {
		return found, err
	}
	slices.SortFunc(deployments.Items, func(a, b appsv1.Deployment) int {
		return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name))
	})
	connectors := 0
	for i := range deployments.Items {
		d := &deployments.Items[i]
		if p.runsConnectors(d, tunnels) {
			connectors++
		} else if d.Namespace != p.Key.Namespace || !agents.Has(d.Name) {
			continue
		}
		peers := p.peersService(d)
		p.peers, found.Peers = append(p.peers, peers), append(found.Peers, snapshot.Source{Namespace: peers.Namespace, Service: peers.Name})
	}
	// Only Cloudflare sets its own headers. Through any other peer a visitor could forge them.
	found.Cloudflare = connectors > 0 && connectors == len(p.peers)
	return found, nil
}

func (p *Proxy) serving() (agents sets.Set[string], tunnels sets.Set[cloudflarev1alpha1.TunnelRef]) {
	agents, tunnels = sets.New[string](), sets.New[cloudflarev1alpha1.TunnelRef]()
	for _, child := range p.existing {
		switch typed := child.(type) {
		case *cloudflarev1alpha1.TunnelBinding:
			if ref, served := ServingTunnel(typed); served {
				tunnels.Insert(ref)
			}
		case *ngrokv1alpha1.AgentEndpoint:
			if typed.Status.Admitted != nil {
				agents.Insert(typed.Status.Admitted.Agent)
			}
		}
	}
	return agents, tunnels
}

// ServingTunnel returns the tunnel that serves a binding. It comes from the status, because
// naming a tunnel in the spec must not give a Gateway access to that tunnel's namespace.
func ServingTunnel(binding *cloudflarev1alpha1.TunnelBinding) (ref cloudflarev1alpha1.TunnelRef, served bool) {
	status := &binding.Status
	return cloudflarev1alpha1.TunnelRef{Kind: status.TunnelKind, Name: status.Tunnel}, len(status.Services) > 0
}

func (p *Proxy) runsConnectors(d *appsv1.Deployment, tunnels sets.Set[cloudflarev1alpha1.TunnelRef]) bool {
	owner := metav1.GetControllerOfNoCopy(d)
	if owner == nil || !tunnels.Has(cloudflarev1alpha1.TunnelRef{Kind: owner.Kind, Name: owner.Name}) {
		return false
	}
	if owner.Kind == "ClusterTunnel" {
		return d.Namespace == p.settings.ClusterResourceNamespace
	}
	return d.Namespace == p.Key.Namespace
}

// peersService returns a headless Service that selects the pods of connectors or agents.
func (o Owner) peersService(pods *appsv1.Deployment) *corev1.Service {
	return &corev1.Service{
		ObjectMeta: metav1.ObjectMeta{Namespace: pods.Namespace, Name: o.CrossNamespacePrefix() + "-" + names.Digest(pods.Name)},
		Spec: corev1.ServiceSpec{
			ClusterIP: corev1.ClusterIPNone, PublishNotReadyAddresses: true, Selector: maps.Clone(pods.Spec.Selector.MatchLabels),
			IPFamilyPolicy: new(corev1.IPFamilyPolicyPreferDualStack),
			Ports:          []corev1.ServicePort{{Protocol: corev1.ProtocolTCP, Port: discardPort, TargetPort: intstr.FromInt32(discardPort)}},
		},
	}
}

// ApplyPeers applies the Services of the peers that FindPeers found.
func (p *Proxy) ApplyPeers(ctx context.Context) (err error) {
	for _, peers := range p.peers {
		err = errors.Join(err, p.Apply(ctx, peers))
	}
	return err
}
