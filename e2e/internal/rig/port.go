package rig

import (
	"errors"
	"math/rand/v2"
	"net"
	"net/netip"
)

// Linux and macOS hand out no ports in this range by themselves, so an outgoing
// connection cannot take one before its program has started.
const (
	firstPort = 20000
	portCount = 10000

	portAttempts = 200
)

var loopback = net.IPv4(127, 0, 0, 1)

// reservePort finds a free loopback TCP port and keeps every rig on the machine
// off it until this one closes. The lock is the UDP port of the same number,
// which the kernel releases even if this process is killed.
func (r *Rig) reservePort() (*net.TCPAddr, error) {
	for range portAttempts {
		addr := &net.TCPAddr{IP: loopback, Port: firstPort + rand.IntN(portCount)}
		lock, err := net.ListenUDP("udp4", &net.UDPAddr{IP: addr.IP, Port: addr.Port})
		if err != nil {
			continue
		}
		probe, err := net.ListenTCP("tcp4", addr)
		if err != nil {
			_ = lock.Close()
			continue
		}
		r.onClose(lock.Close)
		return addr, probe.Close()
	}
	return nil, errors.New("found no free port on loopback")
}

// ReservePort gives a test a loopback address for a listener of its own.
func (r *Rig) ReservePort() (netip.AddrPort, error) {
	addr, err := r.reservePort()
	if err != nil {
		return netip.AddrPort{}, err
	}
	return netip.ParseAddrPort(addr.String())
}
