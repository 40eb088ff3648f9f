package relays

import (
	"bytes"
	"context"
	"crypto/tls"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/warren-operator/warren/pkg/internal/relay"
	"github.com/warren-operator/warren/pkg/internal/wake"
)

const authorityTimeout = 10 * time.Second

// authority is the key that all replicas share.
type authority struct {
	key         relay.Key
	certificate tls.Certificate
	// stored is the key as its Secret has it.
	stored []byte
}

// loadAuthority takes the key from its Secret. If there is no Secret, it stores the key that it has, or else a new one.
func (l *Listener) loadAuthority(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, authorityTimeout)
	defer cancel()
	secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: l.Namespace, Name: relay.AuthoritySecret}}
	name := client.ObjectKeyFromObject(secret)
	err := l.secrets.Get(ctx, name, secret)
	if apierrors.IsNotFound(err) {
		key := relay.NewKey()
		if known := l.authority.Load(); known != nil {
			key = known.key
		}
		secret.Labels, secret.Data = map[string]string{"app.kubernetes.io/part-of": "warren"}, map[string][]byte{relay.AuthorityKey: key.PEM()}
		if err = l.secrets.Create(ctx, secret); apierrors.IsAlreadyExists(err) {
			err = l.secrets.Get(ctx, name, secret)
		} else if err == nil && l.authority.Load() == nil {
			log.FromContext(ctx).Info("Made a new key for the relay listener; if any relay has joined before, restore the Secret", "secret", name.String())
		}
	}
	loaded := &authority{stored: secret.Data[relay.AuthorityKey]}
	if err == nil {
		loaded.key, err = relay.ParseKey(loaded.stored)
	}
	if err == nil {
		loaded.certificate, err = loaded.key.Certificate()
	}
	if err != nil {
		return fmt.Errorf("the hub's key for relays, under %s in the Secret %s: %w", relay.AuthorityKey, name, err)
	}
	l.authority.Store(loaded)
	return nil
}

// keepAuthority follows the Secret, and writes it again if it was deleted. The next replica
// to start would otherwise make a new key, which no relay trusts.
func (l *Listener) keepAuthority(ctx context.Context, hub client.Reader) {
	var failures int
	for wake.Sleep(ctx, l.Clock, wake.Backoff(1+failures, time.Second, time.Minute)) {
		cached := &corev1.Secret{}
		_ = hub.Get(ctx, client.ObjectKey{Namespace: l.Namespace, Name: relay.AuthoritySecret}, cached) // A missing Secret differs too.
		if bytes.Equal(cached.Data[relay.AuthorityKey], l.authority.Load().stored) {
			failures = 0
		} else if err := l.loadAuthority(ctx); err != nil && ctx.Err() == nil {
			failures++
			log.FromContext(ctx).Error(err, "Keeping the key that this replica has")
		}
	}
}
