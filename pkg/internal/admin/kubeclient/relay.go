package kubeclient

import (
	"context"
	"fmt"
	"net/http"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/utils/clock"

	"github.com/warren-operator/warren/pkg/internal/relay"
)

// RelayAuthority returns the key by which relays know the hub.
func (h Hub) RelayAuthority(ctx context.Context) (key relay.Key, err error) {
	secret := &corev1.Secret{}
	if err = h.Get(ctx, h.Key(relay.AuthoritySecret), secret); err == nil {
		key, err = relay.ParseKey(secret.Data[relay.AuthorityKey])
	}
	if err != nil {
		return key, fmt.Errorf("reading the hub's Secret %s: %w", h.Key(relay.AuthoritySecret), err)
	}
	return key, nil
}

// throughRelay has a client reach a cluster that dials out, the way that one replica does through another. The session lasts as long as the command.
func (h Hub) throughRelay(ctx context.Context, cluster string, record relay.Record, config *rest.Config) error {
	authority, err := h.RelayAuthority(ctx)
	if err != nil {
		return err
	}
	dialer := relay.HubDialer(record.HubAddress, authority)
	dialer.Proxy = http.ProxyFromEnvironment
	session, err := dialer.Connect(ctx, relay.Hello{})
	if err != nil {
		return fmt.Errorf("%w, as it dials out, and this machine cannot reach the hub at %s: %w", ErrHubOnly, record.HubAddress, err)
	}
	relay.Route(func(ctx context.Context, request relay.Request) (relay.Answer, error) {
		request.Cluster, request.AskPeers = cluster, true
		return relay.Ask(ctx, session, request)
	}).Configure(config, clock.RealClock{})
	return nil
}
