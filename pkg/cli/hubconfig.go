package cli

import (
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"path"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"github.com/warren-operator/warren/pkg/fleet"
	"github.com/warren-operator/warren/pkg/internal/crds"
	"github.com/warren-operator/warren/pkg/internal/feature"
	"github.com/warren-operator/warren/pkg/internal/features"
	"github.com/warren-operator/warren/pkg/internal/flagvalue"
	"github.com/warren-operator/warren/pkg/internal/kubeconfig"
	"github.com/warren-operator/warren/pkg/internal/reconcile"
	"github.com/warren-operator/warren/pkg/internal/version"
	"github.com/warren-operator/warren/pkg/internal/workload"
)

const (
	modeWatchers = "watchers"
	modeWebhooks = "webhooks"
	modeBoth     = "both"

	crdsAuto = "auto"
	crdsNone = "none"
)

// hubConfig holds the flags of `warren hub`. Each flag checks its
// own value as it is set, and validate checks how they go together.
type hubConfig struct {
	// options has the flags that the fleet takes as they are.
	options    fleet.Options
	kubeconfig string
	mode       string
	logLevel   slog.Level

	argoCDNamespace      string
	clusterAPINamespaces []string
	policy               kubeconfig.Policy

	crdManagement string
	crdPatterns   []string

	syncPeriod      time.Duration
	spokeRateLimit  float64
	reconcilePolicy reconcile.Policy

	shared  feature.Settings
	apiURLs map[string]*string
	// builders hold each feature's own flags, by the feature's name.
	builders map[string]feature.Builder

	metricsAddress flagvalue.Address
	metricsSecure  bool
	metricsCertDir string
	profiling      bool
	probeAddress   flagvalue.Address
	webhookAddress flagvalue.Address
	webhookName    string
	relay          relayListenerConfig
}

func (c *hubConfig) bind(flags *pflag.FlagSet) {
	flags.SortFlags = false
	flags.StringVar(&c.kubeconfig, "kubeconfig", "", "the hub's kubeconfig (default: KUBECONFIG, ~/.kube/config or the pod's own identity)")
	flagvalue.Bind(flags, &c.options.Namespace, "namespace", "", flagvalue.DNSLabel, "the `namespace` of kubeconfig Secrets, MemberClusters and Leases (default: the context's or the pod's)")
	flags.StringVar(&c.options.ReplicaName, "replica-name", "", "the name shown as a cluster's owner (default: the hostname)")
	flagvalue.Bind(flags, &c.mode, "mode", modeWatchers, flagvalue.OneOf(modeWatchers, modeWebhooks, modeBoth), "the `mode`: watchers runs controllers, webhooks validates the hub's kinds, both does both")
	flagvalue.BindList(flags, &c.options.FormerHubIDs, "former-hub-ids", ",", parseHubID, "`IDs` of hubs whose clusters and provider objects this one takes over")
	flagvalue.Bind(flags, &c.logLevel, "log-level", "info", flagvalue.LogLevel, "the `level`: debug, info or error")

	flagvalue.BindList(flags, &c.options.TargetNamespaces, "target-namespaces", ",", flagvalue.DNSLabel, "the only `namespaces` to serve in any cluster (default: all)")
	flagvalue.Bind(flags, &c.argoCDNamespace, "argocd-namespace", "", flagvalue.DNSLabel, "also register the clusters that Argo CD keeps in this `namespace`")
	flagvalue.BindList(flags, &c.clusterAPINamespaces, "cluster-api-namespaces", ",", flagvalue.DNSLabel, "also register the Cluster API clusters in these `namespaces`")
	bindPolicy(flags, &c.policy)

	flagvalue.Bind(flags, &c.crdManagement, "crd-management", crdsAuto, flagvalue.OneOf(crdsAuto, crdsNone), "the `policy`: auto installs Warren's CRDs on the hub and on spokes, none leaves that to you")
	flagvalue.BindList(flags, &c.crdPatterns, "crd-pattern", ";", parseCRDPattern, "`globs` on group/Kind, separated by ';', of the CRDs to install on spokes (default: all)")

	flagvalue.Bind(flags, &c.options.LeaseDuration, "lease-duration", "5s", flagvalue.DurationAtLeast(time.Second), "the `duration` that a replica may be silent before its clusters are taken")
	flagvalue.Bind(flags, &c.syncPeriod, "sync-period", "10m", parseSyncPeriod, "the `duration` between repairs of changes made by hand at a provider, or never")
	flagvalue.Bind(flags, &c.options.Concurrency, "concurrency", "4", parseConcurrency, "the `number` of one cluster's objects that a controller works on at once")
	flagvalue.Bind(flags, &c.spokeRateLimit, "spoke-rate-limit", "0", parseRate, "the most `requests` a second to one spoke; 0 is no limit")
	flagvalue.Bind(flags, &c.shared.Pods.Registry, "image-registry", "", parseRegistry, "a `registry` that mirrors the images that Warren runs in spokes")
	flags.StringVar(&c.shared.Image, "image", "localhost/warren:"+version.Get(), "the `image` of Warren itself, which agents and proxies run in spokes")
	flagvalue.BindList(flags, &c.shared.PullSecrets, "image-pull-secrets", ",", flagvalue.ObjectName, "`names` of the Secrets with which they pull it, each in the pod's own namespace")
	flagvalue.Bind(flags, &c.shared.Pods.Pods, "pod-settings", "", workload.ParseSettings, "`YAML` or JSON with the settings of pods in spokes, under the keys all, connector, agent, proxy and placeholder")

	flagvalue.Bind(flags, &c.reconcilePolicy, "reconcile-policy", string(reconcile.Manage), reconcile.ParsePolicy, "the `policy` of objects and namespaces that set none: manage, skip or detach-on-delete")
	flagvalue.Bind(flags, &c.shared.GrantGracePeriod, "grant-grace-period", "1h", flagvalue.Duration, "the `duration` for which a name is still served after losing its grant")
	flagvalue.Bind(flags, &c.shared.ClusterResourceNamespace, "cluster-resource-namespace", defaultClusterResourceNamespace, flagvalue.DNSLabel, "the `namespace` of ClusterTunnels' Secrets and connectors in each spoke")
	c.builders = map[string]feature.Builder{}
	for _, f := range features.All {
		c.builders[f.Name] = f.NewBuilder()
		c.builders[f.Name].BindFlags(flags)
	}

	c.apiURLs = bindAPIURLs(flags)
	flagvalue.Bind(flags, &c.shared.API.RateLimit, "provider-rate-limit", "0", parseRate, "the most `requests` a second from one replica with one credential; 0 leaves it to the shared budget")
	flagvalue.Bind(flags, &c.shared.API.UserAgentSuffix, "user-agent-suffix", "", parseHeaderText, "`text` to append to the User-Agent of every request")

	flagvalue.Bind(flags, &c.metricsAddress, "metrics-bind-address", flagvalue.Off, flagvalue.ParseAddress, "the `address` of /metrics, such as :8443; 0 is off")
	flags.BoolVar(&c.metricsSecure, "metrics-secure", true, "serve metrics over TLS, and only to those whom the hub's RBAC allows")
	flagvalue.Bind(flags, &c.metricsCertDir, "metrics-cert-dir", "", parseCertDir, "a `folder` with tls.crt and tls.key for metrics (default: a self-signed certificate)")
	flags.BoolVar(&c.profiling, "profiling", false, "serve /debug/pprof beside secure metrics")
	flagvalue.Bind(flags, &c.probeAddress, "health-probe-bind-address", flagvalue.Off, flagvalue.ParseAddress, "the `address` of /healthz and /readyz, such as :8081; 0 is off")
	flagvalue.Bind(flags, &c.webhookAddress, "webhook-bind-address", ":9443", flagvalue.ParseAddress, "the `address` of the webhooks, in a mode that has them")
	flagvalue.Bind(flags, &c.webhookName, "webhook-name", "warren", flagvalue.DNSLabel, "the `name` of the webhooks' Service, Secret and ValidatingWebhookConfiguration")
	c.relay.bind(flags)
}

// bindPolicy adds the flags that widen what a spoke's kubeconfig may do.
func bindPolicy(flags *pflag.FlagSet, policy *kubeconfig.Policy) {
	flagvalue.BindList(flags, &policy.Allow, "kubeconfig-allow", ",", flagvalue.OneOf(kubeconfig.InsecureTLS, kubeconfig.Impersonation, kubeconfig.ProxyURL),
		"`settings` that spokes' kubeconfigs may also use: insecure-tls, impersonation, proxy-url")
	flagvalue.BindList(flags, &policy.Exec, "allow-exec", "\n", kubeconfig.ParseExecRule,
		"a `rule` that allows an exec plugin, or the hub's cloud identity in its place: 'https://HOST [NAME=VALUE ...] COMMAND [ARGUMENT ...]'; may be repeated")
}

func (c *hubConfig) validate() error {
	var errs []error
	refuse := func(bad bool, why string) {
		if bad {
			errs = append(errs, errors.New(why))
		}
	}
	secureMetrics := c.metricsAddress.On() && c.metricsSecure
	refuse(c.profiling && !secureMetrics, "--profiling needs --metrics-bind-address and --metrics-secure, since a profile can show credentials")
	refuse(c.metricsCertDir != "" && !secureMetrics, "--metrics-cert-dir needs --metrics-bind-address and --metrics-secure")
	refuse(c.mode == modeWebhooks && len(c.options.TargetNamespaces) > 0, "--target-namespaces has no effect with --mode=webhooks; leave it out")
	refuse(c.mode != modeWatchers && c.webhookAddress.Port == 0, "--mode="+c.mode+" needs a port in --webhook-bind-address")
	refuse(c.crdManagement == crdsNone && len(c.crdPatterns) > 0, "--crd-pattern has no effect with --crd-management=none; leave it out")
	refuse(c.metricsAddress.Port != 0 && c.metricsAddress == c.probeAddress, "--metrics-bind-address and --health-probe-bind-address must differ")
	refuse(c.mode == modeWebhooks && c.relay.address.On(), "--relay-bind-address has no effect with --mode=webhooks; leave it out")
	refuse(c.relay.advertised != "" && !c.relay.address.On(), "--relay-advertise-address needs --relay-bind-address")
	return errors.Join(errs...)
}

var (
	parseHubID      = flagvalue.Matching(`^[0-9a-f]{16}$`, "a hub's ID, which has 16 hexadecimal digits")
	parseHeaderText = flagvalue.Matching(`^[ -~]{1,128}$`, "printable ASCII of at most 128 characters")
	parseRegistry   = flagvalue.Matching(`^[-a-zA-Z0-9.]+(:\d+)?(/[-a-z0-9._]+)*/?$`, "a registry such as mirror.example.com:5000/team, with no scheme")
)

func parseSyncPeriod(text string) (time.Duration, error) {
	if strings.EqualFold(text, "never") {
		return reconcile.Never, nil
	}
	period, err := time.ParseDuration(text)
	if err != nil || period < time.Second {
		return 0, errors.New("it must be at least 1s, such as 10m, or never")
	}
	return min(period, reconcile.Never), nil
}

func parseConcurrency(text string) (int, error) {
	const most = 64
	n, err := strconv.Atoi(text)
	if err != nil || n < 1 || n > most {
		return 0, fmt.Errorf("it must be a whole number from 1 to %d", most)
	}
	return n, nil
}

func parseRate(text string) (float64, error) {
	rate, err := strconv.ParseFloat(text, 64)
	if err != nil || math.IsNaN(rate) || rate < 0 || rate > math.MaxInt32 {
		return 0, errors.New("it must be a number of requests a second, such as 2.5, or 0 for no limit")
	}
	return rate, nil
}

func parseCertDir(dir string) (string, error) {
	// The metrics server would fall back to a self-signed certificate in silence.
	_, err := tls.LoadX509KeyPair(filepath.Join(dir, "tls.crt"), filepath.Join(dir, "tls.key"))
	return dir, err
}

// parseCRDPattern refuses a pattern that matches nothing, which is a typing mistake.
func parseCRDPattern(pattern string) (string, error) {
	var known []string
	for _, crd := range crds.All() {
		if matchesCRD(pattern, crd) {
			return pattern, nil
		}
		known = append(known, crd.Spec.Group+"/"+crd.Spec.Names.Kind)
	}
	return "", fmt.Errorf("%q matches none of %s", pattern, strings.Join(known, ", "))
}

func matchesCRD(pattern string, crd *crds.CRD) bool {
	// A single * must match across the slash too.
	flatten := func(text string) string { return strings.ReplaceAll(strings.ToLower(text), "/", " ") }
	matched, _ := path.Match(flatten(pattern), flatten(crd.Spec.Group+"/"+crd.Spec.Names.Kind))
	return matched
}
