package servicetoken

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/warren-operator/warren/pkg/apis/warren/v1alpha1"
	"github.com/warren-operator/warren/pkg/fleet"
	"github.com/warren-operator/warren/pkg/internal/names"
	"github.com/warren-operator/warren/pkg/internal/reconcile"
	"github.com/warren-operator/warren/pkg/internal/retry"
)

const (
	// policyLabel names the policy on a token's record, and on the Secrets that deliver the token.
	policyLabel = "warren.dev/service-token-of"
	recordKey   = "token.json"
)

// record is what the hub keeps of a token, in a Secret of its own namespace. Cloudflare
// shows a secret only once, so this is the only source of it for a cluster that comes later.
type record struct {
	// Policy and Name are as in the policy's spec.
	Policy string `json:"policy"`
	Name   string `json:"name"`
	// ProviderAccount and AccountID are stored before the token is made, so that it can be found whatever happens next.
	ProviderAccount string `json:"providerAccount"`
	AccountID       string `json:"accountID"`

	ID            string    `json:"id,omitempty"`
	ClientID      string    `json:"clientID,omitempty"`
	ClientSecret  string    `json:"clientSecret,omitempty"`
	SecretVersion int64     `json:"secretVersion,omitempty"`
	IssuedAt      time.Time `json:"issuedAt,omitzero"`
	// Rotating is set from before a rotation until its secret is stored.
	Rotating bool `json:"rotating,omitempty"`
	// Lock is held from before a creation or a rotation until its secret is stored.
	Lock lock `json:"lock,omitzero"`

	// Undelivered says, by cluster, why its Secret cannot be written.
	Undelivered map[string]v1alpha1.AccessProblem `json:"undelivered,omitempty"`
}

// records are the Secrets in the hub's namespace that hold a record each.
type records struct {
	// cache is the hub's. hub reads from the API server, and its writes pass the write gate.
	cache     client.Reader
	hub       client.Client
	namespace string
}

func (r records) keyOf(policy, name string) client.ObjectKey {
	return client.ObjectKey{Namespace: r.namespace, Name: "warren-service-token-" + names.Digest(policy, name)}
}

// decode takes a record that has been spoilt for an empty one. Its token is then found by name, and gets a new secret.
func decode(secret *corev1.Secret) (found record) {
	if json.Unmarshal(secret.Data[recordKey], &found) != nil {
		return record{}
	}
	return found
}

// of returns a policy's records by their tokens' names, from the cache.
func (r records) of(ctx context.Context, policy string) (map[string]record, error) {
	secrets, err := reconcile.ListCached(ctx, r.cache, &corev1.SecretList{}, client.InNamespace(r.namespace), client.MatchingLabels{policyLabel: policy})
	byName := map[string]record{}
	for _, secret := range secrets {
		if found := decode(secret.(*corev1.Secret)); secret.GetName() == r.keyOf(policy, found.Name).Name {
			byName[found.Name] = found
		}
	}
	return byName, err
}

// edit changes a token's record as the API server has it, and returns the result. It stores nothing if nothing changes.
func (r records) edit(ctx context.Context, policy, name string, change func(*record)) (edited record, _ error) {
	key := r.keyOf(policy, name)
	// A secret that is not stored is lost, so this outlasts a short outage of the API server.
	patience := wait.Backoff{Duration: 20 * time.Millisecond, Factor: 2, Jitter: 0.5, Steps: 10}
	mayPass := func(err error) bool {
		return ctx.Err() == nil && !errors.Is(err, fleet.ErrNotOwner) && !apierrors.IsForbidden(err)
	}
	err := retry.OnError(patience, mayPass, func() error {
		secret := &corev1.Secret{}
		if err := r.hub.Get(ctx, key, secret); client.IgnoreNotFound(err) != nil {
			return err
		}
		edited = decode(secret)
		if change(&edited); edited.ProviderAccount == "" {
			return nil // There is no token to keep a record of.
		}
		edited.Policy, edited.Name = policy, name
		encoded, err := json.Marshal(edited) //nolint:gosec // It goes into a Secret.
		if err != nil || (bytes.Equal(encoded, secret.Data[recordKey]) && secret.Labels[policyLabel] == policy) {
			return err
		}
		secret.Data, secret.Labels = map[string][]byte{recordKey: encoded}, labels.Merge(secret.Labels, labels.Set{policyLabel: policy})
		if secret.Namespace, secret.Name = key.Namespace, key.Name; secret.ResourceVersion == "" {
			return r.hub.Create(ctx, secret)
		}
		return r.hub.Update(ctx, secret)
	})
	if err != nil {
		return edited, fmt.Errorf("writing Secret %s on the hub: %w", key.Name, err)
	}
	return edited, nil
}

func (r records) delete(ctx context.Context, gone record) error {
	key := r.keyOf(gone.Policy, gone.Name)
	return client.IgnoreNotFound(r.hub.Delete(ctx, &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: key.Namespace, Name: key.Name}}))
}
