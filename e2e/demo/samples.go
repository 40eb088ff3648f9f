package main

import (
	"context"
	"fmt"
	"os"
	"path"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/warren-operator/warren/e2e/internal/rig"
	cloudflarev1alpha1 "github.com/warren-operator/warren/pkg/apis/cloudflare/v1alpha1"
	cloudflarev1alpha2 "github.com/warren-operator/warren/pkg/apis/cloudflare/v1alpha2"
	warrenv1alpha1 "github.com/warren-operator/warren/pkg/apis/warren/v1alpha1"
)

// Where the samples are, and the names that they use.
const (
	samplesDir = "config/samples"

	tunnelName      = "edge"
	bindingName     = "shop"
	serviceName     = "web"
	placeholderName = "shop-tls"
)

// applySample takes the names and values of further variables.
func (d *demo) applySample(ctx context.Context, cluster *rig.Cluster, namespace, file string, more ...string) error {
	sample, err := os.ReadFile(path.Join(samplesDir, file))
	if err != nil {
		return err
	}
	variables := strings.NewReplacer(append(more,
		"${CLOUDFLARE_ACCOUNT_ID}", d.hub.Cloudflare.Account.ID,
		"${CLOUDFLARE_API_TOKEN}", d.hub.Cloudflare.Account.Token,
		"${NGROK_API_KEY}", d.hub.Ngrok.Account.APIKey,
	)...)
	return cluster.ApplyYAML(ctx, namespace, []byte(variables.Replace(string(sample))))
}

func (d *demo) applyToSpoke(ctx context.Context, spoke *rig.Cluster, file string) error {
	heading("Applying " + path.Join(samplesDir, file) + " to " + spoke.Name)
	return d.applySample(ctx, spoke, metav1.NamespaceDefault, file)
}

func (d *demo) publishHostname(ctx context.Context) error {
	if err := d.applySample(ctx, d.east, metav1.NamespaceDefault, "spoke/cloudflare-token.yaml"); err != nil {
		return err
	}
	if err := d.applyToSpoke(ctx, d.east, "spoke/tunnel.yaml"); err != nil {
		return err
	}
	var tunnel cloudflarev1alpha2.Tunnel
	if err := await(ctx, d.east, tunnelName, &tunnel, func() error { return checkReady(tunnel.Status.Conditions) }); err != nil {
		return err
	}
	var binding cloudflarev1alpha1.TunnelBinding
	if err := await(ctx, d.east, bindingName, &binding, func() error { return checkReady(binding.Status.Conditions) }); err != nil {
		return err
	}
	connector, err := awaitDeployment(ctx, d.east, tunnelName)
	if err != nil {
		return err
	}
	origin, err := d.hub.Cloudflare.Origin(binding.Status.Hostnames, "/")
	if err != nil {
		return fmt.Errorf("following the hostname at Cloudflare: %w", err)
	}
	table(
		row{"Tunnel " + tunnel.Name, "Ready, ID " + tunnel.Status.TunnelID},
		row{"Deployment " + connector.Name, connector.Spec.Template.Spec.Containers[0].Image},
		row{"TunnelBinding " + binding.Name, "Ready"},
		row{"At Cloudflare", binding.Status.Hostnames + " -> " + origin},
	)
	return nil
}

func (d *demo) keepPlaceholder(ctx context.Context) error {
	if err := d.applyToSpoke(ctx, d.north, "spoke/placeholder.yaml"); err != nil {
		return err
	}
	placeholder, err := awaitDeployment(ctx, d.north, placeholderName)
	if err != nil {
		return err
	}
	for _, volume := range placeholder.Spec.Template.Spec.Volumes {
		if volume.CSI != nil {
			table(row{"Deployment " + placeholder.Name, "mounts SecretProviderClass " + volume.CSI.VolumeAttributes["secretProviderClass"]})
			return nil
		}
	}
	return fmt.Errorf("the Deployment %s mounts no SecretProviderClass", placeholder.Name)
}

// await rereads an object of the default namespace until check passes.
func await(ctx context.Context, cluster *rig.Cluster, name string, object client.Object, check func() error) error {
	err := rig.Await(ctx, func(ctx context.Context) error {
		if err := cluster.Get(ctx, client.ObjectKey{Namespace: metav1.NamespaceDefault, Name: name}, object); err != nil {
			return err
		}
		return check()
	})
	if err != nil {
		return fmt.Errorf("waiting for %s in %s: %w", name, cluster.Name, err)
	}
	return nil
}

func awaitDeployment(ctx context.Context, cluster *rig.Cluster, name string) (*appsv1.Deployment, error) {
	deployment := &appsv1.Deployment{}
	return deployment, await(ctx, cluster, name, deployment, func() error { return nil })
}

func checkReady(conditions []metav1.Condition) error {
	if !meta.IsStatusConditionTrue(conditions, warrenv1alpha1.ConditionReady) {
		return fmt.Errorf("its conditions are %v", conditions)
	}
	return nil
}
