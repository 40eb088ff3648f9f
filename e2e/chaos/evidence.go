package main

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	auditv1 "k8s.io/apiserver/pkg/apis/audit/v1"

	"github.com/warren-operator/warren/e2e/internal/rig"
	"github.com/warren-operator/warren/e2e/internal/sim"
)

// write is an attempt by Warren to change something for a cluster, as its receiver logged it.
type write struct {
	// object has no cluster if the receiver cannot tell which one it was for.
	object    object
	userAgent string
	// landed is when the receiver had dealt with it.
	landed  time.Time
	applied bool
}

// judge lets the fleet settle, and weighs what then remains together with the logs.
func (w *world) judge(ctx context.Context) (verdict, error) {
	remaining, err := w.settle(ctx)
	if err != nil {
		return verdict{}, err
	}
	writes, err := w.writes()
	if err != nil {
		return verdict{}, err
	}
	result := weigh(writes, remaining, w.restores)
	result.failure = errors.Join(result.failure, w.losses())
	if len(remaining) == 0 {
		_, uneven := w.hub.AwaitPlacement(ctx, len(spokeNames))
		result.failure = errors.Join(result.failure, uneven)
	}
	for _, s := range w.slots {
		result.failure = errors.Join(result.failure, s.checkAlive(), s.checkNoPanic())
	}
	for _, name := range dialOutNames {
		result.failure = errors.Join(result.failure, w.spokes[name].relay.eachPod((*rig.SpokeRelay).CheckRunning))
	}
	return result, nil
}

// settle returns the defects that remain when patience runs out.
func (w *world) settle(ctx context.Context) (remaining defects, err error) {
	err = rig.Await(ctx, func(ctx context.Context) error {
		if slices.ContainsFunc(w.proxies(), func(proxy *rig.Proxy) bool { return proxy.Held() > 0 }) {
			return errors.New("requests are still on their way")
		}
		found, err := w.inspect(ctx)
		if err != nil {
			return err
		}
		remaining = found
		return found.err()
	})
	if len(remaining) > 0 {
		return remaining, ctx.Err()
	}
	return nil, err
}

func (w *world) inspect(ctx context.Context) (defects, error) {
	all, err := w.inspectOwnership(ctx)
	if err != nil {
		return nil, err
	}
	for _, name := range spokeNames {
		for _, load := range workloads {
			found, err := load.inspect(ctx, w.spokes[name])
			if err != nil {
				return nil, fmt.Errorf("inspecting %s: %w", name, err)
			}
			all = append(all, found...)
		}
	}
	return all, nil
}

func (w *world) writes() ([]write, error) {
	clusterOf := map[string]string{}
	for _, s := range w.spokes {
		for _, account := range s.accounts {
			clusterOf[account.User] = s.name
		}
	}
	writes := providerWrites(slices.Concat(w.hub.Cloudflare.Calls(), w.hub.Ngrok.Calls()))
	for _, server := range w.servers.byName {
		events, err := server.Writes()
		if err != nil {
			return nil, err
		}
		writes = append(writes, auditedWrites(events, w.hub.Account.User, clusterOf)...)
	}
	return writes, nil
}

// auditedWrites picks out what had to pass the gate: all that the spokes' users
// wrote, and what the hub's user wrote for a cluster.
func auditedWrites(events []auditv1.Event, hubUser string, clusterOf map[string]string) []write {
	var writes []write
	for _, event := range events {
		target := event.ObjectRef
		if target == nil {
			continue
		}
		cluster, onSpoke := clusterOf[event.User.Username]
		if !onSpoke && (event.User.Username != hubUser || isUngatedOnHub(target)) {
			continue
		}
		writes = append(writes, write{
			object: object{cluster, target.Resource, target.Name}, userAgent: event.UserAgent, landed: event.StageTimestamp.Time,
			applied: event.ResponseStatus != nil && event.ResponseStatus.Code < http.StatusMultipleChoices,
		})
	}
	return writes
}

// isUngatedOnHub reports whether any replica may write the object, on no cluster's behalf.
func isUngatedOnHub(target *auditv1.ObjectReference) bool {
	if target.Resource == "events" {
		// An event's name starts with that of the object that it is about.
		about, _, _ := strings.Cut(target.Name, ".")
		return slices.Contains([]string{cloudflareAccountName, gatewayAccountName, protectedName}, about) || slices.Contains(gatewayClasses, about) ||
			strings.HasPrefix(about, ngrokAccountPrefix)
	}
	if target.Resource == "secrets" && (target.Name == relayAuthority || slices.Contains(dialOutNames, target.Name)) {
		return true // A relay joins at whichever replica it lands on.
	}
	return slices.Contains([]string{"leases", "customresourcedefinitions", "provideraccounts", "fleetgateways", "accesspolicies"}, target.Resource)
}

func providerWrites(calls []sim.Call) []write {
	var writes []write
	for _, call := range calls {
		if call.IsWrite() {
			writes = append(writes, write{
				object: object{resource: "provider", name: call.Path}, userAgent: call.UserAgent, landed: call.Time,
				applied: call.Status < http.StatusMultipleChoices,
			})
		}
	}
	return writes
}
