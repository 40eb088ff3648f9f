package main

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/warren-operator/warren/e2e/internal/rig"
	"github.com/warren-operator/warren/e2e/internal/sim/cloudflaresim"
	"github.com/warren-operator/warren/e2e/internal/sim/ngroksim"
	warrenv1alpha1 "github.com/warren-operator/warren/pkg/apis/warren/v1alpha1"
)

// spoke is one namespace of an API server, which the hub knows as a cluster and
// reaches through a proxy. Its users reach the server directly.
type spoke struct {
	hub       *rig.Hub
	server    *rig.Cluster
	proxy     *rig.Proxy
	name      string
	namespace string
	// copyNamespace, if set, is served too, and is empty unless a fault has put a copy in it.
	copyNamespace string
	// accounts take turns in the Secret.
	accounts  [2]rig.Account
	rotations atomic.Int32
	// relay is nil unless the spoke dials out. The hub then has only the first account.
	relay *relay
	// ngrok is the account that the hub grants to this spoke alone.
	ngrok *ngroksim.Account
	// cloudflare, with its zone, is the account of the spoke's own token.
	cloudflare *cloudflaresim.Account
	zone       *cloudflaresim.Zone
	// shared, gateways, protected and claimLosses are the same for all spokes.
	shared      *sharedZone
	gateways    *gatewayZone
	protected   *protectedAccount
	claimLosses *claimLosses

	// serving and steadyDeployments have what no fault may take away.
	serving           *servingWatch
	steadyDeployments map[string]types.UID
	// rewinding is locked from a snapshot of the server until its restore, which undoes all that happens meanwhile.
	rewinding sync.RWMutex
	restores  int32
}

func newSpoke(ctx context.Context, hub *rig.Hub, server *rig.Cluster, name string) (s *spoke, err error) {
	s = &spoke{hub: hub, server: server, name: name, namespace: hub.Namespace + "-" + name}
	s.serving = newServingWatch(s.providerFacts)
	if s.proxy, err = server.NewProxy(""); err != nil {
		return nil, err
	}
	for i := range s.accounts {
		if s.accounts[i], err = server.NewAdmin(ctx, name); err != nil {
			return nil, err
		}
	}
	if slices.Contains(dialOutNames, name) {
		if err := s.prepareRelay(ctx); err != nil {
			return nil, err
		}
	}
	return s, errors.Join(server.CreateNamespace(ctx, s.namespace), hub.Connectors.RunIn(ctx, server))
}

func (s *spoke) addCopyNamespace(ctx context.Context) error {
	s.copyNamespace = s.namespace + "-copy"
	return s.server.CreateNamespace(ctx, s.copyNamespace)
}

func (s *spoke) servedNamespaces() []string {
	if s.copyNamespace == "" {
		return []string{s.namespace}
	}
	return []string{s.namespace, s.copyNamespace}
}

func (s *spoke) register(ctx context.Context) error {
	member := &warrenv1alpha1.MemberCluster{ObjectMeta: metav1.ObjectMeta{Namespace: s.hub.Namespace, Name: s.name}}
	member.Spec.Namespaces = s.servedNamespaces()
	if s.hasGateways() {
		member.Labels = gatewayLabels
	} else if s.isProtected() {
		member.Labels = s.protectedLabels()
	}
	if err := s.hub.Cluster.Create(ctx, member); err != nil {
		return err
	}
	if s.relay != nil {
		return s.join(ctx)
	}
	return s.storeSecret(ctx)
}

// storeSecret, like deleteSecret, waits out a fault of the hub.
func (s *spoke) storeSecret(ctx context.Context) error {
	kubeconfig, err := s.accounts[int(s.rotations.Load())%len(s.accounts)].At(s.proxy.URL).EgressKubeconfig()
	if err != nil {
		return err
	}
	return rig.Await(ctx, func(ctx context.Context) error {
		secret := rig.KubeconfigSecret(s.name, kubeconfig)
		secret.Namespace = s.hub.Namespace
		if s.relay != nil {
			secret.Data = s.relay.backup
		}
		if err := s.hub.Cluster.Update(ctx, secret); err == nil || client.IgnoreNotFound(err) != nil {
			return err
		}
		return s.hub.Cluster.Create(ctx, secret)
	})
}

func (s *spoke) deleteSecret(ctx context.Context) error {
	secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: s.hub.Namespace, Name: s.name}}
	return rig.Await(ctx, func(ctx context.Context) error { return client.IgnoreNotFound(s.hub.Cluster.Delete(ctx, secret)) })
}
