package main

var fleet = definition{
	name: "fleet", title: "Fleet", description: "Which clusters need attention, and how the hub's replicas are doing.",
	rows: []row{{"At a glance", []panel{{
		form: figure, title: "Replicas", unit: count, description: "Replicas with a live heartbeat.",
		query: `max(warren_replicas)`,
	}, {
		form: figure, title: "Clusters", unit: count, description: "Clusters that have an owner.",
		query: `count(max by (cluster) (warren_cluster_owned{cluster=~"$cluster"}))`,
	}, {
		form: alarm, title: "Unowned", unit: count, description: "Clusters of the whole fleet that no live replica owns. Nothing is reconciled in them.",
		query: `max(warren_clusters_unowned)`,
	}, {
		form: alarm, title: "Not ready", unit: count, description: "Clusters whose MemberCluster is not Ready.",
		query: `count(max by (cluster) (warren_cluster_ready{cluster=~"$cluster"}) == 0)`,
	}, {
		form: alarm, title: "Stalled objects", unit: count, description: "Objects that only their user can fix.",
		query: `sum(max by (cluster, kind, reason) (warren_objects_not_ready{cluster=~"$cluster", outcome="stalled"}))`,
	}, {
		form: alarm, title: "Hostnames down", unit: count, description: "Shared hostnames of the whole fleet that have no healthy cluster.",
		query: `count(max by (hostname) (warren_shared_hostname_unhealthy))`,
	}, {
		form: list, title: "Clusters not ready", unit: count, description: "The reason is that of the MemberCluster's Ready condition, whose message has the remedy.",
		query: `count by (cluster, reason) (warren_cluster_ready{cluster=~"$cluster"} == 0)`, links: []link{rowToCluster},
	}, {
		form: list, title: "Objects not ready", unit: count, description: "`warren status CLUSTER` names them. Those with no cluster are on the hub.",
		query: `max by (cluster, kind, outcome, reason) (warren_objects_not_ready{cluster=~"$cluster"})`, links: []link{rowToCluster},
	}}}, {"Ownership", []panel{{
		title: "Clusters per replica", unit: count, description: "Placement keeps these close to each other.",
		query: `sum by (instance) (warren_cluster_owned{cluster=~"$cluster"})`, legend: "{{instance}}",
	}, {
		title: "Changes of owner", unit: count, description: "A handover is planned. A takeover follows a replica that crashed, was cut off or could not wait.",
		query: increase("cause", "warren_handovers_total"), legend: "{{cause}}", links: []link{tracesLink("Handover traces", `name=\"handover\"`)},
	}, {
		title: "Time to gain a cluster, p99", unit: seconds, description: "From preparing for a cluster to owning it. In a handover the last owner serves meanwhile.",
		query: p99("cause", "warren_handover_duration_seconds_bucket"), legend: "{{cause}}",
	}, {
		title: "Refused writes", unit: perSecond, description: "Writes that the gate held back. A few go with each handover; a steady rate means that a replica cannot reach the hub.",
		query: rate("instance", "warren_writes_refused_total"), legend: "{{instance}}",
	}}}, {"The hub's tokens", []panel{{
		form: list, title: "Tokens not renewed", unit: count, description: "The hub is locked out when such a token expires. `warren status CLUSTER` gives the cause.",
		query: `max by (cluster) (warren_cluster_token_renewal_failing{cluster=~"$cluster"}) == 1`, links: []link{rowToCluster},
	}, {
		form: list, title: "Time left", unit: seconds, description: "The ten tokens that expire soonest. Each is renewed when two thirds of its life are left.",
		query: `bottomk(10, max by (cluster) (warren_cluster_token_expiration_timestamp_seconds{cluster=~"$cluster"}) - time())`, links: []link{rowToCluster},
	}}}, {"Work", []panel{{
		title: "Reconciles", unit: perSecond, description: "By outcome. Transient ones are retried, and logged as errors.",
		query: rate("outcome", `warren_reconciles_total{cluster=~"$cluster"}`), legend: "{{outcome}}",
	}, {
		title: "Longest queues", unit: count, description: "Objects that wait for a worker, in the ten clusters with the most.",
		query: `topk(10, sum by (cluster) (warren_queue_depth{cluster=~"$cluster"}))`, legend: "{{cluster}}", links: []link{toCluster},
	}, {
		title: "Time in the queue, p99", unit: seconds, description: "Over the whole fleet. Each dot leads to a trace.",
		query: p99("controller", "warren_queue_wait_seconds_bucket"), legend: "{{controller}}",
	}, {
		title: "Time to reconcile, p99", unit: seconds, description: "Over the whole fleet. Each dot leads to a trace.",
		query: p99("controller", "warren_reconcile_duration_seconds_bucket"), legend: "{{controller}}",
	}, {
		title: "Slowest API servers", unit: seconds, description: "The latest probe of each of the ten slowest. A probe fails at 5 s.",
		query: `topk(10, max by (cluster) (warren_cluster_probe_duration_seconds{cluster=~"$cluster"}))`, legend: "{{cluster}}", links: []link{toCluster},
	}, {
		title: "Memory", unit: bytes, description: "Each replica's resident memory, which grows with the clusters that it owns.",
		query: `process_resident_memory_bytes and on (job, instance) warren_replicas`, legend: "{{instance}}",
	}}}, {"Exports", []panel{{
		title: "Failed expressions", unit: perSecond, description: "By cause. The object's Exported condition names the expression.",
		query: rate("cause", "warren_expression_failures_total"), legend: "{{cause}}",
	}, {
		title: "Lookups of compiled expressions", unit: perSecond, description: "Each miss costs a compilation.",
		query: rate("result", "warren_expression_cache_lookups_total"), legend: "{{result}}",
	}}}},
}
