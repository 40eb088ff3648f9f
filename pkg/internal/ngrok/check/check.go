// Package check is the ngrok feature's part in `warren status` and `warren check`. It only reads.
package check

import (
	"context"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	ingressv1alpha1 "github.com/warren-operator/warren/pkg/apis/ngrok/ingress/v1alpha1"
	ngrokv1 "github.com/warren-operator/warren/pkg/apis/ngrok/v1"
	ngrokv1alpha1 "github.com/warren-operator/warren/pkg/apis/ngrok/v1alpha1"
	"github.com/warren-operator/warren/pkg/apis/warren/v1alpha1"
	"github.com/warren-operator/warren/pkg/internal/feature"
	"github.com/warren-operator/warren/pkg/internal/hub/account"
	ngrokaccount "github.com/warren-operator/warren/pkg/internal/ngrok/account"
	"github.com/warren-operator/warren/pkg/internal/ngrok/takeover"
)

// Kinds are the kinds that the feature serves.
var Kinds = []client.ObjectList{
	&corev1.ServiceList{}, &ngrokv1alpha1.AgentEndpointList{}, &ngrokv1alpha1.CloudEndpointList{},
	&ngrokv1alpha1.NgrokTrafficPolicyList{}, &ingressv1alpha1.DomainList{}, &ingressv1alpha1.IPPolicyList{},
}

// OptionalKinds are served only where the spoke's role covers them.
var OptionalKinds = []client.ObjectList{&ngrokv1.TrafficPolicyList{}}

// Summarize counts the objects that the feature serves, and lists those that are not ready.
func Summarize(ctx context.Context, target feature.Target, into *feature.Summary) error {
	objects, err := target.Spoke.Objects(ctx, Kinds...)
	if err != nil {
		return err
	}
	optional, err := target.Spoke.PermittedObjects(ctx, OptionalKinds...)
	for _, object := range slices.Concat(objects, optional) {
		_, isService := object.(*corev1.Service)
		switch {
		case isService && !slices.Contains(object.GetFinalizers(), ngrokaccount.Finalizer): // Warren does not serve it.
		case ngrokaccount.ServiceOf(object) != "": // The Service repeats its endpoint's failure.
			into.Objects++
		default:
			into.Count(object)
		}
	}
	return err
}

// Takeover lists what relies on the features of ngrok-operator that Warren lacks, in a spoke where that operator has run.
func Takeover(ctx context.Context, target feature.Target, found *feature.Findings) {
	adopting := slices.Contains(target.Spoke.Member.Spec.Adopt, v1alpha1.AdoptNgrok)
	foreign := target.State() == v1alpha1.FeatureForeignCRD
	if !adopting && !foreign {
		return
	}
	result := feature.Warning
	if adopting && foreign {
		result = feature.Failed
	}
	var dependants []string
	accounts := account.Accounts{Hub: target.Hub, Namespace: target.Hub.Namespace, ReadsFleetGateways: true}
	successor, err := takeover.Successor(ctx, accounts, target.Spoke.Member.Labels, target.Spoke.Member.Spec)
	if err == nil {
		dependants, err = takeover.Dependants(ctx, target.Spoke, successor)
	}
	switch {
	case err != nil:
		found.Add(feature.CheckTakeover, feature.Skipped, "cannot list what relies on ngrok-operator: %v", err)
	case len(dependants) == 0:
		found.Add(feature.CheckTakeover, feature.Passed, "nothing relies on ngrok-operator's Gateway or bindings features, or on its ngrok.com endpoints")
	}
	for _, dependant := range dependants {
		remedy := "replace it with the kinds that Warren serves"
		if strings.HasPrefix(dependant, "Ingress ") {
			remedy = "have it name its class, and select the whole cluster with a FleetGateway of another name that has an ngrok account"
		}
		found.Add(feature.CheckTakeover, result, "%s needs ngrok-operator, and Warren does not serve it; before a takeover, %s", dependant, remedy)
	}
}
