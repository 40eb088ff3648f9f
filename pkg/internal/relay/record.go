package relay

import (
	"crypto/ed25519"
	"crypto/subtle"
	"encoding/json"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/warren-operator/warren/pkg/apis/warren/v1alpha1"
)

// minKeyAge keeps a spoke from making the hub write by renewing its key over and over.
const minKeyAge = time.Minute

// Record says which relay may speak for a cluster. It is stored under v1alpha1.RelayKey in the cluster's Secret
// on the hub, and holds nothing with which anyone could pose as that relay.
type Record struct {
	// HubAddress is where the relay was told to find the hub.
	HubAddress string `json:"hubAddress"`
	// JoinDigest is the Digest of the secret of a join token that has yet to be used.
	JoinDigest  []byte    `json:"joinDigest,omitempty"`
	JoinExpires time.Time `json:"joinExpires,omitzero"`
	// Key is the relay's. It is empty until the relay has joined.
	Key ed25519.PublicKey `json:"key,omitempty"`
	// RenewedAt is when Key replaced an earlier key.
	RenewedAt time.Time `json:"renewedAt,omitzero"`
}

// ReadRecord returns the record in a cluster's Secret, if it has one. A damaged record is empty, and so admits nobody.
func ReadRecord(secret *corev1.Secret) (_ Record, found bool) {
	var record Record
	data, found := secret.Data[v1alpha1.RelayKey]
	if !found || json.Unmarshal(data, &record) != nil {
		return Record{}, found
	}
	return record, true
}

// DialsOut is ReadRecord for whoever connects to the cluster. A cluster that was dialled before goes on being dialled until its relay has joined.
func DialsOut(secret *corev1.Secret) (Record, bool) {
	record, found := ReadRecord(secret)
	return record, found && (record.Joined() || len(secret.Data[v1alpha1.KubeconfigKey]) == 0)
}

// Joined reports whether a relay has traded a join token for its key.
func (r Record) Joined() bool { return len(r.Key) > 0 }

// WriteTo puts the record into a Secret.
func (r Record) WriteTo(secret *corev1.Secret) (err error) {
	if secret.Data == nil {
		secret.Data = map[string][]byte{}
	}
	secret.Data[v1alpha1.RelayKey], err = json.Marshal(r)
	return err
}

// NotJoined says why a cluster that no relay has joined is not served.
func (r Record) NotJoined(cluster string) string {
	return fmt.Sprintf("no relay has joined yet; give the join token to the spoke's chart before %s, or make another with `warren cluster add %s --dial-out`",
		r.JoinExpires.UTC().Format(time.RFC3339), cluster)
}

// Admission is the ground on which a relay is let in.
type Admission int

// The grounds. With any but Known, the Record that comes with it must be stored first.
const (
	Known Admission = iota
	Joining
	Renewing
)

// RefusalError is the hub's answer to a caller that it does not let in.
type RefusalError string

func (r RefusalError) Error() string { return string(r) }

// The refusals. A stranger gets ErrUnknown whether or not the cluster that it names exists.
const (
	ErrUnknown RefusalError = "the hub knows neither this relay's key nor its join token, which works only once; make another with `warren cluster add --dial-out`"
	ErrExpired RefusalError = "the join token has expired; make another with `warren cluster add --dial-out`"
	ErrTooSoon RefusalError = "the relay's key was renewed less than a minute ago"
	ErrNotHere RefusalError = "this replica of the hub is stopping, or cannot reach its own API server"
	// ErrAPIServer refuses a relay that joins.
	ErrAPIServer RefusalError = "the address or the CA of the relay's API server is malformed"
)

// Admit decides on a relay that has proved a key, and returns the record as it is to be from then on.
func (r Record) Admit(hello Hello, key ed25519.PublicKey, now time.Time) (Record, Admission, error) {
	hasToken := subtle.ConstantTimeCompare(r.JoinDigest, Digest(hello.JoinSecret)) == 1
	switch {
	case hasToken && now.Before(r.JoinExpires):
		return Record{HubAddress: r.HubAddress, Key: key}, Joining, nil
	case r.Joined() && r.Key.Equal(key):
		return r, Known, nil
	case r.Joined() && leadsTo(hello.Endorsements, r.Key, key):
		if now.Sub(r.RenewedAt).Abs() < minKeyAge {
			return r, Known, ErrTooSoon
		}
		r.Key, r.RenewedAt = key, now.UTC().Truncate(time.Second)
		return r, Renewing, nil
	case hasToken:
		return r, Known, ErrExpired
	}
	return r, Known, ErrUnknown
}
