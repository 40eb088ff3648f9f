package spoke

import "net/http"

// Probes serves /healthz and /readyz. An outage of the hub fails only the latter, since a restart would not help.
func (r *Relay) Probes() http.Handler {
	probes := http.NewServeMux()
	probes.HandleFunc("/healthz", func(http.ResponseWriter, *http.Request) {})
	probes.HandleFunc("/readyz", func(w http.ResponseWriter, _ *http.Request) {
		if !r.Ready() {
			http.Error(w, "the hub is not connected, or has yet to reach the API server through this pod", http.StatusServiceUnavailable)
		}
	})
	return probes
}
