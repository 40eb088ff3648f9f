package rbac

import "slices"

func placeholderGrants() []Grant {
	const (
		secretsStore = "secrets-store.csi.x-k8s.io"
		networking   = "networking.k8s.io"
	)
	return []Grant{
		// Classes are made for Key Vault certificates. A patch orphans one, or a Deployment, under detach-on-delete.
		{Feature: Placeholder, Scope: Served, Rule: rule(slices.Concat(own, patch), secretsStore, "secretproviderclasses")},
		{Feature: Placeholder, Scope: Served, Rule: rule(slices.Concat(own, patch), apps, "deployments")},
		// A ServiceAccount must opt in.
		{Feature: Placeholder, Scope: Served, Rule: rule(read, core, "serviceaccounts")},

		// These show whether a class is mounted and why not, and when its certificates expire.
		{Feature: Placeholder, Scope: Served, Rule: rule([]string{"list", "watch"}, core, "pods")},
		{Feature: Placeholder, Scope: Served, Rule: rule([]string{"list"}, core, "events")},
		{Feature: Placeholder, Scope: Served, Rule: rule(read, core, "secrets")},
		{Feature: Placeholder, Scope: Served, Rule: rule(get, secretsStore, "secretproviderclasspodstatuses")},
		{Feature: Placeholder, Scope: Cluster, Rule: rule(get, "storage.k8s.io", "csidrivers", "secrets-store.csi.k8s.io")},

		// What asks for Key Vault certificates. The first two are patched to refer to the Secret.
		{Feature: Placeholder, Scope: Served, Rule: rule(finalize, networking, "ingresses")},
		{Feature: Placeholder, Scope: Served, Rule: rule(finalize, "gateway.networking.k8s.io", "gateways")},
		{Feature: Placeholder, Scope: WholeCluster, Rule: rule(finalize, "approuting.kubernetes.azure.com", "nginxingresscontrollers")},
		// This class shows that AKS's own add-on is installed.
		{Feature: Placeholder, Scope: Cluster, Rule: rule(get, networking, "ingressclasses", "webapprouting.kubernetes.azure.com")},
	}
}
