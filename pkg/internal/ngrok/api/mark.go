package api

import (
	"bytes"
	"encoding/json"
	"strings"

	"k8s.io/apimachinery/pkg/types"

	"github.com/warren-operator/warren/pkg/internal/names"
)

const markKey = "warren.dev/owner"

// Mark says for whom Warren made a resource. It is stored in the resource's
// metadata, so fields may be added but none changed.
type Mark struct {
	Hub       string    `json:"hub"`
	Cluster   string    `json:"cluster"`
	ClusterID types.UID `json:"clusterID"`
	Kind      string    `json:"kind"`
	Namespace string    `json:"namespace"`
	Name      string    `json:"name"`

	// UID, Port and PortName say what an address serves.
	UID      types.UID `json:"uid,omitempty"`
	Port     int32     `json:"port,omitempty"`
	PortName string    `json:"portName,omitempty"`
	// Adopted says that ngrok-operator or a user made the reservation, so Warren never releases it.
	Adopted bool `json:"adopted,omitempty"`
	// Account is the ProviderAccount that minted an authtoken.
	Account string `json:"account,omitempty"`
}

// OwnerID identifies the hub, cluster and namespace of a mark. A user puts it in an annotation to take over the resources with such a mark.
func (m Mark) OwnerID() string { return names.Digest(m.Hub, string(m.ClusterID), m.Namespace) }

// Mark returns the zero Mark if the resource has none.
func (r Record) Mark() (m Mark) {
	if !strings.Contains(r.Metadata, markKey) {
		return m
	}
	var fields map[string]json.RawMessage
	if json.Unmarshal([]byte(r.Metadata), &fields) != nil || json.Unmarshal(fields[markKey], &m) != nil {
		return Mark{}
	}
	return m
}

// On returns a user's metadata with the mark added. The zero Mark adds none. Either way a mark
// that the user wrote is dropped. Metadata that is no JSON object moves under the key "metadata".
func (m Mark) On(metadata string) string {
	var fields map[string]json.RawMessage
	if json.Unmarshal([]byte(metadata), &fields) != nil || fields == nil {
		fields = map[string]json.RawMessage{}
		if metadata != "" {
			fields["metadata"] = Encode(metadata)
		}
	}
	switch _, forged := fields[markKey]; {
	case m != Mark{}:
		fields[markKey] = Encode(m)
	case forged:
		delete(fields, markKey)
	default:
		return metadata
	}
	return string(Encode(fields))
}

// Encode returns JSON in the form that Warren stores at ngrok: compact, with sorted
// keys and no escapes for HTML. The value must be text, or have come from JSON.
func Encode(value any) json.RawMessage {
	var text bytes.Buffer
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(value); err != nil {
		panic(err)
	}
	return bytes.TrimSpace(text.Bytes())
}
