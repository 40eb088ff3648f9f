// Package satoken reads what a ServiceAccount token says about itself, and works out when and how to renew it.
// It checks no signature: only the API server that issued a token can say whether it is valid.
package satoken

import (
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation"
)

const (
	day = 24 * time.Hour
	// DefaultLifetime leaves 60 days for a hub that is down, or that is restored from a backup.
	DefaultLifetime = 90 * day
	// MaxLifetime is the longest lifetime that Warren asks for.
	MaxLifetime = 10 * 365 * day
	// minLifetime is the shortest that an API server grants.
	minLifetime = 10 * time.Minute

	maxTokenBytes = 16 << 10
)

// ParseLifetime reads a duration such as 36h, or a number of days such as 90d.
func ParseLifetime(text string) (time.Duration, error) {
	clean := strings.ToLower(strings.TrimSpace(text))
	lifetime, err := time.ParseDuration(clean)
	if number, inDays := strings.CutSuffix(clean, "d"); inDays {
		var days int64
		days, err = strconv.ParseInt(number, 10, 16)
		lifetime = time.Duration(days) * day
	}
	if err != nil || lifetime < minLifetime || lifetime > MaxLifetime {
		return 0, fmt.Errorf("%q is not a lifetime from 10m to 3650d, such as 36h or 90d", text)
	}
	return lifetime, nil
}

// Identity is what a token has in common with its renewals.
type Identity struct {
	Account    types.NamespacedName
	AccountUID types.UID
	// SecretName and SecretUID name the Secret whose deletion revokes the token. They are empty if it is bound to none.
	SecretName string
	SecretUID  types.UID
}

// Claims are what a token says about itself.
type Claims struct {
	Identity

	// Issued and Expires are both zero for a token that does not expire.
	Issued, Expires time.Time
}

var (
	errNotAToken = errors.New("it is not a ServiceAccount's token")
	jwtForm      = regexp.MustCompile(`^[-\w]+\.([-\w]+)\.[-\w]+$`)
)

// Parse reads a token's claims. A token that it accepts needs no quoting in YAML, JSON or a header.
func Parse(token string) (Claims, error) {
	if len(token) > maxTokenBytes {
		return Claims{}, errNotAToken
	}
	parts := jwtForm.FindStringSubmatch(token)
	if parts == nil {
		return Claims{}, errNotAToken
	}
	type reference struct {
		Name string    `json:"name"`
		UID  types.UID `json:"uid"`
	}
	var payload struct {
		Subject    string `json:"sub"`
		Issued     int64  `json:"iat"`
		Expires    int64  `json:"exp"`
		Kubernetes struct {
			Account reference `json:"serviceaccount"`
			Secret  reference `json:"secret"`
		} `json:"kubernetes.io"`
	}
	decoded, err := base64.RawURLEncoding.DecodeString(parts[1])
	if err != nil || json.Unmarshal(decoded, &payload) != nil {
		return Claims{}, errNotAToken
	}
	account, isAccount := strings.CutPrefix(payload.Subject, "system:serviceaccount:")
	namespace, name, _ := strings.Cut(account, ":")
	if !isAccount || len(validation.IsDNS1123Label(namespace)) > 0 || len(validation.IsDNS1123Subdomain(name)) > 0 {
		return Claims{}, errNotAToken
	}
	claims := Claims{Identity: Identity{
		Account: types.NamespacedName{Namespace: namespace, Name: name}, AccountUID: payload.Kubernetes.Account.UID,
		SecretName: payload.Kubernetes.Secret.Name, SecretUID: payload.Kubernetes.Secret.UID,
	}}
	if payload.Expires != 0 {
		claims.Issued, claims.Expires = time.Unix(payload.Issued, 0), time.Unix(payload.Expires, 0)
	}
	return claims, nil
}

// RenewAt returns when to renew the token: after a third of its life, so that two thirds are left for an outage or for
// restoring a backup. It returns the zero time, which means at once, if the token lasts longer than the wanted lifetime.
func (c Claims) RenewAt(wanted time.Duration) time.Time {
	life := c.Expires.Sub(c.Issued)
	if c.Expires.IsZero() || life > wanted+time.Second {
		return time.Time{}
	}
	return c.Issued.Add(life / 3)
}

// Request asks for a token that is bound to the same Secret. An API server may grant a shorter lifetime.
func (i Identity) Request(lifetime time.Duration) *authenticationv1.TokenRequest {
	request := &authenticationv1.TokenRequest{Spec: authenticationv1.TokenRequestSpec{ExpirationSeconds: new(int64(lifetime.Seconds()))}}
	if i.SecretName != "" {
		request.Spec.BoundObjectRef = &authenticationv1.BoundObjectReference{APIVersion: "v1", Kind: "Secret", Name: i.SecretName, UID: i.SecretUID}
	}
	return request
}
