package router

import (
	"context"
	"io"
	"maps"
	"net"
	"net/http"
	"strconv"
	"strings"
	"testing"

	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	authv3 "github.com/envoyproxy/go-control-plane/envoy/service/auth/v3"
	typev3 "github.com/envoyproxy/go-control-plane/envoy/type/v3"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/warren-operator/warren/pkg/internal/gateway/proxy/snapshot"
)

func ruleBehind(filters ...snapshot.AuthFilter) snapshot.Rule {
	rule := ruleTo("shop")
	rule.Protection = &snapshot.Protection{AuthFilters: filters}
	return rule
}

func TestAnHTTPAuthFilterSendsAndCopiesOnlyTheHeadersThatItNames(t *testing.T) {
	f, asked := newFixture(t), make(chan *http.Request, 1)
	seen := f.echo("shop")
	f.backend("login", func(w http.ResponseWriter, r *http.Request) {
		asked <- r.Clone(r.Context())
		maps.Copy(w.Header(), http.Header{"X-User": {"ada"}, "X-Internal": {"1"}, "Set-Cookie": {"session=renewed"}})
	})
	filter := snapshot.AuthFilter{
		Server: targetOf("login"), PathPrefix: "/check", RequestHeaders: []string{"cookie", "x-forwarded-for"}, ResponseHeaders: []string{"X-User", "X-Role"},
	}
	f.serveRules(ruleBehind(filter))

	got := f.send(http.MethodPut, "/a%2Fb?c=d", strings.NewReader("order"),
		"Authorization", "Bearer token", "Cookie", "session=old", "X-Other", "1", "X-Role", "admin", "X_User", "root")

	assert.Equal(t, "order", got.body)
	assert.Equal(t, "session=renewed", got.header.Get("Set-Cookie"))
	check, forwarded := <-asked, <-seen
	assert.Equal(t, "PUT shop.example.com /check/a%2Fb?c=d", check.Method+" "+check.Host+" "+check.RequestURI)
	assert.Equal(t, http.Header{
		"Authorization": {"Bearer token"}, "Cookie": {"session=old"}, "X-Forwarded-For": {"127.0.0.1"}, "Content-Length": {"0"}, authMarker: {"1"},
	}, check.Header)
	assert.Equal(t, "ada", forwarded.Header.Get("X-User"))
	for _, name := range []string{"X-Role", "X_user", "X-Internal"} {
		assert.NotContains(t, forwarded.Header, name)
	}

	filter.ResponseHeaders = nil
	f.serveRules(ruleBehind(filter))
	assert.Equal(t, "order", f.send(http.MethodPut, "/", strings.NewReader("order")).body)
	assert.Equal(t, "1", (<-seen).Header.Get("X-Internal"))
}

func TestOnlyA200FromAnHTTPAuthServerLetsARequestThrough(t *testing.T) {
	f := newFixture(t)
	seen := f.echo("shop")
	login := f.backend("login", func(w http.ResponseWriter, r *http.Request) {
		code, _ := strconv.Atoi(r.URL.Path[1:])
		w.Header().Set("Location", "https://login.example.com")
		w.WriteHeader(code)
		_, _ = io.WriteString(w, "sign in")
	})
	f.serveRules(ruleBehind(snapshot.AuthFilter{Server: targetOf("login")}))

	for path, want := range map[string]int{"/204": 403, "/302": 302, "/401": 401, "/503": 500} {
		assert.Equal(t, want, f.get(path).status, path)
	}
	redirect := f.get("/302")
	assert.Equal(t, "sign in https://login.example.com", redirect.body+" "+redirect.header.Get("Location"))
	assert.Equal(t, "16", f.get("/401", "Content-Type", "application/grpc").header.Get("Grpc-Status"))
	login.Close()
	assert.Equal(t, http.StatusInternalServerError, f.get("/200").status)
	assert.Empty(t, seen)
}

func TestAnAuthServerGetsTheWholeBodyOrTheRequestIsRefused(t *testing.T) {
	f := newFixture(t)
	f.echo("shop")
	asked := f.echo("login")
	filter := snapshot.AuthFilter{Server: targetOf("login"), MaxBody: 5}
	f.serveRules(ruleBehind(filter, filter))

	// A MultiReader has no known length.
	for _, wrap := range []func(...io.Reader) io.Reader{io.MultiReader, func(r ...io.Reader) io.Reader { return r[0] }} {
		assert.Equal(t, "order", f.send(http.MethodPost, "/", wrap(strings.NewReader("order"))).body)
		for range 2 {
			body, _ := io.ReadAll((<-asked).Body)
			assert.Equal(t, "order", string(body))
		}
		assert.Equal(t, http.StatusRequestEntityTooLarge, f.send(http.MethodPost, "/", wrap(strings.NewReader("orders"))).status)
	}
}

func TestABackendsAuthFilterChecksOnlyItsOwnRequests(t *testing.T) {
	f := newFixture(t)
	f.echo("shop")
	f.backend("login", func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusForbidden) })
	for checked, want := range []int{403, 200} {
		rule := ruleBehind(snapshot.AuthFilter{Server: targetOf("login"), Backend: &checked})
		rule.Backends = append(rule.Backends, snapshot.Backend{Target: new(targetOf("shop"))})
		f.serveRules(rule)
		assert.Equal(t, want, f.get("/").status)
	}
}

// tokenChecker is an ext_authz server that goes by the header Authorization.
type tokenChecker struct {
	authv3.UnimplementedAuthorizationServer
}

func (tokenChecker) Check(_ context.Context, req *authv3.CheckRequest) (*authv3.CheckResponse, error) {
	headers := func(name, value string) []*corev3.HeaderValueOption {
		return []*corev3.HeaderValueOption{{Header: &corev3.HeaderValue{Key: name, Value: value}}}
	}
	approval := &authv3.OkHttpResponse{HeadersToRemove: []string{"authorization"}, ResponseHeadersToAdd: headers("x-checked", "yes")}
	switch described := req.GetAttributes().GetRequest().GetHttp(); described.GetHeaders()["authorization"] {
	case "good":
		approval.Headers = headers("x-user", strings.Join([]string{described.GetMethod(), described.GetHost(), described.GetPath(), described.GetBody()}, " "))
	case "in the query":
		approval.QueryParametersToRemove = []string{"token"}
	case "crash":
		return nil, status.Error(codes.Internal, "it crashed")
	case "bad":
		return &authv3.CheckResponse{Status: status.New(codes.PermissionDenied, "").Proto()}, nil
	default:
		return &authv3.CheckResponse{Status: status.New(codes.Unauthenticated, "").Proto(), HttpResponse: &authv3.CheckResponse_DeniedResponse{
			DeniedResponse: &authv3.DeniedHttpResponse{Status: &typev3.HttpStatus{Code: typev3.StatusCode_Found}, Headers: headers("location", "/login")},
		}}, nil
	}
	return &authv3.CheckResponse{Status: status.New(codes.OK, "").Proto(), HttpResponse: &authv3.CheckResponse_OkResponse{OkResponse: approval}}, nil
}

func TestAGRPCAuthFilterSpeaksEnvoysProtocol(t *testing.T) {
	f, server := newFixture(t), grpc.NewServer()
	seen := f.echo("shop")
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	require.NoError(t, err)
	authv3.RegisterAuthorizationServer(server, tokenChecker{})
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(server.Stop)
	filter := snapshot.AuthFilter{Server: snapshot.Target{Source: snapshot.Source{Service: "login"}, H2C: true}, GRPC: true, MaxBody: 100}
	f.pool(filter.Server.Source).Set([]string{listener.Addr().String()})
	f.serveRules(ruleBehind(filter))

	got := f.send(http.MethodPost, "/cart?a=b", strings.NewReader("order"), "Authorization", "good", "X-User", "root", "X-Latin", "caf\xe9")

	require.Equal(t, "order yes", got.body+" "+got.header.Get("X-Checked"))
	forwarded := <-seen
	assert.Equal(t, []string{"POST shop.example.com /cart?a=b order"}, forwarded.Header["X-User"])
	assert.NotContains(t, forwarded.Header, "Authorization")
	for token, want := range map[string]int{"": 302, "bad": 403, "crash": 500, "in the query": 500} {
		assert.Equal(t, want, f.get("/", "Authorization", token).status, token)
	}

	hinting := ruleBehind(filter)
	hinting.Backends[0].Target = new(targetOf("hinting"))
	f.backend("hinting", func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(http.StatusEarlyHints)
		w.Header().Set("X-Checked", "twice")
	})
	f.serveRules(hinting)
	assert.Equal(t, []string{"yes", "twice"}, f.get("/", "Authorization", "good").header["X-Checked"], "neither a 1xx nor the backend displaces the server's header")

	filter.RequestHeaders = []string{"Cookie"}
	f.serveRules(ruleBehind(filter))
	assert.Equal(t, "/login", f.get("/", "Authorization", "good").header.Get("Location"))
	assert.Empty(t, seen)
}

func TestNoSpellingOfAPathGetsAroundAnAuthFilter(t *testing.T) {
	f := newFixture(t)
	f.backend("shop", func(http.ResponseWriter, *http.Request) {})
	f.backend("anyone", func(http.ResponseWriter, *http.Request) {})
	f.backend("staff", func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusForbidden) })
	on := func(match snapshot.Match, rule snapshot.Rule) snapshot.Rule {
		rule.Matches = []snapshot.Match{match}
		return rule
	}
	regex := func(value string) snapshot.Match {
		return snapshot.Match{Path: snapshot.Text{Value: value, Regex: true}}
	}
	anyone, staff := ruleBehind(snapshot.AuthFilter{Server: targetOf("anyone"), PathPrefix: "/check"}), ruleBehind(snapshot.AuthFilter{Server: targetOf("staff")})
	admin := snapshot.Match{Prefix: "/admin"}

	for name, test := range map[string]struct {
		rules []snapshot.Rule
		want  map[string]int
	}{
		"another rule of the route has a laxer filter": {
			[]snapshot.Rule{anyone, on(admin, staff)}, map[string]int{"/": 200, "/admin": 403, "//admin": 400, "/ADMIN": 400},
		},
		"both rules have the same filter": {[]snapshot.Rule{anyone, on(admin, anyone)}, map[string]int{"//admin": 200}},
		"the rule has a regular expression": {
			[]snapshot.Rule{ruleTo("shop"), on(regex("/Admin/.*"), staff)}, map[string]int{"/": 200, "/Admin/a": 403, "//Admin/a": 400, "/admin/a": 400},
		},
		"a regular expression makes an exception": {
			[]snapshot.Rule{on(admin, staff), on(regex(`/admin/\w+\.css`), ruleTo("shop"))}, map[string]int{"/admin/Site.css": 200, "/admin/a": 403},
		},
		"the path climbs out of the server's prefix": {
			[]snapshot.Rule{anyone}, map[string]int{"/a%2F..%2Fb": 200, "/a/..%2F..%2Fhealthz": 400, "/..;/healthz": 400},
		},
	} {
		f.serveRules(test.rules...)
		for path, want := range test.want {
			assert.Equal(t, want, f.get(path).status, "%s: %s", name, path)
		}
	}
}

func TestAnAppendedHeaderBringsBackNoneThatAnEarlierFilterRemoved(t *testing.T) {
	x := &exchange{request: request{Request: &http.Request{Header: http.Header{"X-Role": {"admin"}}}}}
	x.copyAuthHeaders(nil, []string{"X-Role"})

	require.NoError(t, x.applyApproval(&authv3.OkHttpResponse{Headers: []*corev3.HeaderValueOption{
		{Header: &corev3.HeaderValue{Key: "x-role", Value: "guest"}, Append: wrapperspb.Bool(true)},
	}}))

	assert.Equal(t, []string{"guest"}, x.authHeader["X-Role"])
}
