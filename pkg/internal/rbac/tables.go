package rbac

import (
	"slices"

	"sigs.k8s.io/controller-runtime/pkg/client"
)

const warren = "warren.dev"

var hubCRDs = []string{
	"memberclusters." + warren, "provideraccounts." + warren, "fleetclaims." + warren, "fleetrollouts." + warren, "fleetgateways." + warren, "accesspolicies." + warren,
}

// HubTable returns what the hub may need in its own cluster, given the value of --webhook-name.
func HubTable(webhookName string) []Grant {
	return []Grant{
		// The UID of kube-system is part of the hub's identity.
		Cluster.Allow(Get, Core, "namespaces", "kube-system"),
		Cluster.Allow(Get, extensions, crdResource, hubCRDs...),
		// Heartbeats and the ownership of clusters.
		Home.Allow(ReadWrite, Coordination, "leases"),
		// Kubeconfigs and providers' credentials.
		Home.Allow(Read, Core, "secrets"),
		// A spoke's own credential is kept until the provider has released what the spoke gave up.
		Home.Allow([]string{"create", "update", "delete"}, Core, "secrets"),
		Home.Allow(slices.Concat(Read, Create, Update), warren, "memberclusters"),
		Home.Allow(Update, warren, "memberclusters/status"),
		// The copy from which a deleted MemberCluster comes back, and the statuses of kinds that have none of their own.
		// Where the API server guards owner references, changing one takes delete.
		Home.Allow([]string{"get", "create", "update", "delete"}, Core, "configmaps"),
		Home.Allow(Read, warren, "provideraccounts"),
		Home.Allow(Patch, warren, "provideraccounts/status"),
		Home.Allow(Read, warren, "fleetgateways"),
		Home.Allow(Patch, warren, "fleetgateways/status"),
		Home.Allow(Read, warren, "accesspolicies"),
		Home.Allow(Patch, warren, "accesspolicies/status"),
		Home.Allow(ReadWrite, warren, "fleetclaims"),
		Home.Allow(slices.Concat(Read, Create, Update), warren, "fleetrollouts"),
		Home.Allow(Create, Core, "events"),
		Discovered.Allow([]string{"list", "watch"}, Core, "secrets"),

		Cluster.Allow(Create, extensions, crdResource).If(InstallCRDs),
		Cluster.Allow(Update, extensions, crdResource, hubCRDs...).If(InstallCRDs),

		// The API server says who a scraper is, and whether it may scrape.
		Cluster.Allow(Create, "authentication.k8s.io", "tokenreviews").If(SecureMetrics),
		Cluster.Allow(Create, "authorization.k8s.io", "subjectaccessreviews").If(SecureMetrics),

		// The hub issues the webhooks' certificate and tells the API server to trust it.
		Home.Allow(Create, Core, "secrets").If(Webhooks),
		Home.Allow(Update, Core, "secrets", webhookName).If(Webhooks),
		Cluster.Allow(slices.Concat(Get, Update), "admissionregistration.k8s.io", "validatingwebhookconfigurations", webhookName).If(Webhooks),
	}
}

// HubObjects returns the hub's ServiceAccount with its roles and bindings for every option, in the order to apply them.
func HubObjects(account client.ObjectKey, webhookName string) []client.Object {
	return newPolicy(HubTable(webhookName), map[Scope][]string{Cluster: clusterWide, Home: {account.Namespace}}).objects(account)
}

const hubLeaseName = "warren-hub"

// CommonSpokeGrants returns what the hub needs in a spoke whichever features are on.
func CommonSpokeGrants() []Grant {
	return []Grant{
		// The UID of kube-system identifies the cluster.
		Cluster.Allow(Get, Core, "namespaces", "kube-system"),
		// Features start and stop as CRDs come and go.
		Cluster.Allow(Read, extensions, crdResource),
		// Another hub's ownership Lease must be seen in whichever namespace it is. The hub watches Leases of that name.
		Cluster.Allow(Read, Coordination, "leases", hubLeaseName),
		// A hub with --target-namespaces has an ownership Lease in each namespace, even if it may serve the whole cluster.
		Served.Allow(Create, Coordination, "leases"),
		Served.Allow([]string{"update", "delete"}, Coordination, "leases", hubLeaseName),
		Served.Allow(Create, Core, "events"),
		// A namespace may carry a reconcile policy. A Role allows reading its own namespace, but not watching it.
		Served.Allow(Get, Core, "namespaces"),
		WholeCluster.Allow([]string{"list", "watch"}, Core, "namespaces"),
		// The hub renews its own token, and can get none for another ServiceAccount.
		Home.Allow(Create, Core, "serviceaccounts/token", ownAccount).If(RenewToken),
	}
}

// Spoke is what one spoke lets a hub do.
type Spoke struct {
	// Table holds the common grants, and those of the features that are on.
	Table []Grant
	// Namespaces are the only ones that the hub may work in. Empty means all.
	Namespaces  []string
	InstallCRDs bool
	RenewToken  bool
}

// Objects returns the ServiceAccount with its roles and bindings, in the order to apply them.
func (s Spoke) Objects(account client.ObjectKey) []client.Object {
	return s.policy(account.Namespace).objects(account)
}

// policy leaves out the grants of the scope Home unless it is given that namespace.
func (s Spoke) policy(home ...string) policy {
	namespaces := map[Scope][]string{Cluster: clusterWide, WholeCluster: clusterWide, Served: clusterWide, Home: home}
	if len(s.Namespaces) > 0 {
		namespaces = map[Scope][]string{Cluster: clusterWide, Served: s.Namespaces, Home: home}
	}
	on := map[Option]bool{"": true, InstallCRDs: s.InstallCRDs, RenewToken: s.RenewToken}
	return newPolicy(slices.DeleteFunc(slices.Clone(s.Table), func(g Grant) bool { return !on[g.Option] }), namespaces)
}
