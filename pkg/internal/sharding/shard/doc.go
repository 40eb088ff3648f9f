// Package shard decides which replica owns which cluster. docs/sharding.md describes the protocol.
//
// Each process renews one heartbeat Lease. Each cluster has one ownership Lease, which changes only by compare-and-swap
// and is valid while its holder's heartbeat is. Placement proposes an owner; the Lease decides.
//
// [Machine] is the protocol, with no I/O and no clock of its own. [Driver], which package fleet runs, feeds the Machine
// one ordered watch of all Leases and carries out its decisions. It sleeps until there is an event or one of the
// Machine's deadlines passes. The Driver retries failed calls to the hub by itself, and the write gate closes meanwhile.
// Its only errors are for the readiness and liveness probes.
package shard
