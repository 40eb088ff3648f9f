package fleet

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/warren-operator/warren/pkg/apis/warren/v1alpha1"
	"github.com/warren-operator/warren/pkg/internal/kubeconfig"
	"github.com/warren-operator/warren/pkg/internal/satoken"
	"github.com/warren-operator/warren/pkg/internal/sharding/gate"
)

const (
	renewalTimeout = 20 * time.Second
	// renewalInterval is the longest wait after a failed renewal. It also follows a successful one, so that a spoke whose
	// tokens are due as soon as they are issued cannot keep the hub writing.
	renewalInterval = time.Minute

	// A restore of the hub may put a renewed token back once. At the third renewal of one token, a tool is keeping the Secret in sync.
	futileRenewals = 3
	// futileFor is how long that is reported after the latest of them. Such tools sync as seldom as once an hour.
	futileFor = 2 * time.Hour
)

// tokenRenewal is how the attempts to renew a cluster's token have gone. Only the worker's loop touches it.
type tokenRenewal struct {
	job

	// annotation and token are what the attempts were made for.
	annotation, token string
	// failure is empty unless the last attempt failed.
	failure string
	// replaced is the token that was last renewed, at replacedAt. replacements counts how often in a row that has been done.
	replaced     renewable
	replacedAt   time.Time
	replacements int
}

// renewToken starts a renewal if one is due, and returns how the token stands. It returns nil if the Secret asks for none.
//
// The owner renews whenever it is connected, even while the cluster is suspended or served by others. The spoke stores
// nothing for it, and a token that expired meanwhile would lock the hub out.
func (w *clusterWorker) renewToken(term *gate.LeaseTerm, secret *clusterSecret) *tokenState {
	s, r := w.server, &w.renewal
	if term == nil || secret == nil || secret.renewToken == "" || s.restConfig == nil || s.restConfig.BearerToken == "" {
		return nil
	}
	lifetime, err := satoken.ParseLifetime(secret.renewToken)
	if err != nil {
		return &tokenState{failure: fmt.Sprintf("in the Secret's annotation %s, %v; correct it", v1alpha1.RenewTokenAnnotation, err)}
	}
	if s.token == nil {
		return &tokenState{failure: "it is not a ServiceAccount's; remove the Secret's annotation " + v1alpha1.RenewTokenAnnotation}
	}
	current := renewable{value: *s.token.value.Load(), claims: s.token.claims, kubeconfig: s.token.kubeconfig}
	if r.annotation != secret.renewToken {
		r.reset()
	}
	if r.annotation != secret.renewToken || r.token != current.value {
		r.annotation, r.token, r.failure = secret.renewToken, current.value, ""
	}

	state := &tokenState{renewAt: current.claims.RenewAt(lifetime), expires: current.claims.Expires}
	state.due, state.expired = w.isDue(state.renewAt), !state.expires.IsZero() && w.isDue(state.expires)
	switch conn := s.conn; {
	case !state.due:
	case conn != nil:
		state.failure = r.failure
		w.start(&r.job, func() func() {
			err := w.renew(term, conn, current, lifetime)
			return func() { r.onResult(w.fleet.clock.Now(), current, err) }
		})
	case s.failure != nil:
		state.failure = "the hub is not connected to the cluster"
	}
	// Each renewal works, yet the hub will be locked out when the token that keeps coming back expires.
	if until := r.futileUntil(current.claims.Identity); !state.expired && state.failure == "" && !w.isDue(until) {
		state.expires = r.replaced.claims.Expires
		state.failure = "something keeps putting it back into the Secret; stop that tool from syncing the Secret, or give it a token that lasts and remove the annotation " +
			v1alpha1.RenewTokenAnnotation
	}
	return state
}

// futileUntil returns until when to report that renewals are being undone, or the zero time if they are not.
func (r *tokenRenewal) futileUntil(identity satoken.Identity) time.Time {
	if r.replacements < futileRenewals || r.replaced.claims.Identity != identity {
		return time.Time{}
	}
	return r.replacedAt.Add(futileFor)
}

func (r *tokenRenewal) onResult(now time.Time, token renewable, err error) {
	switch {
	case err == nil:
		if token.value != r.replaced.value {
			r.replaced, r.replacements = token, 0
		}
		r.replacedAt, r.replacements = now, r.replacements+1
		r.attempts, r.notBefore, r.failure = 0, now.Add(renewalInterval), ""
		return
	case token.value == r.token && !isInterruption(err) && !isLostRace(err):
		r.failure = err.Error()
	}
	r.backOff(now, renewalInterval)
}

// renewable is a copy of an accountToken, for use beside the worker's loop.
type renewable struct {
	value      string
	claims     satoken.Claims
	kubeconfig []byte
}

// renew stores a new token in the cluster's Secret, from where each replica takes it. The former token stays valid until
// it expires, so a renewal that fails halfway loses nothing, and a backup of the Secret goes on working.
func (w *clusterWorker) renew(term *gate.LeaseTerm, conn *connection, current renewable, lifetime time.Duration) error {
	ctx, cancel := context.WithTimeout(term.Context(), renewalTimeout)
	defer cancel()
	next, err := conn.requestToken(ctx, current.claims.Identity, lifetime)
	if err != nil {
		return err
	}
	secret := &corev1.Secret{}
	if err := w.fleet.hub.Get(ctx, client.ObjectKey{Namespace: w.fleet.options.Namespace, Name: w.name}, secret); err != nil {
		return wrap("reading the Secret", client.IgnoreNotFound(err))
	}
	if found, registers := readKubeconfigSecret(secret); !registers || !bytes.Equal(found.Kubeconfig, current.kubeconfig) {
		return nil // Someone has changed the registration meanwhile, and their change stands.
	}
	if secret.Data[v1alpha1.KubeconfigKey], err = kubeconfig.ReplaceToken(current.kubeconfig, current.value, next); err != nil {
		return err
	}
	if err := w.fleet.hub.Update(ctx, secret); err != nil {
		return wrap("storing the new token on the hub", err)
	}
	log.FromContext(conn.ctx).Info("Renewed the cluster's token")
	return nil
}

// tokenRequestKey marks the context of the one write that reaches a spoke whether or not it is engaged, and in a namespace
// that may not be served. Like any other, it passes only during a lease term.
type tokenRequestKey struct{}

func isTokenRequest(ctx context.Context) bool { return ctx.Value(tokenRequestKey{}) != nil }

// requestToken returns a new token for the same ServiceAccount, once the API server has been seen to accept it.
func (c *connection) requestToken(ctx context.Context, identity satoken.Identity, lifetime time.Duration) (string, error) {
	explain := func(err error) error {
		if isInterruption(err) {
			return err
		}
		return errors.New(describeFailure(c.GetConfig().Host, err).Message)
	}
	account := identity.Account
	granted, err := c.core.ServiceAccounts(account.Namespace).
		CreateToken(context.WithValue(ctx, tokenRequestKey{}, true), account.Name, identity.Request(lifetime), metav1.CreateOptions{})
	if err != nil {
		return "", explain(err)
	}
	token := granted.Status.Token
	if claims, err := satoken.Parse(token); err != nil || claims.Account != account || claims.SecretUID != identity.SecretUID || claims.Expires.IsZero() {
		return "", errors.New("the cluster answered with another kind of token than was asked for; check any proxy before its API server")
	}
	if err := c.core.RESTClient().Get().Resource("namespaces").Name(metav1.NamespaceSystem).SetHeader("Authorization", "Bearer "+token).Do(ctx).Error(); err != nil {
		return "", fmt.Errorf("trying the new token: %w", explain(err))
	}
	return token, nil
}
