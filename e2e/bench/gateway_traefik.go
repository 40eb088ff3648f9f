package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
)

func startTraefik(ctx context.Context, g *gatewaySite, dir string) (*otherProxy, error) {
	program, version, err := findProxy(ctx, "traefik", "version", "Version:")
	if err != nil {
		return nil, err
	}

	routes := fmt.Appendf(nil, `http:
  services:
    web: {loadBalancer: {servers: [{url: "http://%s"}]}}
    rpc: {loadBalancer: {servers: [{url: "h2c://%s"}]}}
  routers:
    api: {entryPoints: [web], service: rpc, rule: 'Host("%s")'}
`, g.pods[0].HTTPAddr, g.pods[0].GRPCAddr, grpcHost)
	for i := range g.routes {
		host, prefix := placeOfRoute(i)
		routes = fmt.Appendf(routes, "    route-%d: {entryPoints: [web], service: web, rule: 'Host(%q) && PathPrefix(%q)'}\n", i, host, prefix)
	}
	file := filepath.Join(dir, "routes.yaml")
	address, err := g.server.Rig().ReservePort()
	if err := errors.Join(err, os.WriteFile(file, routes, 0o600)); err != nil {
		return nil, err
	}
	running, err := g.server.Rig().StartServer(ctx, program, []string{
		"--global.checkNewVersion=false", "--global.sendAnonymousUsage=false",
		"--entryPoints.web.address=" + address.String(), "--ping.entryPoint=web", "--providers.file.filename=" + file,
	}, "http://"+address.String(), "/ping")
	if err != nil {
		return nil, err
	}
	return &otherProxy{running, "Traefik", version, address}, await(ctx, func() error { return newHTTPCaller(address).call(ctx, 0) })
}
