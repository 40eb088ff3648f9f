package servicetoken

import (
	"slices"
	"time"

	"github.com/warren-operator/warren/pkg/apis/warren/v1alpha1"
	cloudflareapi "github.com/warren-operator/warren/pkg/internal/cloudflare/api"
	"github.com/warren-operator/warren/pkg/internal/hub/claim"
)

const (
	defaultDuration = 8760 * time.Hour
	defaultOverlap  = 168 * time.Hour
)

// issuedBy returns the tokens that a policy has Warren issue. The policy may be nil.
func issuedBy(policy *v1alpha1.AccessPolicy) []v1alpha1.ServiceToken {
	if policy == nil {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(policy.Spec.Allow.ServiceTokens), func(token v1alpha1.ServiceToken) bool { return token.Secret == nil })
}

// lifetimeOf returns how long a secret is valid, and for how much of that time its successor is too.
// The overlap is at most half, or the next rotation would cut it short.
func lifetimeOf(spec v1alpha1.ServiceToken) (duration, overlap time.Duration) {
	duration, overlap = defaultDuration, defaultOverlap
	if spec.Duration != nil {
		duration = spec.Duration.Duration
	}
	if spec.Overlap != nil {
		overlap = spec.Overlap.Duration
	}
	return duration, min(overlap, duration/2)
}

// step is what a token needs next.
type step int

const (
	stepNone step = iota
	stepCreate
	// stepRotate extends the token's validity, and gives it a new secret.
	stepRotate
)

// plan is what to do for one token.
type plan struct {
	step step
	// token is the one at Cloudflare, if there is one. surplus are left from calls whose replies were lost.
	token   cloudflareapi.ServiceToken
	surplus []cloudflareapi.ServiceToken
	// rotateAt is when the next rotation is due, if the step is stepNone.
	rotateAt time.Time
	err      error
}

// isOwn goes by the name as well as the ID, since a token has no other field for a mark and its creation may have gone unanswered.
func isOwn(token cloudflareapi.ServiceToken, kept record, name string) bool {
	return token.ID == kept.ID || token.Name == name
}

// decide takes the token's name at Cloudflare, and all tokens of the account.
func decide(spec v1alpha1.ServiceToken, kept record, name string, all []cloudflareapi.ServiceToken, now time.Time) (p plan) {
	own := slices.DeleteFunc(slices.Clone(all), func(token cloudflareapi.ServiceToken) bool { return !isOwn(token, kept, name) })
	switch {
	case len(own) > 0:
	case len(all) >= cloudflareapi.MaxServiceTokens:
		return plan{err: claim.LimitReached.Stalled("the account has %d service tokens, and Cloudflare allows %d; delete one there, or let several clusters share one",
			len(all), cloudflareapi.MaxServiceTokens)}
	default:
		return plan{step: stepCreate}
	}
	i := max(0, slices.IndexFunc(own, func(token cloudflareapi.ServiceToken) bool { return token.ID == kept.ID }))
	p.token = own[i]
	p.surplus = slices.Delete(own, i, i+1)

	duration, overlap := lifetimeOf(spec)
	if p.rotateAt = kept.IssuedAt.Add(duration - overlap); !p.token.ExpiresAt.IsZero() && p.token.ExpiresAt.Add(-overlap).Before(p.rotateAt) {
		p.rotateAt = p.token.ExpiresAt.Add(-overlap)
	}
	hasCurrentSecret := p.token.ID == kept.ID && kept.ClientSecret != "" && !kept.Rotating && p.token.SecretVersion <= kept.SecretVersion
	if !hasCurrentSecret || !now.Before(p.rotateAt) {
		p.step = stepRotate
	}
	return p
}
