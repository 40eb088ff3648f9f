package main

import (
	"crypto/tls"
	"io"
	"log"
	"net"
	"os"
)

// greet tells each caller the pod's name: in the clear on one port, and on another over TLS.
func greet(certificate, key string) {
	pair, err := tls.X509KeyPair([]byte(certificate), []byte(key))
	if err != nil {
		log.Fatal(err)
	}
	go greetOn(7000, func(conn net.Conn) net.Conn { return conn })
	greetOn(7443, func(conn net.Conn) net.Conn {
		return tls.Server(conn, &tls.Config{MinVersion: tls.VersionTLS13, Certificates: []tls.Certificate{pair}})
	})
}

func greetOn(port int, wrap func(net.Conn) net.Conn) {
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{Port: port})
	if err != nil {
		log.Fatal(err)
	}
	name, _ := os.Hostname()
	for {
		conn, err := listener.Accept()
		if err != nil {
			log.Fatal(err)
		}
		go func() {
			conn := wrap(conn)
			defer conn.Close()
			// The caller speaks first, so that bytes cross both ways.
			if _, err := io.CopyN(conn, conn, int64(len("hello "))); err == nil {
				_, _ = io.WriteString(conn, name)
			}
		}()
	}
}
