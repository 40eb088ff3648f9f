package placeholder

import (
	"context"
	"encoding/json"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/util/cert"
	"sigs.k8s.io/controller-runtime/pkg/client"
	secretsstorev1 "sigs.k8s.io/secrets-store-csi-driver/apis/v1"

	"github.com/warren-operator/warren/pkg/internal/names"
	"github.com/warren-operator/warren/pkg/internal/reconcile"
)

// DriverLabel is "true" on each Secret that the driver made.
const DriverLabel = driverName + "/managed"

// Secret is how one of a class's Secrets stands. It holds none of the content.
type Secret struct {
	Name   string
	Exists bool
	// Foreign says that someone other than the driver made it.
	Foreign bool
	// ExpiresAt is that of the first certificate in tls.crt, or zero.
	ExpiresAt time.Time

	// missingKey is one that the class asks for and the Secret lacks.
	missingKey string
	// unreadable says that a TLS Secret holds no certificate.
	unreadable bool
	// digest is salted with the UID, so that only those who can read the Secret can test a guess at it.
	digest string
}

func (s Secret) taken() error {
	return reconcile.Stalled("SecretTaken", "Secret %s already exists and the driver did not make it; rename or delete one of them", s.Name)
}

// SecretsOf describes the Secrets that a class asks for. find returns nil for one that does not exist.
func SecretsOf(c *class, find func(client.ObjectKey) (*corev1.Secret, error)) ([]Secret, error) {
	var secrets []Secret
	for _, asked := range c.Spec.SecretObjects {
		if asked == nil {
			continue
		}
		name, err := ParseName(asked.SecretName)
		if err != nil {
			return nil, reconcile.Stalled("InvalidSecretName", "secretName in spec.secretObjects: %w", err)
		}
		if slices.ContainsFunc(secrets, func(s Secret) bool { return s.Name == name }) {
			continue // The driver too goes by the first.
		}
		found, err := find(client.ObjectKey{Namespace: c.Namespace, Name: name})
		if err != nil {
			return nil, err
		}
		secrets = append(secrets, describeSecret(name, asked, found))
	}
	return secrets, nil
}

func describeSecret(name string, asked *secretsstorev1.SecretObject, found *corev1.Secret) Secret {
	if found == nil {
		return Secret{Name: name}
	}
	data, _ := json.Marshal(found.Data) //nolint:errchkjson // Bytes always encode.
	s := Secret{Name: name, Exists: true, Foreign: found.Labels[DriverLabel] != "true", digest: names.Digest(string(found.UID), string(data))}
	for _, item := range asked.Data {
		if item == nil {
			continue
		}
		if _, present := found.Data[strings.TrimSpace(item.Key)]; !present {
			s.missingKey = item.Key
		}
	}
	if chain, err := cert.ParseCertsPEM(found.Data[corev1.TLSCertKey]); err == nil {
		s.ExpiresAt = chain[0].NotAfter
	} else {
		s.unreadable = found.Type == corev1.SecretTypeTLS
	}
	return s
}

func readSecrets(ctx context.Context, scope *reconcile.Scope, c *class) ([]Secret, error) {
	return SecretsOf(c, func(key client.ObjectKey) (*corev1.Secret, error) {
		secret := &corev1.Secret{}
		err := scope.Lookup(ctx, key, secret)
		if apierrors.IsNotFound(err) {
			return nil, nil
		}
		return secret, err
	})
}

// CheckSecretName refuses the name of a Secret that the driver did not make.
func CheckSecretName(ctx context.Context, scope *reconcile.Scope, key client.ObjectKey) error {
	found := &corev1.Secret{}
	if err := scope.Lookup(ctx, key, found); err != nil || found.Labels[DriverLabel] == "true" {
		return client.IgnoreNotFound(err)
	}
	return Secret{Name: key.Name}.taken()
}
