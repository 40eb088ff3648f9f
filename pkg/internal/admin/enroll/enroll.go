// Package enroll is the logic of `warren cluster add`, `remove`, `drain` and `release`, which act with the
// user's own credentials. Its errors are written for the user, and each operation can be run again after one.
package enroll

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/warren-operator/warren/pkg/apis/warren/v1alpha1"
	"github.com/warren-operator/warren/pkg/internal/admin/kubeclient"
)

const pollInterval = 200 * time.Millisecond

// Progress is told what happens, as it happens.
type Progress struct {
	Step, Warn func(text string)
}

// registration is what the hub holds under one name.
type registration struct {
	// member and secret are each nil if they do not exist.
	member *v1alpha1.MemberCluster
	secret *corev1.Secret
	// others are the hub's other clusters.
	others []v1alpha1.MemberCluster
}

func lookUp(ctx context.Context, hub kubeclient.Hub, name string) (r registration, err error) {
	if r.others, err = hub.Members(ctx); err != nil {
		return r, err
	}
	if i := slices.IndexFunc(r.others, func(m v1alpha1.MemberCluster) bool { return m.Name == name }); i >= 0 {
		r.member = r.others[i].DeepCopy()
		r.others = slices.Delete(r.others, i, i+1)
	}
	secret := &corev1.Secret{}
	switch err := hub.Get(ctx, hub.Key(name), secret); {
	case err == nil:
		r.secret = secret
	case !apierrors.IsNotFound(err):
		return r, fmt.Errorf("reading the hub's Secret: %w", err)
	}
	return r, nil
}

// hasKubeconfig reports whether the Secret is a kubeconfig Secret, and does not just share the cluster's name.
func (r registration) hasKubeconfig() bool {
	return r.secret != nil && r.secret.Labels[v1alpha1.KubeconfigLabel] != ""
}

// isOfAnotherCluster reports whether the hub knows a different cluster by this name.
func (r registration) isOfAnotherCluster(spoke *kubeclient.Cluster) bool {
	return r.member != nil && r.member.Status.ClusterID != "" && r.member.Status.ClusterID != spoke.ID
}

const webhookTimeout = 10 * time.Second

// retryOnWebhook repeats a write of a MemberCluster while the API server cannot call
// the hub's webhook. A Service routes to pods only a moment after Helm has seen them ready.
func retryOnWebhook(ctx context.Context, write func() error) (err error) {
	_ = wait.PollUntilContextTimeout(ctx, pollInterval, webhookTimeout, true, func(context.Context) (bool, error) {
		err = write()
		return !isWebhookUnreachable(err), nil
	})
	if isWebhookUnreachable(err) {
		return fmt.Errorf("%w\nTo call Warren's webhook, the API server must reach a ready pod of the hub, on the port that the chart's webhooks.port names (by default 9443)", err)
	}
	return err
}

// isWebhookUnreachable has to read the message, since the API server gives this failure no reason or cause of its own.
func isWebhookUnreachable(err error) bool {
	return apierrors.IsInternalError(err) && strings.Contains(err.Error(), "failed calling webhook")
}
