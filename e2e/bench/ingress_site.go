package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"

	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/warren-operator/warren/e2e/internal/rig"
	"github.com/warren-operator/warren/e2e/internal/sim/cloudflaresim"
	warrenv1alpha1 "github.com/warren-operator/warren/pkg/apis/warren/v1alpha1"
)

const ingressClass = "public"

// ingressSite is a spoke with the proxy and the Cloudflare tunnel of a FleetGateway.
type ingressSite struct {
	*gatewaySite

	fleet *fleet
	web   httpCaller
	// ingresses counts those made so far. Each has a hostname of its own.
	ingresses int
}

func openIngressSite(ctx context.Context, f *fleet, g *gatewaySite) (*ingressSite, error) {
	f.hub.Cloudflare.Zone.SetPlan(cloudflaresim.Pro)
	secure, err := g.server.Rig().ReservePort()
	if err := errors.Join(err, f.runConnectors(ctx),
		f.grantCloudflare(ctx, warrenv1alpha1.Grant{Limits: warrenv1alpha1.GrantLimits{Hostnames: new(int32(manyRoutes))}}),
		f.hubClient().Create(ctx, &warrenv1alpha1.FleetGateway{
			ObjectMeta: metav1.ObjectMeta{Name: ingressClass}, Spec: warrenv1alpha1.FleetGatewaySpec{ProviderAccount: cloudflareAccount},
		}),
	); err != nil {
		return nil, err
	}
	g.proxy, err = g.server.StartGatewayPod(ctx, client.ObjectKey{Namespace: g.namespace, Name: "warren-ingress-" + ingressClass}, "proxy",
		fmt.Sprintf("--bind-ports=80=%d,443=%d", g.address.Port(), secure.Port()))
	return &ingressSite{gatewaySite: g, fleet: f, web: newHTTPCaller(g.address)}, err
}

func hostOfIngress(i int) string { return siteName(i) + "." + rig.Zone }

func (s *ingressSite) ingress(i int, service string) *networkingv1.Ingress {
	rule := networkingv1.IngressRule{Host: hostOfIngress(i)}
	rule.HTTP = &networkingv1.HTTPIngressRuleValue{Paths: []networkingv1.HTTPIngressPath{{
		Path: "/", PathType: new(networkingv1.PathTypePrefix),
		Backend: networkingv1.IngressBackend{Service: &networkingv1.IngressServiceBackend{Name: service, Port: networkingv1.ServiceBackendPort{Number: 80}}},
	}}}
	return &networkingv1.Ingress{
		ObjectMeta: metav1.ObjectMeta{Namespace: s.namespace, Name: siteName(i)},
		Spec:       networkingv1.IngressSpec{IngressClassName: new(ingressClass), Rules: []networkingv1.IngressRule{rule}},
	}
}

// add creates Ingresses one after another, as kubectl does, and returns once all are in DNS.
func (s *ingressSite) add(ctx context.Context, count int) error {
	for range count {
		if err := s.server.Create(ctx, s.ingress(s.ingresses, "blue")); err != nil {
			return err
		}
		s.ingresses++
	}
	return await(ctx, func() error {
		if have := len(s.fleet.hub.Cloudflare.Zone.Records()); have != s.ingresses {
			return fmt.Errorf("%d of %d Ingresses are in DNS", have, s.ingresses)
		}
		return nil
	})
}

// settle waits until every Ingress has its address and the hub has fallen quiet. It counts Cloudflare's calls after the first few.
func (s *ingressSite) settle(ctx context.Context, skip int) (calls int, err error) {
	if err := awaitAtServer(ctx, func() error {
		var all networkingv1.IngressList
		err := s.server.List(ctx, &all, client.InNamespace(s.namespace))
		for _, ingress := range all.Items {
			if len(ingress.Status.LoadBalancer.Ingress) == 0 {
				return fmt.Errorf("the Ingress %s has no address", ingress.Name)
			}
		}
		return err
	}); err != nil {
		return 0, err
	}
	return s.fleet.callsUntilQuiet(ctx, skip)
}

// ask sends the proxy a request, and returns the name of the pod that answers.
func (s *ingressSite) ask(ctx context.Context, host, path string) (pod string, err error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, s.web.url+path, nil)
	if err != nil {
		return "", err
	}
	req.Host = host
	res, err := s.web.client.Do(req)
	if err != nil {
		return "", err
	}
	defer res.Body.Close()
	body, err := io.ReadAll(res.Body)
	if err == nil && res.StatusCode != http.StatusOK {
		err = fmt.Errorf("%s: %s", req.Host, res.Status)
	}
	return string(body), err
}
