package routing

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/warren-operator/warren/pkg/apis/cloudflare/v1alpha1"
	"github.com/warren-operator/warren/pkg/apis/cloudflare/v1alpha2"
	cloudflareapi "github.com/warren-operator/warren/pkg/internal/cloudflare/api"
)

func serviceIn(namespace, name, externalName string) *corev1.Service {
	service := &corev1.Service{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name}}
	service.Spec.Ports = []corev1.ServicePort{{Port: 80, Protocol: corev1.ProtocolTCP}}
	if externalName != "" {
		service.Spec.Type, service.Spec.ExternalName = corev1.ServiceTypeExternalName, externalName
	}
	return service
}

// onClusterTunnel binds a subject from namespace shop, which has the Services web, alias and api-alias.
func onClusterTunnel(t *testing.T, spec subject) (*testCluster, *v1alpha1.TunnelBinding) {
	t.Helper()
	b := newBinding("a", spec)
	b.TunnelRef.Kind = ClusterTunnelKind
	east := newFakeCloudflare(t).addCluster("east", b)
	east.view.tunnel.Namespace = ""
	east.services = []*corev1.Service{
		serviceIn("shop", "web", ""), serviceIn("shop", "alias", "db.example.net"), serviceIn("shop", "api-alias", "Kubernetes.default.svc.cluster.local."),
		serviceIn("blog", "web", ""), serviceIn(clusterNamespace, "web", ""), serviceIn("default", "kubernetes", ""),
	}
	return east, b
}

func TestATenantsTargetMustBeAServiceOfItsOwn(t *testing.T) {
	for target, allowed := range map[string]bool{
		"http://web.shop": true, "https://WEB.Shop.svc:8443/": true, "tcp://web.shop.svc.cluster.local.:22": true, "http://web-0.web.shop.svc": true,
		"http://not-yet.shop.svc": true, "http_status:418": true, "hello_world": true,

		"http://web.shop.": false, "http://web.shop。:80": false, "http://web": false, "http://web.blog.svc": false, "http://not-yet.shop": false, "http://alias.shop.svc": false, "http://web.shop.example.com": false,
		"http://web.shop.svc.example.com": false, "http://web.shop.web.blog.svc": false, "https://kubernetes.default.svc": false, "http://10.0.0.1": false,
		"http://[::1]": false, "http://localhost:2000": false, "unix:/web.shop.svc": false, "unix://web.shop.svc": false, "bastion": false, "socks-proxy": false,
	} {
		east, _ := onClusterTunnel(t, subject{Target: target})
		if err := east.converge().routes()[0].Err; allowed {
			require.NoError(t, err, target)
		} else {
			require.ErrorContains(t, err, "allowTargets", target)
			assert.Empty(t, east.records, target)
		}
	}
}

func TestATenantGetsNoProxyOrBastionByWayOfItsOwnService(t *testing.T) {
	for _, spec := range []subject{{ProxyType: "socks"}, {OriginRequest: &v1alpha2.OriginRequest{BastionMode: new(true)}}} {
		spec.Target = "tcp://web.shop.svc:80"
		east, _ := onClusterTunnel(t, spec)
		require.ErrorContains(t, east.converge().routes()[0].Err, "allowTargets")
	}
}

func TestTheDefaultNamespaceDoesNotOwnTheAPIServer(t *testing.T) {
	east, b := onClusterTunnel(t, subject{})
	b.Namespace, b.Subjects = "default", []v1alpha1.Subject{{Name: "kubernetes"}}
	require.ErrorContains(t, east.converge().routes()[0].Err, "allowTargets")
}

func TestARuleFromBeforeTheRestrictionStaysUnlessItIsSensitive(t *testing.T) {
	for target, stays := range map[string]bool{
		"http://web.blog.svc": true, "http://10.0.0.1": true, "http://alias.shop.svc": true,
		"https://kubernetes.default": false, "https://kubernetes.default.svc.cluster.local:443": false, "https://api-alias.shop.svc": false,
		"http://169.254.0.1": false, "http://[::ffff:169.254.0.1]": false, "http://[fe80::1]": false, "http://metadata.google.internal.": false,
	} {
		east, b := onClusterTunnel(t, subject{Target: target})
		east.config.Ingress = []cloudflareapi.Rule{{Hostname: "web.example.com", Service: target}, {Service: notFound}}
		b.Status.Services = []v1alpha1.ServiceInfo{{Hostname: "web.example.com", Target: target}}

		require.ErrorContains(t, east.converge().routes()[0].Err, "allowTargets", target)
		assert.Equal(t, stays, east.anonymous("web.example.com", "/") == target, target)
	}
}

func TestAKeptRuleOutlastsAnothersAllowTargetsButNotBeingPointedElsewhere(t *testing.T) {
	const target = "http://alias.shop.svc"
	east, b := onClusterTunnel(t, subject{Target: target})
	east.config.Ingress = []cloudflareapi.Rule{{Hostname: "web.example.com", Service: target}, {Service: notFound}}
	b.Status.Services = []v1alpha1.ServiceInfo{{Hostname: "web.example.com", Target: target}}
	require.ErrorContains(t, east.converge().routes()[0].Err, "[{}, {namespaces: [shop], allowTargets: true}]")

	east.view.tunnel.Spec.AllowedBindings = []v1alpha2.AllowedBinding{{}, {Namespaces: []string{"blog"}, AllowTargets: true}}
	east.converge()
	assert.Equal(t, target, east.anonymous("web.example.com", "/"))

	east.services[1] = serviceIn("shop", "alias", "web.blog.svc.cluster.local")
	east.converge()
	assert.Equal(t, []string{""}, east.matches())
}

func TestARuleDoesNotSurviveItsServiceBecomingAWayOut(t *testing.T) {
	for name, evade := range map[string]func(*testCluster, *v1alpha1.TunnelBinding){
		"as it is":   func(*testCluster, *v1alpha1.TunnelBinding) {},
		"by mistake": func(_ *testCluster, b *v1alpha1.TunnelBinding) { b.Subjects[0].Spec.Target = "mistake" },
		"by a policy": func(s *testCluster, _ *v1alpha1.TunnelBinding) {
			s.view.paused = sets.New(types.NamespacedName{Namespace: "shop", Name: "a"})
		},
		"detached": func(s *testCluster, _ *v1alpha1.TunnelBinding) {
			s.view.bindings, s.view.tunnel.Status.DetachedHostnames = nil, []string{"web.example.com"}
		},
	} {
		east, b := onClusterTunnel(t, subject{Target: "http://web.shop.svc"})
		east.sync()
		evade(east, b)
		east.converge()
		require.Contains(t, east.matches(), "web.example.com", name)

		east.services[0] = serviceIn("shop", "web", "web.blog.svc.cluster.local")
		east.converge()
		assert.Equal(t, []string{""}, east.matches(), name)
	}
}

func TestANamespacesMistakeHandsItsRuleToNoOther(t *testing.T) {
	east, original := onClusterTunnel(t, subject{Target: "http://web.shop.svc"})
	east.sync()
	copied := original.DeepCopy()
	copied.Namespace, copied.Name, copied.Subjects[0].Spec.Target = "blog", "copy", "http://web.blog.svc"
	copied.Status, original.Subjects[0].Spec.Target = v1alpha1.TunnelBindingStatus{}, "mistake"
	east.view.bindings = append(east.view.bindings, copied)

	require.ErrorContains(t, east.converge().routes()[0].Err, "namespace shop keeps the rule")
	assert.Equal(t, "http://web.shop.svc", east.anonymous("web.example.com", "/"))

	east.view.bindings = east.view.bindings[1:]
	east.converge()
	assert.Equal(t, "http://web.blog.svc", east.anonymous("web.example.com", "/"))
}

func TestATenantCannotWeakenItsTunnelsAccess(t *testing.T) {
	off := signIn("team", "staff")
	off.Access.Required = new(false)
	for own, allowed := range map[*v1alpha2.OriginRequest]bool{signIn("team", "shop"): true, signIn("own-team", "shop"): false, off: false} {
		east, _ := onClusterTunnel(t, subject{Target: "http://web.shop.svc", OriginRequest: own})
		east.sync()
		east.view.tunnel.Spec.OriginRequest = signIn("team", "staff")

		assert.Equal(t, allowed, east.sync().routes()[0].Err == nil)
		rule := east.config.Ingress[0]
		assert.True(t, rule.Service == unavailable || (rule.Origin.ChecksAccess() && rule.Origin.Access.TeamName == "team"), rule)
	}
}

func FuzzAHostNamesOnlyAServiceThatItSpells(f *testing.F) {
	f.Add("http://web.shop.svc.cluster.local.:80")
	f.Add("tcp://[fe80::1%25eth0]")
	f.Fuzz(func(t *testing.T, target string) {
		host := hostOf(target)
		if key, _ := (tenancy{connectorNamespace: clusterNamespace}).serviceAt(host); key.Namespace != "" && key.Namespace != clusterNamespace {
			assert.Contains(t, host, key.Name+"."+key.Namespace)
		}
	})
}
