package routing

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"github.com/warren-operator/warren/pkg/apis/cloudflare/v1alpha1"
	"github.com/warren-operator/warren/pkg/apis/cloudflare/v1alpha2"
	warrenv1alpha1 "github.com/warren-operator/warren/pkg/apis/warren/v1alpha1"
	cloudflareapi "github.com/warren-operator/warren/pkg/internal/cloudflare/api"
	"github.com/warren-operator/warren/pkg/internal/hostname"
	"github.com/warren-operator/warren/pkg/internal/hub/claim"
)

// Survey is what a command has read of a cluster and its hub, to tell what the planner would decide.
type Survey struct {
	Bindings []v1alpha1.TunnelBinding
	Services []corev1.Service
	Claims   []*claim.Spec
	Now      time.Time
	// ClusterNamespace has the connectors of ClusterTunnels, and ClusterDomain is the cluster's DNS domain.
	ClusterNamespace, ClusterDomain string
}

// ClaimOn returns a claim, which has no holders if there is none.
func (s Survey) ClaimOn(key claim.Key) *claim.Spec {
	if i := slices.IndexFunc(s.Claims, func(spec *claim.Spec) bool { return claim.KeyOf(spec) == key }); i >= 0 {
		return s.Claims[i]
	}
	return &claim.Spec{Type: key.Type, Scope: key.Scope, Name: key.Name}
}

// DryRunResult is what a tunnel's next Sync would do.
type DryRunResult struct {
	Config cloudflareapi.Config
	Routes []Route
	// Adopted are the hostnames whose record is the tunnel's already, and Created those that would get their first.
	Adopted, Created []string
	// Err is a mistake in the tunnel's settings.
	Err error
}

// DryRun decides as Sync does, from the rules that are in force, and writes nothing.
func (s Survey) DryRun(ctx context.Context, req Request, rules cloudflareapi.Config) (result DryRunResult, _ error) {
	in := newInputs(Settings{}, req.Target, s.Now, s.ClaimOn)
	in.desired, in.config = s.view(req).desiredState(), &rules
	for _, route := range in.desired.routes {
		if id := route.zone.ID; id != "" && in.zones[id] == nil {
			records, err := req.API.Records(ctx, id)
			if err != nil {
				return result, err
			}
			in.zones[id] = newZoneState(records)
		}
	}
	p := decide(in)
	result = DryRunResult{Config: ptr.Deref(p.config, rules), Routes: p.routes(), Err: in.desired.settingsErr}
	for _, r := range newRecordPlanners(in, in.desired.routes, newRulePlanner(in)) {
		switch {
		case p.hostnames[r.key.Name].err != nil:
		case r.ownsRecord():
			result.Adopted = append(result.Adopted, r.key.Name)
		case r.record.ID == "":
			result.Created = append(result.Created, r.key.Name)
		}
	}
	return result, nil
}

// RefusedTargets has a sentence for each subject of a tunnel's bindings that needs allowTargets and lacks it.
func (s Survey) RefusedTargets(tunnel *v1alpha2.Tunnel) (sentences []string) {
	view := s.view(Request{Object: tunnel})
	view.domain, _ = hostname.Clean(tunnel.Spec.Cloudflare.Domain)
	for _, binding := range view.ownBindings() {
		for _, subject := range binding.Subjects {
			var route desiredRoute
			if !errors.Is(route.buildRule(*view, binding, subject, protection{}, nil), errNeedsAllowTargets) || DesiredTunnel(binding) != view.tenancy.tunnel {
				continue
			}
			fate := "it is not served"
			if slices.Contains(ServedHostnames(binding), route.rule.Hostname) && view.tenancy.mayKeep(binding.Namespace, route.rule, warrenv1alpha1.ClaimedRule{}) {
				fate = "it keeps only its last good rule"
			}
			sentences = append(sentences, fmt.Sprintf("TunnelBinding %s/%s needs allowTargets for %s, and until then %s; on %s, set %s",
				binding.Namespace, binding.Name, RequestsOf(route.rule), fate, view.tenancy.tunnel, view.tenancy.allowTargetsRemedy(binding.Namespace)))
		}
	}
	return sentences
}

func (s Survey) view(req Request) *spokeView {
	view := &spokeView{
		tunnel: req.Object, domain: req.Domain.Name, zones: req.Zones, caFiles: req.CAFiles,
		tenancy: newTenancy(req.Object, cmp.Or(req.Object.Namespace, s.ClusterNamespace), s.ClusterDomain),
	}
	for _, binding := range s.Bindings {
		// A binding gets no route until the binding controller has added its finalizer.
		binding := binding.DeepCopy()
		controllerutil.AddFinalizer(binding, Finalizer)
		view.bindings = append(view.bindings, binding)
	}
	for _, service := range s.Services {
		view.tenancy.services[types.NamespacedName{Namespace: service.Namespace, Name: service.Name}] = &service
	}
	if service := view.tenancy.services[apiServerService]; service != nil {
		view.tenancy.apiServerHosts = addressesOf(service, nil)
	}
	return view
}

// RequestsOf describes the requests that a rule takes, for a message.
func RequestsOf(rule cloudflareapi.Rule) string {
	switch {
	case isCatchAll(rule):
		return "every other request"
	case rule.Path == "":
		return rule.Hostname
	}
	return rule.Hostname + " with path " + rule.Path
}
