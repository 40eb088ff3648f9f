package cloudauth

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"sync/atomic"
	"unicode"

	"github.com/warren-operator/warren/pkg/internal/kubeconfig/cloudplugin"
)

// The libraries' own errors have request IDs, times and whole replies in them. On a MemberCluster that would rewrite the
// status after each attempt, and might show a credential. So a failure is described by its HTTP status and its code alone.

const maxReplyBytes = 1 << 20

func refused(format string, args ...any) error {
	return &cloudplugin.SignInError{Message: fmt.Sprintf(format, args...), Refused: true}
}

func noAnswer(cloud string) error {
	return &cloudplugin.SignInError{Message: cloud + " does not answer the hub's request for a token in time; check that the hub can reach it"}
}

// answered describes a reply that is not a success. remedy is for the case that it is a refusal.
func answered(cloud string, status int, code, remedy string) error {
	text := fmt.Sprintf("%s answered the hub's request for a token with HTTP %d", cloud, status)
	isOdd := func(r rune) bool { return !unicode.IsLetter(r) && !unicode.IsDigit(r) && r != '_' }
	if code != "" && len(code) <= 64 && !strings.ContainsFunc(code, isOdd) {
		text += " (" + code + ")"
	}
	if status == http.StatusTooManyRequests || status >= http.StatusInternalServerError {
		return &cloudplugin.SignInError{Message: text + "; the hub keeps trying"}
	}
	return refused("%s; %s", text, remedy)
}

func isNetworkFailure(err error) bool {
	// A missing file's error would pass for a net.Error, so the types are named.
	return errors.As(err, new(*net.OpError)) || errors.Is(err, context.DeadlineExceeded) || errors.Is(err, io.EOF)
}

// exchange is the HTTP client for one fetch by Google's or Azure's library, both of which turn their errors into text.
// It keeps a description of how the latest call went.
type exchange struct {
	cloud, remedy string
	latest        atomic.Pointer[error]
}

func (e *exchange) client() *http.Client {
	return &http.Client{
		Transport: e, Timeout: fetchTimeout,
		// A redirect would carry the hub's own credential to an address that the administrator did not name.
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
}

// RoundTrip implements http.RoundTripper.
func (e *exchange) RoundTrip(req *http.Request) (*http.Response, error) {
	outcome := noAnswer(e.cloud)
	defer func() { e.latest.Store(&outcome) }()
	resp, err := http.DefaultTransport.RoundTrip(req)
	if err != nil {
		if !isNetworkFailure(err) && req.Context().Err() == nil {
			outcome = &cloudplugin.SignInError{Message: fmt.Sprintf("cannot reach %s: %v; check any proxy on the way", req.URL.Host, err)}
		}
		return nil, err
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(io.LimitReader(resp.Body, maxReplyBytes))
	if err != nil {
		return nil, err
	}
	outcome = nil
	if resp.StatusCode >= http.StatusMultipleChoices {
		outcome = answered(e.cloud, resp.StatusCode, oauthCode(body), e.remedy)
	}
	buffered := *resp
	buffered.Body = io.NopCloser(bytes.NewReader(body))
	return &buffered, nil
}

// explain describes the error with which a library ended the exchange.
func (e *exchange) explain(err error) error {
	switch latest := e.latest.Load(); {
	case latest != nil && *latest != nil:
		return *latest
	case isNetworkFailure(err):
		return noAnswer(e.cloud)
	case latest != nil:
		return refused("the hub got no token from %s, as a reply or its own token file was unusable; %s", e.cloud, e.remedy)
	}
	// No call was made, so the error is about the hub's own settings.
	return refused("the hub has no identity at %s (%v); give its ServiceAccount a workload identity", e.cloud, err)
}

// oauthCode returns the most exact code in an OAuth error reply, or "".
func oauthCode(body []byte) string {
	var reply struct {
		Error      string `json:"error"`
		EntraCodes []int  `json:"error_codes"`
	}
	if json.Unmarshal(body, &reply) == nil && len(reply.EntraCodes) > 0 {
		return fmt.Sprint("AADSTS", reply.EntraCodes[0])
	}
	return reply.Error
}
