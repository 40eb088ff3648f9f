package rig

import (
	"context"
	"net/url"

	"k8s.io/client-go/rest"
)

// SecureMetricsFlag among a Hub's Flags has its replicas serve metrics as they
// do by default: over TLS, to those whom the hub's RBAC allows.
const SecureMetricsFlag = "--metrics-secure=true"

// SecureMetrics scrapes a replica that has the SecureMetricsFlag.
func (h *Hub) SecureMetrics(ctx context.Context, replica *Replica) (Metrics, error) {
	text, err := h.FetchSecurely(ctx, replica, "/metrics")
	if err != nil {
		return nil, err
	}
	return parseMetrics(replica.Name, text)
}

// FetchSecurely reads a path from the metrics port of a replica that has the SecureMetricsFlag.
func (h *Hub) FetchSecurely(ctx context.Context, replica *Replica, path string) ([]byte, error) {
	address, err := url.Parse(replica.MetricsURL)
	if err != nil {
		return nil, err
	}
	// A replica makes its certificate in memory, so there is no CA to check it against.
	client, err := rest.HTTPClientFor(&rest.Config{BearerToken: h.Account.Token, TLSClientConfig: rest.TLSClientConfig{Insecure: true}})
	if err != nil {
		return nil, err
	}
	return fetch(ctx, client, "https://"+address.Host+path)
}
