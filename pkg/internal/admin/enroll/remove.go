package enroll

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/warren-operator/warren/pkg/apis/warren/v1alpha1"
	"github.com/warren-operator/warren/pkg/fleet"
	"github.com/warren-operator/warren/pkg/internal/admin/kubeclient"
	"github.com/warren-operator/warren/pkg/internal/feature"
	"github.com/warren-operator/warren/pkg/internal/relay"
)

// Removal is a request to unregister a cluster.
type Removal struct {
	Features feature.List
	Name     string
	Hub      kubeclient.Hub
	// Spoke, if set, has the user's credentials, with which the hub's are revoked.
	Spoke *kubeclient.Cluster
	// Timeout bounds the wait for the hub, and then the wait for the spoke.
	Timeout time.Duration
}

// RemovalResult says what a Removal has left in place.
type RemovalResult struct {
	// Claims counts the names that the cluster goes on holding on the hub.
	Claims int
	// LeasesLeft says that this hub's ownership Leases may still be in the spoke.
	LeasesLeft bool
	// FinalizersErr says why some of Warren's finalizers may still be there.
	FinalizersErr error
	// AccessLeft says that the hub's credential was not revoked, and Revocable that another Removal, given the spoke, would revoke it.
	AccessLeft, Revocable bool
}

// Apply unregisters the cluster even if it cannot be reached, and calls no provider.
func (r Removal) Apply(ctx context.Context, progress Progress) (result RemovalResult, err error) {
	existing, err := lookUp(ctx, r.Hub, r.Name)
	if err != nil {
		return result, err
	}
	registered := existing.member != nil || existing.hasKubeconfig()
	if r.Spoke != nil && existing.isOfAnotherCluster(r.Spoke) {
		return result, fmt.Errorf("%s is not the cluster that the hub knows as %s; --context names the spoke, and --hub-context the hub", r.Spoke.Name, r.Name)
	}
	if registered {
		if result, err = r.unregister(ctx, existing, progress); err != nil {
			return result, err
		}
	}
	revoked, err := r.revoke(ctx, existing, progress)
	if err == nil && !registered && !revoked {
		err = r.Hub.NoSuchCluster(r.Name)
	}
	holdings, unlisted := r.Hub.Holdings(ctx, r.Name)
	if unlisted != nil {
		progress.Warn(unlisted.Error())
	}
	result.AccessLeft, result.Claims = !revoked, len(holdings)
	return result, err
}

func (r Removal) unregister(ctx context.Context, existing registration, progress Progress) (result RemovalResult, err error) {
	if err := r.stopServing(ctx, existing); err != nil {
		return result, err
	}
	if existing.member != nil {
		result = r.cleanSpoke(ctx, existing, progress)
	}
	if existing.hasKubeconfig() {
		result.Revocable = strings.HasSuffix(existing.secret.Annotations[accessAnnotation], accessID(r.Hub, r.Name))
		if err := r.Hub.Delete(ctx, existing.secret); client.IgnoreNotFound(err) != nil {
			return result, fmt.Errorf("deleting the hub's Secret: %w", err)
		}
	}
	if err := r.Hub.Delete(ctx, newMember(r.Hub, r.Name)); client.IgnoreNotFound(err) != nil {
		return result, fmt.Errorf("deleting the MemberCluster: %w", err)
	}
	// The garbage collector would leave the record of a cluster that an Argo CD or Cluster API Secret registered.
	record := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: r.Hub.Namespace, Name: fleet.RecordName(r.Name)}}
	if err := r.Hub.Delete(ctx, record); client.IgnoreNotFound(err) != nil {
		progress.Warn("the hub's copy of the MemberCluster stays: " + err.Error())
	}
	progress.Step("Deleted its registration from the hub")
	return result, nil
}

// stopServing makes the hub stop serving the cluster, or it would write its ownership Leases again.
// The Secret is only switched off, so that a second attempt still has a way into the spoke.
func (r Removal) stopServing(ctx context.Context, existing registration) error {
	replicas, err := r.Hub.Replicas(ctx)
	if err != nil {
		return err
	}
	if existing.hasKubeconfig() {
		switchedOff := existing.secret.DeepCopy()
		switchedOff.Labels[v1alpha1.KubeconfigLabel] = "false"
		if err := r.Hub.Patch(ctx, switchedOff, client.MergeFrom(existing.secret)); err != nil {
			return fmt.Errorf("switching the hub's Secret off: %w", err)
		}
	} else if existing.member.Status.SecretVersion != "" && kubeclient.AnyAlive(replicas) {
		return fmt.Errorf("%s comes from an Argo CD or Cluster API Secret, and the hub would only register it again; "+
			"remove that Secret first, or set spec.suspend on the MemberCluster", r.Name)
	}
	if existing.member == nil || !kubeclient.AnyAlive(replicas) {
		return nil
	}
	err = wait.PollUntilContextTimeout(ctx, pollInterval, r.Timeout, true, func(context.Context) (bool, error) {
		member := &v1alpha1.MemberCluster{}
		err := r.Hub.Get(ctx, r.Hub.Key(r.Name), member)
		ready := meta.FindStatusCondition(member.Status.Conditions, v1alpha1.ConditionReady)
		return ready != nil && ready.Reason == v1alpha1.ReasonSecretMissing, err
	})
	if wait.Interrupted(err) {
		return errors.New("the hub has not let go of the cluster; if an Argo CD or Cluster API Secret registers it too, remove that, then run this again")
	}
	return err
}

// revoke deletes the hub's ServiceAccount, roles and token in the spoke, and reports whether there were any.
func (r Removal) revoke(ctx context.Context, existing registration, progress Progress) (bool, error) {
	if r.Spoke == nil {
		return false, nil
	}
	if other, err := existing.successor(ctx, r.Hub.HubID, r.Spoke); err != nil {
		return false, err
	} else if other != "" {
		progress.Warn("hub " + other + " has taken this cluster over, perhaps with a copy of this hub's Secret, so the credential stays; if it has its own, run this again")
		return false, nil
	}
	granted := accessTo(r.Spoke, r.Hub, r.Name, existing)
	objects, err := granted.list(ctx)
	if err != nil || len(objects) == 0 {
		return false, err
	}
	if err := granted.revoke(ctx, objects...); err != nil {
		return false, err
	}
	progress.Step("Deleted the hub's ServiceAccount, roles and token from the spoke")
	if slices.ContainsFunc(objects, func(object client.Object) bool { return object.GetName() == relay.Name }) {
		progress.Step("Deleted its relay")
	}
	return true, nil
}
