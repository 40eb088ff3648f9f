package relay

import (
	"encoding/json"

	"github.com/warren-operator/warren/pkg/internal/workload"
)

// What a relay is made of in a spoke. charts/warren-spoke has the same names.
const (
	// Name is that of the Deployment, of its ServiceAccount and of the Secret with the settings.
	Name      = "warren-relay"
	Container = "relay"
	// Workload names the relay in FleetRollouts and in its pods' labels.
	Workload = "relay"
	// KeySecret holds the relay's key. The relay alone writes it, so that a chart can be applied again.
	KeySecret = "warren-relay-key"
)

// The keys of the Secret with the settings.
const (
	SettingJoinToken = "joinToken"
	// SettingServiceAccount names the hub's ServiceAccount, which is in the same namespace.
	SettingServiceAccount = "serviceAccount"
	// SettingProxy is optional, and takes the place of HTTPS_PROXY.
	SettingProxy = "httpsProxy"
)

// ListenerAnnotation holds a Listener on the heartbeat of each replica that has one.
const ListenerAnnotation = "warren.dev/relay-listener"

// Listener is what a replica tells the others, and `warren cluster add`.
type Listener struct {
	// Address is where the other replicas reach this one.
	Address string `json:"address"`
	// Pods has the image and the settings that a new relay gets.
	Pods workload.Defaults `json:"pods"`
}

// ListenerOf reads the annotations of a heartbeat.
func ListenerOf(annotations map[string]string) (listener Listener, found bool) {
	err := json.Unmarshal([]byte(annotations[ListenerAnnotation]), &listener)
	return listener, err == nil && listener.Address != ""
}
