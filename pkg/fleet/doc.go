// Package fleet runs controllers on many clusters from several replicas, with
// one writer for each cluster.
//
// A Fleet is a multicluster-runtime provider and the manager that goes with it.
// It finds clusters through kubeconfig Secrets on a hub, shares them out among
// its replicas with Leases, and starts each [Feature] wherever its CRDs and
// permissions exist. A reconciler needs no sharding code:
//
//   - It is called only for clusters that this replica owns, and its context
//     ends when that does.
//   - The manager's GetCluster returns only those clusters, and their clients
//     stop writing when this replica can no longer be sure that it owns them.
//   - [Gate] gives the same protection to calls to any other system.
//
// A request that is already on its way can still land after its cluster has
// moved. Give each write a precondition, or let the next reconcile repair it.
//
// The folder example has a whole program that shards a controller of its own.
package fleet
