package rig

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
)

func fetch(ctx context.Context, client *http.Client, url string) ([]byte, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, http.NoBody)
	if err != nil {
		return nil, err
	}
	response, err := client.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err != nil {
		return nil, err
	}
	if response.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("GET %s: %s: %s", url, response.Status, body)
	}
	return body, nil
}

// serve runs server on loopback until the rig closes, with TLS if it is set up
// for it, and returns its URL.
func (r *Rig) serve(server *http.Server) (string, error) {
	listener, err := net.ListenTCP("tcp4", &net.TCPAddr{IP: loopback})
	if err != nil {
		return "", err
	}
	r.onClose(server.Close)
	if server.TLSConfig != nil {
		go func() { _ = server.ServeTLS(listener, "", "") }()
		return "https://" + listener.Addr().String(), nil
	}
	go func() { _ = server.Serve(listener) }()
	return "http://" + listener.Addr().String(), nil
}
