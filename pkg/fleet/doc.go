// Package fleet runs controllers on many clusters from several replicas, with
// one writer for each cluster.
//
// A Fleet is a multicluster-runtime provider and the manager that goes with it. It finds clusters through kubeconfig
// Secrets on a hub, and shares them out among its replicas with Leases. Give [Fleet.Manager] to multicluster-runtime's
// builder, as the program in the folder example does. A reconciler needs no sharding code:
//
//   - It is called only for clusters that this replica owns, and its context
//     ends when that ownership does.
//   - The manager's GetCluster returns only those clusters, and their clients
//     stop writing when this replica can no longer be sure that it owns them.
//   - [Gate] gives the same protection to calls to any other system.
//   - A replica fills its caches for a cluster before it takes the cluster over.
//   - It starts in a cluster once the kinds that it watches exist there and may be watched.
//
// A [Feature] is a set of controllers that declare their watches. They run in the same way, cost no goroutine in a cluster,
// and also get their CRDs installed, lazy and filtered watches, and a queue that serves the clusters in turn.
//
// A request that is already on its way can still land after its cluster has
// moved. Give each write a precondition, or let the next reconcile repair it.
//
// An error from [New] or [Fleet.Run] concerns the hub or the options, and should end the program. A failure of one
// cluster shows on its MemberCluster and is retried. A reconciler that gets [ErrNotOwner] should return it.
//
// # Limits of the builder's controllers
//
//   - Controllers and field indexes must be added before the manager starts.
//   - A request for the local cluster is reconciled by every replica, and the local manager's client has no gate.
//   - A controller with a request type of its own gets warm caches, GetCluster and its gated clients. Its context neither
//     passes [Gate] nor ends with the ownership. Just after its replica starts, it may take a cluster with cold caches.
//   - Each time that a replica connects to a cluster or starts to serve it, multicluster-runtime v0.24 parks a goroutine
//     for each watch until the program ends.
package fleet

// To read the code, follow one cluster. The registry learns of it from a Secret. The shard driver assigns it to a replica,
// whose provider starts a clusterWorker. worker.go has that state machine's loop, and status.go its phases. Each step dials
// or probes (apiserver.go), engages the cluster (engagement.go), and sees to its Leases (hubleases.go), its features
// (clusterfeature.go) and its MemberCluster (hubwrites.go).
