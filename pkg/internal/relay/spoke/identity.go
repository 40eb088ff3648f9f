package spoke

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/warren-operator/warren/pkg/internal/relay"
)

const (
	// keyLifetime is the age at which a key is replaced. The hub takes an older one too.
	keyLifetime = 30 * 24 * time.Hour

	// The keys of the Secret relay.KeySecret.
	privateKeyKey = "key"
	historyKey    = "history"
)

// identity is the key that a relay's pods share.
type identity struct {
	history

	key relay.Key
}

// history says how a key came about.
type history struct {
	Created time.Time `json:"created"`
	// JoinDigest is the digest of the join token that the relay had then.
	JoinDigest   []byte              `json:"joinDigest"`
	Endorsements []relay.Endorsement `json:"endorsements,omitempty"`
}

// readIdentity returns nil for a Secret with no usable key.
func readIdentity(secret *corev1.Secret) *identity {
	key, err := relay.ParseKey(secret.Data[privateKeyKey])
	if err != nil {
		return nil
	}
	stored := &identity{key: key}
	_ = json.Unmarshal(secret.Data[historyKey], &stored.history) // With no history the key is due, and endorses the next.
	return stored
}

// isDue reports whether to replace a key. Age counts only while the relay is connected, or years
// offline would push the key that the hub knows out of the endorsements.
func (i *identity) isDue(token relay.JoinToken, connected bool, now time.Time) bool {
	return i == nil || !bytes.Equal(i.JoinDigest, relay.Digest(token.Secret)) || (connected && now.Sub(i.Created) > keyLifetime)
}

// successor returns a new key. The old one endorses it, so that the relay gets in even if a new join token turns out to have expired.
func (i *identity) successor(token relay.JoinToken, now time.Time) *identity {
	next := &identity{key: relay.NewKey(), history: history{Created: now.UTC().Truncate(time.Second), JoinDigest: relay.Digest(token.Secret)}}
	if i != nil {
		chain := append(slices.Clone(i.Endorsements), i.key.Endorse(next.key.Public()))
		next.Endorsements = chain[max(0, len(chain)-relay.MaxEndorsements):]
	}
	return next
}

// loadIdentity returns the pods' key. If both pods make one at once, the loser of the update takes the winner's.
func (r *Relay) loadIdentity(ctx context.Context, token relay.JoinToken, connected bool) (identity, error) {
	own, err := r.readOrRenewIdentity(ctx, token, connected)
	if apierrors.IsConflict(err) {
		own, err = r.readOrRenewIdentity(ctx, token, connected)
	}
	if err != nil {
		return identity{}, fmt.Errorf("keeping the relay's key in the Secret %s: %w", relay.KeySecret, err)
	}
	return *own, nil
}

// readOrRenewIdentity stores a new key before it returns it, so that the hub never learns of a key that could be lost.
func (r *Relay) readOrRenewIdentity(ctx context.Context, token relay.JoinToken, connected bool) (*identity, error) {
	client := r.core.Secrets(r.namespace)
	secret, err := client.Get(ctx, relay.KeySecret, metav1.GetOptions{})
	if err != nil {
		return nil, err
	}
	stored := readIdentity(secret)
	if !stored.isDue(token, connected, r.clock.Now()) {
		return stored, nil
	}
	next := stored.successor(token, r.clock.Now())
	encoded, err := json.Marshal(next.history)
	if err != nil {
		return nil, err
	}
	secret.Data = map[string][]byte{privateKeyKey: next.key.PEM(), historyKey: encoded}
	if _, err := client.Update(ctx, secret, metav1.UpdateOptions{}); err != nil {
		return nil, err
	}
	log.FromContext(ctx).Info("Made a new key")
	return next, nil
}
