// Forwarder is the baseline for the agent: ngrok's SDK, forwarding one URL to one upstream.
package main

import (
	"context"
	"crypto/x509"
	"log"
	"os"

	"golang.ngrok.com/ngrok/v2"
)

func main() {
	edge, roots := os.Getenv("EDGE_ADDR"), x509.NewCertPool()
	if len(os.Args) != 3 || edge == "" || !roots.AppendCertsFromPEM([]byte(os.Getenv("EDGE_CA"))) {
		log.Fatal("usage: EDGE_ADDR=HOST:PORT EDGE_CA=PEM AUTHTOKEN=TOKEN forwarder URL UPSTREAM")
	}
	agent, err := ngrok.NewAgent(ngrok.WithAuthtoken(os.Getenv("AUTHTOKEN")), ngrok.WithAgentConnectURL(edge), ngrok.WithAgentConnectCAs(roots))
	if err != nil {
		log.Fatal(err)
	}
	endpoint, err := agent.Forward(context.Background(), ngrok.WithUpstream(os.Args[2]), ngrok.WithURL(os.Args[1]))
	if err != nil {
		log.Fatal(err)
	}
	endpoint.Wait()
}
