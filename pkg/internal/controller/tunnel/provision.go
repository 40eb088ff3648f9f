package tunnel

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/base64"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/warren-operator/warren/pkg/apis/cloudflare/v1alpha2"
	"github.com/warren-operator/warren/pkg/internal/cloudflare"
	"github.com/warren-operator/warren/pkg/internal/reconcile"
)

// The keys of a Tunnel's Secret. The pending ones are there only until the token is.
const (
	tokenKey          = "token"
	pendingAccountKey = "pendingAccountId"
	pendingNameKey    = "pendingTunnelName"
	pendingSecretKey  = "pendingTunnelSecret"
)

// proof is what a Tunnel's Secret holds. A tunnel has no field for a mark, so
// its secret is stored before it is created, and knowing that proves ownership.
type proof struct {
	token                                      cloudflare.Token
	pendingAccount, pendingName, pendingSecret string
}

func readProof(ctx context.Context, scope *reconcile.Scope, object *v1alpha2.Tunnel) (proof, error) {
	secret := &corev1.Secret{ObjectMeta: childMeta(object)}
	if found, err := scope.Child(ctx, secret); !found {
		return proof{}, err
	}
	return proof{
		token:          cloudflare.Token(secret.Data[tokenKey]),
		pendingAccount: string(secret.Data[pendingAccountKey]),
		pendingName:    string(secret.Data[pendingNameKey]),
		pendingSecret:  string(secret.Data[pendingSecretKey]),
	}, nil
}

func (p proof) accountID() string { return cmp.Or(p.pendingAccount, p.token.Claims().AccountID) }

func (p proof) secret(object *v1alpha2.Tunnel) *corev1.Secret {
	data := map[string][]byte{tokenKey: []byte(p.token)}
	if p.token == "" {
		data = map[string][]byte{
			pendingAccountKey: []byte(p.pendingAccount), pendingNameKey: []byte(p.pendingName), pendingSecretKey: []byte(p.pendingSecret),
		}
	}
	return &corev1.Secret{ObjectMeta: childMeta(object), Type: corev1.SecretTypeOpaque, Data: data}
}

// provision returns the object's tunnel, under the name that it wants, and creates it if there is none.
func provision(ctx context.Context, scope *reconcile.Scope, api *cloudflare.Client, object *v1alpha2.Tunnel, accountID string) (cloudflare.Tunnel, error) {
	stored, err := readProof(ctx, scope, object)
	if err != nil {
		return cloudflare.Tunnel{}, err
	}
	tunnel, all, err := find(ctx, api, object, accountID, stored)
	if err != nil {
		return tunnel, err
	}
	if tunnel.ID != "" && object.Status.TunnelID == "" {
		if err := keepRoutes(ctx, api, object, tunnel); err != nil {
			return tunnel, err
		}
	}

	switch name := strings.TrimSpace(object.Spec.NewTunnel.Name); {
	case tunnel.Name == name:
		return tunnel, nil
	case slices.ContainsFunc(all, func(t cloudflare.Tunnel) bool { return t.Name == name }):
		return tunnel, reconcile.Stalled("NameTaken",
			"the account has a tunnel named %q that this Tunnel did not create; choose another newTunnel.name, or delete that tunnel", name)
	case tunnel.ID != "":
		err := api.RenameTunnel(ctx, tunnel, name)
		tunnel.Name = name
		return tunnel, err
	default:
		// An earlier attempt may yet land, so its secret is kept.
		intent := proof{pendingAccount: accountID, pendingName: name, pendingSecret: cmp.Or(stored.pendingSecret, newSecret())}
		if err := scope.Ensure(ctx, intent.secret(object)); err != nil {
			return tunnel, err
		}
		log.FromContext(ctx).Info("Creating a tunnel", "tunnel", name)
		return api.CreateTunnel(ctx, accountID, name, intent.pendingSecret)
	}
}

// find returns the object's tunnel, which is empty if it has none, and all of the account's.
func find(ctx context.Context, api *cloudflare.Client, object *v1alpha2.Tunnel, accountID string, stored proof) (own cloudflare.Tunnel, all []cloudflare.Tunnel, err error) {
	if all, err = api.Tunnels(ctx, accountID); err != nil {
		return own, nil, err
	}
	if i := slices.IndexFunc(all, func(t cloudflare.Tunnel) bool { return t.ID == object.Status.TunnelID }); i >= 0 {
		return all[i], all, nil
	}
	claims := stored.token.Claims()
	i := slices.IndexFunc(all, func(t cloudflare.Tunnel) bool { return t.ID == claims.TunnelID || t.Name == stored.pendingName })
	if i < 0 {
		return own, all, nil
	}
	token, err := api.Token(ctx, all[i])
	if secret := token.Claims().Secret; secret != "" && secret == cmp.Or(stored.pendingSecret, claims.Secret) {
		own = all[i]
	}
	return own, all, err
}

// keepRoutes protects the routes of a tunnel that outlived its object, as after
// a restore, until their bindings are back too.
func keepRoutes(ctx context.Context, api *cloudflare.Client, object *v1alpha2.Tunnel, tunnel cloudflare.Tunnel) error {
	config, err := api.Config(ctx, tunnel)
	for _, rule := range config.Ingress {
		if rule.Hostname != "" && !slices.Contains(object.Status.DetachedHostnames, rule.Hostname) {
			object.Status.DetachedHostnames = append(object.Status.DetachedHostnames, rule.Hostname)
		}
	}
	return err
}

func newSecret() string {
	secret := make([]byte, 32)
	_, _ = rand.Read(secret) // It never fails.
	return base64.StdEncoding.EncodeToString(secret)
}
