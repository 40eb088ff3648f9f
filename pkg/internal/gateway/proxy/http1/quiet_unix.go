//go:build unix

package http1

import (
	"errors"
	"net"
	"syscall"
)

// quietCheck returns a conn's socketIsQuiet. The check may consume a byte, but only of a socket that fails it.
func quietCheck(socket net.Conn) func() bool {
	var (
		buffer  [1]byte
		readErr error
	)
	read := func(fd uintptr) { _, readErr = syscall.Read(int(fd), buffer[:]) }
	raw, err := socket.(syscall.Conn).SyscallConn()
	return func() bool { return err == nil && raw.Control(read) == nil && errors.Is(readErr, syscall.EAGAIN) }
}
