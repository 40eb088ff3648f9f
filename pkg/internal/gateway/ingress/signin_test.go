package ingress

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/warren-operator/warren/pkg/internal/gateway/signin"
)

const asksForStaff = "warren.dev/access-policy: Staff "

var staffInForce = signin.Publication{Asked: "staff", InForce: "staff"}

func TestAnIngressIsServedOnlyThroughTheTunnelOnHostsWhereItsPolicyIsInForce(t *testing.T) {
	f := newFixture(t, "admin")
	f.add(asksForStaff, "a.test Prefix / admin", "b.test Prefix / admin", "c.test Prefix / admin", "d.test Prefix / admin")
	f.SignIn = signin.Publications{"a.test": staffInForce, "b.test": {Asked: "staff"}, "c.test": {Asked: "staff", InForce: "board"}}

	result := f.load()

	assert.Equal(t, "403", f.get("a.test/"), "at the proxy's own address")
	assert.Equal(t, "403", f.get("a.test/", "X-Forwarded-For", "203.0.113.1"))
	f.peer = connector
	for host, want := range map[string]string{"a.test": "admin /", "A.test.:80": "admin /", "b.test": "503", "c.test": "503", "d.test": "503"} {
		assert.Equal(t, want, f.get(host+"/"), host)
	}
	var reasons []string
	for _, problem := range result.Outcomes[0].Failures {
		reasons = append(reasons, problem.Reason)
	}
	assert.Equal(t, []string{signin.ReasonPending, signin.ReasonConflict, signin.ReasonPending}, reasons)
	assert.Equal(t, "staff", result.Hosts[3].AccessPolicy)
}

func TestIngressesOnOneHostShareOnePolicy(t *testing.T) {
	f := newFixture(t, "shop", "admin", "board")
	f.peer = connector
	f.add("warren.dev/access-policy: none", "a.test Prefix / shop", "a.test Prefix /admin shop")
	f.add("warren.dev/access-policy: board", "a.test Prefix /board board")
	f.add(asksForStaff, "a.test Prefix /admin admin")

	assert.Equal(t, "board", f.load().Hosts[0].AccessPolicy, "the oldest that asks for one")
	for path, want := range map[string]string{"/": "shop /", "/admin": "503", "//admin": "400", "/board": "503"} {
		assert.Equal(t, want, f.get("a.test"+path), "%s while the host is still public", path)
	}

	f.SignIn = signin.Publications{"a.test": staffInForce}
	assert.Equal(t, "staff", f.load().Hosts[0].AccessPolicy, "the one that it has")
	assert.Equal(t, "admin /admin", f.get("a.test/admin"))
	assert.Equal(t, "503", f.get("a.test/board"))
}

func TestAProtectedWildcardIsNotServedThroughAPublicHostnameBelowIt(t *testing.T) {
	f := newFixture(t, "admin")
	f.peer = connector
	f.add(asksForStaff, "*.a.test Prefix / admin")
	f.SignIn = signin.Publications{"*.a.test": staffInForce, "left-over.a.test": {}}
	f.load()
	assert.Equal(t, "admin /", f.get("any.a.test/"))
	assert.Equal(t, "503", f.get("left-over.a.test/"))
}

func TestACanaryThatAsksForSignInGetsNothingOfAPublicIngress(t *testing.T) {
	f := newFixture(t, "shop", "next")
	f.peer = connector
	f.add("a.test Prefix / shop")
	f.add(asksForStaff, "canary: true", "canary-weight: 100", "a.test Prefix / next")
	f.load()
	assert.Equal(t, "shop /", f.get("a.test/"))
}
