package enroll

import (
	"context"
	"fmt"
	"maps"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/duration"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/warren-operator/warren/pkg/apis/warren/v1alpha1"
	"github.com/warren-operator/warren/pkg/internal/kubeconfig"
	"github.com/warren-operator/warren/pkg/internal/satoken"
)

const (
	// DefaultTokenLifetime is how long the hub's token lasts, unless the user or the API server says otherwise.
	DefaultTokenLifetime = "90d"
	// unlimitedLifetime asks for a token that needs no renewal.
	unlimitedLifetime = "unlimited"

	// fillTimeout is how long a controller manager gets to fill a token Secret in.
	fillTimeout = 5 * time.Second
)

// ParseTokenLifetime checks a value for Choices.TokenLifetime, and returns it in its plain form.
func ParseTokenLifetime(text string) (string, error) {
	text = strings.ToLower(strings.TrimSpace(text))
	if _, err := satoken.ParseLifetime(text); err != nil && text != unlimitedLifetime {
		return "", fmt.Errorf("%w, and not %s", err, unlimitedLifetime)
	}
	return text, nil
}

// renewAnnotation returns the value of v1alpha1.RenewTokenAnnotation. It is empty if the token is not to be renewed.
func (c Choices) renewAnnotation() string {
	switch lifetime := ptr.Deref(c.TokenLifetime, ""); lifetime {
	case unlimitedLifetime:
		return ""
	case "":
		return DefaultTokenLifetime
	default:
		return lifetime
	}
}

// renewAnnotation returns the value of v1alpha1.RenewTokenAnnotation that the Secret has, if any.
func (r registration) renewAnnotation() string {
	if r.secret == nil {
		return ""
	}
	return r.secret.Annotations[v1alpha1.RenewTokenAnnotation]
}

// followRenewal takes up the Secret as it is now, if the hub has only renewed the token since it was read. That is likely when
// this command has just restored the permission to renew. Any other change must make the command's write fail as a conflict.
func (r *registration) followRenewal(ctx context.Context, hub client.Reader) {
	current := &corev1.Secret{}
	if hub.Get(ctx, client.ObjectKeyFromObject(r.secret), current) != nil {
		return
	}
	before, after := identityIn(r.secret), identityIn(current)
	if before.SecretUID != "" && before == after && maps.Equal(r.secret.Labels, current.Labels) && maps.Equal(r.secret.Annotations, current.Annotations) {
		r.secret = current
	}
}

// identityIn returns the zero value unless the Secret's kubeconfig has a ServiceAccount's token.
func identityIn(secret *corev1.Secret) satoken.Identity {
	config, err := kubeconfig.Parse(secret.Data[v1alpha1.KubeconfigKey], kubeconfig.Policy{Allow: []kubeconfig.Setting{kubeconfig.ProxyURL}})
	if err != nil {
		return satoken.Identity{}
	}
	claims, _ := satoken.Parse(config.BearerToken)
	return claims.Identity
}

func setRenewAnnotation(secret *corev1.Secret, value string) {
	if value == "" {
		delete(secret.Annotations, v1alpha1.RenewTokenAnnotation)
	} else {
		metav1.SetMetaDataAnnotation(&secret.ObjectMeta, v1alpha1.RenewTokenAnnotation, value)
	}
}

// token is a credential that stops working when its Secret is deleted.
type token struct {
	value  string
	secret *corev1.Secret
	// warning is empty unless the server cut the token's life short.
	warning string
}

// issue makes a token for the hub to renew, or one that needs no renewal if the user chose that.
func (a access) issue(ctx context.Context, account client.ObjectKey, chosen Choices) (token, error) {
	if chosen.renewAnnotation() == "" {
		return a.issueLasting(ctx, account)
	}
	lifetime, err := satoken.ParseLifetime(chosen.renewAnnotation())
	if err != nil {
		return token{}, fmt.Errorf("%w; pass --token-lifetime", err)
	}
	issued, granted, err := a.request(ctx, account, lifetime)
	if err == nil && granted < lifetime/2 {
		issued.warning = fmt.Sprintf("this cluster limits tokens to %s. The hub renews its own, but if it cannot reach the cluster for %s, "+
			"or is restored from a backup of that age, you may have to run this command again", duration.HumanDuration(granted), duration.HumanDuration(granted*2/3))
	}
	return issued, err
}

// issueLasting prefers a TokenRequest, of whose result the spoke keeps no copy. Where the API server limits the
// lifetime of those, it uses a service-account-token Secret, which never expires, if the cluster fills one in.
func (a access) issueLasting(ctx context.Context, account client.ObjectKey) (token, error) {
	requested, granted, err := a.request(ctx, account, satoken.MaxLifetime)
	if err != nil || granted >= satoken.MaxLifetime/2 {
		return requested, err
	}
	requested.warning = fmt.Sprintf("this cluster limits how long tokens last, and the hub's expires in %s; run this command again before then, "+
		"or with --token-lifetime=%s to have the hub renew it", duration.HumanDuration(granted), DefaultTokenLifetime)
	lasting, err := a.awaitFilled(ctx, account)
	if err != nil {
		return token{}, err
	}
	if lasting.value == "" {
		return requested, a.revoke(ctx, lasting.secret)
	}
	return lasting, a.revoke(ctx, requested.secret)
}

// request returns a token, and the lifetime that the API server granted.
func (a access) request(ctx context.Context, account client.ObjectKey, lifetime time.Duration) (token, time.Duration, error) {
	secret, err := a.createTokenSecret(ctx, account, corev1.SecretTypeOpaque)
	if err != nil {
		return token{}, 0, err
	}
	request := satoken.Identity{SecretName: secret.Name, SecretUID: secret.UID}.Request(lifetime)
	owner := &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Namespace: account.Namespace, Name: account.Name}}
	if err := a.spoke.SubResource("token").Create(ctx, owner, request); err != nil {
		return token{}, 0, fmt.Errorf("requesting a token in %s: %w", a.spoke.Name, err)
	}
	return token{value: request.Status.Token, secret: secret}, time.Until(request.Status.ExpirationTimestamp.Time).Round(time.Minute), nil
}

// awaitFilled returns a token with no value if nothing fills its Secret in.
func (a access) awaitFilled(ctx context.Context, account client.ObjectKey) (token, error) {
	secret, err := a.createTokenSecret(ctx, account, corev1.SecretTypeServiceAccountToken)
	if err != nil {
		return token{}, err
	}
	err = wait.PollUntilContextTimeout(ctx, pollInterval, fillTimeout, true, func(context.Context) (bool, error) {
		err := a.spoke.Get(ctx, client.ObjectKeyFromObject(secret), secret)
		return len(secret.Data[corev1.ServiceAccountTokenKey]) > 0, err
	})
	if err != nil && !wait.Interrupted(err) {
		return token{}, fmt.Errorf("waiting for a token in %s: %w", a.spoke.Name, err)
	}
	return token{value: string(secret.Data[corev1.ServiceAccountTokenKey]), secret: secret}, nil
}

func (a access) createTokenSecret(ctx context.Context, account client.ObjectKey, kind corev1.SecretType) (*corev1.Secret, error) {
	secret := &corev1.Secret{Type: kind, ObjectMeta: metav1.ObjectMeta{
		Namespace: account.Namespace, GenerateName: account.Name + "-", Labels: a.labels(),
		Annotations: map[string]string{corev1.ServiceAccountNameKey: account.Name},
	}}
	if err := a.spoke.Create(ctx, secret); err != nil {
		return nil, fmt.Errorf("making a token's Secret in %s: %w", a.spoke.Name, err)
	}
	return secret, nil
}
