package config_test

import (
	"io/fs"
	"regexp"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"sigs.k8s.io/yaml"

	"github.com/warren-operator/warren/config"
)

// embeddedCRDs returns the CRDs by kind.
func embeddedCRDs(t *testing.T) map[string]apiextensionsv1.CustomResourceDefinition {
	t.Helper()
	files, err := fs.Glob(config.CRDs, "crd/*.yaml")
	require.NoError(t, err)

	crds := map[string]apiextensionsv1.CustomResourceDefinition{}
	for _, file := range files {
		manifest, err := config.CRDs.ReadFile(file)
		require.NoError(t, err)
		var crd apiextensionsv1.CustomResourceDefinition
		require.NoError(t, yaml.UnmarshalStrict(manifest, &crd), file)
		crds[crd.Spec.Names.Kind] = crd
	}
	require.NotEmpty(t, crds)
	return crds
}

// fieldsOf flattens a version's schema into paths such as ".subjects[].name".
func fieldsOf(version apiextensionsv1.CustomResourceDefinitionVersion) map[string]apiextensionsv1.JSONSchemaProps {
	fields := map[string]apiextensionsv1.JSONSchemaProps{}
	var visit func(path string, schema apiextensionsv1.JSONSchemaProps)
	visit = func(path string, schema apiextensionsv1.JSONSchemaProps) {
		fields[path] = schema
		for name, property := range schema.Properties {
			visit(path+"."+name, property)
		}
		if schema.Items != nil {
			visit(path+"[]", *schema.Items.Schema)
		}
	}
	visit("", *version.Schema.OpenAPIV3Schema)
	return fields
}

func TestEveryCRDIsLabelledAsWarrens(t *testing.T) {
	for kind, crd := range embeddedCRDs(t) {
		assert.Equal(t, "warren", crd.Labels["app.kubernetes.io/part-of"], kind)
	}
}

func TestTunnelVersionsShareOneSchema(t *testing.T) {
	crds := embeddedCRDs(t)
	for _, kind := range []string{"Tunnel", "ClusterTunnel"} {
		t.Run(kind, func(t *testing.T) {
			versions := crds[kind].Spec.Versions
			require.Len(t, versions, 2)
			assert.Equal(t, versions[0].Schema, versions[1].Schema)
			assert.Equal(t, versions[0].AdditionalPrinterColumns, versions[1].AdditionalPrinterColumns)
			assert.Nil(t, crds[kind].Spec.Conversion)
		})
	}
}

func TestProxyAddressMustLookLikeAnIPAddress(t *testing.T) {
	fields := fieldsOf(embeddedCRDs(t)["TunnelBinding"].Spec.Versions[0])
	pattern := regexp.MustCompile(fields[".subjects[].spec.proxyAddress"].Pattern)

	for _, address := range []string{"127.0.0.1", "0.0.0.0", "::", "::1", "2001:db8::7", "::ffff:192.0.2.1", "fe80::1%eth0"} {
		assert.Regexp(t, pattern, address)
	}
	for _, address := range []string{"", "localhost", "cafe", "10.0.0", "127.0.0.1:8080", "[::1]"} {
		assert.NotRegexp(t, pattern, address)
	}
}
