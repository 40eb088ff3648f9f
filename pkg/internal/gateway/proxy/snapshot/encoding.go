package snapshot

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strconv"

	"github.com/warren-operator/warren/pkg/internal/names"
)

const (
	// Key is where a Secret holds a snapshot.
	Key = "snapshot.json.gz"

	// maxStored is what a Secret can hold, and maxExpanded bounds a proxy's memory.
	maxStored   = 1 << 20
	maxExpanded = 64 << 20
)

// ErrTooLarge says that a snapshot does not fit its Secret.
var ErrTooLarge = errors.New("the configuration is too large")

// Encode returns a snapshot as compressed JSON. Equal snapshots give equal bytes.
func Encode(s *Snapshot) ([]byte, error) {
	plain, err := json.Marshal(s)
	if err != nil {
		return nil, err
	}
	if len(plain) > maxExpanded {
		return nil, fmt.Errorf("%w: it takes %d bytes, and the limit is %d", ErrTooLarge, len(plain), maxExpanded)
	}
	var stored bytes.Buffer
	zipper, _ := gzip.NewWriterLevel(&stored, gzip.BestSpeed) // This fails only for an unknown level.
	_, err = zipper.Write(plain)
	if err := errors.Join(err, zipper.Close()); err != nil {
		return nil, err
	}
	if stored.Len() > maxStored {
		return nil, fmt.Errorf("%w: compressed it takes %d bytes, and a Secret holds %d", ErrTooLarge, stored.Len(), maxStored)
	}
	return stored.Bytes(), nil
}

// Decode reads what Encode returned.
func Decode(stored []byte) (*Snapshot, error) {
	plain, err := gzip.NewReader(bytes.NewReader(stored))
	if err != nil {
		return nil, fmt.Errorf("expanding the snapshot: %w", err)
	}
	decoder := json.NewDecoder(io.LimitReader(plain, maxExpanded+1))
	decoder.DisallowUnknownFields()
	s := &Snapshot{}
	if err := decoder.Decode(s); err != nil {
		return nil, fmt.Errorf("reading the snapshot: %w", err)
	}
	// Reading to the end makes gzip verify its checksum.
	if _, err := decoder.Token(); !errors.Is(err, io.EOF) {
		return nil, errors.Join(errors.New("the snapshot does not end where it should"), err)
	}
	return s, nil
}

// Report is what one proxy pod tells the hub, through package podreport. It has no heartbeat.
type Report struct {
	// Listeners is the ListenersDigest of the snapshot that the pod serves.
	Listeners string `json:"listeners,omitempty"`
	// SignIn is its SignInDigest.
	SignIn string `json:"signIn,omitempty"`
	// Error is why the pod does not serve the latest snapshot, or not all of it.
	Error string `json:"error,omitempty"`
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
	return names.Digest(parts...)
}
