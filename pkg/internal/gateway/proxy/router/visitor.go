package router

import (
	"net/netip"
	"slices"
	"strings"
)

// origin says how a request reached the proxy.
type origin uint8

const (
	// direct is a request whose peer is the visitor.
	direct origin = iota
	viaCloudflare
	viaTunnel
	// viaStranger is a request with X-Forwarded-For from a peer that is not known as part of the
	// tunnel. That may be a forgery or a connector that has just started, so the visitor is unknown.
	viaStranger
)

func (t *Table) originOf(x *exchange) origin {
	known := slices.ContainsFunc(t.tunnelPeers, func(peers *Pool) bool { return peers.hasHost(x.peer) })
	switch {
	case known && t.cloudflare:
		return viaCloudflare
	case known:
		return viaTunnel
	case len(t.tunnelPeers) > 0 && x.Header["X-Forwarded-For"] != nil:
		return viaStranger
	}
	return direct
}

// visitor returns the visitor's address, which is not valid if it is unknown.
func (x *exchange) visitor() netip.Addr {
	var text string
	switch x.origin {
	case direct:
		text = x.peer
	case viaCloudflare:
		text = lastOf(x.Header["Cf-Connecting-Ip"])
	case viaTunnel:
		// The edge adds the address that it saw. Whatever comes before that is the visitor's own claim.
		text = lastOf(x.Header["X-Forwarded-For"])
	case viaStranger:
	}
	address, _ := netip.ParseAddr(text)
	return address.Unmap().WithZone("")
}

// lastOf returns the last item of a header that is a list.
func lastOf(lines []string) string {
	if len(lines) == 0 {
		return ""
	}
	line := lines[len(lines)-1]
	return strings.TrimSpace(line[strings.LastIndexByte(line, ',')+1:])
}

func inRanges(ranges []netip.Prefix, address netip.Addr) bool {
	return slices.ContainsFunc(ranges, func(r netip.Prefix) bool { return r.Contains(address) })
}
