// Package routing is the one writer of a tunnel's rules, DNS records and claims on hostnames.
//
// Those follow from a Tunnel and all of its TunnelBindings together, so they are written for the whole tunnel at once,
// and a burst of bindings costs one round of calls. The tunnel controller calls Router.Sync, which goes through these files:
//
//	bindings.go       lists the bindings, and confirms them before a write; burst.go says how long to gather their changes
//	spoke.go          reads their policies and Services
//	desired_route.go  turns one subject into the rule that it asks for (pure)
//	syncer.go         reads the claims, and the rules and records at Cloudflare
//	plan_rules.go     decides which rules the tunnel gets (pure)
//	rules.go          orders them; protection.go closes those that lack their protection (pure)
//	signin.go         gives a hostname its AccessPolicy's check; signin_rules.go adds the rules that this calls for (pure)
//	signin_sync.go    holds new hostnames back while the hub may have an AccessPolicy that the cache lacks
//	plan_records.go   decides each hostname's claim and DNS record (pure)
//	plan_shared.go    decides them for a hostname that clusters share, also for Router.FailOver (pure)
//	apply.go          applies the first step of the plan, and has the syncer plan again; new hostnames' claims and rules are one step
//	settled.go        repeats the last result in place of a plan, if nothing that was read has changed since
//	status.go         keeps each binding's result for the binding controller
//
// Each plan is safe from any state, so a crash between two calls is harmless and a caller's answer to an error is
// to retry. A record is written only once its claim and its rule are in place, and is removed before either.
// After ErrOwnedElsewhere a caller must change nothing at Cloudflare. One subject's failure is no error of the
// call: it is in that subject's Route.
package routing
