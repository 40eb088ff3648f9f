// Package accesstunnel runs the client end of a tunnel for each AccessTunnel, behind a Service.
// It calls no provider. Its controller runs in the reconcile skeleton, which shows and retries its errors.
package accesstunnel

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/warren-operator/warren/pkg/apis/cloudflare/v1alpha1"
	warrenv1alpha1 "github.com/warren-operator/warren/pkg/apis/warren/v1alpha1"
	"github.com/warren-operator/warren/pkg/fleet"
	"github.com/warren-operator/warren/pkg/internal/failure"
	"github.com/warren-operator/warren/pkg/internal/hostname"
	"github.com/warren-operator/warren/pkg/internal/hub/account"
	"github.com/warren-operator/warren/pkg/internal/hub/rollout"
	"github.com/warren-operator/warren/pkg/internal/names"
	"github.com/warren-operator/warren/pkg/internal/reconcile"
	"github.com/warren-operator/warren/pkg/internal/workload"
)

// CRD is the name of AccessTunnel's CRD.
const CRD = "accesstunnels.networking.cfargotunnel.com"

type controller struct {
	rollouts   rollout.Rollouts
	connectors rollout.Workload
}

// Controller returns the controller. Its pods have the image and the settings of connectors.
func Controller(env reconcile.Env, rollouts rollout.Rollouts, connectors rollout.Workload) fleet.Controller {
	kind := v1alpha1.GroupVersion.WithKind("AccessTunnel").GroupKind()
	built := reconcile.Controller(env, reconcile.Definition[*v1alpha1.AccessTunnel]{
		Name:       "accesstunnel",
		Kind:       &v1alpha1.AccessTunnel{},
		CRD:        CRD,
		Conditions: func(a *v1alpha1.AccessTunnel) *[]metav1.Condition { return &a.Status.Conditions },
		Apply:      controller{rollouts, connectors}.apply,
		Dependents: func(ctx context.Context, scope *reconcile.Scope, _ *v1alpha1.AccessTunnel) ([]client.Object, error) {
			return scope.Controlled(ctx, &appsv1.DeploymentList{}, &corev1.ServiceList{})
		},
		Exports: &reconcile.Exports[*v1alpha1.AccessTunnel]{
			Spec: func(a *v1alpha1.AccessTunnel) *warrenv1alpha1.OperatorSpec { return a.OperatorSpec },
		},
		Watches: []fleet.Watch{
			reconcile.ChildDeployments(kind),
			{Object: &corev1.Service{}, Changed: reconcile.BeyondStatus, Map: reconcile.ToController(kind)},
		},
	})
	built.Requires = []string{CRD}
	return built
}

func (c controller) apply(ctx context.Context, scope *reconcile.Scope, object *v1alpha1.AccessTunnel) (err error) {
	in := inputs{object: object}
	if in.hostname, err = hostname.Clean(object.Target.FQDN); err != nil || hostname.IsWildcard(in.hostname) {
		return failure.Stalled("InvalidSpec", "target.fqdn must be the hostname that the service is published under, such as db.example.com")
	}
	if in.tokenDigest, err = readToken(ctx, scope, object.ServiceToken); err != nil {
		return err
	}
	staged, err := c.rollouts.Stage(ctx, scope, c.connectors, func(s workload.Settings) (*appsv1.Deployment, error) { return in.deployment(s), nil })
	if err != nil {
		return err
	}
	if !staged.Held {
		err = scope.Apply(ctx, staged.Deployment)
	}
	service := in.service()
	if err := errors.Join(err, scope.Apply(ctx, service)); err != nil {
		return err
	}
	if err := prune(ctx, scope, service.Name); err != nil {
		return err
	}
	return checkPod(ctx, scope, object.Name)
}

// checkPod returns why the Service has no pod behind it.
func checkPod(ctx context.Context, scope *reconcile.Scope, name string) error {
	running := &appsv1.Deployment{}
	if err := scope.Find(ctx, client.ObjectKey{Namespace: scope.Namespace, Name: name}, running); err != nil || running.Status.ReadyReplicas > 0 {
		return err
	}
	pods, err := scope.Pods(ctx, running)
	return cmp.Or(err, workload.Diagnose(running, pods), failure.Waiting("PodNotReady", "Deployment %s has no ready pod yet", name))
}

// readToken returns a digest of the service token, so that the pods roll when it changes.
func readToken(ctx context.Context, scope *reconcile.Scope, token *v1alpha1.AccessServiceToken) (string, error) {
	if token == nil {
		return "", nil
	}
	secret, err := account.NamedSecret(ctx, scope, strings.TrimSpace(token.SecretRef))
	if err != nil {
		return "", fmt.Errorf("serviceToken.secretRef: %w", err)
	}
	for _, key := range []string{token.IDKey, token.TokenKey} {
		// The pod gets the value as it is, where a line end would spoil a header.
		if value := string(secret.Data[key]); value == "" || value != strings.TrimSpace(value) {
			return "", failure.Stalled("SecretInvalid", "Secret %s needs a value under %s, with no space or line end around it", secret.Name, key)
		}
	}
	return names.Digest(string(secret.Data[token.IDKey]), string(secret.Data[token.TokenKey])), nil
}

// prune removes the Services that the object had under earlier names.
func prune(ctx context.Context, scope *reconcile.Scope, keep string) error {
	services, err := scope.Controlled(ctx, &corev1.ServiceList{})
	for _, service := range services {
		if service.GetName() != keep {
			err = errors.Join(err, scope.Remove(ctx, &corev1.Service{ObjectMeta: metav1.ObjectMeta{Name: service.GetName()}}))
		}
	}
	return err
}
