package main

import (
	"context"
	"net/http"

	"github.com/warren-operator/warren/e2e/internal/sim"
	"github.com/warren-operator/warren/e2e/internal/sim/cloudflaresim"
)

// spoiledCalls is how many calls one fault spoils.
const spoiledCalls = 3

var cloudflareFaults = []fault{
	{
		name: "Cloudflare answers 429", weight: 3, part: "Cloudflare", targets: []string{http.MethodGet, http.MethodPost, http.MethodPut},
		inject: spoilCloudflare(sim.Fault{Status: http.StatusTooManyRequests}),
	},
	{
		name: "Cloudflare answers 502", weight: 3, part: "Cloudflare", targets: []string{http.MethodGet, http.MethodPost, http.MethodPut},
		inject: spoilCloudflare(sim.Fault{Status: http.StatusBadGateway}),
	},
	{
		name: "Cloudflare's reply to a write is lost", weight: 4, part: "Cloudflare", targets: []string{http.MethodPost, http.MethodPut},
		inject: spoilCloudflare(sim.Fault{DropReply: true}),
	},
	{
		name: "Cloudflare's reply about a tunnel is lost", weight: 2, part: "Cloudflare", targets: []string{http.MethodPost},
		inject: spoilCloudflare(sim.Fault{DropReply: true, Path: cloudflaresim.BasePath + "/accounts/*/cfd_tunnel"}),
	},
}

func spoilCloudflare(how sim.Fault) injector {
	return func(_ context.Context, w *world, method string) (mend, error) {
		spoiled := how
		spoiled.Method, spoiled.Times = method, spoiledCalls
		w.hub.Cloudflare.Inject(spoiled)
		return nil, nil
	}
}
