package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	warrenv1alpha1 "github.com/warren-operator/warren/pkg/apis/warren/v1alpha1"
)

const (
	steadyName       = "steady"
	steadyPort int32 = 3000
)

// steady has a TunnelBinding and a Service that serve from before the first fault to the end. It
// puts them under the spoke's servingWatch, with the tunnels and the Deployments that no user changes.
type steady struct{}

func (steady) prepare(context.Context, *spoke) error { return nil }

func (steady) establish(ctx context.Context, s *spoke) error {
	return s.createOnceServed(ctx, s.newBinding(steadyName, steadyTunnels[0], s.steadyHostname()), s.steadyService())
}

func (s *spoke) steadyHostname() string { return steadyName + "." + s.zone.Name }

func (s *spoke) steadyService(morePorts ...int32) *corev1.Service {
	service := &corev1.Service{ObjectMeta: s.meta(steadyName), Spec: corev1.ServiceSpec{
		Type: corev1.ServiceTypeLoadBalancer, LoadBalancerClass: new("ngrok"), AllocateLoadBalancerNodePorts: new(false),
	}}
	for _, port := range append([]int32{steadyPort}, morePorts...) {
		service.Spec.Ports = append(service.Spec.Ports, corev1.ServicePort{Name: fmt.Sprint("port-", port), Port: port})
	}
	return service
}

func (steady) change(context.Context, *spoke, int, *rand.Rand) error { return nil }

// inspect leaves the binding and the Service to the workloads of their kinds.
func (steady) inspect(ctx context.Context, s *spoke) (defects, error) {
	now, err := s.deploymentUIDs(ctx)
	return compareUIDs(s.name, s.steadyDeployments, now), err
}

func (s *spoke) deploymentUIDs(ctx context.Context) (map[string]types.UID, error) {
	all := &metav1.PartialObjectMetadataList{}
	all.SetGroupVersionKind(appsv1.SchemeGroupVersion.WithKind("DeploymentList"))
	err := s.server.List(ctx, all, client.InNamespace(s.namespace))
	uids := map[string]types.UID{}
	for _, deployment := range all.Items {
		uids[deployment.Name] = deployment.UID
	}
	return uids, err
}

func compareUIDs(cluster string, before, now map[string]types.UID) (found defects) {
	for name, uid := range before {
		if now[name] != uid {
			found = append(found, defect{object{cluster, "deployments", name}, replaced})
		}
	}
	return found
}

// keepWhatServes runs once the fleet has settled, before users change anything.
func (s *spoke) keepWhatServes(ctx context.Context) (err error) {
	s.steadyDeployments, err = s.deploymentUIDs(ctx)
	return errors.Join(err, s.keepSteadyFacts(), s.keepSteadyIngress())
}

func (s *spoke) keepSteadyFacts() error {
	addresses, hostname := s.addresses(), s.hostnameFacts(s.steadyHostname())
	if len(addresses) != 1 || len(hostname) == 0 {
		return errors.New("the steady Service or TunnelBinding of " + s.name + " does not serve")
	}
	s.serving.keep(append(hostname, addresses[0].fact(), bindFact("bind:"+addresses[0].Addr))...)
	for _, tunnel := range append(s.cloudflare.Tunnels(), s.sharedTunnel()) {
		if tunnel.ID != "" {
			s.serving.keep(tunnelFact(tunnel))
		}
	}
	return nil
}

// keepBinding puts a TunnelBinding that its user will not change again under the watch, if it serves.
func (s *spoke) keepBinding(ctx context.Context, name string) {
	if !s.rewinding.TryRLock() {
		return
	}
	defer s.rewinding.RUnlock()
	b := &binding{}
	if s.server.Get(ctx, client.ObjectKey{Namespace: s.namespace, Name: name}, b) != nil || b.DeletionTimestamp != nil {
		return
	}
	ready := meta.FindStatusCondition(b.Status.Conditions, warrenv1alpha1.ConditionReady)
	if ready != nil && ready.Status == metav1.ConditionTrue && ready.ObservedGeneration == b.Generation {
		// A restored binding can be Ready for a tunnel that its hostname has left, and has yet to go back to.
		tunnel := &tunnelObject{}
		if s.server.Get(ctx, client.ObjectKey{Namespace: s.namespace, Name: b.TunnelRef.Name}, tunnel) == nil {
			s.serving.keep(slices.DeleteFunc(s.hostnameFacts(b.Subjects[0].Spec.FQDN), func(fact string) bool {
				return !strings.Contains(fact, tunnel.Status.TunnelID)
			})...)
		}
	}
}

// keepService does the same for the addresses of a Service.
func (s *spoke) keepService(ctx context.Context, name string) {
	if !s.rewinding.TryRLock() {
		return
	}
	defer s.rewinding.RUnlock()
	service := &corev1.Service{}
	if s.server.Get(ctx, client.ObjectKey{Namespace: s.namespace, Name: name}, service) != nil || service.DeletionTimestamp != nil {
		return
	}
	for _, port := range service.Spec.Ports {
		its := slices.DeleteFunc(s.addresses(), func(a markedAddress) bool { return a.owner.UID != service.UID || a.owner.Port != port.Port })
		// Of two, Warren is right to release one. One that nothing serves yet is known to no client.
		if len(its) == 1 && !s.isIdle(its[0].Address) {
			s.serving.keep(its[0].fact())
		}
	}
}
