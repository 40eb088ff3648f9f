package controller

import (
	"context"
	"errors"
	"strconv"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/util/validation"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/warren-operator/warren/pkg/internal/gateway/proxy/snapshot"
	"github.com/warren-operator/warren/pkg/internal/gateway/translate"
	"github.com/warren-operator/warren/pkg/internal/hub/rollout"
	"github.com/warren-operator/warren/pkg/internal/names"
	"github.com/warren-operator/warren/pkg/internal/workload"
)

const (
	// selectorLabel can never change, because a Deployment's selector is immutable.
	selectorLabel = "warren.dev/proxy"
	// routesAnnotation counts the routes in a snapshot.
	routesAnnotation = "warren.dev/routes"

	containerName = "proxy"
	// gracePeriod, in seconds, covers the proxy's shutdown delay and the draining of its connections.
	gracePeriod = 40
)

// storeSnapshot writes the Secret from which the proxy reads its configuration.
func (r *reconciliation) storeSnapshot(ctx context.Context, s *snapshot.Snapshot, stored []byte) error {
	secret := &corev1.Secret{ObjectMeta: childMeta(r.gateway, proxyName(r.gateway)), Data: map[string][]byte{snapshot.Key: stored}}
	secret.Annotations[routesAnnotation] = strconv.Itoa(len(s.Routes))
	// Routes that disappear because their CRD is being deleted must keep serving.
	if last := existingChild[*corev1.Secret](r, secret.Name); last != nil {
		if before, _ := strconv.Atoi(last.Annotations[routesAnnotation]); before > len(s.Routes) {
			if err := r.scope.ConfirmDeletion(ctx, httpRouteCRD, grpcRouteCRD); err != nil {
				return err
			}
		}
	}
	return r.applyChildren(ctx, secret)
}

// grantEndpoints lets the proxy read EndpointSlices in the other namespaces that have its backends or peers.
func (r *reconciliation) grantEndpoints(ctx context.Context, s *snapshot.Snapshot) failures {
	failed, granted := failures{}, map[string]bool{r.gateway.Namespace: true}
	for source := range s.Sources() {
		if namespace := source.Namespace; !granted[namespace] {
			granted[namespace] = true
			failed.add(namespace, r.applyRole(ctx, metav1.ObjectMeta{Namespace: namespace, Name: crossNamespacePrefix(r.gateway)}))
		}
	}
	return failed
}

// applyRole applies a Role that allows reading EndpointSlices, and more if given, and binds it to the proxy.
func (r *reconciliation) applyRole(ctx context.Context, object metav1.ObjectMeta, more ...rbacv1.PolicyRule) error {
	endpoints := rbacv1.PolicyRule{Verbs: []string{"list", "watch"}, APIGroups: []string{discoveryv1.GroupName}, Resources: []string{"endpointslices"}}
	return r.applyChildren(ctx, &rbacv1.Role{ObjectMeta: object, Rules: append(more, endpoints)}, workload.RoleBinding(object, r.gateway.Namespace, proxyName(r.gateway)))
}

// applyProxy applies the proxy's permissions, its Deployment and its Service.
func (r *reconciliation) applyProxy(ctx context.Context, result *translate.Result) error {
	name := proxyName(r.gateway)
	// The Role gives access to the Secret and the ConfigMap by name, so both must be the Gateway's before the Role exists.
	if err := r.applyChildren(ctx, &corev1.ConfigMap{ObjectMeta: childMeta(r.gateway, name)}, &corev1.ServiceAccount{ObjectMeta: childMeta(r.gateway, name)}); err != nil {
		return err
	}
	onOwn := func(resource string, verbs ...string) rbacv1.PolicyRule {
		return rbacv1.PolicyRule{Verbs: verbs, APIGroups: []string{corev1.GroupName}, Resources: []string{resource}, ResourceNames: []string{name}}
	}
	if err := r.applyRole(ctx, childMeta(r.gateway, name), onOwn("secrets", "list", "watch"), onOwn("configmaps", "list", "watch", "patch")); err != nil {
		return err
	}
	err := r.applyDeployment(ctx, result.Parameters)
	if err != nil && existingChild[*appsv1.Deployment](r, name) == nil {
		return err
	}
	// Running pods follow the listeners even if their Deployment cannot be updated, so the Service has to as well.
	return errors.Join(err, r.applyService(ctx, result))
}

func (r *reconciliation) applyDeployment(ctx context.Context, parameters translate.Parameters) error {
	proxy := rollout.Workload{Name: "proxy", Container: containerName, Defaults: r.settings.Pods}
	staged, err := r.settings.Rollouts.Stage(ctx, r.scope, proxy, func(s workload.Settings) (*appsv1.Deployment, error) {
		return proxyDeployment(r.gateway, s, parameters), nil
	})
	if err != nil {
		return err
	}
	if staged.Held {
		r.wanted[keyOf(staged.Deployment)] = true
		return nil
	}
	return r.applyChildren(ctx, staged.Deployment)
}

// proxyDeployment does not depend on listeners or routes, so that no change to them restarts a pod.
func proxyDeployment(gateway *gatewayv1.Gateway, settings workload.Settings, parameters translate.Parameters) *appsv1.Deployment {
	name := proxyName(gateway)
	selector, template := labels.Set{selectorLabel: name}, childMeta(gateway, name)
	pod := workload.Pod(proxyContainer(name, settings.Image, parameters))
	pod.ServiceAccountName, pod.AutomountServiceAccountToken = name, new(true)
	pod.TerminationGracePeriodSeconds = new(int64(gracePeriod))
	// The sysctl lets the proxy listen on 80 and 443 with no capability. The restricted Pod Security Standard allows it.
	pod.SecurityContext.Sysctls = []corev1.Sysctl{{Name: "net.ipv4.ip_unprivileged_port_start", Value: "0"}}
	deployment := settings.Deployment(childMeta(gateway, name), &metav1.LabelSelector{MatchLabels: selector}, corev1.PodTemplateSpec{
		ObjectMeta: metav1.ObjectMeta{Labels: labels.Merge(template.Labels, selector), Annotations: template.Annotations},
		Spec:       pod,
	})
	deployment.Spec.Replicas, deployment.Spec.RevisionHistoryLimit = parameters.Replicas, new(int32(2))
	deployment.Spec.Strategy = workload.SurgeStrategy(intstr.FromString("25%"))
	return deployment
}

func proxyContainer(name, image string, parameters translate.Parameters) corev1.Container {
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
	if parameters.OTLPEndpoint != "" {
		// The kubelet would expand $(NAME).
		c.Env = append(c.Env, corev1.EnvVar{Name: "OTEL_EXPORTER_OTLP_ENDPOINT", Value: strings.ReplaceAll(parameters.OTLPEndpoint, "$", "$$")})
	}
	return c
}

// childMeta returns the metadata of a child in the Gateway's namespace: what spec.infrastructure asks for, and a label with the Gateway's name.
func childMeta(gateway *gatewayv1.Gateway, name string) metav1.ObjectMeta {
	object := metav1.ObjectMeta{Namespace: gateway.Namespace, Name: name, Labels: map[string]string{}, Annotations: translate.InfrastructureAnnotations(gateway)}
	if infrastructure := gateway.Spec.Infrastructure; infrastructure != nil {
		for key, value := range infrastructure.Labels {
			object.Labels[string(key)] = string(value)
		}
	}
	object.Labels[gatewayv1.GatewayNameLabelKey] = names.Fit(gateway.Name, validation.LabelValueMaxLength)
	return object
}
