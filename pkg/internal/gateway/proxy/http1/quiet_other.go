//go:build !unix

package http1

import "net"

// quietCheck cannot look at a socket here, so no connection is reused. The proxy's pods run on Linux.
func quietCheck(net.Conn) func() bool { return func() bool { return false } }
