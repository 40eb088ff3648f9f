package main

import (
	"context"
	"errors"
	"net/http"

	"github.com/warren-operator/warren/e2e/internal/rig"
)

// lateWrites land when the fault ends, whatever has become of their senders.
var lateWrites = rig.Impairment{Only: rig.IsWrite, Hang: true, OutliveClient: true}

var spokeFaults = []fault{
	{name: "spokes' API server killed", weight: 1, part: "server", targets: spokeServerNames, inject: killServer},
	{name: "spoke down", weight: 3, part: "way in", targets: spokeNames, inject: impairSpoke(rig.Impairment{Drop: true})},
	{name: "spoke silent", weight: 3, part: "way in", targets: spokeNames, inject: impairSpoke(rig.Impairment{Hang: true})},
	{name: "spoke slow", weight: 4, part: "way in", targets: spokeNames, inject: impairSpoke(rig.Impairment{Delay: leaseDuration / 5})},
	{name: "spoke answers 401", weight: 3, part: "way in", targets: spokeNames, inject: impairSpoke(rig.Impairment{Refuse: http.StatusUnauthorized})},
	{name: "spoke answers 403", weight: 3, part: "way in", targets: spokeNames, inject: impairSpoke(rig.Impairment{Refuse: http.StatusForbidden})},
	{name: "spoke unreachable from its owner", weight: 5, part: "way in", targets: dialledNames, outlastsLease: true, inject: blockOwner},
	{name: "spoke writes land after a takeover", weight: 5, part: "way in", targets: spokeNames, outlastsLease: true, inject: delayPastTakeover},
}

func impairSpoke(impairment rig.Impairment) injector {
	return func(_ context.Context, w *world, name string) (mend, error) {
		return impair(impairment, w.spokes[name].proxy), nil
	}
}

// blockOwner leaves the spoke reachable from the other replicas.
func blockOwner(ctx context.Context, w *world, name string) (mend, error) {
	var owner string
	err := rig.Await(ctx, func(ctx context.Context) (err error) {
		owner, err = w.ownerOf(ctx, name)
		return err
	})
	if err != nil {
		return nil, err
	}
	return undo(w.slots[owner].options.Egress.Block(w.spokes[name].proxy.URL)), nil
}

// delayPastTakeover holds an owner's writes, and ends its lease term by deleting the Lease.
func delayPastTakeover(ctx context.Context, w *world, name string) (mend, error) {
	proxy := w.spokes[name].proxy
	release := impair(lateWrites, proxy)
	err := rig.Await(ctx, func(context.Context) error {
		if proxy.Held() == 0 {
			return errors.New("nobody writes to the spoke")
		}
		return nil
	})
	if err == nil {
		_, err = deleteOwnership(ctx, w, name)
	}
	return release, err
}
