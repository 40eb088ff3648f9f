// Package cloudauth signs the hub in to EKS, GKE and AKS clusters with its own workload identity, in place of the clouds' exec plugins.
//
// It is the only package that imports the clouds' libraries, and only `warren hub` calls it. Endpoints, authorities and
// files come from the hub's own environment. The package kubeconfig has decided by then that the cluster may have the token.
package cloudauth

import (
	"context"
	"fmt"
	"net/http"
	"sync"

	"github.com/prometheus/client_golang/prometheus/promhttp"
	"k8s.io/client-go/transport"
	"k8s.io/utils/clock"
	"k8s.io/utils/lru"

	"github.com/warren-operator/warren/pkg/internal/kubeconfig/cloudplugin"
)

// maxShared bounds the tokens that are kept for clusters to share. A cluster keeps its own token when that is pushed out.
const maxShared = 1024

// Tokens gets and caches a replica's tokens.
type Tokens struct {
	clock clock.PassiveClock
	fetch func(context.Context, cloudplugin.Request) (token, error)

	mu sync.Mutex
	// shared has a *cachedToken for each cloudplugin.Request.
	shared *lru.Cache
}

// New calls no cloud and reads no credential. That waits for the first request that needs a token.
func New(clock clock.PassiveClock) *Tokens {
	return &Tokens{clock: clock, fetch: fetch, shared: lru.New(maxShared)}
}

// fetch starts afresh each time, as a plugin does. No library's cache can then hand an old token back, and a projected
// file is read again after the kubelet has replaced it.
func fetch(ctx context.Context, request cloudplugin.Request) (token, error) {
	switch request := request.(type) {
	case cloudplugin.EKS:
		return fetchEKS(ctx, request)
	case cloudplugin.GKE:
		return fetchGKE(ctx, request, iamCredentialsURL)
	case cloudplugin.AKS:
		return fetchAKS(ctx, request)
	}
	return token{}, fmt.Errorf("no cloud answers a %T", request)
}

// SignIn returns what adds the token to each request to a cluster. A request that gets no token, or whose token the
// cluster refuses, fails with a *cloudplugin.SignInError.
func (t *Tokens) SignIn(request cloudplugin.Request) transport.WrapperFunc {
	cached := t.cachedFor(request)
	return func(base http.RoundTripper) http.RoundTripper {
		return promhttp.RoundTripperFunc(func(req *http.Request) (*http.Response, error) {
			value, err := cached.get(req.Context())
			if err != nil {
				if req.Body != nil {
					_ = req.Body.Close()
				}
				return nil, err
			}
			req = req.Clone(req.Context())
			req.Header.Set("Authorization", "Bearer "+value)
			resp, err := base.RoundTrip(req)
			if err != nil || resp.StatusCode != http.StatusUnauthorized {
				return resp, err
			}
			_ = resp.Body.Close()
			cached.onRefused()
			return nil, refused("the cluster does not accept the hub's token from %s; give the hub's identity there access to the cluster", request.Cloud())
		})
	}
}

func (t *Tokens) cachedFor(request cloudplugin.Request) *cachedToken {
	t.mu.Lock()
	defer t.mu.Unlock()
	if cached, ok := t.shared.Get(request); ok {
		return cached.(*cachedToken)
	}
	cached := &cachedToken{clock: t.clock, cloud: request.Cloud(), fetch: func(ctx context.Context) (token, error) { return t.fetch(ctx, request) }}
	t.shared.Add(request, cached)
	return cached
}
