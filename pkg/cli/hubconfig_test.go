package cli

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/spf13/pflag"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/warren-operator/warren/pkg/internal/crds"
	"github.com/warren-operator/warren/pkg/internal/flagvalue"
)

func configure(args ...string) (*hubConfig, error) {
	config, flags := &hubConfig{}, pflag.NewFlagSet("hub", pflag.ContinueOnError)
	config.bind(flags)
	return config, errors.Join(flags.Parse(args), flagvalue.ReadEnvironment(flags), config.validate())
}

func TestByDefaultTheHubOpensNoPort(t *testing.T) {
	config, err := configure()
	require.NoError(t, err)
	assert.Equal(t, modeWatchers, config.mode)
	assert.False(t, config.metricsAddress.On() || config.probeAddress.On())
	assert.Equal(t, 5*time.Second, config.options.LeaseDuration)
	assert.Equal(t, 10*time.Minute, config.syncPeriod)
}

func TestEveryDefaultPassesItsOwnCheck(t *testing.T) {
	flags := pflag.NewFlagSet("hub", pflag.ContinueOnError)
	(&hubConfig{}).bind(flags)
	flags.VisitAll(func(flag *pflag.Flag) { assert.NoError(t, flags.Set(flag.Name, flag.DefValue), flag.Name) })
}

func TestAFlagBeatsItsVariable(t *testing.T) {
	t.Setenv("WARREN_TARGET_NAMESPACES", " shop , blog\n")
	t.Setenv("WARREN_CRD_MANAGEMENT", "None")
	t.Setenv("WARREN_RECONCILE_POLICY", "skip")
	t.Setenv("WARREN_CONCURRENCY", "2")
	config, err := configure("--concurrency=8")
	require.NoError(t, err)
	assert.Equal(t, []string{"shop", "blog"}, config.options.TargetNamespaces)
	assert.Equal(t, crdsNone, config.crdManagement)
	assert.EqualValues(t, "skip", config.reconcilePolicy)
	assert.Equal(t, 8, config.options.Concurrency)

	t.Setenv("WARREN_SYNC_PERIOD", "10")
	_, err = configure()
	require.ErrorContains(t, err, "WARREN_SYNC_PERIOD")
}

func TestABadSettingIsRefusedWithItsFlagAndCause(t *testing.T) {
	for args, cause := range map[string]string{
		"--mode=all":                            "watchers",
		"--crd-management=always":               "auto",
		"--namespace=Warren":                    "small letters",
		"--target-namespaces=shop,":             "item is empty",
		"--target-namespaces=a --mode=webhooks": "no effect",
		"--crd-pattern=example.com/*":           "matches none",
		"--crd-pattern=* --crd-management=none": "no effect",
		"--lease-duration=500ms":                "at least 1s",
		"--sync-period=0":                       "never",
		"--concurrency=0":                       "from 1",
		"--provider-rate-limit=NaN":             "requests a second",
		"--ngrok-api-url=api.ngrok.com":         "https://",
		"--image-registry=https://mirror":       "no scheme",
		`--pod-settings={"proxies":{}}`:         `supported values: "all"`,
		"--user-agent-suffix=é":                 "ASCII",
		"--metrics-bind-address=8443":           "HOST:PORT",
		"--metrics-cert-dir=/nowhere":           "tls.crt",
		"--profiling":                           "--metrics-secure",
		"--webhook-bind-address=0 --mode=both":  "needs a port",
		"--former-hub-ids=old":                  "hexadecimal",
		"--allow-exec=aws":                      "https://HOST",
		"--kubeconfig-allow=exec":               "proxy-url",
		"--log-level=loud":                      "debug",
		"--profiling --metrics-bind-address=:8080 --metrics-secure=false": "--metrics-secure",
		"--metrics-bind-address=:80 --health-probe-bind-address=:80":      "must differ",
	} {
		_, err := configure(strings.Fields(args)...)
		require.ErrorContains(t, err, cause, args)
		flag, _, _ := strings.Cut(strings.Fields(args)[0], "=")
		require.ErrorContains(t, err, flag, args)
	}
}

func TestPatternsChooseWhichCRDsAreCreatedButNotWhichAreKeptCurrent(t *testing.T) {
	for pattern, want := range map[string][]string{
		"*": {
			"Domain", "IPPolicy", "AccessTunnel", "ClusterTunnel", "TunnelBinding", "Tunnel", "TrafficPolicy", "AgentEndpoint", "CloudEndpoint", "NgrokTrafficPolicy",
		},
		"networking.cfargotunnel.com/tunnel*": {"TunnelBinding", "Tunnel"},
		"NGROK.*/* ; */Tunne?":                {"Tunnel", "TrafficPolicy", "AgentEndpoint", "CloudEndpoint", "NgrokTrafficPolicy"},
	} {
		config, err := configure("--crd-pattern=" + pattern)
		require.NoError(t, err)
		var created []string
		for _, crd := range crds.All() {
			assert.True(t, config.mayInstall(crd, true))
			if config.mayInstall(crd, false) {
				created = append(created, crd.Spec.Names.Kind)
			}
		}
		assert.Equal(t, append(want, "AccessPolicy", "FleetClaim", "FleetGateway", "FleetRollout", "MemberCluster", "ProviderAccount"), created, pattern)
	}
}
