package router

import (
	"net/http"
	"net/netip"
	"slices"
	"strconv"
	"strings"
)

// origin says how a request reached the proxy.
type origin uint8

const (
	// direct is a request whose peer is the visitor.
	direct origin = iota
	viaCloudflare
	viaTunnel
	// viaUnknownProxy is a request with X-Forwarded-For from a peer that is not known as part of the
	// tunnel. That may be a forgery or a connector that has just started, so the visitor is unknown.
	viaUnknownProxy
)

func (t *Table) originOf(x *exchange) origin {
	known := slices.ContainsFunc(t.tunnelPeers, func(peers *Pool) bool { return peers.hasHost(x.peer) })
	switch {
	case known && t.cloudflare:
		return viaCloudflare
	case known:
		return viaTunnel
	case x.Header["X-Forwarded-For"] != nil:
		return viaUnknownProxy
	}
	return direct
}

// pseudoIPv4 has the addresses that Cloudflare reports in place of IPv6 ones, if a zone's Pseudo IPv4 setting says so.
var pseudoIPv4 = netip.MustParsePrefix("240.0.0.0/4")

// visitor returns the visitor's address, which is not valid if it is unknown.
func (x *exchange) visitor() netip.Addr {
	var text string
	switch x.origin {
	case direct:
		text = x.peer
	case viaCloudflare:
		text = lastOf(x.Header["Cf-Connecting-Ip"])
		if address, _ := netip.ParseAddr(text); pseudoIPv4.Contains(address) {
			text = lastOf(x.Header["Cf-Connecting-Ipv6"])
		}
	case viaTunnel:
		// The edge adds the address that it saw. Whatever comes before that is the visitor's own claim.
		text = lastOf(x.Header["X-Forwarded-For"])
	case viaUnknownProxy:
	}
	address, _ := netip.ParseAddr(text)
	return address.Unmap().WithZone("")
}

var realIPHeaders = []string{"X-Real-Ip", "X-Forwarded-Port", "X-Forwarded-Scheme", "X-Scheme"}

// setRealIPHeaders serves snapshot.Route.RealIP. Applications that were set up for ingress-nginx
// trust the first address in X-Forwarded-For, so the addresses that the visitor sent are dropped.
func (x *exchange) setRealIPHeaders(header http.Header) {
	removeHeaders(header, realIPHeaders)
	if visitor := x.visitor(); visitor.IsValid() {
		address := visitor.String()
		header["X-Real-Ip"], header["X-Forwarded-For"] = []string{address}, []string{address}
	} else {
		header["X-Forwarded-For"] = []string{x.peer}
	}
	scheme, _ := x.scheme()
	header["X-Forwarded-Scheme"], header["X-Scheme"] = []string{scheme}, []string{scheme}
	header["X-Forwarded-Port"] = []string{strconv.Itoa(int(defaultPorts[scheme]))}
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
