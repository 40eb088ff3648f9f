package ngroksim_test

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/netip"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	sdk "golang.ngrok.com/ngrok/v2"

	"github.com/warren-operator/warren/e2e/internal/sim/ngroksim"
)

// connect returns a real SDK agent, or the edge's first refusal of it.
func (f *fixture) connect(t *testing.T, token string) (sdk.Agent, error) {
	t.Helper()
	listener, err := net.ListenTCP("tcp4", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	require.NoError(t, err)
	go f.ServeAgents(listener)
	t.Cleanup(func() { _ = f.Close() })

	ctx, refuse := context.WithCancelCause(t.Context())
	agent, err := sdk.NewAgent(
		sdk.WithAuthtoken(token), sdk.WithAgentConnectURL(listener.Addr().String()), sdk.WithAgentConnectCAs(f.Roots()),
		sdk.WithLogger(slog.New(slog.DiscardHandler)),
		sdk.WithEventHandler(func(event sdk.Event) {
			if lost, ok := event.(*sdk.EventAgentDisconnected); ok && codeOf(lost.Error) != "" {
				refuse(lost.Error)
			}
		}))
	require.NoError(t, err)
	if err := agent.Connect(ctx); err != nil {
		return nil, context.Cause(ctx)
	}
	return agent, nil
}

func codeOf(err error) string {
	var coded interface{ ErrorCode() string }
	if errors.As(err, &coded) {
		return coded.ErrorCode()
	}
	if coded, ok := errors.AsType[sdk.Error](err); ok {
		return coded.Code()
	}
	return ""
}

// greet binds a URL that says a word to each client.
func (f *fixture) greet(t *testing.T, url, word string, options ...sdk.EndpointOption) {
	t.Helper()
	agent, err := f.connect(t, f.account.Authtoken)
	require.NoError(t, err)
	listener, err := agent.Listen(t.Context(), append(options, sdk.WithURL(url))...)
	require.NoError(t, err)
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			_, _ = io.WriteString(conn, word)
			_ = conn.Close()
		}
	}()
}

func (f *fixture) hear(t *testing.T, source, url string) string {
	t.Helper()
	conn, err := f.DialFrom(t.Context(), netip.MustParseAddr(source), url)
	require.NoError(t, err)
	defer conn.Close()
	heard, _ := io.ReadAll(conn)
	return string(heard)
}

func TestEdgeChecksAuthtokens(t *testing.T) {
	f := newFixture(t)
	revoked, err := f.account.Mint()
	require.NoError(t, err)
	require.NoError(t, f.account.Revoke(revoked.ID))
	f.account.SetPlan(ngroksim.Plan{})

	for code, token := range map[int]string{4018: "", 105: "word", 107: f.account.APIKey, 300: *revoked.Token, 108: f.account.Authtoken} {
		_, err := f.connect(t, token)
		assert.Equal(t, fmt.Sprint("ERR_NGROK_", code), codeOf(err))
	}
}

func TestEdgeChecksACLsReservationsAndPooling(t *testing.T) {
	f := newFixture(t)
	ours, unlisted := f.reserve(t).Addr, f.reserve(t).Addr
	theirs, err := f.AddAccount().Reserve("", "")
	require.NoError(t, err)
	credential, err := f.account.Mint("bind:"+ours, "bind:"+theirs.Addr, "bind:1.tcp.ngrok.io:1", "bind:*.east.internal", "bind:*.ngrok.app")
	require.NoError(t, err)
	agent, err := f.connect(t, *credential.Token)
	require.NoError(t, err)

	for _, step := range []struct{ url, code string }{
		{"tcp://" + ours, ""},
		{"tcp://" + ours, "ERR_NGROK_334"},
		{"tcp://" + unlisted, "ERR_NGROK_308"},
		{"tcp://" + theirs.Addr, "ERR_NGROK_309"},
		{"tcp://1.tcp.ngrok.io:1", "ERR_NGROK_307"},
		{"tcp://db.east.internal:5432", ""},
		{"tcp://db.shop.east.internal:5432", "ERR_NGROK_316"},
		{"https://shop.ngrok.app", "ERR_NGROK_319"},
	} {
		_, err := agent.Listen(t.Context(), sdk.WithURL(step.url))
		assert.Equal(t, step.code, codeOf(err), step.url)
	}
}

func TestPoolSharesConnectionsAndReturnsAfterAFault(t *testing.T) {
	f := newFixture(t)
	url := "tcp://" + f.reserve(t).Addr
	f.greet(t, url, "east", sdk.WithPoolingEnabled(true))
	f.greet(t, url, "west", sdk.WithPoolingEnabled(true))

	f.account.DropSessions()
	heard := map[string]bool{}
	assert.Eventually(t, func() bool {
		heard[f.hear(t, "127.0.0.1", url)] = true
		return heard["east"] && heard["west"]
	}, time.Minute, time.Millisecond)
}

func TestPolicyRestrictsSourcesAndForwards(t *testing.T) {
	f := newFixture(t)
	url := "tcp://" + f.reserve(t).Addr
	f.greet(t, "tcp://db.internal:5432", "inside")
	_, err := f.account.CreateCloudEndpoint(url, `
on_tcp_connect:
- actions: [{type: restrict-ips, config: {allow: [127.0.0.0/30], deny: [127.0.0.2/32]}}]
- expressions: ["conn.client_ip == '127.0.0.3'"]
  actions: [{type: deny}]
- actions:
  - {type: forward-internal, config: {url: "tcp://offline.internal:1", on_error: continue}}
  - {type: forward-internal, config: {url: "tcp://db.internal:5432"}}`, false)
	require.NoError(t, err)

	assert.Equal(t, "inside", f.hear(t, "127.0.0.1", url))
	for _, source := range []string{"127.0.0.2", "127.0.0.3", "127.0.0.4"} {
		assert.Empty(t, f.hear(t, source, url), source)
	}
}

func TestOnePortServesTLSAndHTTPSByName(t *testing.T) {
	f := newFixture(t)
	_, err := f.account.ReserveDomain("*.example.com", "")
	require.NoError(t, err)
	f.greet(t, "tls://db.example.com", "plain", sdk.WithTrafficPolicy(`{"on_tcp_connect":[{"actions":[{"type":"terminate-tls"}]}]}`))
	_, err = f.account.CreateCloudEndpoint("https://*.example.com", answerAll, false)
	require.NoError(t, err)

	conn, err := f.Dial(t.Context(), "tls://db.example.com")
	require.NoError(t, err)
	defer conn.Close()
	heard, err := io.ReadAll(tls.Client(conn, &tls.Config{ServerName: "db.example.com", RootCAs: f.Roots(), MinVersion: tls.VersionTLS12}))
	require.NoError(t, err)
	assert.Equal(t, "plain", string(heard))

	for url, status := range map[string]int{"https://shop.example.com": http.StatusOK, "http://shop.example.com": http.StatusNotFound} {
		request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, url, http.NoBody)
		require.NoError(t, err)
		response, err := f.HTTPClient().Do(request)
		require.NoError(t, err)
		assert.Equal(t, status, response.StatusCode, url)
		require.NoError(t, response.Body.Close())
	}
}
