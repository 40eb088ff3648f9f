// Package serviceendpoint gives each TCP port of a LoadBalancer Service of
// class ngrok a reserved address and an AgentEndpoint.
package serviceendpoint

import (
	"cmp"
	"context"
	"errors"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	ngrokv1alpha1 "github.com/warren-operator/warren/pkg/apis/ngrok/v1alpha1"
	"github.com/warren-operator/warren/pkg/apis/warren/v1alpha1"
	"github.com/warren-operator/warren/pkg/fleet"
	"github.com/warren-operator/warren/pkg/internal/account"
	"github.com/warren-operator/warren/pkg/internal/ngrok"
	"github.com/warren-operator/warren/pkg/internal/reconcile"
	"github.com/warren-operator/warren/pkg/internal/stamp"
)

// Finalizer is ngrok-operator's.
const Finalizer = "k8s.ngrok.com/finalizer"

type endpoint = ngrokv1alpha1.AgentEndpoint

type controller struct {
	hub      stamp.Identity
	accounts account.Accounts
	ngrok    *ngrok.API
}

// Controller returns the controller. The hub's ID goes into the mark on each address.
func Controller(env reconcile.Env, hub stamp.Identity, accounts account.Accounts, api *ngrok.API) fleet.Controller {
	c := &controller{hub: hub, accounts: accounts, ngrok: api}
	return reconcile.Controller(env, reconcile.Definition[*corev1.Service]{
		Name:       "serviceendpoint",
		Kind:       &corev1.Service{},
		Finalizer:  Finalizer,
		Wanted:     wanted,
		Conditions: func(s *corev1.Service) *[]metav1.Condition { return &s.Status.Conditions },
		Apply:      c.apply,
		Finalize:   c.finalize,
		Watches: []fleet.Watch{
			{Object: &endpoint{}, Map: reconcile.ToController(schema.GroupKind{Kind: "Service"})},
			{Object: &v1alpha1.ProviderAccount{}, OnHub: true, Map: allServices},
		},
	})
}

func wanted(s *corev1.Service) bool {
	return s.Spec.Type == corev1.ServiceTypeLoadBalancer && ptr.Deref(s.Spec.LoadBalancerClass, "") == "ngrok"
}

func allServices(ctx context.Context, cache client.Reader, _ client.Object) []types.NamespacedName {
	return reconcile.Matching(ctx, cache, &corev1.ServiceList{}, metav1.NamespaceAll, wanted)
}

func (c *controller) apply(ctx context.Context, scope *reconcile.Scope, service *corev1.Service) error {
	endpoints, err := endpointsOf(ctx, scope.Client, scope, service)
	if err != nil {
		return err
	}
	if err := unenforceable(service); err != nil {
		// Serving on would expose what the user asked to restrict. The addresses are kept.
		service.Status.LoadBalancer = corev1.LoadBalancerStatus{}
		return errors.Join(err, removeEndpoints(ctx, scope, endpoints))
	}
	// A restriction takes effect even while nothing else can.
	if err := restrict(ctx, scope, service, endpoints); err != nil {
		return err
	}
	if err := checkURL(service); err != nil {
		return err
	}

	granted, err := c.accounts.Granted(ctx, request(scope, service, endpoints))
	if err != nil {
		return err
	}
	api, held, err := c.addressesOf(ctx, scope, service, endpoints, granted)
	if err != nil {
		return err
	}
	// Stored before anything is reserved, so that deletion knows where to look.
	if err := annotate(ctx, scope, accountRecord(service, granted.Name)); err != nil {
		return err
	}

	ports, unserved := tcpPorts(service)
	slots, surplus := assign(ports, held, endpoints)
	slots, reserveErr := c.reserve(ctx, scope, api, service, slots)
	if err := c.serve(ctx, scope, service, granted.Name, slots, endpoints); err != nil {
		return errors.Join(reserveErr, err)
	}
	if err := release(ctx, scope, api, surplus); err != nil {
		return errors.Join(reserveErr, err)
	}
	var notServed error
	service.Status.LoadBalancer, notServed = loadBalancerStatus(service, slots, endpoints)
	return cmp.Or(reserveErr, unserved, notServed)
}

// reserve gives each slot an address that is marked with its port, and returns those that have one.
func (c *controller) reserve(ctx context.Context, scope *reconcile.Scope, api *ngrok.Client, service *corev1.Service, slots []slot) ([]slot, error) {
	var failed error
	for i := range slots {
		s := &slots[i]
		switch metadata := c.markOf(scope, service).forPort(s.port).String(); {
		case failed != nil:
		case s.address.ID == "":
			if s.address, failed = api.Reserve(ctx, description(scope.Member.Name, service), metadata); failed == nil {
				log.FromContext(ctx).Info("Reserved an address", "address", s.address.Addr)
			}
		case s.address.Metadata != metadata:
			failed = api.SetMetadata(ctx, s.address, metadata)
		}
	}
	return slices.DeleteFunc(slots, func(s slot) bool { return s.address.ID == "" }), failed
}

// serve makes the Service's endpoints match its slots.
func (c *controller) serve(ctx context.Context, scope *reconcile.Scope, service *corev1.Service, accountName string, slots []slot, existing []endpoint) error {
	stale := slices.Clone(existing)
	for _, s := range slots {
		want, err := agentEndpoint(service, s, accountName, scope.Member.Spec.ClusterDomain)
		if err != nil {
			return err
		}
		if err := scope.Ensure(ctx, want); err != nil {
			return err
		}
		stale = slices.DeleteFunc(stale, func(e endpoint) bool { return e.Name == want.Name })
	}
	if err := removeEndpoints(ctx, scope, stale); err != nil {
		return err
	}
	return annotate(ctx, scope, computedURL(slots))
}

func (c *controller) finalize(ctx context.Context, scope *reconcile.Scope, service *corev1.Service) error {
	endpoints, err := endpointsOf(ctx, scope.Live, scope, service)
	if err != nil {
		return err
	}
	req := request(scope, service, endpoints)
	if req.InUse == "" {
		return nil
	}
	if err := annotate(ctx, scope, accountRecord(service, req.InUse)); err != nil {
		return err
	}
	if err := removeEndpoints(ctx, scope, endpoints); err != nil {
		return err
	}
	holding, err := c.accounts.Holding(ctx, req)
	if err != nil {
		return err
	}
	api, held, err := c.addressesOf(ctx, scope, service, endpoints, holding)
	if err != nil {
		return err
	}
	if err := release(ctx, scope, api, held); err != nil || service.DeletionTimestamp != nil {
		return err
	}
	return annotate(ctx, scope, labels.Merge(computedURL(nil), accountRecord(service, "")))
}

// addressesOf returns the addresses in an account that Warren reserved for a Service.
func (c *controller) addressesOf(ctx context.Context, scope *reconcile.Scope, service *corev1.Service, endpoints []endpoint, in *v1alpha1.ProviderAccount) (*ngrok.Client, []ngrok.Address, error) {
	key, _, err := c.accounts.Credential(ctx, in)
	if err != nil {
		return nil, nil, err
	}
	api := c.ngrok.Client(key, scope.FreshSince)
	all, err := api.Addresses(ctx)
	if err != nil {
		return nil, nil, err
	}
	own := c.markOf(scope, service)
	held := slices.DeleteFunc(slices.Clone(all), func(a ngrok.Address) bool { return !own.owns(a, c.hub) })
	_, published := annotation(service, "computed-url")
	if req := request(scope, service, endpoints); req.InUse != "" && req.InUse != in.Name && len(held) == 0 && (published != "" || len(endpoints) > 0) {
		return nil, nil, req.Lost()
	}
	return api, held, nil
}

func (c *controller) markOf(scope *reconcile.Scope, service *corev1.Service) mark {
	return newMark(c.hub.ID, scope.Member.ID, service)
}

func request(scope *reconcile.Scope, service *corev1.Service, endpoints []endpoint) account.Request {
	return account.Request{
		Provider: v1alpha1.ProviderNgrok, InUse: accountInUse(service, endpoints),
		Cluster: scope.Member.Name, ClusterLabels: scope.Member.Labels, Namespace: service.Namespace,
	}
}

func endpointsOf(ctx context.Context, from client.Reader, scope *reconcile.Scope, service *corev1.Service) ([]endpoint, error) {
	list := &ngrokv1alpha1.AgentEndpointList{}
	err := from.List(ctx, list, client.InNamespace(service.Namespace), client.MatchingLabels(endpointLabels(service)))
	return slices.DeleteFunc(list.Items, func(e endpoint) bool { return !scope.Controls(&e) }), err
}

// restrict gives the endpoints that exist the Service's source ranges.
func restrict(ctx context.Context, scope *reconcile.Scope, service *corev1.Service, endpoints []endpoint) error {
	policy, err := sourceRangePolicy(service)
	if err != nil || policy == nil {
		return err
	}
	for _, e := range endpoints {
		if !sameInlinePolicy(e.Spec.TrafficPolicy, policy) {
			e.Spec.TrafficPolicy = policy
			if err := scope.Client.Update(ctx, &e); err != nil {
				return err
			}
		}
	}
	return nil
}

func removeEndpoints(ctx context.Context, scope *reconcile.Scope, endpoints []endpoint) error {
	return deleteEach(ctx, scope, endpoints, func(e endpoint) error { return scope.Remove(ctx, &e) })
}

func release(ctx context.Context, scope *reconcile.Scope, api *ngrok.Client, addresses []ngrok.Address) error {
	return deleteEach(ctx, scope, addresses, func(address ngrok.Address) error {
		log.FromContext(ctx).Info("Releasing an address", "address", address.Addr)
		return api.Release(ctx, address)
	})
}

func deleteEach[T any](ctx context.Context, scope *reconcile.Scope, items []T, remove func(T) error) error {
	for _, item := range items {
		if err := scope.ConfirmDeletion(ctx); err != nil {
			return err
		}
		if err := remove(item); err != nil {
			return err
		}
	}
	return nil
}
