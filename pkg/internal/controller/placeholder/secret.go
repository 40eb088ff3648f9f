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
	if found.Labels[DriverLabel] != "true" {
		// Naming a Secret in a class is no right to learn what it holds.
		return Secret{Name: name, Exists: true, Foreign: true}
	}
	data, _ := json.Marshal(found.Data) //nolint:errchkjson // Bytes always encode.
	s := Secret{Name: name, Exists: true, digest: names.Digest(string(found.UID), string(data))}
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

// MindExpiry adds the coming end of a class's certificate to a failure that keeps the class as it was.
func MindExpiry(ctx context.Context, scope *reconcile.Scope, c *class, failure reconcile.Standing) reconcile.Standing {
	// What is wrong with these must not hide the failure.
	options, _ := optionsOf(c, options{expiryWarning: defaultExpiryWarning})
	secrets, _ := readSecrets(ctx, scope, c)
	return withExpiry(failure, secrets, scope.Now(), options.expiryWarning)
}

// CheckSecretName refuses a name for a new class and its Secret, if a Secret has
// it that the driver did not make, or made for another class.
func CheckSecretName(ctx context.Context, scope *reconcile.Scope, key client.ObjectKey) error {
	found := &corev1.Secret{}
	if err := scope.Lookup(ctx, key, found); err != nil {
		return client.IgnoreNotFound(err)
	}
	if found.Labels[DriverLabel] != "true" {
		return Secret{Name: key.Name}.taken()
	}
	var classes secretsstorev1.SecretProviderClassList
	if err := scope.Client.List(ctx, &classes, client.InNamespace(key.Namespace), client.UnsafeDisableDeepCopy); err != nil {
		return err
	}
	var others []string
	for _, other := range classes.Items {
		if other.Name != key.Name && slices.ContainsFunc(other.Spec.SecretObjects, func(asked *secretsstorev1.SecretObject) bool {
			return asked != nil && strings.TrimSpace(asked.SecretName) == key.Name
		}) {
			others = append(others, other.Name)
		}
	}
	if len(others) > 0 {
		return reconcile.Stalled("SecretTaken", "Secret %s is synced from SecretProviderClass %s; give it another name there, or delete that class", key.Name, slices.Min(others))
	}
	return nil
}
