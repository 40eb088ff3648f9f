// Package serviceendpoint gives each TCP port of a LoadBalancer Service of class ngrok a URL,
// and the AgentEndpoints or CloudEndpoints that serve it. The ngrok feature runs its controller.
//
// A reconcile reads the Service's annotations (settings.go) and endpoints (children.go), decides
// where each port is served (plan.go), claims and reserves the addresses for that (addresses.go),
// and writes the endpoints (endpoints.go) and the status (status.go). Its errors show in the
// Service's Ready condition, and the reconcile skeleton retries them.
package serviceendpoint

import (
	"cmp"
	"context"
	"errors"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	ngrokv1alpha1 "github.com/warren-operator/warren/pkg/apis/ngrok/v1alpha1"
	"github.com/warren-operator/warren/pkg/apis/warren/v1alpha1"
	"github.com/warren-operator/warren/pkg/fleet"
	"github.com/warren-operator/warren/pkg/internal/failure"
	ngrokaccount "github.com/warren-operator/warren/pkg/internal/ngrok/account"
	ngrokdomain "github.com/warren-operator/warren/pkg/internal/ngrok/domain"
	ngrokendpoint "github.com/warren-operator/warren/pkg/internal/ngrok/endpoint"
	"github.com/warren-operator/warren/pkg/internal/ngrok/trafficpolicy"
	"github.com/warren-operator/warren/pkg/internal/reconcile"
)

type controller struct {
	manager *ngrokaccount.Manager
	domains ngrokdomain.Generator
}

// Controller returns the controller of Services.
func Controller(manager *ngrokaccount.Manager, domains ngrokdomain.Generator) fleet.Controller {
	c, list, kind := &controller{manager, domains}, &corev1.ServiceList{}, schema.GroupKind{Kind: "Service"}
	return ngrokaccount.Controller(manager, kind, list, reconcile.Definition[*corev1.Service]{
		Name:       "serviceendpoint",
		Kind:       &corev1.Service{},
		Wanted:     isNgrokLoadBalancer,
		Conditions: func(s *corev1.Service) *[]metav1.Condition { return &s.Status.Conditions },
		Apply:      c.apply,
		Finalize:   c.finalize,
		Detach:     c.detach,
		Exports:    &reconcile.Exports[*corev1.Service]{},
		Watches: append([]fleet.Watch{
			{Object: &ngrokv1alpha1.AgentEndpoint{}, Map: toService},
			{Object: &ngrokv1alpha1.CloudEndpoint{}, Map: toService},
			ngrokdomain.Watch(list),
		}, ngrokendpoint.WatchPolicies(list, policyName)...),
	})
}

func isNgrokLoadBalancer(s *corev1.Service) bool {
	return s.Spec.Type == corev1.ServiceTypeLoadBalancer && ptr.Deref(s.Spec.LoadBalancerClass, "") == "ngrok"
}

func (c *controller) apply(ctx context.Context, scope *reconcile.Scope, service *corev1.Service) error {
	children, err := c.listChildren(ctx, scope.Client, scope, service)
	if err != nil {
		return err
	}
	reportAccessPolicies(scope, service, children)
	want := readSettings(service, scope.Member.Spec.Ngrok, scope.Annotations)
	setNotice(scope, service, conditionStrategy, "UnknownStrategy", want.unknownStrategy)
	policy, usable, policyErr := loadPolicy(ctx, scope, want, children)
	if want.unenforceable != nil || !usable {
		// To go on serving would expose what the user asked to restrict. The addresses are kept.
		if err := c.adoptBeforeGoingOffline(ctx, scope, service, want, children); err != nil {
			return err
		}
		service.Status.LoadBalancer = corev1.LoadBalancerStatus{}
		return errors.Join(cmp.Or(want.unenforceable, policyErr), deleteChildren(ctx, scope, without(children, isRestored)))
	}
	if policyErr != nil {
		// A change of strategy would delete the endpoint that has the only copy of the policy.
		want.verbose = slices.ContainsFunc(children, func(c child) bool { return c.kind == cloudKind })
	}

	layout := endpointLayout{service: service, settings: want, policy: policy, clusterDomain: scope.Member.Spec.ClusterDomain, children: children}
	addresses, p, err := c.planAndClaim(ctx, scope, service, want, children)
	if err != nil {
		return serveWithoutPlan(ctx, scope, layout, err)
	}
	incomplete := addresses.reserve(ctx, &p, want.region)
	routes, invalid := p.routes()
	ids, idsByPort := addresses.ids(routes)
	layout.account, layout.addressIDs = addresses.account.Holder.Account, idsByPort
	status, err := serve(ctx, scope, layout, routes)
	if err != nil {
		return err
	}
	recordHeldBackPorts(scope, service, p.heldBack)
	addresses.reportRegion(ctx, want.region, routes)
	if err := recordURL(ctx, scope, routes, ids); err != nil {
		return err
	}
	// An address is given up only after its endpoints have gone. Their deletion wakes the Service.
	kept := p.keptAddresses()
	cleanUpErr := cmp.Or(c.deleteVanished(ctx, scope, service), addresses.giveUpAllBut(ctx, p.own, slices.Concat(kept, addressesOf(children))))
	cleanUpErr = cmp.Or(cleanUpErr, c.manager.ReleaseDue(ctx, scope, kept...))
	return cmp.Or(incomplete, invalid, policyErr, checkProtocols(service), addresses.account.GraceWarning, cleanUpErr, status.fault)
}

// planAndClaim decides where each port is served, and claims the URL that the Service names. After an error there is no plan.
func (c *controller) planAndClaim(ctx context.Context, scope *reconcile.Scope, service *corev1.Service, want settings, children []child) (addressClient, plan, error) {
	if want.invalid != nil {
		return addressClient{}, plan{}, want.invalid
	}
	account, err := c.manager.Open(ctx, scope, &service.Status.Conditions, ptr.Deref(want.url, endpointURL{}).Domain())
	if err != nil {
		return addressClient{}, plan{}, err
	}
	addresses, ports := addressClient{account, service}, tcpPorts(service)
	account.API = account.API.Expecting(recordedAddressIDs(children, len(ports))...)
	in := planInput{serviceName: service.Name, settings: want, ports: ports, children: children, keepSurplus: scope.Policy == reconcile.DetachOnDelete}
	if in.own, err = addresses.usable(ctx, ports, children, want.url == nil); err != nil {
		return addresses, plan{}, err
	}
	if len(in.own) == 0 && want.unwantedAddress != nil {
		return addresses, plan{}, want.unwantedAddress
	}
	in.singlePort, in.singlePortAddress = takeoverView(scope, service, children).PortLimit(in.own)
	if !want.allPorts {
		in.heldBack = heldBackPorts(service)
	}

	p := planPorts(in)
	switch url := p.namedURL; {
	case url == nil:
	case url.IsAddress():
		err = account.ClaimAddress(ctx, *url)
	case url.NeedsDomain() && account.CheckGrant(*url) == nil:
		// A domain outside the grants is left to the endpoint, which reports that and has the grace period.
		_, err = c.domains.Ensure(ctx, scope, url.Host)
	}
	return addresses, p, err
}

// serveWithoutPlan keeps the Service at the URLs that its endpoints have, so that a new restriction takes effect even while planErr lasts.
func serveWithoutPlan(ctx context.Context, scope *reconcile.Scope, layout endpointLayout, planErr error) error {
	if failure.IsInterrupted(planErr) {
		return planErr
	}
	// Restored endpoints serve nothing, and until there is a plan they are what shows the Service to be a copy.
	layout.children = without(layout.children, isRestored)
	if failure.Is(planErr, ngrokaccount.OwnedElsewhere) && layout.settings.url == nil {
		layout.service.Status.LoadBalancer = corev1.LoadBalancerStatus{}
		return errors.Join(planErr, deleteChildren(ctx, scope, layout.children))
	}
	routes := slices.DeleteFunc(routesOf(layout.children, tcpPorts(layout.service)), layout.settings.isTooPublic)
	status, err := serve(ctx, scope, layout, routes)
	if ngrokaccount.IsDenied(planErr) && status.graceWarning != nil {
		planErr = status.graceWarning // The endpoint's message says how long is left.
	}
	return cmp.Or(err, planErr)
}

// serve applies the endpoints for the routes, and publishes the routes in the Service's status.
func serve(ctx context.Context, scope *reconcile.Scope, layout endpointLayout, routes []route) (routeStatus, error) {
	hostnames, err := clientHostnames(ctx, scope, routes)
	if err != nil {
		return routeStatus{}, err
	}
	status := statusOf(layout.service, routes, layout.children)
	layout.service.Status.LoadBalancer = corev1.LoadBalancerStatus{Ingress: ingressOf(layout.service, routes, layout.children, hostnames)}
	setNotice(scope, layout.service, ngrokendpoint.ConditionRestricted, "SharedAuthtoken", status.unrestricted)

	desired, stale := layout.endpointsFor(routes)
	var applyErr error
	for _, endpoint := range desired {
		// Only the Service chooses its endpoints' credential, and what they take over.
		exclusive := []reconcile.Field{reconcile.Annotation(v1alpha1.CredentialFromAnnotation), reconcile.Annotation(v1alpha1.TakeOverAnnotation)}
		if agent, isAgent := endpoint.(*ngrokv1alpha1.AgentEndpoint); !isAgent || agent.Spec.TrafficPolicy != nil {
			// The API server refuses the Service's inline policy beside a targetRef that someone has added.
			exclusive = append(exclusive, reconcile.Field{"spec", "trafficPolicy"})
		}
		applyErr = cmp.Or(applyErr, scope.Apply(ctx, endpoint, exclusive...))
	}
	return status, cmp.Or(deleteChildren(ctx, scope, stale), applyErr)
}

// adoptBeforeGoingOffline adopts ngrok-operator's address while the endpoints or the status that prove it
// the Service's are still there. Once Warren serves the Service a failure is ignored, as Warren must then be able to stop.
func (c *controller) adoptBeforeGoingOffline(ctx context.Context, scope *reconcile.Scope, service *corev1.Service, want settings, children []child) error {
	ports := tcpPorts(service)
	if want.url != nil || len(ports) == 0 || !takeoverView(scope, service, children).MayHaveAddress() {
		return nil
	}
	account, err := c.manager.Open(ctx, scope, &service.Status.Conditions, "")
	if err == nil {
		_, err = addressClient{account, service}.ownOrAdopted(ctx, children, ports[0])
	}
	if c.manager.HoldsClaims(scope) && slices.ContainsFunc(children, func(c child) bool { return c.accepted }) {
		return nil
	}
	return err
}

// loadPolicy reads the policy that a Service names. While that is missing or broken, it returns the error and,
// if an endpoint has one, the last good version.
func loadPolicy(ctx context.Context, scope *reconcile.Scope, want settings, children []child) (policy trafficpolicy.Policy, usable bool, err error) {
	if want.policy == "" || want.unenforceable != nil {
		return nil, true, nil //nolint:nilerr // The caller reports want.unenforceable.
	}
	if policy, err = ngrokendpoint.NamedPolicy(ctx, scope, want.policy); err == nil {
		return policy, true, nil
	}
	for _, c := range children {
		if last := c.copyOfPolicy(want.policy); len(last) > 0 {
			return last, true, err
		}
	}
	return nil, false, err
}

// wasServed reports whether Warren served the Service. The finalizer alone does not
// show that, as a replaced manifest drops it in the same write that changes the type.
func (c *controller) wasServed(ctx context.Context, scope *reconcile.Scope, service *corev1.Service) (bool, error) {
	if hasFinalizer := controllerutil.ContainsFinalizer(service, ngrokaccount.Finalizer); hasFinalizer || scope.Policy == reconcile.Skip {
		return hasFinalizer, nil
	}
	children, err := c.listChildren(ctx, scope.Client, scope, service)
	return len(without(children, isOrphaned)) > 0, err
}

// finalize deletes the Service's endpoints, waits until they have gone, and then gives up its addresses.
func (c *controller) finalize(ctx context.Context, scope *reconcile.Scope, service *corev1.Service) error {
	if served, err := c.wasServed(ctx, scope, service); err != nil || !served && !c.manager.HoldsClaims(scope) {
		return err
	}
	children, err := c.listChildren(ctx, scope.APIReader, scope, service)
	if err != nil {
		return err
	}
	if children = without(children, isOrphaned); len(children) > 0 {
		if err := deleteChildren(ctx, scope, children); err != nil {
			return err
		}
		service.Status.LoadBalancer = corev1.LoadBalancerStatus{}
		first := children[0]
		if stuck := reconcile.ErrorFromConditions(first.String(), first.GetGeneration(), first.conditions); first.isTerminating() && failure.NeedsUser(stuck) {
			return stuck
		}
		return failure.Waiting("Terminating", "%s is still being deleted", first)
	}
	if err := c.deleteVanished(ctx, scope, service); err != nil {
		return err
	}
	err = c.manager.CleanUp(ctx, scope, v1alpha1.ClaimAddress, func(account *ngrokaccount.Client) error {
		addresses := addressClient{account, service}
		own, err := addresses.own(ctx)
		if err != nil {
			return err
		}
		return addresses.giveUpAllBut(ctx, own, nil)
	})
	if err != nil {
		return err
	}
	return clearStatus(ctx, scope, service)
}

func (c *controller) deleteVanished(ctx context.Context, scope *reconcile.Scope, service *corev1.Service) error {
	return c.manager.DeleteVanishedEndpoints(ctx, scope, func(url endpointURL) string { return endpointName(service, url, false) })
}

// detach keeps the addresses and the domain. It deletes the endpoints, which would go on exposing what the user has withdrawn.
func (c *controller) detach(ctx context.Context, scope *reconcile.Scope, service *corev1.Service) error {
	if served, err := c.wasServed(ctx, scope, service); err != nil {
		return err
	} else if !served {
		return c.manager.FreeClaims(ctx, scope)
	}
	children, err := c.listChildren(ctx, scope.APIReader, scope, service)
	if err := cmp.Or(err, ngrokdomain.Retain(ctx, scope)); err != nil {
		return err
	}
	if scope.Policy == reconcile.DetachOnDelete {
		if err := deleteChildren(ctx, scope, without(children, isOrphaned)); err != nil {
			return err
		}
	}
	if err := c.manager.FreeClaims(ctx, scope); err != nil {
		return err
	}
	return clearStatus(ctx, scope, service)
}
