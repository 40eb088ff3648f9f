package translate

import (
	"cmp"
	"maps"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"
)

// ConditionPublished says whether hostnames can be reached through the Gateway's
// tunnel. It is on the Gateway and on each accepted route, if there is a tunnel.
const ConditionPublished = "warren.dev/Published"

// Host is a hostname to publish, and the listener that its tunnel dials.
type Host struct {
	Name string `json:"name"`
	Port int32  `json:"port"`
	TLS  bool   `json:"tls,omitempty"`
	GRPC bool   `json:"grpc,omitempty"`
}

// publish chooses each hostname's listener. Visitors come by HTTPS, so the first
// such listener goes before any plain one, whose routes may only redirect.
// One that lacks its certificate comes last.
func (t *translation) publish() {
	hosts := map[string]Host{}
	served := map[string]bool{}
	for _, l := range t.listeners {
		for kind, taken := range l.taken {
			for name := range taken.members {
				host := Host{Name: name, Port: l.Port, TLS: l.Protocol == gatewayv1.HTTPSProtocolType, GRPC: kind == GRPCRoute}
				chosen, ok := hosts[name]
				better := !ok || (l.serves() && (!served[name] || (host.TLS && !chosen.TLS)))
				if name != "" && t.carries(kind) && better {
					hosts[name], served[name] = host, l.serves()
				}
			}
		}
	}
	var why *problem
	for _, name := range slices.Sorted(maps.Keys(hosts)) {
		t.result.Hosts = append(t.result.Hosts, hosts[name])
		why = cmp.Or(why, t.checkHost(name))
	}
	if len(hosts) == 0 {
		why = problemOf("NoHostname", "no route that the tunnel can carry has a hostname")
	}
	t.result.Conditions = append(t.result.Conditions, verdict(t.Gateway, ConditionPublished, why))
}

func (t *translation) carries(kind gatewayv1.Kind) bool {
	return kind != GRPCRoute || t.result.Parameters.Cloudflare == nil
}

func (t *translation) checkPublished(route *Route, placements []placement) *problem {
	if !t.carries(route.Kind) {
		return problemOf("GRPCNotSupported", "Cloudflare Tunnel does not support gRPC on public hostnames, "+
			"so this route is served only at the Gateway's address; publish it from a Gateway that uses ngrok")
	}
	var (
		why   *problem
		named bool
	)
	for _, p := range placements {
		for _, name := range p.hostnames {
			if name != "" {
				named, why = true, cmp.Or(why, t.checkHost(name))
			}
		}
	}
	if !named {
		return problemOf("NoHostname", "give the route or its listener a hostname to publish")
	}
	return why
}

func (t *translation) checkHost(name string) *problem {
	switch ready, ok := t.Publications[name]; {
	case !ok:
		return problemOf("Pending", "%s is being published", name)
	case ready.Status != metav1.ConditionTrue:
		return problemOf(ready.Reason, "%s: %s", name, ready.Message)
	default:
		return nil
	}
}
