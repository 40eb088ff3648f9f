package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"sync"

	"github.com/warren-operator/warren/e2e/internal/rig"
)

// serve keeps a fleet running, and does what the Tiltfile asks over HTTP.
func (d *demo) serve(ctx context.Context, port int, setUp ...step) error {
	// Listening first fails fast if another fleet runs from this checkout.
	listener, err := net.ListenTCP("tcp4", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1), Port: port})
	if err != nil {
		return fmt.Errorf("%w; stop the other Tilt, or run: tilt up -- --fleet-port=PORT", err)
	}
	defer listener.Close()
	if err := inTurn(ctx, append(setUp, d.fillWorkbench)...); err != nil {
		return err
	}
	heading("The fleet is up. To look around: export KUBECONFIG=" + workbench + "/kubeconfig")

	var oneAtATime sync.Mutex
	action := func(steps ...step) http.HandlerFunc {
		return func(w http.ResponseWriter, _ *http.Request) {
			oneAtATime.Lock()
			defer oneAtATime.Unlock()
			// A restart goes on even if Tilt stops waiting for it.
			if err := inTurn(ctx, steps...); err != nil {
				http.Error(w, err.Error(), http.StatusInternalServerError)
			}
		}
	}
	routes := http.NewServeMux()
	routes.HandleFunc("GET /ready", func(http.ResponseWriter, *http.Request) {})
	routes.Handle("POST /restart", action(d.rebuild, d.restartReplicas))
	routes.Handle("POST /samples", action(d.publishHostname, d.keepPlaceholder, d.exposeService))
	routes.HandleFunc("GET /replicas/{name}/metrics", d.showMetrics)
	routes.HandleFunc("GET /replicas/{name}/log", d.showLog)

	server := &http.Server{Handler: http.NewCrossOriginProtection().Handler(routes), ReadHeaderTimeout: rig.Patience}
	context.AfterFunc(ctx, func() { _ = server.Close() })
	if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return nil
}

func (d *demo) rebuild(ctx context.Context) error {
	_, err := d.fleet.Build(ctx, "./cmd/warren", io.Discard)
	return err
}

// restartReplicas stops at the first that does not come back, so a broken build leaves the others serving.
func (d *demo) restartReplicas(ctx context.Context) error {
	for _, name := range replicaNames {
		heading("Restarting " + name)
		if replica, err := d.hub.RunningReplica(name); err == nil {
			if err := replica.Terminate(ctx); err != nil {
				return errors.Join(err, replica.Kill())
			}
		}
		if err := d.hub.StartReplicas(ctx, name); err != nil {
			return err
		}
	}
	return d.showOwners(ctx)
}

// showMetrics gives a lasting address to a port that changes at each restart.
func (d *demo) showMetrics(w http.ResponseWriter, r *http.Request) {
	replica, err := d.hub.RunningReplica(r.PathValue("name"))
	if err != nil {
		http.Error(w, err.Error(), http.StatusNotFound)
		return
	}
	http.Redirect(w, r, replica.MetricsURL, http.StatusFound) //nolint:gosec // The rig made this URL.
}

func (d *demo) showLog(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Content-Type", "text/plain; charset=utf-8")
	http.ServeFileFS(w, r, os.DirFS(workbench), r.PathValue("name")+".log")
}
