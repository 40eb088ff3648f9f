package e2e

import (
	"bytes"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/warren-operator/warren/e2e/internal/rig"
)

func TestBadInputGetsAMessageNamingItsCause(t *testing.T) {
	t.Parallel()
	s := newStory(t, "a")
	u, sp := s.terminal(), s.newSpoke("east", eastServer)
	u.add(sp)
	nobody, err := eastServer.NewAccount(t.Context(), "nobody")
	require.NoError(t, err)
	s.keepSecret(nobody.Token)
	admin := eastServer.Admin()
	unverified := admin
	unverified.CA = nil
	files := strings.NewReplacer(
		"GARBLED", writeTemp(t, []byte("clusters: [")),
		"EMPTY", writeTemp(t, nil),
		"UNCHOSEN", writeTemp(t, bytes.Replace(admin.Kubeconfig(), []byte("current-context: east"), nil, 1)),
		"NOBODY", writeTemp(t, nobody.Kubeconfig()),
		"UNTRUSTING", writeTemp(t, unverified.Kubeconfig()),
		"INSECURE", writeTemp(t, bytes.Replace(unverified.Kubeconfig(), []byte("certificate-authority-data: "), []byte("insecure-skip-tls-verify: true"), 1)),
	)

	for command, cause := range map[string]string{
		"cluster add":                                            "takes one NAME",
		"cluster add a b --context east":                         "takes one NAME",
		"cluster add East_1 --context east":                      `"East_1" cannot name a cluster`,
		"cluster add new":                                        "--context names the spoke",
		"cluster add new --context=":                             "--context names the spoke",
		"cluster add new --context eats":                         `the spoke's kubeconfig has no context "eats"; it has ["east" "hub" "west"]`,
		"cluster add new --context east --hub-context hbu":       `the hub's kubeconfig has no context "hbu"`,
		"cluster add new --context hub --hub-context east":       `context "east" has no MemberCluster CRD`,
		"cluster add new --context hub":                          "is the hub's own cluster",
		"cluster add new --context east --self":                  "are different clusters",
		"cluster add east --context west":                        "already has a cluster named east",
		"cluster add ngrok --context east":                       "is not a registration",
		"cluster add new --context east --namespace default":     "no replica of Warren runs in namespace default",
		"cluster add new --context east --namespaces absent":     `no namespace "absent"`,
		"cluster add new --context east --namespaces a,":         "an item is empty",
		"cluster add new --context east --namespaces=":           "--namespaces is empty",
		"cluster add new --context east --namespaces Shop":       `"Shop" is not a name`,
		"cluster add new --context east --namespaces a -A":       "all-namespaces",
		"cluster add new --context east --label env":             "KEY=VALUE",
		"cluster add new --context east --label env=a/b":         `--label: Invalid value: "a/b"`,
		"cluster add new --context east --server 127.0.0.1:1":    "https://HOST:PORT",
		"cluster add new --context east --disable-features grok": `choose from ["cloudflare"`,
		"cluster add new --context east --cluster-domain a_b":    "DNS name",
		"cluster add new --context east --timeout 5":             "such as 30s",
		"cluster add new --context east -o yaml":                 "only with --dry-run",
		"cluster add new --context east --token wrong":           "refused the credential",

		"cluster add new --context east --certificate-authority GARBLED": "PEM certificates",
		"cluster add new --spoke-kubeconfig absent.yaml":                 "absent.yaml: no such file",
		"cluster add new --spoke-kubeconfig GARBLED":                     "reading the spoke's kubeconfig",
		"cluster add new --spoke-kubeconfig EMPTY":                       "has no context; check that it is the right file",
		"cluster add new --spoke-kubeconfig UNCHOSEN":                    `no current context; choose one of ["east"]`,
		"cluster add new --spoke-kubeconfig NOBODY":                      "is forbidden",
		"cluster add new --spoke-kubeconfig UNTRUSTING":                  "certificate",
		"cluster add new --spoke-kubeconfig INSECURE":                    "pass --certificate-authority",

		"cluster remove absent":                  `no cluster "absent"`,
		"cluster remove ngrok":                   `no cluster "ngrok"`,
		"cluster remove east --context hub":      "--context names the spoke",
		"cluster list -l a=b=c":                  "--selector",
		"cluster list -o wide":                   `choose from ["json" "yaml" "name"]`,
		"status absent":                          `no cluster "absent"`,
		"status --namespace Warren":              "--namespace",
		"status --context hub --hub-context hub": "hub-context",
		"status --as nobody":                     `User "nobody"`,
		"check --context east":                   "it is not a hub",
		"check --ngrok-api-url ngrok":            "plain URL",
	} {
		assert.Contains(t, u.fail(strings.Fields(files.Replace(command))...), cause, command)
	}
	assert.Equal(t, "east\n", u.succeed("cluster", "list", "-o", "name").Stdout)
	s.hub.get(secret("ngrok"))
	sp.expectServed()
}

func TestAnAuthoritySavedOnWindowsIsReadWhole(t *testing.T) {
	t.Parallel()
	s := newStory(t, "a")
	sp := s.newSpoke("east", eastServer)
	saved := "\uFEFF" + strings.ReplaceAll(string(sp.account.CA), "\n", "\r\n")

	s.terminal().add(sp, "--certificate-authority", writeTemp(t, []byte(saved)))

	assert.Equal(t, sp.account.CA, sp.storedAccount().CA)
}

func TestCommandsDescribeThemselves(t *testing.T) {
	t.Parallel()
	s := newStory(t, "a")
	s.join("east", eastServer)
	run := func(args ...string) rig.Outcome {
		outcome, err := fleet.RunWarren(t.Context(), s.terminal().kubeconfig, args...)
		require.NoError(t, err)
		return outcome
	}

	assert.Regexp(t, `^v\d+\.\d+\.\d+`, run("version").Stdout)
	assert.Contains(t, run("completion", "bash").Stdout, "__start_warren")
	assert.Equal(t, "east\nhub\nwest\n:4\n", run("__complete", "cluster", "add", "new", "--context", "").Stdout)
	assert.Equal(t, "east\n:4\n", run("__complete", "cluster", "remove", "-n", s.Namespace, "").Stdout)
	mistyped := run("cluster", "lsit")
	assert.Equal(t, 1, mistyped.ExitCode)
	assert.Contains(t, mistyped.Stderr, "choose from add, drain, list, release, remove, undrain")
}
