package rbac

import "slices"

const cloudflare = "networking.cfargotunnel.com"

var cloudflareCRDs = []string{
	"accesstunnels." + cloudflare, "clustertunnels." + cloudflare, "tunnelbindings." + cloudflare, "tunnels." + cloudflare,
}

func cloudflareGrants() []Grant {
	return []Grant{
		{Feature: Cloudflare, Option: InstallCRDs, Scope: Cluster, Rule: rule(create, extensions, crdResource)},
		{Feature: Cloudflare, Option: InstallCRDs, Scope: Cluster, Rule: rule(update, extensions, crdResource, cloudflareCRDs...)},
		{Feature: Cloudflare, Scope: Served, Rule: rule(finalize, cloudflare, "tunnels")},
		// A binding updates its Tunnel's status too.
		{Feature: Cloudflare, Scope: Served, Rule: rule(slices.Concat(update, patch), cloudflare, "tunnels/status")},
		{Feature: Cloudflare, Scope: Served, Rule: rule(finalize, cloudflare, "tunnelbindings")},
		{Feature: Cloudflare, Scope: Served, Rule: rule(patch, cloudflare, "tunnelbindings/status")},
		// These two kinds are only told that they are not served.
		{Feature: Cloudflare, Scope: Served, Rule: rule(read, cloudflare, "accesstunnels")},
		{Feature: Cloudflare, Scope: Served, Rule: rule(patch, cloudflare, "accesstunnels/status")},
		{Feature: Cloudflare, Scope: WholeCluster, Rule: rule(read, cloudflare, "clustertunnels")},
		{Feature: Cloudflare, Scope: WholeCluster, Rule: rule(patch, cloudflare, "clustertunnels/status")},
		{Feature: Cloudflare, Scope: Served, Rule: rule(read, core, "services")},
		// A Tunnel's token and connectors. They are patched to outlive it when its CRD goes.
		{Feature: Cloudflare, Scope: Served, Rule: rule(slices.Concat(own, patch), core, "secrets")},
		{Feature: Cloudflare, Scope: Served, Rule: rule(slices.Concat(own, patch), apps, "deployments")},
	}
}
