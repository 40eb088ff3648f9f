package relay

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"io"
	"slices"
)

// maxMessage has room for a Hello with a bundle of several certificates.
const maxMessage = 32 << 10

// Hello is the first message of a session. A caller that has proved the hub's own key leaves it empty.
type Hello struct {
	Cluster      string        `json:"cluster,omitempty"`
	JoinSecret   []byte        `json:"joinSecret,omitempty"`
	Endorsements []Endorsement `json:"endorsements,omitempty"`
	// APIServer is read only when the relay joins. Whoever steals its key later cannot pose as the API server.
	APIServer APIServer `json:"apiServer,omitzero"`
	// Verified says that this pod has had its OpVerified.
	Verified bool `json:"verified,omitempty"`
}

// APIServer says how to recognise a spoke's API server. The hub never dials the address.
type APIServer struct {
	Address    string `json:"address"`
	ServerName string `json:"serverName,omitempty"`
	// CA is in PEM. It is empty for a certificate from a public authority.
	CA []byte `json:"ca,omitempty"`
}

// Welcome answers a Hello.
type Welcome struct {
	Refusal RefusalError `json:"refusal,omitempty"`
}

// Op is what a Request asks of a relay.
type Op string

// The operations.
const (
	// OpDial connects to the API server. It takes no address.
	OpDial Op = "dial"
	// OpResume carries on with a connection whose stream has ended.
	OpResume Op = "resume"
	// OpToken asks for a token of the hub's ServiceAccount.
	OpToken Op = "token"
	// OpStatus asks where the relay runs.
	OpStatus Op = "status"
	// OpVerified tells a pod that the hub has reached the API server through it.
	OpVerified Op = "verified"
	// OpReconnect asks the relay to open another session, and then to move its connections off this one.
	OpReconnect Op = "reconnect"
)

// Carries reports whether the stream goes on to carry a connection after the Reply.
func (o Op) Carries() bool { return o == OpDial || o == OpResume }

// Pods selects a relay's pods by whether they have had their OpVerified.
type Pods string

// The selections.
const (
	AnyPods        Pods = ""
	VerifiedPods   Pods = "verified"
	UnverifiedPods Pods = "unverified"
)

// Request begins a stream. Only the hub sends one.
type Request struct {
	Op Op `json:"op"`
	// Cluster tells a replica whose relay the request is for.
	Cluster string `json:"cluster,omitempty"`
	// AskPeers lets that replica pass the request on to the others.
	AskPeers bool `json:"askPeers,omitempty"`
	// Pods says which of the relay's pods that replica may ask.
	Pods Pods `json:"pods,omitempty"`
	// Connection is the name by which OpResume finds a connection again.
	Connection string `json:"connection,omitempty"`
	// Progress is the hub's, for OpResume.
	Progress Progress `json:"progress,omitzero"`
}

// Reply answers a Request.
type Reply struct {
	// Absent says that the request should be tried elsewhere: the replica has no such relay, or the relay no such connection.
	Absent bool `json:"absent,omitempty"`
	// Failure says why the relay could not do as it was asked.
	Failure string `json:"failure,omitempty"`

	// Connection names what OpDial has opened. The relay chooses the name, because the hub may send one request by several routes.
	Connection string `json:"connection,omitempty"`

	Token string `json:"token,omitempty"`
	// TokenSeconds is how long Token lasts. A time of day would need the two clocks to agree.
	TokenSeconds int64 `json:"tokenSeconds,omitempty"`
	// Namespace is the one that the relay's Deployment is in.
	Namespace string `json:"namespace,omitempty"`
}

type message interface {
	Hello | Welcome | Request | Reply
}

// Send writes a message as JSON, after its length in two bytes.
func Send[M message](to io.Writer, m M) error {
	body, err := json.Marshal(m)
	if err != nil {
		return err
	}
	if len(body) > maxMessage {
		return tooLong(len(body))
	}
	_, err = to.Write(slices.Concat(binary.BigEndian.AppendUint16(nil, uint16(len(body))), body)) //nolint:gosec // The length was checked above.
	return err
}

// Receive reads one message, and not a byte beyond it.
func Receive[M message](from io.Reader) (m M, _ error) {
	var length uint16
	if err := binary.Read(from, binary.BigEndian, &length); err != nil {
		return m, err
	}
	if length > maxMessage {
		return m, tooLong(int(length))
	}
	body := make([]byte, length)
	if _, err := io.ReadFull(from, body); err != nil {
		return m, err
	}
	if err := checkItemCount(body); err != nil {
		return m, err
	}
	err := json.Unmarshal(body, &m)
	return m, err
}

func tooLong(length int) error {
	return fmt.Errorf("a message of %d bytes is over the limit of %d", length, maxMessage)
}

// checkItemCount refuses a long list of tiny items, each of which would decode to a struct many times its size.
func checkItemCount(body []byte) error {
	const maxCommas = 256
	if commas := bytes.Count(body, []byte(",")); commas > maxCommas {
		return fmt.Errorf("a message of %d items is over the limit of %d", commas, maxCommas)
	}
	return nil
}
