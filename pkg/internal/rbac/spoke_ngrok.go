package rbac

const (
	ngrok        = "ngrok.k8s.ngrok.com"
	ngrokIngress = "ingress.k8s.ngrok.com"
)

var ngrokCRDs = []string{
	"agentendpoints." + ngrok, "cloudendpoints." + ngrok, "ngroktrafficpolicies." + ngrok,
	"domains." + ngrokIngress, "ippolicies." + ngrokIngress,
}

func ngrokGrants() []Grant {
	return []Grant{
		{Feature: Ngrok, Option: InstallCRDs, Scope: Cluster, Rule: rule(create, extensions, crdResource)},
		{Feature: Ngrok, Option: InstallCRDs, Scope: Cluster, Rule: rule(update, extensions, crdResource, ngrokCRDs...)},
		{Feature: Ngrok, Scope: Served, Rule: rule(finalize, core, "services")},
		{Feature: Ngrok, Scope: Served, Rule: rule(patch, core, "services/status")},
		{Feature: Ngrok, Scope: Served, Rule: rule(own, ngrok, "agentendpoints")},
	}
}
