package rbac

const secretsStore = "secrets-store.csi.x-k8s.io"

func placeholderGrants() []Grant {
	return []Grant{
		// A class gets no finalizer and no status.
		{Feature: Placeholder, Scope: Served, Rule: rule(read, secretsStore, "secretproviderclasses")},
		{Feature: Placeholder, Scope: Served, Rule: rule(own, apps, "deployments")},
	}
}
