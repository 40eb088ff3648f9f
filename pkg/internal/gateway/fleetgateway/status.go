package fleetgateway

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	metavalidation "k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/warren-operator/warren/pkg/apis/warren/v1alpha1"
	"github.com/warren-operator/warren/pkg/fleet"
	"github.com/warren-operator/warren/pkg/internal/failure"
	"github.com/warren-operator/warren/pkg/internal/hub/account"
	"github.com/warren-operator/warren/pkg/internal/reconcile"
	"github.com/warren-operator/warren/pkg/internal/workload"
)

// FeatureName is how a MemberCluster refers to the feature that serves FleetGateways.
const FeatureName = "ingress"

// maxProblems bounds a FleetGateway's status, however many clusters it selects.
const maxProblems = 20

// StatusController returns the hub controller that writes FleetGateways' statuses. It runs in every
// replica. All reach the same status from the same objects, so the first to write wins and the rest find nothing to do.
func (c Config) StatusController() fleet.Controller {
	toAll := func(ctx context.Context, hub client.Reader, changed client.Object) []types.NamespacedName {
		return reconcile.Matching(ctx, hub, &v1alpha1.FleetGatewayList{}, changed.GetNamespace(), func(*v1alpha1.FleetGateway) bool { return true })
	}
	return reconcile.Controller(c.Env, reconcile.Definition[*v1alpha1.FleetGateway]{
		Name:       "fleetgateway",
		Kind:       &v1alpha1.FleetGateway{},
		Conditions: func(g *v1alpha1.FleetGateway) *[]metav1.Condition { return &g.Status.Conditions },
		Apply:      c.applyStatus,
		Watches:    []fleet.Watch{{Object: &v1alpha1.MemberCluster{}, Changed: readinessMayDiffer, Map: toAll}, account.Watch(toAll)},
	})
}

func readinessMayDiffer(before, after client.Object) bool {
	relevant := func(o client.Object) []any {
		status := o.(*v1alpha1.MemberCluster).Status
		return []any{status.FleetGateways, status.Features, status.Conditions}
	}
	return !maps.Equal(before.GetLabels(), after.GetLabels()) || !equality.Semantic.DeepEqual(relevant(before), relevant(after))
}

func (c Config) applyStatus(ctx context.Context, scope *reconcile.Scope, gateway *v1alpha1.FleetGateway) error {
	var members v1alpha1.MemberClusterList
	if err := scope.Client.List(ctx, &members, client.InNamespace(gateway.Namespace), client.UnsafeDisableDeepCopy); err != nil {
		return err
	}
	hubAccount, err := c.Accounts.Get(ctx, gateway.Spec.ProviderAccount)
	if err != nil {
		return err
	}
	status := summarize(gateway, members.Items)
	gateway.Status = status
	switch err := cmp.Or(validateSelectors(gateway.Spec), validatePods(gateway.Spec)); {
	case err != nil:
		return err
	case hubAccount == nil:
		return accountMissing(gateway.Spec.ProviderAccount)
	case status.SelectedClusters == 0:
		return failure.Waiting("NoClusters", "spec.clusterSelector matches the labels of no MemberCluster")
	case status.ReadyClusters < status.SelectedClusters:
		return failure.Waiting("ClustersNotReady", "%d of %d clusters are ready; status.problems says why the others are not", status.ReadyClusters, status.SelectedClusters)
	}
	return nil
}

// summarize returns a FleetGateway's status, with its conditions as they are.
func summarize(gateway *v1alpha1.FleetGateway, members []v1alpha1.MemberCluster) v1alpha1.FleetGatewayStatus {
	status := v1alpha1.FleetGatewayStatus{Conditions: gateway.Status.Conditions}
	for i := range members {
		member := &members[i]
		selected, _ := account.Selects(gateway, member.Labels) // The condition Ready names a mistake.
		if !selected && account.RecordOf(member, gateway.Name) == nil {
			continue
		}
		readiness := readinessIn(member, gateway)
		if selected {
			status.SelectedClusters++
		}
		if selected && readiness.Ready {
			status.ReadyClusters++
		}
		if readiness.Reason != "" {
			status.Problems = append(status.Problems, v1alpha1.ClusterProblem{Cluster: member.Name, GatewayReadiness: readiness})
		}
	}
	rank := map[bool]int{false: 0, true: 1}
	slices.SortFunc(status.Problems, func(a, b v1alpha1.ClusterProblem) int {
		return cmp.Or(cmp.Compare(rank[a.Ready], rank[b.Ready]), cmp.Compare(a.Cluster, b.Cluster))
	})
	status.Problems = status.Problems[:min(len(status.Problems), maxProblems)]
	return status
}

// readinessIn believes a cluster's record only while a controller is there to keep it up to date.
func readinessIn(member *v1alpha1.MemberCluster, gateway *v1alpha1.FleetGateway) v1alpha1.GatewayReadiness {
	record, features := account.RecordOf(member, gateway.Name), []string{FeatureName}
	if connected := meta.FindStatusCondition(member.Status.Conditions, v1alpha1.ConditionReady); connected != nil && connected.Status != metav1.ConditionTrue {
		return v1alpha1.GatewayReadiness{Reason: connected.Reason, Message: connected.Message}
	}
	if record != nil {
		features = append(features, string(record.Provider))
	}
	for _, name := range features {
		if feature := featureOf(member.Status.Features, name); feature.State != "" && feature.State != v1alpha1.FeatureRunning {
			return readinessOf(featureNotRunning(feature), nil)
		}
	}
	if record == nil || record.ObservedGeneration != gateway.Generation || (!record.Ready && record.Reason == "") {
		return v1alpha1.GatewayReadiness{Reason: "Pending", Message: "the cluster's owner has yet to apply this version of the FleetGateway"}
	}
	return record.GatewayReadiness
}

func validateSelectors(spec v1alpha1.FleetGatewaySpec) error {
	root, options := field.NewPath("spec"), metavalidation.LabelSelectorValidationOptions{}
	errs := metavalidation.ValidateLabelSelector(spec.ClusterSelector, options, root.Child("clusterSelector"))
	for i, entry := range spec.FailoverPriorities {
		errs = append(errs, metavalidation.ValidateLabelSelector(entry.ClusterSelector, options, root.Child("failoverPriorities").Index(i).Child("clusterSelector"))...)
	}
	return invalidSpec(errs)
}

func validatePods(spec v1alpha1.FleetGatewaySpec) error {
	return invalidSpec(workload.ValidateOne(spec.PodSettings, field.NewPath("spec", "podSettings")))
}

// invalidSpec sorts the mistakes, so that the message is the same each time.
func invalidSpec(errs field.ErrorList) error {
	if len(errs) == 0 {
		return nil
	}
	slices.SortFunc(errs, func(a, b *field.Error) int { return cmp.Compare(a.Error(), b.Error()) })
	return failure.Stalled("InvalidSpec", "the FleetGateway has a mistake: %w", errs.ToAggregate())
}
