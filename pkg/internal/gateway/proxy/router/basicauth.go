package router

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"runtime"
	"slices"
	"strings"

	"golang.org/x/sync/semaphore"
	"k8s.io/utils/lru"

	"github.com/warren-operator/warren/pkg/internal/gateway/proxy/htpasswd"
	"github.com/warren-operator/warren/pkg/internal/gateway/proxy/snapshot"
)

const (
	maxRememberedPasswords = 4096
	// maxWaitingPerRoute keeps guesses at one route's passwords from filling the queue that all routes share.
	maxWaitingPerRoute = 32
)

var quoteEscaper = strings.NewReplacer(`\`, `\\`, `"`, `\"`)

// passwords checks basic authentication. Hashes are slow by design, so it
// remembers the passwords that were right, and hashes on at most half of the processors.
type passwords struct {
	salt     string
	verified *lru.Cache
	hashing  *semaphore.Weighted
	waiting  counter[string]
}

func newPasswords() *passwords {
	return &passwords{salt: rand.Text(), verified: lru.New(maxRememberedPasswords), hashing: semaphore.NewWeighted(int64(max(runtime.GOMAXPROCS(0)/2, 1)))}
}

func (p *passwords) check(ctx context.Context, x *exchange, auth *snapshot.BasicAuth) *errorResponse {
	if name, password, ok := x.BasicAuth(); ok && len(auth.Users) > 0 {
		// An unknown name is checked against the first user's hash, so that the time taken does not tell who exists.
		i := slices.IndexFunc(auth.Users, func(user snapshot.User) bool { return user.Name == name })
		matches, failed := p.matches(ctx, x.route(), auth.Users[max(i, 0)].Hash, password)
		if failed != nil || (matches && i >= 0) {
			return failed
		}
	}
	x.writer.Header().Set("WWW-Authenticate", `Basic realm="`+quoteEscaper.Replace(auth.Realm)+`"`)
	return unauthenticated
}

func (p *passwords) matches(ctx context.Context, route, hash, password string) (bool, *errorResponse) {
	key := sha256.Sum256([]byte(p.salt + hash + p.salt + password))
	if _, ok := p.verified.Get(key); ok {
		return true, nil
	}
	if !p.waiting.enter(route, maxWaitingPerRoute) {
		return false, overLimit
	}
	defer p.waiting.leave(route)
	if p.hashing.Acquire(ctx, 1) != nil {
		return false, overLimit
	}
	defer p.hashing.Release(1)
	// A request that was ahead in the queue may have had the same password.
	if _, ok := p.verified.Get(key); !ok && !htpasswd.Matches(hash, password) {
		return false, nil
	}
	p.verified.Add(key, nil)
	return true, nil
}
