package main

import (
	"context"
	"errors"
	"io"
	"net"
	"time"

	"golang.org/x/sync/errgroup"
)

func startAgentEcho() (net.Listener, error) {
	listener, err := net.ListenTCP("tcp4", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		return nil, err
	}
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			go func() {
				defer conn.Close()
				_, _ = io.Copy(conn, conn)
			}()
		}
	}()
	return listener, nil
}

// echoPath is a loopback address that leads to the echo server.
type echoPath string

// use runs talk on a new connection.
func (p echoPath) use(ctx context.Context, talk func(net.Conn) error) error {
	conn, err := new(net.Dialer).DialContext(ctx, "tcp4", string(p))
	if err != nil {
		return err
	}
	defer conn.Close()
	return errors.Join(conn.SetDeadline(time.Now().Add(patience)), talk(conn))
}

func echoOneByte(conn net.Conn) error {
	message := []byte{1}
	if _, err := conn.Write(message); err != nil {
		return err
	}
	_, err := io.ReadFull(conn, message)
	return err
}

func timeFirstByte(ctx context.Context, p echoPath) (took time.Duration, err error) {
	started := time.Now()
	err = p.use(ctx, func(conn net.Conn) error {
		defer func() { took = time.Since(started) }()
		return echoOneByte(conn)
	})
	return took, err
}

// timeRoundTrip returns the median of a few, which leaves out the first one's set-up.
func timeRoundTrip(ctx context.Context, p echoPath) (time.Duration, error) {
	trips := make(waits, 11)
	err := p.use(ctx, func(conn net.Conn) error {
		for i := range trips {
			started := time.Now()
			if err := echoOneByte(conn); err != nil {
				return err
			}
			trips[i] = time.Since(started)
		}
		return nil
	})
	return trips.percentile(50), err
}

// timeTransfer has each connection send so many bytes, a multiple of 64 KiB, and read them back.
func timeTransfer(ctx context.Context, p echoPath, connections, bytes int) (time.Duration, error) {
	const chunk = 64 << 10
	each := func(move func([]byte) (int, error)) error {
		buffer := make([]byte, chunk)
		for range bytes / chunk {
			if _, err := move(buffer); err != nil {
				return err
			}
		}
		return nil
	}
	started := time.Now()
	var transfers errgroup.Group
	for range connections {
		transfers.Go(func() error {
			return p.use(ctx, func(conn net.Conn) error {
				transfers.Go(func() error { return each(conn.Write) })
				return each(func(buffer []byte) (int, error) { return io.ReadFull(conn, buffer) })
			})
		})
	}
	err := transfers.Wait()
	return time.Since(started), err
}
