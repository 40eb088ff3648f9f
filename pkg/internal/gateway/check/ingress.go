package check

import (
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/warren-operator/warren/pkg/apis/warren/v1alpha1"
	"github.com/warren-operator/warren/pkg/internal/admin/kubeclient"
	"github.com/warren-operator/warren/pkg/internal/feature"
	"github.com/warren-operator/warren/pkg/internal/gateway/fleetgateway"
	"github.com/warren-operator/warren/pkg/internal/gateway/ingress"
	"github.com/warren-operator/warren/pkg/internal/hub/account"
)

// HasNoFleetGateway reports whether a cluster is known to be selected by no FleetGateway, and to have nothing left of one.
func HasNoFleetGateway(ctx context.Context, hub kubeclient.Hub, member *v1alpha1.MemberCluster) bool {
	selecting, err := account.Accounts{Hub: hub, Namespace: hub.Namespace, ReadsFleetGateways: true}.SelectingFleetGateways(ctx, member.Labels)
	return err == nil && len(selecting)+len(member.Status.FleetGateways) == 0
}

// SummarizeIngresses counts the Ingresses of a cluster's FleetGateways, and lists the FleetGateways and the Ingresses that fail there.
func SummarizeIngresses(ctx context.Context, target feature.Target, into *feature.Summary) error {
	installed := target.Spoke.Member.Status.FleetGateways
	if len(installed) == 0 {
		return nil
	}
	for _, gateway := range installed {
		if err := addFailures(ctx, target, gateway, into); err != nil {
			return err
		}
	}
	ingresses, err := target.Spoke.Objects(ctx, &networkingv1.IngressList{})
	for _, object := range ingresses {
		if slices.ContainsFunc(installed, func(gateway v1alpha1.InstalledGateway) bool {
			ing := object.(*networkingv1.Ingress)
			return ingress.BelongsTo(ing, gateway.Name, gateway.DefaultClass) || slices.Contains(gateway.AdoptedClasses, ingress.ClassOf(ing))
		}) {
			into.Objects++
		}
	}
	return err
}

func addFailures(ctx context.Context, target feature.Target, gateway v1alpha1.InstalledGateway, into *feature.Summary) error {
	failGateway := func(reason, message string) {
		into.Failing = append(into.Failing, feature.Failing{Kind: "FleetGateway", Namespace: target.Hub.Namespace, Name: gateway.Name, Reason: reason, Message: message})
	}
	if !gateway.Ready && gateway.Reason != "" {
		failGateway(gateway.Reason, gateway.Message)
	}
	if gateway.Namespace == "" {
		return nil
	}
	stored := &corev1.ConfigMap{}
	if err := target.Spoke.Get(ctx, fleetgateway.FailuresKey(gateway), stored); err != nil {
		return client.IgnoreNotFound(err)
	}
	failures := fleetgateway.ReadFailures(stored)
	for _, failed := range failures.Ingresses {
		into.Failing = append(into.Failing, feature.Failing{Kind: "Ingress", Namespace: failed.Namespace, Name: failed.Name, Reason: failed.Reason, Message: failed.Message})
	}
	if failures.Omitted > 0 {
		failGateway("MoreFailures", fmt.Sprintf("%d more of its Ingresses fail; see their events", failures.Omitted))
	}
	return nil
}
