package router

import (
	"cmp"
	"net"
	"slices"
	"sync"
	"sync/atomic"
)

// Pool is the addresses behind one Source. It outlives tables, and changes as pods do.
type Pool struct {
	members atomic.Pointer[members]
	turn    atomic.Uint64
	// visitors is kept up only while there are several endpoints.
	visitors recentVisitors
	// mu is held to replace members.
	mu sync.Mutex
}

type members struct {
	addresses, hosts []string
	// preferred are the addresses of one IP family, so that a pod with an address in each gets one turn. That
	// family is IPv4 if there is such an address, since many servers listen on nothing else. fallback has the rest.
	preferred, fallback []string
	// usable are the preferred addresses that are not avoided. health has an entry for each preferred one, or is nil.
	usable []string
	health map[string]*health
	// tokens has each address under its name in an affinity cookie. Few pools need it, so it is made on first use.
	tokens func() map[string]string
}

// Set replaces the addresses, each of which is HOST:PORT.
func (p *Pool) Set(addresses []string) {
	next := members{addresses: addresses}
	for _, address := range addresses {
		host, _, _ := net.SplitHostPort(address)
		next.hosts = append(next.hosts, host)
		if net.ParseIP(host).To4() != nil {
			next.preferred = append(next.preferred, address)
		} else {
			next.fallback = append(next.fallback, address)
		}
	}
	if len(next.preferred) == 0 {
		next.preferred, next.fallback = next.fallback, nil
	}
	next.tokens = sync.OnceValue(func() map[string]string {
		tokens := make(map[string]string, len(addresses))
		for _, address := range addresses {
			tokens[tokenOf(address)] = address
		}
		return tokens
	})
	p.mu.Lock()
	defer p.mu.Unlock()
	// A lone endpoint is never avoided, and most pools have one.
	if len(next.preferred) > 1 {
		next.health = make(map[string]*health, len(next.preferred))
		for _, address := range next.preferred {
			next.health[address] = cmp.Or(p.healthOf(address), &health{})
		}
	}
	p.publish(next)
}

// byToken returns the address that an affinity cookie names, or an empty string.
func (p *Pool) byToken(token string) string {
	if m := p.members.Load(); m != nil {
		return m.tokens()[token]
	}
	return ""
}

// Addresses returns the current addresses, which must not be changed.
func (p *Pool) Addresses() []string {
	if m := p.members.Load(); m != nil {
		return m.addresses
	}
	return nil
}

// candidates returns the addresses for a request's next try. The last redial
// uses the other family, in case the preferred one cannot be reached at all.
func (p *Pool) candidates(failed []string) []string {
	m := p.members.Load()
	switch {
	case m == nil:
		return nil
	case len(m.fallback) > 0 && len(failed) == maxRedials:
		return m.fallback
	case len(failed) > 0 && !slices.ContainsFunc(m.usable, func(address string) bool { return !slices.Contains(failed, address) }):
		return m.preferred // An avoided endpoint is a better bet than one that has just failed this request.
	}
	return m.usable
}

// next returns the addresses in turn. It returns an address in failed only if all the candidates are.
func (p *Pool) next(failed []string) (address string, ok bool) {
	addresses, turn := p.candidates(failed), p.turn.Add(1)
	for i := range uint64(len(addresses)) {
		if address = addresses[(turn+i)%uint64(len(addresses))]; !slices.Contains(failed, address) {
			break
		}
	}
	return address, address != ""
}

func (p *Pool) hasHost(host string) bool {
	m := p.members.Load()
	return m != nil && slices.Contains(m.hosts, host)
}
