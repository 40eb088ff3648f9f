package tunnel

import (
	"context"
	"errors"
	"fmt"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	warrenv1alpha1 "github.com/warren-operator/warren/pkg/apis/warren/v1alpha1"
	cloudflareapi "github.com/warren-operator/warren/pkg/internal/cloudflare/api"
	"github.com/warren-operator/warren/pkg/internal/cloudflare/routing"
	"github.com/warren-operator/warren/pkg/internal/hub/rollout"
	"github.com/warren-operator/warren/pkg/internal/names"
	"github.com/warren-operator/warren/pkg/internal/workload"
)

// Workload describes cloudflared to the staged rollout.
func Workload(fleet workload.FleetSettings, image string) rollout.Workload {
	return rollout.Workload{
		Name: "cloudflared", Container: containerName,
		Defaults: workload.Defaults{FleetSettings: fleet, Workload: warrenv1alpha1.WorkloadConnector, Image: image},
	}
}

// connectorRequest is what a reconcile has learned before it applies the connectors.
type connectorRequest struct {
	token         cloudflareapi.Token
	caPool        map[string][]byte
	caPoolMissing bool
	// routes is nil if the tunnel's rules are not known.
	routes *routing.SyncResult
}

// connectorPods is the connectors' Deployment as it was found, and the file that its pods should have.
type connectorPods struct {
	// deployment is empty if there was none.
	deployment *appsv1.Deployment
	config     string
	// blocked says that the tunnel has someone else's rule that Warren's pods could not serve, so that they are not started or changed.
	blocked bool
}

// applyConnectors keeps the Deployment and its disruption budget. While the CA
// Secret is missing no new pod could start, so a running Deployment is left alone.
func (r *reconciler) applyConnectors(ctx context.Context, req connectorRequest) (connectorPods, error) {
	pods := connectorPods{deployment: &appsv1.Deployment{}}
	if req.token == "" || r.object.Status.ConfigSource == "" {
		return pods, nil
	}
	running := &appsv1.Deployment{ObjectMeta: childMeta(r.object)}
	found, err := r.scope.Child(ctx, running)
	if err != nil {
		return pods, err
	}
	if found {
		pods.deployment = running
	}
	in := connectorInputs{object: r.object, running: pods.deployment}
	if pods.config, err = r.configOf(ctx, localRules{r.scope, r.object, req.token.Claims().TunnelID}); err != nil {
		return pods, err
	}
	if (found && req.caPoolMissing) || (in.local() && pods.config == "") {
		return pods, nil
	}
	in.config, in.secrets = pods.config, names.Digest(req.token.Claims().TunnelID, req.token.Claims().Secret, fmt.Sprint(req.caPool))
	if req.routes != nil {
		in.rules = len(req.routes.Config.Ingress)
	}
	staged, err := r.Rollouts.Stage(ctx, r.scope, r.Connectors, in.deployment)
	if err != nil {
		return pods, err
	}

	// Cloudflare sends a request to the closest connector, so each must be able to serve every rule.
	var rejectsConfig bool
	var ruleErr error
	starting := !found || ptr.Deref(running.Spec.Replicas, 1) == 0
	if req.routes != nil {
		rejectsConfig, ruleErr = checkServable(req.routes, staged.Deployment, req.caPool)
	} else if starting && !in.local() && !WantsNew(r.object.Spec) {
		return pods, nil
	}
	if pods.blocked = ruleErr != nil && (starting || rejectsConfig); pods.blocked {
		// Pods that run may still have an earlier configuration, which new ones would not get.
		return pods, ruleErr
	}
	if !staged.Held {
		staged.Deployment.ResourceVersion = in.running.ResourceVersion
		if err := r.scope.Apply(ctx, staged.Deployment); err != nil {
			return pods, err
		}
	}
	return pods, errors.Join(r.scope.Apply(ctx, workload.DisruptionBudget(childMeta(r.object), staged.Deployment)), r.removeConfig(ctx, in), ruleErr)
}

// configOf returns the connectors' file, if they have one. A remote tunnel gets
// one with no rules if its deployPatch, written for cloudflare-operator, relies on it.
func (r *reconciler) configOf(ctx context.Context, file localRules) (string, error) {
	if r.object.Status.ConfigSource != cloudflareapi.SourceLocal {
		if !strings.Contains(r.object.Spec.DeployPatch, configDir) {
			return "", nil
		}
		if _, err := file.Write(ctx, cloudflareapi.Config{}); err != nil {
			return "", err
		}
	}
	return file.text(ctx)
}

// removeConfig waits until no pod is left that mounts the file.
func (r *reconciler) removeConfig(ctx context.Context, in connectorInputs) error {
	child := &corev1.ConfigMap{ObjectMeta: childMeta(r.object)}
	if err := r.scope.Client.Get(ctx, client.ObjectKey{Namespace: r.scope.Namespace, Name: child.Name}, child); err != nil || in.config != "" {
		return client.IgnoreNotFound(err)
	}
	status := in.running.Status
	if _, mounted := in.running.Spec.Template.Annotations[configAnnotation]; mounted || status.Replicas > status.UpdatedReplicas ||
		(status.Replicas > 0 && status.ObservedGeneration < in.running.Generation) {
		r.scope.RequeueAfter(podRecheck)
		return nil
	}
	return r.scope.Remove(ctx, child)
}
