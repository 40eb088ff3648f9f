package enroll

import (
	"context"
	"fmt"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/warren-operator/warren/pkg/apis/warren/v1alpha1"
	"github.com/warren-operator/warren/pkg/internal/admin/kubeclient"
	"github.com/warren-operator/warren/pkg/internal/conditions"
)

// Drain is a request to move shared names away from a cluster, or to let them back.
type Drain struct {
	Name string
	Hub  kubeclient.Hub
	Undo bool
	// Timeout bounds the wait for shared hostnames to move. With none, there is no wait.
	Timeout time.Duration
}

// Apply sets or clears spec.drain. The cluster stays drained even if a hostname has nowhere to go.
func (d Drain) Apply(ctx context.Context, progress Progress) error {
	patch := client.RawPatch(types.MergePatchType, []byte(`{"spec":{"drain":true}}`))
	if d.Undo {
		patch = client.RawPatch(types.MergePatchType, []byte(`{"spec":{"drain":null}}`))
	}
	member := newMember(d.Hub, d.Name)
	if err := retryOnWebhook(ctx, func() error { return d.Hub.Patch(ctx, member, patch) }); apierrors.IsNotFound(err) {
		return d.Hub.NoSuchCluster(d.Name)
	} else if err != nil {
		return fmt.Errorf("changing the MemberCluster: %w", err)
	}
	if d.Undo {
		progress.Step(d.Name + " may serve shared names again, and gets back those for which it is preferred and healthy")
		return nil
	}
	progress.Step(d.Name + " is marked as drained")
	shared, sole, err := d.hostnames(ctx)
	if len(sole) > 0 {
		progress.Warn("no other cluster serves " + conditions.ListSome(sole) + "; a drain moves only what is shared")
	}
	if err != nil || d.Timeout == 0 {
		return err
	}
	err = wait.PollUntilContextTimeout(ctx, pollInterval, d.Timeout, true, func(context.Context) (done bool, err error) {
		shared, _, err = d.hostnames(ctx)
		return len(shared) == 0, err
	})
	if wait.Interrupted(err) && len(shared) > 0 {
		return fmt.Errorf("%s is drained, but still has %s; a hostname stays until another of its clusters is healthy, and its TunnelBindings say why none is", d.Name, conditions.ListSome(shared))
	} else if err == nil {
		progress.Step("No hostname that it shares is assigned to it any more")
	}
	return err
}

// hostnames returns the hostnames that are assigned to the cluster: those that other clusters could serve, and those that only it has.
func (d Drain) hostnames(ctx context.Context) (shared, sole []string, err error) {
	holdings, err := d.Hub.Holdings(ctx, d.Name)
	for _, h := range holdings {
		switch candidate := h.Holder.Candidate; {
		case h.Claim.Type != v1alpha1.ClaimHostname:
		case len(h.Claim.Holders) == 1:
			sole = append(sole, h.Claim.Name)
		case candidate != nil && candidate.TunnelID == h.Claim.Active:
			shared = append(shared, h.Claim.Name)
		}
	}
	return shared, sole, err
}
