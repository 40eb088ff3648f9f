package tunnel

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/base64"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/warren-operator/warren/pkg/apis/cloudflare/v1alpha2"
	"github.com/warren-operator/warren/pkg/internal/cloudflare"
	"github.com/warren-operator/warren/pkg/internal/reconcile"
)

// The keys of a Tunnel's Secret. The pending ones are there only while a tunnel is being created.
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
	data := map[string][]byte{
		tokenKey:          []byte(p.token),
		pendingAccountKey: []byte(p.pendingAccount), pendingNameKey: []byte(p.pendingName), pendingSecretKey: []byte(p.pendingSecret),
	}
	maps.DeleteFunc(data, func(_ string, value []byte) bool { return len(value) == 0 })
	return &corev1.Secret{ObjectMeta: childMeta(object), Type: corev1.SecretTypeOpaque, Data: data}
}

// provision returns the object's tunnel, under the name that it wants, and creates it if there is none.
func provision(ctx context.Context, scope *reconcile.Scope, api *cloudflare.Client, object *v1alpha2.Tunnel, accountID string, stored proof) (cloudflare.Tunnel, error) {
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
		intent := proof{token: stored.token, pendingAccount: accountID, pendingName: name, pendingSecret: cmp.Or(stored.pendingSecret, newSecret())}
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
	if own, err = api.Tunnel(ctx, accountID, object.Status.TunnelID); err != nil || own.ID != "" {
		return own, all, err
	}
	// The status is missing or behind, as after a crash or a restore.
	claims := stored.token.Claims()
	if own, err = api.Tunnel(ctx, accountID, claims.TunnelID); err == nil && own.ID != "" {
		own, err = proven(ctx, api, own, claims.Secret)
	} else if i := slices.IndexFunc(all, func(t cloudflare.Tunnel) bool { return t.Name == stored.pendingName }); err == nil && i >= 0 {
		own, err = proven(ctx, api, all[i], stored.pendingSecret)
	}
	return own, all, err
}

// proven returns the tunnel only if it has the secret.
func proven(ctx context.Context, api *cloudflare.Client, tunnel cloudflare.Tunnel, secret string) (cloudflare.Tunnel, error) {
	token, err := api.Token(ctx, tunnel)
	if err != nil || secret == "" || token.Claims().Secret != secret {
		return cloudflare.Tunnel{}, err
	}
	return tunnel, nil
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
