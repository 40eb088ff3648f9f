package rig

import (
	"context"
	"io"
	"net"
	"slices"
	"sync"
)

// Balancer is a TCP load balancer in front of the listeners of a hub's replicas. It takes them in turn,
// and has no health checks: it passes over a replica only if that refuses the connection.
type Balancer struct {
	// Address is for --hub-address.
	Address string

	hub *Hub

	mu   sync.Mutex
	turn int
	only []string
	link route
}

// NewBalancer starts a Balancer. The hub's replicas need ListensForRelays.
func (h *Hub) NewBalancer() (*Balancer, error) {
	listener, err := net.ListenTCP("tcp4", &net.TCPAddr{IP: loopback})
	if err != nil {
		return nil, err
	}
	h.Cluster.rig.onClose(listener.Close)
	b := &Balancer{Address: listener.Addr().String(), hub: h}
	b.mend()
	go func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			go b.pass(client)
		}
	}()
	return b, nil
}

// SendTo limits new connections to the named replicas. With no names it takes all.
func (b *Balancer) SendTo(replicas ...string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.only = replicas
}

// Cut ends every connection, and takes no new ones until mend is called.
func (b *Balancer) Cut() (mend func()) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.link.cut()
	return b.mend
}

func (b *Balancer) mend() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.link.ctx, b.link.cut = context.WithCancel(context.Background()) //nolint:fatcontext // A new link derives from no earlier one.
}

// next returns the replicas in the order to try them.
func (b *Balancer) next() (link context.Context, replicas []*Replica) {
	b.mu.Lock()
	defer b.mu.Unlock()
	replicas = slices.DeleteFunc(b.hub.RunningReplicas(), func(r *Replica) bool { return len(b.only) > 0 && !slices.Contains(b.only, r.Name) })
	b.turn++
	first := b.turn % max(1, len(replicas))
	return b.link.ctx, slices.Concat(replicas[first:], replicas[:first])
}

func (b *Balancer) pass(client net.Conn) {
	defer client.Close()
	link, replicas := b.next()
	for _, replica := range replicas {
		if server, err := new(net.Dialer).DialContext(link, "tcp4", replica.RelayAddress); err == nil {
			pipe(client, server, link.Done())
			return
		}
	}
}

// pipe copies both ways until either side ends or cut closes, and then closes the server's connection.
func pipe(client, server net.Conn, cut <-chan struct{}) {
	defer server.Close()
	ended := make(chan struct{}, 2)
	go func() { _, _ = io.Copy(server, client); ended <- struct{}{} }()
	go func() { _, _ = io.Copy(client, server); ended <- struct{}{} }()
	select {
	case <-ended:
	case <-cut:
	}
}
