package enroll

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/api/meta"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/warren-operator/warren/pkg/apis/warren/v1alpha1"
	"github.com/warren-operator/warren/pkg/internal/admin/kubeclient"
	"github.com/warren-operator/warren/pkg/internal/hub/claim"
	"github.com/warren-operator/warren/pkg/internal/hub/rollout"
	"github.com/warren-operator/warren/pkg/internal/retry"
)

// Release is a request to free the claims of a cluster that is gone for good.
type Release struct {
	Name string
	Hub  kubeclient.Hub
	// Force frees the claims even though the hub serves the cluster.
	Force bool
}

// ReleasePlan is what a Release would free.
type ReleasePlan struct {
	Holdings []kubeclient.Holding
	// Rollouts are those that wait for the cluster.
	Rollouts []v1alpha1.FleetRollout
	// Spared counts the claims of the cluster that has the name at present, if an earlier cluster's are freed.
	Spared int
	// Rebuilt says that the name has passed to another cluster.
	Rebuilt bool

	release Release
}

// Plan works out what to free, and writes nothing.
func (r Release) Plan(ctx context.Context) (ReleasePlan, error) {
	existing, err := lookUp(ctx, r.Hub, r.Name)
	if err != nil {
		return ReleasePlan{}, err
	}
	plan := ReleasePlan{release: r}
	if plan.Holdings, err = r.Hub.Holdings(ctx, r.Name); err != nil {
		return plan, err
	}
	rollouts := &v1alpha1.FleetRolloutList{}
	if err := r.Hub.List(ctx, rollouts, client.InNamespace(r.Hub.Namespace)); err != nil {
		return plan, fmt.Errorf("listing the hub's FleetRollouts: %w", err)
	}
	// A hub that serves the cluster reports its Deployments, or finds them gone, by itself.
	if isServed := existing.member != nil && meta.IsStatusConditionTrue(existing.member.Status.Conditions, v1alpha1.ConditionReady); !isServed || r.Force {
		plan.Rollouts = slices.DeleteFunc(rollouts.Items, func(each v1alpha1.FleetRollout) bool { return !rollout.DropCluster(each.DeepCopy(), r.Name) })
	}
	if existing.member == nil && len(plan.Holdings)+len(plan.Rollouts) == 0 {
		return plan, fmt.Errorf("the hub has no cluster %q in namespace %s, and no claim is held under that name; `kubectl get fleetclaims` shows the holders", r.Name, r.Hub.Namespace)
	}
	if existing.member != nil && existing.member.Status.ClusterID != "" {
		earlier := slices.DeleteFunc(slices.Clone(plan.Holdings), func(h kubeclient.Holding) bool { return string(h.Holder.ClusterID) == existing.member.Status.ClusterID })
		if plan.Rebuilt = len(earlier) > 0; plan.Rebuilt {
			plan.Holdings, plan.Spared = earlier, len(plan.Holdings)-len(earlier)
		}
	}
	return plan, plan.checkGone(ctx)
}

// checkGone refuses to free the claims of a cluster that the hub serves, whether under this name or another.
func (p ReleasePlan) checkGone(ctx context.Context) error {
	members, err := p.release.Hub.Members(ctx)
	if err != nil || p.release.Force {
		return err
	}
	for _, member := range members {
		if slices.ContainsFunc(p.Holdings, func(h kubeclient.Holding) bool { return serves(&member, h.Holder) }) {
			return fmt.Errorf("the hub serves this cluster, as %s, so its objects still use these names and would claim them again; "+
				"delete the objects there, or run `warren cluster remove %[1]s` first, or pass --force", member.Name)
		}
	}
	return nil
}

// serves reports whether the hub serves the object that holds a claim through this MemberCluster.
func serves(member *v1alpha1.MemberCluster, holder claim.Holder) bool {
	served := member.Status.Namespaces
	coversHolder := member.Name == holder.Cluster || len(served) == 0 || slices.Contains(served, holder.Namespace)
	return coversHolder && member.Status.ClusterID == string(holder.ClusterID) && meta.IsStatusConditionTrue(member.Status.Conditions, v1alpha1.ConditionReady)
}

// Apply frees what was planned and nothing that was claimed since. It calls no provider.
func (p ReleasePlan) Apply(ctx context.Context) error {
	// The cluster may have come back while the user was reading.
	if err := p.checkGone(ctx); err != nil {
		return err
	}
	for i, held := range p.Holdings {
		if err := p.release.Hub.EditClaim(ctx, claim.KeyOf(held.Claim), func(spec *claim.Spec) {
			// An intent has no next holder and no resource to prune, so nothing would ever delete it once freed.
			if claim.Free(spec, held.Holder); claim.IsIntent(spec) {
				spec.Released = nil
			}
		}); err != nil {
			return errors.Join(err, fmt.Errorf("%d of %d claims were freed; run this again for the rest", i, len(p.Holdings)))
		}
	}
	for _, waiting := range p.Rollouts {
		if err := retry.OnConflict(func() error {
			if err := p.release.Hub.Get(ctx, client.ObjectKeyFromObject(&waiting), &waiting); err != nil || !rollout.DropCluster(&waiting, p.release.Name) {
				return client.IgnoreNotFound(err)
			}
			return p.release.Hub.Update(ctx, &waiting)
		}); err != nil {
			return fmt.Errorf("taking the cluster out of the rollout of %s: %w", waiting.Spec.Image, err)
		}
	}
	return nil
}
