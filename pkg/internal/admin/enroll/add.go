package enroll

import (
	"bytes"
	"cmp"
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
	"github.com/warren-operator/warren/pkg/internal/admin/kubeclient"
	"github.com/warren-operator/warren/pkg/internal/conditions"
)

const (
	restoreTimeout = 30 * time.Second

	formerCredentialStays = "the former credential stays valid until this command is run without --wait=false"
)

// Apply registers the cluster and waits for the hub to use the new credential,
// unless timeout is zero. Only then is anything revoked.
func (p *Plan) Apply(ctx context.Context, timeout time.Duration, progress Progress) error {
	if timeout > 0 && !kubeclient.AnyAlive(p.replicas) {
		return fmt.Errorf("%w\nTo register the cluster all the same, pass --wait=false", p.hub.NotRunning())
	}
	// Nothing is granted for a registration that the hub would refuse.
	if err := p.storeMember(ctx, client.NewDryRunClient(p.hub)); err != nil {
		return err
	}
	if p.relay != nil {
		return p.applyDialOut(ctx, timeout, progress)
	}
	// Listed before the new token exists, so that a later run's token is never among them.
	before, err := p.access.list(ctx)
	if err != nil {
		return err
	}
	outdated := except(before, p.InSpoke)
	if err := p.access.grant(ctx, p.InSpoke); err != nil {
		return err
	}
	progress.Step(p.describeGrant())
	issued, err := p.access.issue(ctx, p.account, p.choices)
	if err != nil {
		return err
	}
	if err := p.tryToken(ctx, issued.value); err != nil {
		return errors.Join(err, p.undoGrant(ctx, before, issued, progress))
	}
	if issued.warning != "" {
		progress.Warn(issued.warning)
	}
	secret, err := p.store(ctx, issued)
	if err != nil {
		return err
	}
	progress.Step(fmt.Sprintf("Secret %s on the hub holds its kubeconfig, for %s", client.ObjectKeyFromObject(secret), p.address.Server))
	if p.proxy != nil {
		progress.Step("The hub goes through the proxy " + p.proxy.Host + ", as you do; --keep-proxy-url=false has it go directly")
	}

	if timeout == 0 {
		if len(outdated) > 0 {
			progress.Warn(formerCredentialStays)
		}
		return nil
	}
	if err := p.awaitServed(ctx, secret, timeout, progress); errors.Is(err, errWorseThanBefore) {
		return errors.Join(err, p.restore(ctx, secret, issued, progress))
	} else if err != nil {
		return err
	}
	return p.removeOutdated(ctx, outdated, progress)
}

func (p *Plan) describeGrant() string {
	return fmt.Sprintf("ServiceAccount %s may work in %s", p.account, cmp.Or(strings.Join(p.member.Spec.Namespaces, ", "), "every namespace"))
}

// removeOutdated deletes what only an earlier registration needed.
func (p *Plan) removeOutdated(ctx context.Context, outdated []client.Object, progress Progress) error {
	if len(outdated) == 0 {
		return nil
	}
	if namespaces := p.member.Spec.Namespaces; p.existing.member != nil && len(namespaces) > 0 {
		leases, err := listOwnershipLeases(ctx, p.access.spoke)
		if err != nil {
			return err
		}
		// A namespace may refuse the delete for good, which must not keep the former credential alive.
		if err := deleteLeases(ctx, p.access.spoke, p.existing.unneeded(leases, p.hub.HubID, p.access.spoke, namespaces...), progress); err != nil {
			progress.Warn(err.Error())
		}
	}
	if err := p.access.revoke(ctx, outdated...); err != nil {
		return err
	}
	progress.Step("Revoked the former credential")
	return nil
}

// store writes the MemberCluster first. From a Secret alone the hub would make
// a MemberCluster of its own, and serve every namespace.
func (p *Plan) store(ctx context.Context, issued token) (*corev1.Secret, error) {
	if err := p.storeMember(ctx, p.hub); err != nil {
		return nil, err
	}
	secret := &corev1.Secret{}
	if p.existing.secret != nil {
		p.existing.followRenewal(ctx, p.hub)
		secret = p.existing.secret.DeepCopy()
	}
	err := p.fillSecret(secret, issued.value, p.proxy)
	if err != nil {
		return nil, err
	}
	if p.existing.secret == nil {
		err = p.hub.Create(ctx, secret)
	} else {
		err = p.hub.Update(ctx, secret)
	}
	if err != nil {
		return nil, fmt.Errorf("storing the kubeconfig on the hub: %w", err)
	}
	return secret, nil
}

func (p *Plan) storeMember(ctx context.Context, hub client.Writer) error {
	err := retryOnWebhook(ctx, func() error {
		if p.existing.member == nil {
			return hub.Create(ctx, p.member.DeepCopy())
		}
		return hub.Patch(ctx, withSettings(p.existing.member, p.member), client.MergeFrom(p.existing.member))
	})
	if err != nil {
		return fmt.Errorf("writing MemberCluster %s: %w", client.ObjectKeyFromObject(p.member), err)
	}
	return nil
}

func withSettings(member, from *v1alpha1.MemberCluster) *v1alpha1.MemberCluster {
	edited, from := member.DeepCopy(), from.DeepCopy()
	edited.Labels, edited.Spec = from.Labels, from.Spec
	return edited
}

// wasServed says whether the hub had a kubeconfig that worked.
func (r registration) wasServed() bool {
	if !r.hasKubeconfig() || r.member == nil {
		return false
	}
	ready := meta.FindStatusCondition(r.member.Status.Conditions, v1alpha1.ConditionReady)
	return ready != nil && (ready.Status == metav1.ConditionTrue || ready.Reason == v1alpha1.ReasonSuspended)
}

// restore puts back the registration that worked, also after Ctrl-C.
func (p *Plan) restore(ctx context.Context, stored *corev1.Secret, issued token, progress Progress) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), restoreTimeout)
	defer cancel()
	if err := errors.Join(
		p.access.grant(ctx, p.formerRBACObjects()),
		retryOnWebhook(ctx, func() error {
			return p.hub.Patch(ctx, p.existing.member.DeepCopy(), client.MergeFrom(withSettings(p.existing.member, p.member)))
		}),
	); err != nil {
		progress.Warn("the new settings stay: " + err.Error())
	}

	stored.Data = p.existing.secret.Data
	metav1.SetMetaDataAnnotation(&stored.ObjectMeta, choicesAnnotation, p.existing.secret.Annotations[choicesAnnotation])
	setRenewAnnotation(stored, p.existing.renewAnnotation())
	if err := p.hub.Update(ctx, stored); err != nil {
		return fmt.Errorf("putting the former kubeconfig back: %w", err)
	}
	progress.Step("Put the former kubeconfig back")
	return p.access.revoke(ctx, issued.secret)
}

var errWorseThanBefore = errors.New("the hub has not connected with the new kubeconfig")

var connectionReasons = []string{v1alpha1.ReasonUnreachable, v1alpha1.ReasonInvalidKubeconfig}

// awaitServed waits for the hub to report on the stored kubeconfig. It gives up
// at once where waiting cannot help, or would prolong an outage.
func (p *Plan) awaitServed(ctx context.Context, stored *corev1.Secret, timeout time.Duration, progress Progress) error {
	name, lastMessage := p.member.Name, "the hub has not tried the new kubeconfig"
	err := wait.PollUntilContextTimeout(ctx, pollInterval, timeout, true, func(context.Context) (bool, error) {
		member, ready, err := p.readReady(ctx, stored)
		if err != nil || ready == nil || ready.Status == metav1.ConditionUnknown {
			return false, err
		}
		switch refused := p.refusalIn(ready); {
		case ready.Status == metav1.ConditionTrue:
			reportReady(member, progress)
			return true, nil
		case ready.Reason == v1alpha1.ReasonSuspended:
			progress.Warn(name + " is suspended: " + ready.Message)
			return true, nil
		case refused != nil && p.existing.wasServed():
			return false, fmt.Errorf("%w: %w", errWorseThanBefore, refused)
		case refused != nil:
			return false, fmt.Errorf("%s is registered but not served: %w\nIts ServiceAccount and its registration stay until you add it again, "+
				"or run `warren cluster remove %[1]s` with the same --context or --spoke-kubeconfig", name, refused)
		case p.existing.wasServed() && slices.Contains(connectionReasons, ready.Reason):
			return false, fmt.Errorf("%w: %s", errWorseThanBefore, ready.Message)
		case meta.IsStatusConditionTrue(member.Status.Conditions, v1alpha1.ConditionStalled):
			return false, fmt.Errorf("%s is registered but not served: %s", name, ready.Message)
		case ready.Message != lastMessage:
			lastMessage = ready.Message
			progress.Step("Waiting, as the hub says: " + lastMessage)
		}
		return false, nil
	})
	if (wait.Interrupted(err) || ctx.Err() != nil) && p.existing.wasServed() {
		return fmt.Errorf("%w: %s", errWorseThanBefore, lastMessage)
	}
	if wait.Interrupted(err) {
		return fmt.Errorf("%s is registered but not ready: %s\nRun this command again to finish", name, lastMessage)
	}
	return err
}

// readReady returns the MemberCluster and its Ready condition. The condition is nil while it is about an earlier Secret or spec.
func (p *Plan) readReady(ctx context.Context, stored *corev1.Secret) (*v1alpha1.MemberCluster, *metav1.Condition, error) {
	key, secret, member := p.hub.Key(stored.Name), &corev1.Secret{}, &v1alpha1.MemberCluster{}
	if err := errors.Join(p.hub.Get(ctx, key, secret), p.hub.Get(ctx, key, member)); err != nil {
		return nil, nil, fmt.Errorf("waiting for the hub: %w", err)
	}
	if !bytes.Equal(secret.Data[v1alpha1.KubeconfigKey], stored.Data[v1alpha1.KubeconfigKey]) {
		return nil, nil, fmt.Errorf("something else replaced the kubeconfig in the hub's Secret %s, so nothing was revoked", key)
	}
	if member.Status.SecretVersion != secret.ResourceVersion {
		return member, nil, nil
	}
	return member, conditions.CurrentReady(member.Status.Conditions, member.Generation), nil
}

func reportReady(member *v1alpha1.MemberCluster, progress Progress) {
	progress.Step(fmt.Sprintf("%s is ready: Kubernetes %s, served by %s", member.Name, member.Status.KubernetesVersion, member.Status.Owner))
	for _, feature := range member.Status.Features {
		if feature.State != v1alpha1.FeatureRunning && feature.State != v1alpha1.FeatureDisabled {
			progress.Step(fmt.Sprintf("Feature %s is off: %s", feature.Name, feature.Message))
		}
	}
}
