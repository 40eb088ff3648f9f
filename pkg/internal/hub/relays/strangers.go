package relays

import (
	"net/netip"
	"slices"
	"sync"
)

// maxStrangers is how many connections may be in their handshake at once.
const maxStrangers = 512

// strangers are the connections that have yet to be admitted. When there are too many, the oldest from
// the busiest source is closed. Refusing the newest instead would let a few idle connections lock every relay out.
type strangers struct {
	mu sync.Mutex
	// waiting is in the order of arrival.
	waiting  []stranger
	bySource map[netip.Prefix]int
}

type stranger struct {
	conn   *meteredConn
	source netip.Prefix
}

func (s *strangers) add(conn *meteredConn) (forget func()) {
	added := stranger{conn, sourceOf(conn.RemoteAddr().String())}
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.waiting) >= maxStrangers {
		victim := slices.MaxFunc(s.waiting, func(a, b stranger) int { return s.bySource[a.source] - s.bySource[b.source] })
		s.remove(victim)
		victim.conn.end()
		refused(causeOverload)
	}
	if s.bySource == nil {
		s.bySource = map[netip.Prefix]int{}
	}
	s.waiting = append(s.waiting, added)
	s.bySource[added.source]++
	return func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.remove(added)
	}
}

func (s *strangers) remove(gone stranger) {
	i := slices.Index(s.waiting, gone)
	if i < 0 {
		return
	}
	s.waiting = slices.Delete(s.waiting, i, i+1)
	if s.bySource[gone.source]--; s.bySource[gone.source] == 0 {
		delete(s.bySource, gone.source)
	}
}

// sourceOf returns an IPv4 address, or the /64 of an IPv6 address, since one machine can use all of that.
func sourceOf(remote string) netip.Prefix {
	parsed, _ := netip.ParseAddrPort(remote) // A TCP connection's address always parses.
	address := parsed.Addr().Unmap()
	return netip.PrefixFrom(address, min(address.BitLen(), 64)).Masked()
}
