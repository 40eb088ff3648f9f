package fleet

import (
	"bytes"
	"net/http"
	"sync/atomic"

	"github.com/prometheus/client_golang/prometheus/promhttp"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/client-go/rest"

	"github.com/warren-operator/warren/pkg/internal/kubeconfig"
	"github.com/warren-operator/warren/pkg/internal/satoken"
)

// accountToken is a kubeconfig's ServiceAccount token. A renewal takes its place in a connection that stays open.
type accountToken struct {
	// value is what requests carry.
	value atomic.Pointer[string]

	// Only the worker's loop touches the fields below.
	claims satoken.Claims
	// kubeconfig is the one that value is from.
	kubeconfig []byte
}

// newAccountToken makes a configuration send the returned token's current value. It returns nil, and changes nothing, if the
// configuration has no ServiceAccount token.
func newAccountToken(config *rest.Config, data []byte) *accountToken {
	claims, err := satoken.Parse(config.BearerToken)
	if err != nil {
		return nil
	}
	token := &accountToken{claims: claims, kubeconfig: data}
	token.value.Store(new(config.BearerToken))
	first := "Bearer " + config.BearerToken
	config.Wrap(func(base http.RoundTripper) http.RoundTripper {
		return promhttp.RoundTripperFunc(func(req *http.Request) (*http.Response, error) {
			if current := *token.value.Load(); req.Header.Get("Authorization") == first && current != config.BearerToken {
				req = req.Clone(req.Context())
				req.Header.Set("Authorization", "Bearer "+current)
			}
			return base.RoundTrip(req)
		})
	})
	return token
}

// update reports whether the server, with its connection, can go on under a registration's present settings. That is so if
// nothing has changed, or only the token, which update then puts to use.
func (s *apiServer) update(config connectionConfig, parse func([]byte) (*rest.Config, error)) bool {
	data := config.Kubeconfig
	if s.token != nil {
		config.Kubeconfig = s.config.Kubeconfig
	}
	if !equality.Semantic.DeepEqual(s.config, config) {
		return false
	}
	if s.token == nil || bytes.Equal(s.token.kubeconfig, data) {
		return true
	}
	parsed, err := parse(data)
	if err != nil || !s.token.replace(parsed.BearerToken, data) {
		return false
	}
	s.dialing.reset()
	s.probing.reset()
	return true
}

// replace takes the token of a kubeconfig that differs in nothing else, if it is a renewal. Any other token needs a new connection:
// it may have other permissions, and `warren cluster add` revokes the former one once the status says that the new one works.
func (t *accountToken) replace(next string, data []byte) bool {
	claims, err := satoken.Parse(next)
	if err != nil || claims.Identity != t.claims.Identity {
		return false
	}
	if expected, err := kubeconfig.ReplaceToken(t.kubeconfig, *t.value.Load(), next); err != nil || !bytes.Equal(expected, data) {
		return false
	}
	t.claims, t.kubeconfig = claims, data
	t.value.Store(&next)
	return true
}
