package accesstunnel

import (
	"cmp"
	"fmt"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/warren-operator/warren/pkg/apis/cloudflare/v1alpha1"
	"github.com/warren-operator/warren/pkg/internal/cloudflare/tunnel"
	"github.com/warren-operator/warren/pkg/internal/names"
	"github.com/warren-operator/warren/pkg/internal/workload"
)

const (
	containerName = "cloudflared"
	listenPort    = 8000
)

type inputs struct {
	object                *v1alpha1.AccessTunnel
	hostname, tokenDigest string
}

// selector is cloudflare-operator's, whose Deployments are taken over in place.
func (in inputs) selector() labels.Set {
	return labels.Set{"app": "cloudflared", "name": names.Fit(in.object.Name, validation.LabelValueMaxLength)}
}

func (in inputs) protocol() string { return cmp.Or(in.object.Target.Protocol, "tcp") }

func (in inputs) deployment(settings workload.Settings) *appsv1.Deployment {
	container := corev1.Container{
		Name: containerName, Image: cmp.Or(strings.TrimSpace(in.object.Target.Image), settings.Image),
		Args:  []string{"access", in.protocol(), "--listener", fmt.Sprint("0.0.0.0:", listenPort), "--hostname", in.hostname},
		Ports: []corev1.ContainerPort{{Name: "listener", ContainerPort: listenPort}},
		Resources: corev1.ResourceRequirements{
			Requests: workload.Resources("10m", "64Mi"),
			Limits:   workload.Resources("500m", "256Mi"),
		},
	}
	template := metav1.ObjectMeta{Labels: in.selector()}
	if token := in.object.ServiceToken; token != nil {
		secret := strings.TrimSpace(token.SecretRef)
		container.Env = []corev1.EnvVar{
			workload.SecretEnv("TUNNEL_SERVICE_TOKEN_ID", secret, token.IDKey), workload.SecretEnv("TUNNEL_SERVICE_TOKEN_SECRET", secret, token.TokenKey),
		}
		template.Annotations = map[string]string{tunnel.SecretsAnnotation: in.tokenDigest}
	}
	pod := workload.Pod(container)
	if tunnel.HasNumericUser(container.Image) {
		// A probe of the listener would open a connection to the service behind it, which some databases count as an attack.
		workload.ProbeByCommand(&pod.Containers[0], "cloudflared", "--version")
	} else {
		workload.RunAs(&pod, tunnel.FallbackUser)
	}
	object, selector := metav1.ObjectMeta{Name: in.object.Name, Labels: in.selector()}, &metav1.LabelSelector{MatchLabels: in.selector()}
	deployment := settings.Deployment(object, selector, corev1.PodTemplateSpec{ObjectMeta: template, Spec: pod})
	deployment.Spec.Replicas = new(int32(1))
	return deployment
}

func (in inputs) service() *corev1.Service {
	wanted := in.object.Target.Service
	return &corev1.Service{
		ObjectMeta: metav1.ObjectMeta{Name: cmp.Or(strings.TrimSpace(wanted.Name), in.object.Name), Labels: in.selector()},
		Spec: corev1.ServiceSpec{
			Type: corev1.ServiceTypeClusterIP, Selector: in.selector(),
			Ports: []corev1.ServicePort{{
				Name: in.protocol(), Protocol: corev1.ProtocolTCP, Port: cmp.Or(wanted.Port, listenPort), TargetPort: intstr.FromInt32(listenPort),
			}},
		},
	}
}
