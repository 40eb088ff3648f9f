package rig

import (
	"net"
	"sync"
)

// Relay passes TCP connections on to a cluster until it is closed. Unlike a
// Proxy it can then refuse them, as a machine with no API server does.
type Relay struct {
	// URL is the server address for a kubeconfig.
	URL string

	listener net.Listener
	closed   chan struct{}
	close    sync.Once
}

// NewRelay serves the cluster at a port that nothing else takes while the rig is open.
func (c *Cluster) NewRelay() (*Relay, error) {
	addr, err := c.rig.reservePort()
	if err != nil {
		return nil, err
	}
	listener, err := net.ListenTCP("tcp4", addr)
	if err != nil {
		return nil, err
	}
	r := &Relay{URL: "https://" + addr.String(), listener: listener, closed: make(chan struct{})}
	c.rig.onClose(func() error { r.Close(); return nil })
	go func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			go r.pass(client, c.addr)
		}
	}()
	return r, nil
}

func (r *Relay) pass(client net.Conn, to *net.TCPAddr) {
	defer client.Close()
	server, err := net.DialTCP("tcp4", nil, to)
	if err != nil {
		return
	}
	pipe(client, server, r.closed)
}

// Close cuts every connection and refuses new ones.
func (r *Relay) Close() {
	r.close.Do(func() {
		_ = r.listener.Close()
		close(r.closed)
	})
}
