package main

import (
	"context"
	"net/http"

	"github.com/warren-operator/warren/e2e/internal/rig"
)

var theHub = []string{hubServerName}

var cutOffFromHub = fault{
	name: "hub silent to one replica", weight: 4, part: "way to the hub", targets: steadyReplicas, outlastsLease: true,
	inject: impairHubFor(rig.Impairment{Hang: true}),
}

var hubFaults = []fault{
	{name: "hub's API server killed", weight: 1, part: "server", targets: theHub, inject: killServer},
	{name: "hub down", weight: 1, part: "server", targets: theHub, inject: impairHub(rig.Impairment{Drop: true})},
	{name: "hub slow", weight: 2, part: "server", targets: theHub, inject: impairHub(rig.Impairment{Delay: leaseDuration / 8})},
	cutOffFromHub,
	{
		name: "hub down for one replica", weight: 3, part: "way to the hub", targets: steadyReplicas,
		inject: impairHubFor(rig.Impairment{Drop: true}),
	},
	{
		name: "hub watches stall, writes pass", weight: 3, part: "way to the hub", targets: steadyReplicas,
		inject: impairHubFor(rig.Impairment{Only: rig.IsWatch, Hang: true}),
	},
	{
		name: "hub reads stall, writes pass", weight: 3, part: "way to the hub", targets: steadyReplicas,
		inject: impairHubFor(rig.Impairment{Only: func(r *http.Request) bool { return !rig.IsWrite(r) }, Hang: true}),
	},
	{
		name: "hub writes land late", weight: 2, part: "way to the hub", targets: steadyReplicas,
		inject: impairHubFor(lateWrites),
	},
}

func impairHub(impairment rig.Impairment) injector {
	return func(_ context.Context, w *world, _ string) (mend, error) {
		return impair(impairment, w.hubProxies()...), nil
	}
}

func impairHubFor(impairment rig.Impairment) injector {
	return func(_ context.Context, w *world, replica string) (mend, error) {
		return impair(impairment, w.slots[replica].options.HubProxy), nil
	}
}
