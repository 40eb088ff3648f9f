// Standin takes the place of images that the tests cannot pull: a pod's sandbox,
// cloudflared and a backend. It calls nobody.
package main

import (
	"context"
	"log"
	"net/http"
	"os"
	"os/signal"
	"syscall"
	"time"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	if os.Getenv("TUNNEL_TOKEN") != "" {
		go answerProbes()
	}
	if certificate := os.Getenv("TLS_CERT"); certificate != "" {
		go greet(certificate, os.Getenv("TLS_KEY"))
	}
	<-ctx.Done()
}

func answerProbes() {
	for _, path := range []string{"/ready", "/healthcheck"} {
		http.HandleFunc(path, func(http.ResponseWriter, *http.Request) {})
	}
	server := &http.Server{Addr: ":2000", ReadHeaderTimeout: time.Minute}
	log.Fatal(server.ListenAndServe())
}
