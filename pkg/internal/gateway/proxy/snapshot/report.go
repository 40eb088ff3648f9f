package snapshot

import (
	"strconv"
	"strings"

	"github.com/warren-operator/warren/pkg/internal/names"
)

// Report is what one proxy pod tells the hub, through package podreport. It has no heartbeat.
type Report struct {
	// Listeners is the ListenersDigest of the snapshot that the pod serves.
	Listeners string `json:"listeners,omitempty"`
	// SignIn is its SignInDigest.
	SignIn string `json:"signIn,omitempty"`
	// Error is why the pod does not serve the latest snapshot, or not all of it.
	Error string `json:"error,omitempty"`
}

// TooOld is in the Error of a pod that has closed a rule whose Protection it does not know.
const TooOld = "this proxy is too old"

// NeedsUpgrade reports whether the snapshot uses a feature that the pod's release lacks. It
// reads the text of the error, since that is all that a pod of an earlier release gives.
func (r Report) NeedsUpgrade() bool {
	return strings.Contains(r.Error, "json: unknown field") || strings.Contains(r.Error, TooOld)
}

// ListenersDigest identifies the listeners and their certificates. It leaves routes out, so that
// a change to a route causes no new report and does not make the Gateway's conditions flap.
func (s *Snapshot) ListenersDigest() string {
	var parts []string
	for _, l := range s.Listeners {
		parts = append(parts, l.Name, strconv.Itoa(int(l.Port)), l.Hostname)
		for _, pair := range l.Certificates {
			parts = append(parts, pair.Certificate)
		}
	}
	for _, v := range s.ClientValidations {
		parts = append(parts, strconv.Itoa(int(v.Port)), v.Authorities, strconv.FormatBool(v.Optional))
	}
	return names.Digest(parts...)
}
