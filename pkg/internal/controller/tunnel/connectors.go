package tunnel

import (
	"context"
	"errors"
	"fmt"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/warren-operator/warren/pkg/internal/cloudflare"
	"github.com/warren-operator/warren/pkg/internal/names"
	"github.com/warren-operator/warren/pkg/internal/rollout"
)

// Workload names cloudflared in the staged rollout.
const Workload = "cloudflared"

// runConnectors keeps the Deployment and its disruption budget. While the CA
// Secret is missing no new pod could start, so a running Deployment is left alone.
func (p *pass) runConnectors(ctx context.Context, token cloudflare.Token, pool map[string][]byte, poolErr error) error {
	if token == "" || p.object.Status.ConfigSource == "" {
		return nil
	}
	in := connectorInputs{object: p.object, running: &appsv1.Deployment{ObjectMeta: childMeta(p.object)}, image: p.Image}
	found, err := p.scope.Child(ctx, in.running)
	if err != nil || (found && poolErr != nil) {
		return err
	}
	if !found {
		in.running = &appsv1.Deployment{}
	}
	in.secrets = names.Digest(token.Claims().TunnelID, token.Claims().Secret, fmt.Sprint(pool))
	file := configMap{p, token.Claims().TunnelID}
	if in.config, err = p.configOf(ctx, file); err != nil || (in.local() && in.config == "") {
		return err
	}

	deployment, err := in.deployment()
	if err == nil && found && imageOf(deployment) == p.Image {
		if in.image, err = p.Rollouts.Image(ctx, p.scope, rollout.Workload{Name: Workload, Image: p.Image}, p.object.Name, containerName); err == nil {
			deployment, err = in.deployment()
		}
	}
	if err != nil {
		return err
	}
	deployment.ResourceVersion = in.running.ResourceVersion
	if err := p.scope.Ensure(ctx, deployment); err != nil {
		return err
	}
	return errors.Join(p.scope.Ensure(ctx, disruptionBudget(p.object, deployment)), p.removeConfig(ctx, in))
}

// configOf returns the connectors' file, if they have one. A remote tunnel gets
// one with no rules if its deployPatch, written for cloudflare-operator, relies on it.
func (p *pass) configOf(ctx context.Context, file configMap) (string, error) {
	if p.object.Status.ConfigSource != cloudflare.SourceLocal {
		if !strings.Contains(p.object.Spec.DeployPatch, configDir) {
			return "", nil
		}
		if err := file.Write(ctx, cloudflare.Config{}); err != nil {
			return "", err
		}
	}
	return file.text(ctx)
}

// removeConfig waits until no pod is left that mounts the file.
func (p *pass) removeConfig(ctx context.Context, in connectorInputs) error {
	child := &corev1.ConfigMap{ObjectMeta: childMeta(p.object)}
	if err := p.scope.Client.Get(ctx, client.ObjectKey{Namespace: p.scope.Home, Name: child.Name}, child); err != nil || in.config != "" {
		return client.IgnoreNotFound(err)
	}
	status := in.running.Status
	if _, mounted := in.running.Spec.Template.Annotations[configAnnotation]; mounted || status.Replicas > status.UpdatedReplicas ||
		(status.Replicas > 0 && status.ObservedGeneration < in.running.Generation) {
		p.scope.LookAgain(podRecheck)
		return nil
	}
	return p.scope.Remove(ctx, child)
}
