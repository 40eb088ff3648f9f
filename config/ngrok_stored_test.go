package config_test

import (
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apiextensions-apiserver/pkg/apis/apiextensions"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/pruning"
	"k8s.io/kube-openapi/pkg/validation/strfmt"
	"k8s.io/kube-openapi/pkg/validation/validate"
	"sigs.k8s.io/yaml"
)

func TestObjectsStoredByOlderNgrokOperatorsLoseNothing(t *testing.T) {
	crds := embeddedCRDs(t)
	for kind, stored := range map[string]string{
		"AgentEndpoint": `
spec: {url: "https://a.b", upstream: {url: "80"}, metadata: '{"owned-by":"kubernetes-ingress-controller"}', clientCertificateRefs: [{name: a, namespace: b}]}
status: {assignedURL: "https://a.b", trafficPolicy: none, domainRef: null}`,
		"CloudEndpoint": `
spec: {url: "https://a.b", trafficPolicyName: old, poolingEnabled: false, metadata: {team: a}, trafficPolicy: {inline: {a: 1}, policy: {b: 2}}}
status: {id: ep_1, domainRef: {name: a-b, namespace: shop}}`,
		"NgrokTrafficPolicy": `{spec: {policy: {inbound: [{name: 1}]}}, status: {policy: {inbound: []}}}`,
		"Domain": `
spec: {domain: a.b, region: us, resolves_to: [{value: eu}], reclaimPolicy: Retain}
status:
  region: us
  acmeChallengeCnameTarget: old
  acmeChallengeCNAMETarget: new
  certificateManagementStatus: {renewsAt: "2026-01-01T00:00:00Z", provisioningJob: {errorCode: DNS, message: m}}`,
		"IPPolicy": `{spec: {rules: [{cidr: 192.0.2.0/24, action: deny, metadata: "{}"}]}, status: {id: ipp_1, rules: [{id: ipr_1, cidr: 192.0.2.0/24, action: deny}]}}`,
	} {
		t.Run(kind, func(t *testing.T) {
			var internal apiextensions.JSONSchemaProps
			require.NoError(t, apiextensionsv1.Convert_v1_JSONSchemaProps_To_apiextensions_JSONSchemaProps(crds[kind].Spec.Versions[0].Schema.OpenAPIV3Schema, &internal, nil))
			structural, err := schema.NewStructural(&internal)
			require.NoError(t, err)
			var object map[string]any
			encoded, err := yaml.YAMLToJSON([]byte(stored))
			require.NoError(t, err)
			require.NoError(t, json.Unmarshal(encoded, &object))

			assert.Empty(t, validate.NewSchemaValidator(structural.ToKubeOpenAPI(), nil, "", strfmt.Default).Validate(object).Errors)
			assert.Empty(t, pruning.PruneWithOptions(object, structural, true, schema.UnknownFieldPathOptions{TrackUnknownFieldPaths: true}))
		})
	}
}
