// Package providerapi is what the API clients of all providers share: an HTTP client that is
// gated and rate-limited, typed errors, and a cache of listings.
//
// A feature's api package builds on it, and passes the error of each call through Failure.
// Controllers then return that error as it is: it says whether and when to retry.
package providerapi

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus/promhttp"
	"k8s.io/utils/clock"

	"github.com/warren-operator/warren/pkg/apis/warren/v1alpha1"
	"github.com/warren-operator/warren/pkg/fleet"
	"github.com/warren-operator/warren/pkg/internal/sharding/gate"
	"github.com/warren-operator/warren/pkg/internal/telemetry"
	"github.com/warren-operator/warren/pkg/internal/version"
)

const (
	requestTimeout = 30 * time.Second
	// maxRefusalBytes is far more than a provider needs to give its reasons.
	maxRefusalBytes = 64 << 10
)

// Info has the facts about a provider that are known without calling it. Each provider's api package declares one.
type Info struct {
	// Name is the provider's name in a ProviderAccount's spec, in metrics and in messages.
	Name v1alpha1.Provider
	// CredentialKeys are the keys under which a Secret may have the provider's credential.
	// A ProviderAccount's Secret must use the first.
	CredentialKeys []string
	Quota          Quota
	// Collections are the path segments of the provider's API that an ID follows. Metrics and spans leave those IDs out.
	Collections []string
}

// Settings are the administrator's, for calls to all providers.
type Settings struct {
	// RateLimit is the most requests a second for one credential. Zero leaves it to the budget.
	RateLimit       float64
	UserAgentSuffix string
	// Replicas says how many replicas are alive. If nil, there is one.
	Replicas func() int
	// UseBudget is [fleet.Fleet.UseBudget]. If nil, every replica counts as using every budget.
	UseBudget func(name string, busyFor time.Duration) (users int, notice time.Duration)

	// command is set only by ForCommand.
	command string
}

// WithUserAgentSuffix appends the administrator's own text to each request's User-Agent. The hub's calls to clusters get it too.
func (s Settings) WithUserAgentSuffix(base http.RoundTripper) http.RoundTripper {
	if s.UserAgentSuffix == "" {
		return base
	}
	return promhttp.RoundTripperFunc(func(req *http.Request) (*http.Response, error) {
		req = req.Clone(req.Context())
		req.Header.Set("User-Agent", req.UserAgent()+" "+s.UserAgentSuffix)
		return base.RoundTrip(req)
	})
}

// NewClient returns a client whose writes are gated and whose requests are
// budgeted, traced, counted and limited in size. A 429 or a 5xx comes back as a *RefusalError,
// so that no SDK retries it or drops its Retry-After.
func NewClient(info Info, clock clock.PassiveClock, settings Settings) *http.Client {
	name, route := string(info.Name), routeWithoutIDs(info.Collections)
	base := http.DefaultTransport.(*http.Transport).Clone()
	base.ResponseHeaderTimeout = requestTimeout
	var transport http.RoundTripper = counted(settings.WithUserAgentSuffix(base), name, route, clock)
	if settings.command == "" {
		transport = fleet.Gate(transport)
	} else {
		transport = commandTransport(transport, settings.command)
	}
	budgets := &budgeted{provider: name, quota: info.Quota, settings: settings, clock: clock, budgets: map[string]*budget{}, base: transport}
	budgets.exportMetrics()
	transport = telemetry.Traced(budgets, func(req *http.Request) string { return req.Method + " " + route(req) })
	return &http.Client{
		Transport:     retryableAsError(limited(transport), name),
		Timeout:       maxWait + requestTimeout,
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
}

// routeWithoutIDs returns a function that gives a request's path with a placeholder for each ID, as a metric's label.
func routeWithoutIDs(collections []string) func(*http.Request) string {
	id := regexp.MustCompile(`/(` + strings.Join(collections, "|") + `)/[^/]+`)
	return func(req *http.Request) string { return id.ReplaceAllString(req.URL.EscapedPath(), "/$1/{id}") }
}

// counted records the metrics of each call.
func counted(base http.RoundTripper, provider string, route func(*http.Request) string, clock clock.PassiveClock) promhttp.RoundTripperFunc {
	return func(req *http.Request) (*http.Response, error) {
		began := clock.Now()
		resp, err := base.RoundTrip(req)
		code := "none"
		if err == nil {
			code = strconv.Itoa(resp.StatusCode)
		}
		telemetry.ProviderRequests.WithLabelValues(provider, req.Method, route(req), code).Inc()
		telemetry.ObserveDuration(req.Context(), telemetry.ProviderRequestDuration.WithLabelValues(provider, req.Method, route(req)), clock.Since(began))
		return resp, err
	}
}

// retryableAsError turns a 429 or a 5xx reply into a *RefusalError.
func retryableAsError(base http.RoundTripper, provider string) promhttp.RoundTripperFunc {
	return func(req *http.Request) (*http.Response, error) {
		resp, err := base.RoundTrip(req)
		if err != nil || (resp.StatusCode != http.StatusTooManyRequests && resp.StatusCode < http.StatusInternalServerError) {
			return resp, err
		}
		defer resp.Body.Close()
		body, _ := io.ReadAll(io.LimitReader(resp.Body, maxRefusalBytes)) // The status alone is enough to act on.
		return nil, &RefusalError{
			Provider: provider, Status: resp.StatusCode, Message: http.StatusText(resp.StatusCode),
			RetryAfter: retryAfter(resp), Body: body,
		}
	}
}

// ErrCommandOnly is the error of a reconcile that was given a command's client.
var ErrCommandOnly = errors.New("this client is for a command that a user runs, and makes no call for a reconcile")

// ForCommand returns the Settings for a command that writes because a user asked it to. Such a command owns
// no cluster, so its writes do not pass through the gate. No flag or field of the hub's leads here, and
// a client with these Settings refuses every call of a reconcile, so a hub that had one could not work at all.
func ForCommand(name string) Settings { return Settings{command: name} }

// commandTransport takes the gate's place for a command. Like the gate, it says who wrote, for the provider's audit log.
func commandTransport(base http.RoundTripper, command string) promhttp.RoundTripperFunc {
	return func(req *http.Request) (*http.Response, error) {
		if gate.LeaseTermFrom(req.Context()) != nil {
			return gate.Refuse(req, ErrCommandOnly)
		}
		req = req.Clone(req.Context())
		req.Header.Set("User-Agent", fmt.Sprintf("warren-cli/%s (command=%s)", version.Get(), command))
		return base.RoundTrip(req)
	}
}
