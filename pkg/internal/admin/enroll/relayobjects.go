package enroll

import (
	"context"
	"fmt"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/warren-operator/warren/pkg/internal/rbac"
	"github.com/warren-operator/warren/pkg/internal/relay"
	"github.com/warren-operator/warren/pkg/internal/workload"
)

// relayPods selects a relay's pods.
var relayPods = labels.Set{"warren.dev/relay": "true"}

// planRelay adds the relay to what is applied in the spoke. It keeps the proxy and the image of one that is there.
func (p *Plan) planRelay(ctx context.Context, proxy *string) error {
	spoke, key := p.access.spoke, client.ObjectKey{Namespace: p.account.Namespace, Name: relay.Name}
	former, running := &corev1.Secret{}, &appsv1.Deployment{}
	for _, object := range []client.Object{former, running} {
		switch err := spoke.Get(ctx, key, object); {
		case apierrors.IsForbidden(err):
			return p.access.notAdministrator(err)
		case client.IgnoreNotFound(err) != nil:
			return fmt.Errorf("%s: %w", spoke.Name, err)
		case err == nil && object.GetLabels()[registrationLabel] != p.access.id:
			return fmt.Errorf("%s already has a relay in namespace %s, from a chart or for another registration; "+
				"choose another --service-account-namespace, or leave the spoke out to get a join token for that chart", spoke.Name, key.Namespace)
		}
	}
	pods := p.relay.pods
	if running.Status.AvailableReplicas > 0 {
		pods.Image = workload.Container(&running.Spec.Template.Spec, relay.Container).Image // The staged rollout changes it.
	}

	settings := relaySecret(key.Namespace, relay.Name)
	settings.Data = map[string][]byte{relay.SettingJoinToken: []byte(p.relay.token.Encode()), relay.SettingServiceAccount: []byte(p.account.Name)}
	shown := relaySecret(key.Namespace, relay.Name)
	shown.StringData = map[string]string{relay.SettingJoinToken: redacted, relay.SettingServiceAccount: p.account.Name}
	if url := ptr.Deref(proxy, string(former.Data[relay.SettingProxy])); url != "" {
		settings.Data[relay.SettingProxy], shown.StringData[relay.SettingProxy] = []byte(url), redacted
	}
	deployment := relayDeployment(key.Namespace, pods)
	objects := append(rbac.RelayObjects(key, relay.KeySecret, p.account.Name), relaySecret(key.Namespace, relay.KeySecret), shown, deployment)
	for _, object := range append(objects, settings) {
		object.SetLabels(labels.Merge(object.GetLabels(), p.access.labels()))
	}
	p.InSpoke, p.relay.last = append(p.InSpoke, objects...), []client.Object{settings, deployment}
	return nil
}

func relayMeta(namespace, name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: namespace, Name: name, Labels: labels.Set{"app.kubernetes.io/part-of": "warren"}}
}

func relaySecret(namespace, name string) *corev1.Secret {
	return &corev1.Secret{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Secret"}, ObjectMeta: relayMeta(namespace, name)}
}

// relayDeployment has a twin in charts/warren-spoke.
func relayDeployment(namespace string, settings workload.Settings) *appsv1.Deployment {
	const probePort = 8081
	probe := func(path string, period int32) *corev1.Probe {
		return &corev1.Probe{
			ProbeHandler:  corev1.ProbeHandler{HTTPGet: &corev1.HTTPGetAction{Path: path, Port: intstr.FromInt32(probePort)}},
			PeriodSeconds: period, TimeoutSeconds: 3,
		}
	}
	pod := workload.Pod(corev1.Container{
		Name: relay.Container, Image: settings.Image,
		Args:          []string{"relay", fmt.Sprint("--health-probe-bind-address=:", probePort)},
		Env:           []corev1.EnvVar{workload.GoMemoryLimit()},
		Resources:     workload.Sized("10m", "32Mi", "128Mi"),
		LivenessProbe: probe("/healthz", 10), ReadinessProbe: probe("/readyz", 3),
		TerminationMessagePolicy: corev1.TerminationMessageFallbackToLogsOnError,
	})
	pod.ServiceAccountName, pod.AutomountServiceAccountToken = relay.Name, new(true)
	deployment := settings.Deployment(relayMeta(namespace, relay.Name), &metav1.LabelSelector{MatchLabels: relayPods},
		corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: relayPods}, Spec: pod})
	deployment.TypeMeta = metav1.TypeMeta{APIVersion: appsv1.SchemeGroupVersion.String(), Kind: "Deployment"}
	// An old pod stops only once a new one has worked for a while, so a bad image leaves the hub its way in.
	deployment.Spec.Replicas, deployment.Spec.MinReadySeconds, deployment.Spec.Strategy = new(int32(2)), 10, workload.SurgeStrategy(intstr.FromInt32(1))
	return deployment
}

// diagnoseRelay says what keeps the relay's pods from running, or else where to look.
func (p *Plan) diagnoseRelay(ctx context.Context) string {
	namespace, deployment, pods := p.account.Namespace, &appsv1.Deployment{}, &corev1.PodList{}
	if p.access.spoke.Get(ctx, client.ObjectKey{Namespace: namespace, Name: relay.Name}, deployment) == nil &&
		p.access.spoke.List(ctx, pods, client.InNamespace(namespace), client.MatchingLabels(relayPods)) == nil {
		if problem := workload.Diagnose(deployment, pods.Items); problem != nil {
			return problem.Error()
		}
	}
	return fmt.Sprintf("check that the spoke can reach %s; `kubectl -n %s logs deployment/%s` there has the cause", p.relay.record.HubAddress, namespace, relay.Name)
}
