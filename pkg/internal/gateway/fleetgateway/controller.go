// Package fleetgateway has the two controllers of FleetGateways, which package gateway starts.
//
// One runs for each selected cluster, in the replica that owns it. A reconcile covers the FleetGateway and all of its Ingresses there:
//
//	placement.go  decides whether the cluster is served, in its grace period, or to be cleaned up (pure)
//	record.go     keeps that decision in the MemberCluster's status, which no spoke can write; rediscover.go makes up for its loss
//	gather.go     reads the Ingresses, the routes and what they refer to
//	adopt.go      adds the classes that are taken over from another controller; handover.go moves their hostnames
//	plan.go       decides who has each hostname, and translates Ingresses and routes to one snapshot (pure)
//	serve.go      applies the plan through package dataplane; class.go, routes.go and publish.go have the children
//	outcome.go    decides each Ingress's address and failure (pure); report.go and failures.go write them
//	remove.go     cleans up after the grace period
//
// The other, in status.go, runs on the hub and sums up the MemberClusters' records in the FleetGateway's status.
package fleetgateway

import (
	"cmp"
	"context"
	"errors"
	"strings"
	"time"

	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	cloudflarev1alpha2 "github.com/warren-operator/warren/pkg/apis/cloudflare/v1alpha2"
	"github.com/warren-operator/warren/pkg/apis/warren/v1alpha1"
	"github.com/warren-operator/warren/pkg/fleet"
	"github.com/warren-operator/warren/pkg/internal/failure"
	"github.com/warren-operator/warren/pkg/internal/gateway/dataplane"
	"github.com/warren-operator/warren/pkg/internal/hub/account"
	"github.com/warren-operator/warren/pkg/internal/hub/claim"
	"github.com/warren-operator/warren/pkg/internal/reconcile"
	"github.com/warren-operator/warren/pkg/internal/sharding/fairqueue"
)

const (
	namePrefix = "warren-ingress-"
	// startPoll is how often an installation looks whether its provider's feature has started, since MemberClusters are not watched.
	startPoll = 250 * time.Millisecond
)

// Config is what the controllers work with.
type Config struct {
	Env      reconcile.Env
	Accounts account.Accounts
	Claims   *claim.Claims
	// Hub reads from the hub's API server, and its writes pass the write gate.
	Hub     client.Client
	Proxies dataplane.Settings
}

type controller struct {
	Config

	memories memories
}

// Controller returns the controller that serves FleetGateways in the clusters that they select.
func (c Config) Controller() fleet.Controller {
	running := &controller{Config: c}
	return reconcile.HubObjectController(c.Env, reconcile.HubObjectDefinition[*v1alpha1.FleetGateway]{
		Name: "ingress", Kind: &v1alpha1.FleetGateway{},
		Sync: running.sync, Watches: running.watches(), Initial: running.recorded, Stopped: running.memories.forgetCluster,
	})
}

// reconciliation is the state of one reconcile of one FleetGateway in one cluster.
type reconciliation struct {
	*controller

	scope  *reconcile.Scope
	name   string
	memory *memory
	// gateway and account are nil if the hub has none.
	gateway *v1alpha1.FleetGateway
	account *v1alpha1.ProviderAccount
	// unknown, if set, is why the hub cannot tell what the FleetGateway asks for. Its record then stands in for it.
	unknown error
	// installed is the record that this reconcile works from, and proxy has the children in its namespace.
	installed v1alpha1.InstalledGateway
	proxy     *dataplane.Proxy
}

func (c *controller) sync(ctx context.Context, scope *reconcile.Scope) (finished bool, err error) {
	r := &reconciliation{controller: c, scope: scope, name: scope.Object().GetName()}
	if r.memory, err = r.recall(ctx); err != nil {
		return false, err
	}
	facts, children, err := r.readFacts(ctx)
	if err != nil {
		return false, err
	}
	next := facts.place()
	if r.installed = next.record; next.step == stepForget {
		err := r.store(ctx, nil)
		return err == nil, err
	}
	if next.withdrawal != nil {
		scope.RequeueAfter(r.installed.WithdrawAt.Sub(scope.Now()))
	} else if failure.Is(next.obstacle, featureStarting) {
		scope.RequeueAfter(startPoll)
	}
	var lack error
	if err = next.obstacle; next.step != stepWait {
		lack, err = r.carryOut(ctx, next.step, children)
	}
	switch {
	case errors.Is(err, errRemoved):
		r.requeue(ctx) // A FleetGateway of the same name may be waiting to be installed.
		return false, r.store(ctx, nil)
	case failure.IsInterrupted(err):
		return false, err
	}
	if r.gateway != nil {
		r.installed.ObservedGeneration = r.gateway.Generation
	}
	r.installed.GatewayReadiness = readinessOf(err, cmp.Or(next.lack, lack))
	if next.withdrawal != nil {
		r.installed.GatewayReadiness = readinessOf(next.withdrawal, nil)
	}
	return false, errors.Join(err, r.store(ctx, &r.installed))
}

// carryOut serves the cluster or cleans it up. lack is something that the cluster is served without.
func (r *reconciliation) carryOut(ctx context.Context, next step, children []client.Object) (lack, _ error) {
	// The record comes first, because nothing that it does not name is ever cleaned up.
	if err := r.store(ctx, &r.installed); err != nil {
		return nil, err
	}
	r.scope.Namespace = r.installed.Namespace
	r.proxy = dataplane.New(r.scope, r.Proxies, ownerOf(r.installed))
	r.proxy.Applied = &r.memory.applied
	for _, child := range children {
		if r.isChild(child) {
			r.proxy.Adopt(child)
		}
	}
	r.memory.applied.ForgetGone(r.proxy)

	policy, err := r.scope.PolicyOf(ctx, &metav1.ObjectMeta{Namespace: r.installed.Namespace})
	switch {
	case err != nil:
		return nil, err
	case policy == reconcile.Skip:
		return nil, failure.Waiting("Skipped", "nothing is changed while the reconcile policy of namespace %s is %s", r.installed.Namespace, policy)
	case next == stepRemove && policy == reconcile.DetachOnDelete:
		return nil, errRemoved
	case next == stepRemove:
		return nil, r.remove(ctx)
	}
	return r.serve(ctx)
}

// readFacts also returns the cached objects that name the FleetGateway, some of which may not be its children.
func (r *reconciliation) readFacts(ctx context.Context) (facts placementFacts, children []client.Object, err error) {
	known, err := r.Accounts.GatewayIn(ctx, r.name, r.memory.record, r.scope.Member.Labels)
	if err != nil {
		return facts, nil, err
	}
	r.gateway, r.unknown = known.Gateway, known.Unknown
	facts = placementFacts{
		name: r.name, gateway: r.gateway, selected: known.Selected, unknown: r.unknown,
		member: r.scope.Member, last: r.memory.record, now: r.scope.Now(), grace: r.Accounts.Grace,
	}
	if name := known.ProviderAccount(); name != "" {
		if r.account, err = r.Accounts.Get(ctx, name); err != nil {
			return facts, nil, err
		}
	}
	facts.account, facts.features = r.account, r.cachedMember(ctx).Status.Features
	children, err = dataplane.ListChildren(ctx, r.scope.Client, childIndex.Of(types.NamespacedName{Name: r.name}),
		&cloudflarev1alpha2.TunnelList{}, &gatewayv1.GatewayList{}, &gatewayv1.GatewayClassList{}, &networkingv1.IngressClassList{})
	facts.publishes = facts.last != nil && hasPublicationIn(children, facts.last.Namespace)
	if err == nil && !facts.selected && (facts.last == nil || facts.last.Namespace == "") {
		facts.found, err = r.findProxy(ctx, children)
	}
	return facts, children, err
}

// ownerOf describes the FleetGateway to package dataplane.
func ownerOf(installed v1alpha1.InstalledGateway) dataplane.Owner {
	return dataplane.Owner{
		Key:    types.NamespacedName{Namespace: installed.Namespace, Name: installed.Name},
		Prefix: namePrefix, Link: labels.Set{v1alpha1.FleetGatewayAnnotation: installed.Name}, OnHub: true,
	}
}

// isChild reports whether an object that names the FleetGateway is its child. A tenant can write the same annotation, so
// outside the proxy's namespace only the proxy's access counts, which can do no more than be deleted.
func (r *reconciliation) isChild(child client.Object) bool {
	switch {
	case !r.scope.Owns(child):
		return false
	case child.GetNamespace() == "":
		return r.servesWholeCluster()
	case r.proxy.IsCrossNamespaceAccess(child):
		return strings.HasPrefix(child.GetName(), r.proxy.CrossNamespacePrefix())
	}
	return child.GetNamespace() == r.installed.Namespace
}

func (r *reconciliation) servesWholeCluster() bool { return len(r.scope.Member.Spec.Namespaces) == 0 }

// requeue asks for another reconcile at once, whatever the outcome of this one.
func (r *reconciliation) requeue(ctx context.Context) {
	fairqueue.EnqueueFuncFrom(ctx)(types.NamespacedName{Name: r.name})
}
