package dataplane

import (
	"context"
	"errors"
	"fmt"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/warren-operator/warren/pkg/apis/warren/v1alpha1"
	"github.com/warren-operator/warren/pkg/internal/gateway/proxy/snapshot"
	"github.com/warren-operator/warren/pkg/internal/hub/rollout"
	"github.com/warren-operator/warren/pkg/internal/reconcile"
	"github.com/warren-operator/warren/pkg/internal/workload"
)

const (
	// selectorLabel can never change, because a Deployment's selector is immutable.
	selectorLabel = "warren.dev/proxy"

	containerName = "proxy"
	// gracePeriod, in seconds, covers the proxy's shutdown delay and the draining of its connections.
	gracePeriod = 40
)

// PodSpec is what an owner asks of the proxy's pods.
type PodSpec struct {
	// Replicas is nil if the number is left to an autoscaler, or to kubectl scale.
	Replicas     *int32
	OTLPEndpoint string
	Settings     v1alpha1.PodSettings
}

// SnapshotSecret returns the Secret from which the proxy reads its configuration.
func (p *Proxy) SnapshotSecret(stored []byte) *corev1.Secret {
	return &corev1.Secret{ObjectMeta: p.Meta(p.ProxyName()), Data: map[string][]byte{snapshot.Key: stored}}
}

// GrantEndpoints lets the proxy read EndpointSlices in the other namespaces that have its backends or peers.
func (p *Proxy) GrantEndpoints(ctx context.Context, s *snapshot.Snapshot) Failures {
	var outdated [][]client.Object
	granted := map[string]bool{p.Key.Namespace: true}
	for source := range s.Sources() {
		if namespace := source.Namespace; !granted[namespace] {
			granted[namespace] = true
			access := p.access(metav1.ObjectMeta{Namespace: namespace, Name: p.CrossNamespacePrefix()})
			p.Keep(access...)
			if access = p.outdated(access); len(access) > 0 {
				outdated = append(outdated, access)
			}
		}
	}
	failed := Failures{}
	for i, err := range p.scope.Parallel(len(outdated), func(scope *reconcile.Scope, i int) error { return p.applyInOrder(ctx, scope, outdated[i]) }) {
		failed.Add(outdated[i][0].GetNamespace(), err)
	}
	return failed
}

// access returns a Role that allows reading EndpointSlices, and more if given, and its binding to the proxy.
func (p *Proxy) access(object metav1.ObjectMeta, more ...rbacv1.PolicyRule) []client.Object {
	endpoints := rbacv1.PolicyRule{Verbs: []string{"list", "watch"}, APIGroups: []string{discoveryv1.GroupName}, Resources: []string{"endpointslices"}}
	return []client.Object{&rbacv1.Role{ObjectMeta: object, Rules: append(more, endpoints)}, workload.RoleBinding(object, p.Key.Namespace, p.ProxyName())}
}

// ApplyWorkload applies the proxy's permissions, its Deployment and its disruption budget, and has applyService apply its Service.
func (p *Proxy) ApplyWorkload(ctx context.Context, pods PodSpec, applyService func() error) error {
	name := p.ProxyName()
	// The Role gives access to the Secret and the ConfigMap by name, so both must be the owner's before the Role exists.
	if err := p.Apply(ctx, &corev1.ConfigMap{ObjectMeta: p.Meta(name)}, &corev1.ServiceAccount{ObjectMeta: p.Meta(name)}); err != nil {
		return err
	}
	onOwn := func(resource string, verbs ...string) rbacv1.PolicyRule {
		return rbacv1.PolicyRule{Verbs: verbs, APIGroups: []string{corev1.GroupName}, Resources: []string{resource}, ResourceNames: []string{name}}
	}
	if err := p.Apply(ctx, p.access(p.Meta(name), onOwn("secrets", "list", "watch"), onOwn("configmaps", "list", "watch", "patch"))...); err != nil {
		return err
	}
	err := p.applyDeployment(ctx, pods)
	if err != nil && Child[*appsv1.Deployment](p, name) == nil {
		return err
	}
	// Running pods follow the listeners even if their Deployment cannot be updated, so the Service has to as well.
	return errors.Join(err, applyService(), p.applyBudget(ctx))
}

func (p *Proxy) applyDeployment(ctx context.Context, pods PodSpec) error {
	proxy := rollout.Workload{Name: "proxy", Container: containerName, Defaults: p.settings.Pods, Urgent: p.Outdated() != ""}
	staged, err := p.settings.Rollouts.Stage(ctx, p.scope, proxy, func(s workload.Settings) (*appsv1.Deployment, error) {
		return p.deployment(s.With(pods.Settings), pods), nil
	})
	if err != nil {
		return err
	}
	if staged.Held {
		p.Keep(staged.Deployment)
		return nil
	}
	return p.Apply(ctx, staged.Deployment)
}

// deployment does not depend on listeners or routes, so that no change to them restarts a pod.
func (o Owner) deployment(settings workload.Settings, pods PodSpec) *appsv1.Deployment {
	name := o.ProxyName()
	selector, template := labels.Set{selectorLabel: name}, o.Meta(name)
	pod := workload.Pod(proxyContainer(name, settings.Image, pods.OTLPEndpoint))
	pod.ServiceAccountName, pod.AutomountServiceAccountToken = name, new(true)
	pod.TerminationGracePeriodSeconds = new(int64(gracePeriod))
	// The sysctl lets the proxy listen on 80 and 443 with no capability. The restricted Pod Security Standard allows it.
	pod.SecurityContext.Sysctls = []corev1.Sysctl{{Name: "net.ipv4.ip_unprivileged_port_start", Value: "0"}}
	deployment := settings.Deployment(o.Meta(name), &metav1.LabelSelector{MatchLabels: selector}, corev1.PodTemplateSpec{
		ObjectMeta: metav1.ObjectMeta{Labels: labels.Merge(template.Labels, selector), Annotations: template.Annotations},
		Spec:       pod,
	})
	deployment.Spec.Replicas, deployment.Spec.RevisionHistoryLimit = pods.Replicas, new(int32(2))
	deployment.Spec.Strategy = workload.SurgeStrategy(intstr.FromString("25%"))
	return deployment
}

func proxyContainer(name, image, otlpEndpoint string) corev1.Container {
	probe := func(path string, period int32) *corev1.Probe {
		return &corev1.Probe{
			ProbeHandler:  corev1.ProbeHandler{HTTPGet: &corev1.HTTPGetAction{Path: path, Port: intstr.FromString("metrics")}},
			PeriodSeconds: period, TimeoutSeconds: 5, FailureThreshold: 6,
		}
	}
	c := corev1.Container{
		Name:           containerName,
		Image:          image,
		Args:           []string{"proxy", "--namespace=$(POD_NAMESPACE)", "--name=" + name, "--pod-name=$(POD_NAME)"},
		Env:            []corev1.EnvVar{workload.FieldEnv("POD_NAMESPACE", "metadata.namespace"), workload.FieldEnv("POD_NAME", "metadata.name"), workload.GoMemoryLimit()},
		Ports:          []corev1.ContainerPort{{Name: "metrics", ContainerPort: snapshot.AdminPort, Protocol: corev1.ProtocolTCP}},
		ReadinessProbe: probe("/readyz", 1),
		LivenessProbe:  probe("/healthz", 10),
		Resources:      workload.Sized("20m", "64Mi", "1Gi"),
	}
	if otlpEndpoint != "" {
		// The kubelet would expand $(NAME).
		c.Env = append(c.Env, corev1.EnvVar{Name: "OTEL_EXPORTER_OTLP_ENDPOINT", Value: strings.ReplaceAll(otlpEndpoint, "$", "$$")})
	}
	return c
}

// Service returns the proxy's Service, with no address and no policy for its IP families.
func (p *Proxy) Service(serviceType corev1.ServiceType, ports ...int32) *corev1.Service {
	name := p.ProxyName()
	service := &corev1.Service{ObjectMeta: p.Meta(name), Spec: corev1.ServiceSpec{Type: serviceType, Selector: labels.Set{selectorLabel: name}}}
	for _, port := range ports {
		service.Spec.Ports = append(service.Spec.Ports, corev1.ServicePort{
			Name: fmt.Sprint("tcp-", port), Protocol: corev1.ProtocolTCP, Port: port, TargetPort: intstr.FromInt32(port),
		})
	}
	return service
}

// FamilyPolicy makes a new Service dual-stack where the cluster is. An existing Service keeps its families, since a
// second one could have a cloud replace the load balancer, or open it at an address that no firewall rule covers.
func (p *Proxy) FamilyPolicy() *corev1.IPFamilyPolicy {
	dualStack := new(corev1.IPFamilyPolicyPreferDualStack)
	if have := Child[*corev1.Service](p, p.ProxyName()); have == nil || ptr.Equal(have.Spec.IPFamilyPolicy, dualStack) {
		return dualStack
	}
	return nil
}
