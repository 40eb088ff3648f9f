package vault

import (
	"strings"

	"github.com/spf13/pflag"
	"sigs.k8s.io/controller-runtime/pkg/metrics"

	"github.com/warren-operator/warren/pkg/apis/warren/v1alpha1"
	"github.com/warren-operator/warren/pkg/fleet"
	"github.com/warren-operator/warren/pkg/internal/feature"
	"github.com/warren-operator/warren/pkg/internal/flagvalue"
	"github.com/warren-operator/warren/pkg/internal/vault/keyvault"
	"github.com/warren-operator/warren/pkg/internal/vault/placeholder"
	"github.com/warren-operator/warren/pkg/internal/vault/status"
	"github.com/warren-operator/warren/pkg/internal/workload"
)

// builder holds the feature's flags, which are the defaults of each MemberCluster's spec.keyVault.
type builder struct {
	image    string
	keyVault keyvault.Settings
}

func (b *builder) BindFlags(flags *pflag.FlagSet) {
	azureID := flagvalue.Matching(`^[-a-zA-Z0-9.]+$`, "an ID such as 00000000-0000-0000-0000-000000000000")
	flagvalue.Bind(flags, &b.image, "placeholder-image", placeholder.DefaultImage, placeholder.ParseImage, "the `image` of placeholder pods, which need only wait")
	flagvalue.Bind(flags, &b.keyVault.IngressClasses, "keyvault-ingress-classes", keyvault.DefaultIngressClass, parseClasses, "the `classes` of Ingresses that get certificates from Key Vault")
	flagvalue.Bind(flags, &b.keyVault.GatewayClasses, "keyvault-gateway-classes", keyvault.DefaultGatewayClasses, parseClasses, "the `classes` of Gateways that get certificates from Key Vault")
	flagvalue.Bind(flags, &b.keyVault.TenantID, "keyvault-tenant-id", "", azureID, "the `ID` of the vaults' Microsoft Entra tenant")
	flagvalue.Bind(flags, &b.keyVault.Cloud, "keyvault-cloud", keyvault.PublicCloud, flagvalue.Matching(`^[a-zA-Z]+$`, "a name such as AzureChinaCloud"), "the `name` of the vaults' cloud")
	flagvalue.Bind(flags, &b.keyVault.ClientID, "keyvault-node-client-id", "", azureID, "the client `ID` of the nodes' managed identity (default: the system-assigned one)")
	flagvalue.BindList(flags, &b.keyVault.Allow, "keyvault-node-allow", ",", parseVaultGrant, "`NAMESPACE/VAULT` pairs that may use the nodes' identity; the namespace may be *")
	flagvalue.Bind(flags, &b.keyVault.Namespace, "keyvault-namespace", keyvault.DefaultNamespace, flagvalue.DNSLabel, "the `namespace` of NginxIngressControllers' default certificates")
}

func parseClasses(text string) ([]string, error) {
	return flagvalue.ObjectNames(strings.Split(text, ","))
}

func parseVaultGrant(text string) (v1alpha1.VaultGrant, error) {
	_, err := flagvalue.Matching(`^(\*|[a-z0-9]([-a-z0-9]*[a-z0-9])?)/[-a-zA-Z0-9]{3,24}$`, "a namespace and a vault's name, such as shop/shop-vault")(text)
	namespace, vault, _ := strings.Cut(text, "/")
	return v1alpha1.VaultGrant{Namespace: namespace, Vaults: []string{vault}}, err
}

func (b *builder) Build(hub feature.Hub) feature.Controllers {
	statuses := status.NewStore(hub.Replica.HubClient(), hub.Accounts.Namespace)
	metrics.Registry.MustRegister(statuses)
	return feature.Controllers{Spoke: fleet.Feature{
		Requires: append([]string{placeholder.CRD}, keyvault.OptionalCRDs...),
		Controllers: append(keyvault.Controllers(hub.Env, statuses, b.keyVault, keyvault.FleetGateways{Hub: hub.Accounts.Hub, Namespace: hub.Accounts.Namespace}),
			placeholder.Controller(hub.Env, statuses, workload.Defaults{FleetSettings: hub.Pods, Workload: v1alpha1.WorkloadPlaceholder, Image: b.image})),
	}}
}
