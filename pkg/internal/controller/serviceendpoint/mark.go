package serviceendpoint

import (
	"encoding/json"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/warren-operator/warren/pkg/internal/names"
	"github.com/warren-operator/warren/pkg/internal/ngrok"
	"github.com/warren-operator/warren/pkg/internal/stamp"
)

const maxDescription = 255

// mark is the metadata of an address that Warren reserved. It is stored at
// ngrok, so fields may be added but none changed.
type mark struct {
	OwnedBy   string    `json:"owned-by"`
	Hub       string    `json:"hub"`
	Cluster   types.UID `json:"cluster"`
	Namespace string    `json:"namespace"`
	Name      string    `json:"name"`
	UID       types.UID `json:"uid"`
	Port      int32     `json:"port"`
	PortName  string    `json:"portName,omitempty"`
}

func newMark(hubID string, cluster types.UID, service *corev1.Service) mark {
	return mark{OwnedBy: "warren", Hub: hubID, Cluster: cluster, Namespace: service.Namespace, Name: service.Name, UID: service.UID}
}

// markOn returns an empty mark for an address that someone else reserved.
func markOn(address ngrok.Address) (m mark) {
	if json.Unmarshal([]byte(address.Metadata), &m) != nil {
		return mark{}
	}
	return m
}

func (m mark) forPort(port corev1.ServicePort) mark {
	m.Port, m.PortName = port.Port, port.Name
	return m
}

// owns says whether this hub, or one that it replaces, reserved an address for the same Service.
func (m mark) owns(address ngrok.Address, hub stamp.Identity) bool {
	found := markOn(address)
	m.Hub, m.Port, m.PortName = found.Hub, found.Port, found.PortName
	return hub.Owns(found.Hub) && found == m
}

func (m mark) String() string {
	encoded, _ := json.Marshal(m) //nolint:errchkjson // Strings and a number cannot fail.
	return string(encoded)
}

// description is for people looking at ngrok's dashboard.
func description(cluster string, service *corev1.Service) string {
	return names.Fit(fmt.Sprintf("Reserved by Warren for %s/%s in %s", service.Namespace, service.Name, cluster), maxDescription)
}
