package main

import (
	"context"
	"fmt"

	"k8s.io/apimachinery/pkg/api/meta"

	warrenv1alpha1 "github.com/warren-operator/warren/pkg/apis/warren/v1alpha1"
)

// deadSpokes hang or refuse connections.
type deadSpokes struct {
	neverAlive, aliveAtFirst []*spoke
	// deaths end those that are aliveAtFirst.
	deaths []func()
}

// newDeadSpokes registers none of them.
func (f *fleet) newDeadSpokes(ctx context.Context) (dead deadSpokes, err error) {
	spokes, err := f.newSpokes(ctx, f.bench.sizes.deadClusters, f.bench.spokeServers[1])
	if err != nil {
		return dead, err
	}
	for i, s := range spokes {
		reroute := s.routeToHang
		if i%2 == 1 {
			reroute = s.routeToRefuse
		}
		die, err := reroute()
		if err != nil {
			return dead, err
		}
		if i < f.bench.sizes.deadClusters/2 {
			die()
			dead.neverAlive = append(dead.neverAlive, s)
		} else {
			dead.aliveAtFirst, dead.deaths = append(dead.aliveAtFirst, s), append(dead.deaths, die)
		}
	}
	return dead, nil
}

func (dead deadSpokes) die(ctx context.Context, f *fleet) error {
	for _, die := range dead.deaths {
		die()
	}
	return f.register(ctx, dead.neverAlive...)
}

func (s *spoke) routeToHang() (die func(), err error) {
	proxy, err := s.server.NewProxy("")
	if err != nil {
		return nil, err
	}
	s.account = s.account.At(proxy.URL)
	return proxy.Hang, nil
}

func (s *spoke) routeToRefuse() (die func(), err error) {
	relay, err := s.server.NewRelay()
	if err != nil {
		return nil, err
	}
	s.account = s.account.At(relay.URL)
	return relay.Close, nil
}

// checkUnreachable shows that Warren did try the dead spokes.
func (f *fleet) checkUnreachable(ctx context.Context, want int) error {
	members, err := f.members(ctx)
	unreachable := 0
	for _, member := range members {
		ready := meta.FindStatusCondition(member.Status.Conditions, warrenv1alpha1.ConditionReady)
		if ready != nil && ready.Reason == warrenv1alpha1.ReasonUnreachable {
			unreachable++
		}
	}
	if err == nil && unreachable != want {
		return fmt.Errorf("%d clusters are Unreachable, not %d", unreachable, want)
	}
	return err
}
