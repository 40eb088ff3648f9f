package e2e

import (
	"fmt"
	"sync/atomic"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	secretsstorev1 "sigs.k8s.io/secrets-store-csi-driver/apis/v1"

	"github.com/warren-operator/warren/e2e/internal/rig"
	cloudflarev1alpha1 "github.com/warren-operator/warren/pkg/apis/cloudflare/v1alpha1"
	cloudflarev1alpha2 "github.com/warren-operator/warren/pkg/apis/cloudflare/v1alpha2"
	warrenv1alpha1 "github.com/warren-operator/warren/pkg/apis/warren/v1alpha1"
)

const (
	placeholderAnnotation = "warren.dev/placeholder"
	computedURLAnnotation = "ngrok.com/computed-url"

	// cloudflareSecret is in every spoke's namespace.
	cloudflareSecret = "cloudflare"

	classCRD         = "secretproviderclasses.secrets-store.csi.x-k8s.io"
	tunnelCRD        = "tunnels.networking.cfargotunnel.com"
	tunnelBindingCRD = "tunnelbindings.networking.cfargotunnel.com"
	agentEndpointCRD = "agentendpoints.ngrok.k8s.ngrok.com"
)

var lastSuffix atomic.Int64

func unique(prefix string) string {
	return fmt.Sprintf("%s-%d", prefix, lastSuffix.Add(1))
}

func named(name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Name: name}
}

func memberCluster(name string) *warrenv1alpha1.MemberCluster {
	return &warrenv1alpha1.MemberCluster{ObjectMeta: named(name)}
}

func secret(name string) *corev1.Secret {
	return &corev1.Secret{ObjectMeta: named(name)}
}

func secretWith(name, key, value string) *corev1.Secret {
	return &corev1.Secret{ObjectMeta: named(name), StringData: map[string]string{key: value}}
}

// ngrokAccount may be used from anywhere. It and its Secret are named after the provider.
func ngrokAccount() *warrenv1alpha1.ProviderAccount {
	const provider = warrenv1alpha1.ProviderNgrok
	return &warrenv1alpha1.ProviderAccount{
		ObjectMeta: named(string(provider)),
		Spec: warrenv1alpha1.ProviderAccountSpec{
			Provider:  provider,
			SecretRef: warrenv1alpha1.SecretReference{Name: string(provider)},
			Grants:    []warrenv1alpha1.Grant{{}},
		},
	}
}

func deployment(name string) *appsv1.Deployment {
	return &appsv1.Deployment{ObjectMeta: named(name)}
}

func crd(name string) *apiextensionsv1.CustomResourceDefinition {
	return &apiextensionsv1.CustomResourceDefinition{ObjectMeta: named(name)}
}

// usersDeployment is one that Warren has nothing to do with.
func usersDeployment(name string) *appsv1.Deployment {
	labels := map[string]string{"app": name}
	return &appsv1.Deployment{
		ObjectMeta: named(name),
		Spec: appsv1.DeploymentSpec{
			Selector: &metav1.LabelSelector{MatchLabels: labels},
			Template: corev1.PodTemplateSpec{
				ObjectMeta: metav1.ObjectMeta{Labels: labels},
				Spec:       corev1.PodSpec{Containers: []corev1.Container{{Name: "app", Image: "example.com/app:1"}}},
			},
		},
	}
}

func placeholderClass(name string) *secretsstorev1.SecretProviderClass {
	return &secretsstorev1.SecretProviderClass{
		ObjectMeta: metav1.ObjectMeta{Name: name, Annotations: map[string]string{placeholderAnnotation: "true"}},
		Spec:       secretsstorev1.SecretProviderClassSpec{Provider: "azure"},
	}
}

func service(name string, ports ...int32) *corev1.Service {
	svc := &corev1.Service{ObjectMeta: named(name)}
	for _, port := range ports {
		svc.Spec.Ports = append(svc.Spec.Ports, corev1.ServicePort{Name: fmt.Sprint("port-", port), Port: port})
	}
	return svc
}

func ngrokService(name string, ports ...int32) *corev1.Service {
	svc := service(name, ports...)
	svc.Spec.Type = corev1.ServiceTypeLoadBalancer
	svc.Spec.LoadBalancerClass = new("ngrok")
	return svc
}

// newTunnel has the same name in the cluster and at Cloudflare.
func (s *story) newTunnel(name string) *cloudflarev1alpha2.Tunnel {
	return &cloudflarev1alpha2.Tunnel{
		ObjectMeta: named(name),
		Spec: cloudflarev1alpha2.TunnelSpec{
			Cloudflare: cloudflarev1alpha2.CloudflareDetails{Domain: rig.Zone, Secret: cloudflareSecret, AccountID: s.Cloudflare.Account.ID},
			NewTunnel:  &cloudflarev1alpha2.NewTunnel{Name: name},
		},
	}
}

// binding publishes the Service of the same name as hostnameOf(name).
func binding(name string, tunnel *cloudflarev1alpha2.Tunnel) *cloudflarev1alpha1.TunnelBinding {
	return &cloudflarev1alpha1.TunnelBinding{
		ObjectMeta: named(name),
		Subjects:   []cloudflarev1alpha1.Subject{{Name: name}},
		TunnelRef:  cloudflarev1alpha1.TunnelRef{Kind: "Tunnel", Name: tunnel.Name},
	}
}

func hostnameOf(name string) string {
	return name + "." + rig.Zone
}
