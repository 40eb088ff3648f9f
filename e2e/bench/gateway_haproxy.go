package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
)

// haproxyConfig does the work that Warren's proxy does: it routes by host and path, sets the same three forwarding
// headers, shares connections to the backend and logs nothing. HAProxy starts a thread for each core by itself.
const haproxyConfig = `
global
  maxconn 1000
defaults
  mode http
  timeout connect 3s
  timeout client 2m
  timeout server 2m
  http-reuse always
frontend edge
  bind %s
  monitor-uri /ping
  option forwardfor
  http-request set-header X-Forwarded-Host %%[req.hdr(host)]
  http-request set-header X-Forwarded-Proto http
  use_backend %%[base,map_beg(%s)]
backend web
  server pod %s
backend rpc
  server pod %s proto h2
`

func startHAProxy(ctx context.Context, g *gatewaySite, dir string) (*otherProxy, error) {
	program, version, err := findProxy(ctx, "haproxy", "-v", "HAProxy version")
	if err != nil {
		return nil, err
	}

	routes := []byte(grpcHost + "/ rpc\n")
	for i := range g.routes {
		host, prefix := placeOfRoute(i)
		routes = fmt.Appendf(routes, "%s%s web\n", host, prefix)
	}
	address, err := g.server.Rig().ReservePort()
	routesFile, configFile := filepath.Join(dir, "routes.map"), filepath.Join(dir, "haproxy.cfg")
	config := fmt.Appendf(nil, haproxyConfig, address, routesFile, g.pods[0].HTTPAddr, g.pods[0].GRPCAddr)
	if err := errors.Join(err, os.WriteFile(routesFile, routes, 0o600), os.WriteFile(configFile, config, 0o600)); err != nil {
		return nil, err
	}
	running, err := g.server.Rig().StartServer(ctx, program, []string{"-db", "-f", configFile}, "http://"+address.String(), "/ping")
	if err != nil {
		return nil, err
	}
	return &otherProxy{running, "HAProxy", version, address}, nil
}
