package main

import (
	"context"
	"errors"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/warren-operator/warren/e2e/internal/rig"
)

const (
	relayAuthority = "warren-relay-ca"
	relayedAccount = "hub"
)

var (
	// dialOutNames are the spokes that the hub reaches only through their relays, one on each server.
	dialOutNames = []string{"spoke-2", "spoke-5"}
	dialledNames = slices.DeleteFunc(slices.Clone(spokeNames), func(name string) bool { return slices.Contains(dialOutNames, name) })
)

var relayFaults = []fault{
	{name: "relay's link cut", weight: 4, part: "way in", targets: dialOutNames, inject: cutLink},
	{name: "relay's pod killed", weight: 4, part: "way in", targets: dialOutNames, inject: killRelayPod},
}

// relay is a spoke's two relay pods. They reach the API server through the spoke's proxy, so its faults hit them too.
type relay struct {
	namespace string
	account   rig.Account
	balancer  *rig.Balancer
	// pods are oldest first.
	pods []*rig.SpokeRelay
	// backup is what the hub's Secret held once the relay had joined.
	backup map[string][]byte
}

func (s *spoke) prepareRelay(ctx context.Context) (err error) {
	s.relay = &relay{namespace: s.namespace + "-relay"}
	if err := s.server.CreateNamespace(ctx, s.relay.namespace); err != nil {
		return err
	}
	if s.accounts[0], err = s.server.NewRelayedAdmin(ctx, s.relay.namespace, relayedAccount); err != nil {
		return err
	}
	if s.relay.account, err = s.server.NewAdmin(ctx, "relay"); err != nil {
		return err
	}
	s.relay.balancer, err = s.hub.NewBalancer()
	return err
}

func (s *spoke) join(ctx context.Context) error {
	token, err := s.hub.Invite(ctx, s.name, s.relay.balancer.Address)
	if err != nil {
		return err
	}
	if err := errors.Join(s.server.StoreRelaySettings(ctx, s.relay.namespace, token, relayedAccount), s.startRelayPod(ctx), s.startRelayPod(ctx)); err != nil {
		return err
	}
	if err := s.relay.eachPod(func(pod *rig.SpokeRelay) error { return pod.AwaitReady(ctx) }); err != nil {
		return err
	}
	joined := &corev1.Secret{}
	err = s.hub.Cluster.Get(ctx, client.ObjectKey{Namespace: s.hub.Namespace, Name: s.name}, joined)
	s.relay.backup = joined.Data
	return err
}

func (s *spoke) startRelayPod(context.Context) error {
	pod, err := s.server.StartSpokeRelay(s.relay.account.At(s.proxy.URL), s.relay.namespace)
	if err == nil {
		s.relay.pods = append(s.relay.pods, pod)
	}
	return err
}

func (r *relay) eachPod(do func(*rig.SpokeRelay) error) (err error) {
	for _, pod := range r.pods {
		err = errors.Join(err, do(pod))
	}
	return err
}

func cutLink(_ context.Context, w *world, name string) (mend, error) {
	return undo(w.spokes[name].relay.balancer.Cut()), nil
}

func killRelayPod(_ context.Context, w *world, name string) (mend, error) {
	s := w.spokes[name]
	oldest := s.relay.pods[0]
	s.relay.pods = s.relay.pods[1:]
	return s.startRelayPod, errors.Join(oldest.CheckRunning(), oldest.Kill())
}
