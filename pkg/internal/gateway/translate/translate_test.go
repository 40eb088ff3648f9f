package translate

import (
	"flag"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/cert"
	"sigs.k8s.io/controller-runtime/pkg/client"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"
	mcsv1alpha1 "sigs.k8s.io/mcs-api/pkg/apis/v1alpha1"
	"sigs.k8s.io/yaml"

	"github.com/warren-operator/warren/pkg/internal/gateway/proxy/snapshot"
)

var update = flag.Bool("update", false, "rewrite the golden files")

// MarshalText keeps all but a route's name out of the golden files.
func (r *Route) MarshalText() ([]byte, error) { return []byte(r.String()), nil }

// translateAll translates a Gateway without evicting any route.
func translateAll(in *Input) *Result { return &translate(in, nil).result }

func TestTranslationsMatchTheirGoldenFiles(t *testing.T) {
	files, err := filepath.Glob("testdata/*.in.yaml")
	require.NoError(t, err)
	require.NotEmpty(t, files)
	for _, file := range files {
		t.Run(filepath.Base(file), func(t *testing.T) {
			in, golden := readInput(t, file), strings.Replace(file, ".in.", ".out.", 1)
			got := render(t, translateAll(in))
			if *update {
				require.NoError(t, os.WriteFile(golden, []byte(got), 0o600))
			}
			want, err := os.ReadFile(golden)
			require.NoError(t, err)
			assert.Equal(t, string(want), got, "if the change is right, run the test with -update")

			slices.Reverse(in.Routes)
			slices.Reverse(in.ListenerSets)
			slices.Reverse(in.BackendTLSPolicies)
			assert.Equal(t, got, render(t, translateAll(in)), "it depends on the order of objects, or changed its input")
		})
	}
}

// readInput reads manifests, and generates a certificate for each Secret of type kubernetes.io/tls and each ca.crt of a ConfigMap.
func readInput(t *testing.T, file string) *Input {
	t.Helper()
	scheme, kinds := runtime.NewScheme(), runtime.NewSchemeBuilder(corev1.AddToScheme, gatewayv1.Install, mcsv1alpha1.Install)
	require.NoError(t, kinds.AddToScheme(scheme))
	decoder := serializer.NewCodecFactory(scheme, serializer.EnableStrict).UniversalDeserializer()
	manifests, err := os.ReadFile(file)
	require.NoError(t, err)

	in := &Input{
		Class: &gatewayv1.GatewayClass{}, Grants: Grants{}, Namespaces: map[string]labels.Set{},
		Secrets: map[types.NamespacedName]*corev1.Secret{}, Services: map[types.NamespacedName]*corev1.Service{},
		ConfigMaps: map[types.NamespacedName]*corev1.ConfigMap{}, Imports: map[types.NamespacedName]*mcsv1alpha1.ServiceImport{},
	}
	for manifest := range strings.SplitSeq(string(manifests), "\n---\n") {
		decoded, _, err := decoder.Decode([]byte(manifest), nil, nil)
		require.NoError(t, err, manifest)
		switch obj := decoded.(type) {
		case *gatewayv1.Gateway:
			in.Gateway = obj
		case *corev1.ConfigMap:
			if in.ConfigMaps[client.ObjectKeyFromObject(obj)] = obj; obj.Data[authoritiesKey] == "" {
				in.Parameters = obj
			} else {
				certificate, _, err := cert.GenerateSelfSignedCertKey("example.com", nil, nil)
				require.NoError(t, err)
				obj.Data[authoritiesKey] = string(certificate)
			}
		case *gatewayv1.ListenerSet:
			in.ListenerSets = append(in.ListenerSets, obj)
		case *gatewayv1.BackendTLSPolicy:
			in.BackendTLSPolicies = append(in.BackendTLSPolicies, obj)
		case *corev1.Namespace:
			in.Namespaces[obj.Name] = obj.Labels
		case *gatewayv1.ReferenceGrant:
			in.Grants[obj.Namespace] = append(in.Grants[obj.Namespace], obj.Spec)
		case *corev1.Service:
			in.Services[client.ObjectKeyFromObject(obj)] = obj
		case *mcsv1alpha1.ServiceImport:
			in.Imports[client.ObjectKeyFromObject(obj)] = obj
		case *corev1.Secret:
			if obj.Type == corev1.SecretTypeTLS {
				certificate, key, err := cert.GenerateSelfSignedCertKey("example.com", nil, nil)
				require.NoError(t, err)
				obj.Data = map[string][]byte{corev1.TLSCertKey: certificate, corev1.TLSPrivateKeyKey: key}
			}
			in.Secrets[client.ObjectKeyFromObject(obj)] = obj
		default:
			in.Routes = append(in.Routes, NewRoute(obj.(client.Object)))
		}
	}
	return in
}

// render leaves out what is the same everywhere, or different each time.
func render(t *testing.T, result *Result) string {
	t.Helper()
	for _, l := range result.Snapshot.Listeners {
		for i := range l.Certificates {
			l.Certificates[i] = snapshot.KeyPair{Certificate: "CERTIFICATE", Key: "KEY"}
		}
	}
	text, err := yaml.Marshal(result)
	require.NoError(t, err)
	for _, noise := range []string{"lastTransitionTime: null", `message: ""`} {
		text = regexp.MustCompile(regexp.QuoteMeta(noise)+`\n *`).ReplaceAll(text, nil)
	}
	return regexp.MustCompile(`\|\n( *-----BEGIN [^-]*-----[^-]*-----END [^-]*-----\n)+`).ReplaceAllString(string(text), "PEM\n")
}

func TestParametersAreReadAsPeopleTypeThem(t *testing.T) {
	gateway := &gatewayv1.Gateway{Spec: gatewayv1.GatewaySpec{Infrastructure: &gatewayv1.GatewayInfrastructure{
		ParametersRef: &gatewayv1.LocalParametersReference{Kind: "ConfigMap", Name: "settings"},
	}}}
	got, why := readParameters(gateway, &corev1.ConfigMap{Data: map[string]string{
		"replicas": " 3\n", "serviceType": "loadbalancer", "ngrok": "TRUE\r\n", "cloudflareTunnel": "",
	}})
	require.Nil(t, why)
	assert.Equal(t, Parameters{Replicas: new(int32(3)), ServiceType: corev1.ServiceTypeLoadBalancer, Ngrok: true}, got)

	for complaint, data := range map[string]map[string]string{
		`unknown key "replica"`: {"replica": "2"},
		"from 1 to 100":         {"replicas": "0"},
		"only one of":           {"ngrok": "true", "cloudflareTunnel": "edge"},
		"name of a Tunnel":      {"cloudflareTunnel": "shop/edge"},
		"no password":           {"otlpEndpoint": "https://user:hunter2@collector"},
	} {
		_, why := readParameters(gateway, &corev1.ConfigMap{Data: data})
		require.NotNil(t, why, complaint)
		assert.Contains(t, why.message, complaint)
		assert.NotContains(t, why.message, "hunter2")
	}
}
