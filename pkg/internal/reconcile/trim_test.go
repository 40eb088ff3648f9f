package reconcile

import (
	"testing"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
)

func backendService() *corev1.Service {
	return &corev1.Service{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: "shop", Name: "web", UID: "uid", ResourceVersion: "7", OwnerReferences: []metav1.OwnerReference{{Name: "owner"}},
			Labels: map[string]string{"app": "web"}, Annotations: map[string]string{corev1.LastAppliedConfigAnnotation: "{}"},
		},
		Spec: corev1.ServiceSpec{
			Type: corev1.ServiceTypeClusterIP, ClusterIP: "10.0.0.1", ClusterIPs: []string{"10.0.0.1"}, Selector: map[string]string{"app": "web"},
			Ports:           []corev1.ServicePort{{Name: "http", Protocol: corev1.ProtocolTCP, Port: 80, TargetPort: intstr.FromString("web"), AppProtocol: new("h2c")}},
			SessionAffinity: corev1.ServiceAffinityNone,
		},
	}
}

func TestOfAnUnrelatedServiceOnlyWhatRoutingNeedsIsCached(t *testing.T) {
	want := backendService()
	want.Labels, want.Annotations, want.Spec.SessionAffinity, want.Spec.Selector = nil, nil, "", hasSelector

	assert.Equal(t, want, Trim(backendService()))
}

func TestAServiceThatWarrenMayReportOnOrWriteIsCachedWhole(t *testing.T) {
	for name, change := range map[string]func(*corev1.Service){
		"it has a class":                func(s *corev1.Service) { s.Spec.LoadBalancerClass = new("ngrok") },
		"it is left with a finalizer":   func(s *corev1.Service) { s.Finalizers = []string{"k8s.ngrok.com/finalizer"} },
		"it is left with a condition":   func(s *corev1.Service) { s.Status.Conditions = []metav1.Condition{{Type: "Ready"}} },
		"it is a child":                 func(s *corev1.Service) { s.Labels[ManagedByLabel] = Manager },
		"it is a child without a label": func(s *corev1.Service) { s.Annotations[digestAnnotation] = "digest" },
		"it has ngrok's annotation":     func(s *corev1.Service) { s.Annotations["k8s.ngrok.com/url"] = "tcp://" },
		"it has an unknown annotation":  func(s *corev1.Service) { s.Annotations["cfargotunnel.com/anything"] = "" },
		"it has a misspelt annotation":  func(s *corev1.Service) { s.Annotations["waren.dev/reconcile-policy"] = "skip" },
	} {
		service := backendService()
		change(service)
		assert.Equal(t, service.DeepCopy(), Trim(service), name)
	}
}

func TestAnIngressIsCachedWholeOnlyIfItAsksForACertificate(t *testing.T) {
	ingress := &networkingv1.Ingress{
		ObjectMeta: metav1.ObjectMeta{Name: "web", Annotations: map[string]string{"example.com/note": "large"}},
		Spec:       networkingv1.IngressSpec{Rules: []networkingv1.IngressRule{{Host: "example.com"}}},
	}
	assert.Equal(t, &networkingv1.Ingress{ObjectMeta: metav1.ObjectMeta{Name: "web"}, Spec: ingress.Spec}, Trim(ingress.DeepCopy()))

	ingress.Annotations["kubernetes.azure.com/tls-cert-keyvault-uri"] = "https://shop.vault.azure.net/certificates/web"
	assert.Equal(t, ingress, Trim(ingress.DeepCopy()))
}

func TestAnIngressKeepsWhatRoutesOrProtectsItAndWhoWroteItsAddress(t *testing.T) {
	want := &networkingv1.Ingress{
		ObjectMeta: metav1.ObjectMeta{
			Name: "web", CreationTimestamp: metav1.Unix(7, 0), ManagedFields: []metav1.ManagedFieldsEntry{{Manager: "warren-ingress-public", Subresource: "status"}},
			Annotations: map[string]string{
				"kubernetes.io/ingress.class": "public", "nginx.ingress.kubernetes.io/use-regex": "true", "ingress.kubernetes.io/auth-type": "basic",
			},
		},
		Status: networkingv1.IngressStatus{LoadBalancer: networkingv1.IngressLoadBalancerStatus{Ingress: []networkingv1.IngressLoadBalancerIngress{{Hostname: "edge"}}}},
	}
	whole := want.DeepCopy()
	whole.Annotations[corev1.LastAppliedConfigAnnotation], whole.Labels = "large", map[string]string{"app": "web"}
	whole.ManagedFields = append([]metav1.ManagedFieldsEntry{{Manager: "helm"}, {Manager: "warren-ingress-forged"}}, whole.ManagedFields...)

	assert.Equal(t, want, Trim(whole))
}

func TestOnlyAnObjectThatWarrenAppliedKeepsItsManagedFieldsInTheCache(t *testing.T) {
	kept := func(manager string, operation metav1.ManagedFieldsOperationType) int {
		obj := &corev1.Secret{}
		obj.ManagedFields = []metav1.ManagedFieldsEntry{{Manager: "other"}, {Manager: manager, Operation: operation}}
		return len(Trim(obj).GetManagedFields())
	}
	assert.Equal(t, 2, kept("warren", metav1.ManagedFieldsOperationApply))
	assert.Zero(t, kept("warren", metav1.ManagedFieldsOperationUpdate))
	assert.Zero(t, kept("kubectl", metav1.ManagedFieldsOperationApply))
}
