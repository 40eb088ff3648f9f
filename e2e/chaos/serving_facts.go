package main

import (
	"encoding/json"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/types"

	"github.com/warren-operator/warren/e2e/internal/sim/cloudflaresim"
	"github.com/warren-operator/warren/e2e/internal/sim/ngroksim"
)

// providerFacts words what the providers have for a spoke. Each fact changes if its thing is made again or leads elsewhere.
func (s *spoke) providerFacts() (facts []string) {
	tunnels, records := append(s.cloudflare.Tunnels(), s.sharedTunnel()), s.zone.Records()
	if s.hasGateways() {
		tunnels, records = append(tunnels, s.gateways.account.Tunnels()...), append(records, s.gateways.zone.Records()...)
	}
	for _, tunnel := range tunnels {
		facts = append(facts, tunnelFact(tunnel))
		for _, rule := range tunnel.Ingress {
			facts = append(facts, ruleFact(tunnel, rule))
		}
	}
	for _, record := range records {
		facts = append(facts, recordFact(record))
	}
	for _, address := range s.addresses() {
		facts = append(facts, address.fact())
	}
	for _, rule := range rulesIn(s.ngrok.Credentials()) {
		facts = append(facts, bindFact(rule))
	}
	return facts
}

// hostnameFacts are a hostname's record and rule in the spoke's own account.
func (s *spoke) hostnameFacts(hostname string) []string {
	return routeFacts(s.zone, hostname, s.cloudflare.Tunnels()...)
}

// routeFacts are a hostname's record and rule, if it leads to one of the tunnels.
func routeFacts(zone *cloudflaresim.Zone, hostname string, tunnels ...cloudflaresim.Tunnel) (facts []string) {
	for _, record := range zone.RecordsNamed(hostname) {
		for _, tunnel := range tunnels {
			i := slices.IndexFunc(tunnel.Ingress, func(rule cloudflaresim.Rule) bool { return rule.Hostname == hostname })
			if i >= 0 && record.Content == tunnel.Address() {
				facts = append(facts, recordFact(record), ruleFact(tunnel, tunnel.Ingress[i]))
			}
		}
	}
	return facts
}

func tunnelFact(tunnel cloudflaresim.Tunnel) string {
	return fmt.Sprintf("tunnel %s (%s)", tunnel.Name, tunnel.ID)
}

func ruleFact(tunnel cloudflaresim.Tunnel, rule cloudflaresim.Rule) string {
	return fmt.Sprintf("rule from %s to %s in %s", rule.Hostname, rule.Service, tunnelFact(tunnel))
}

func recordFact(record cloudflaresim.Record) string {
	return fmt.Sprintf("record %s (%s) to %s", record.Name, record.ID, record.Content)
}

func bindFact(rule string) string { return "an authtoken with the rule " + rule }

// markedAddress is an address with the port that Warren's mark says it is for.
type markedAddress struct {
	ngroksim.Address

	owner addressOwner
}

type addressOwner struct {
	Namespace, Name string
	UID             types.UID
	Port            int32
}

func readMark(address ngroksim.Address) markedAddress {
	var metadata struct {
		Owner addressOwner `json:"warren.dev/owner"`
	}
	_ = json.Unmarshal([]byte(address.Metadata), &metadata) // An address with no mark is for no port.
	return markedAddress{address, metadata.Owner}
}

func (s *spoke) addresses() (marked []markedAddress) {
	for _, address := range s.ngrok.Addresses() {
		marked = append(marked, readMark(address))
	}
	return marked
}

func (a markedAddress) isFor(namespace, service string, port int32) bool {
	return a.owner.Namespace == namespace && a.owner.Name == service && a.owner.Port == port
}

func (a markedAddress) fact() string {
	return fmt.Sprintf("address %s (%s) of %s/%s:%d", a.Addr, a.ID, a.owner.Namespace, a.owner.Name, a.owner.Port)
}
