package cli

import (
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/url"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"github.com/warren-operator/warren/pkg/internal/cloudflare"
	"github.com/warren-operator/warren/pkg/internal/kubeconfig"
	"github.com/warren-operator/warren/pkg/internal/ngrok"
)

const (
	off = "0"

	crdsAuto = "auto"
	crdsNone = "none"

	allowInsecureTLS   = "insecure-tls"
	allowImpersonation = "impersonation"
	allowProxyURL      = "proxy-url"
)

// hubConfig is everything that `warren hub` can be told.
type hubConfig struct {
	kubeconfig      string
	namespace       string
	replicaName     string
	cloudflareURL   string
	ngrokURL        string
	metricsAddress  string
	metricsSecure   bool
	probeAddress    string
	crdManagement   string
	leaseDuration   time.Duration
	syncPeriod      time.Duration
	kubeconfigAllow []string
	logLevel        slog.Level
}

func (c *hubConfig) bind(flags *pflag.FlagSet) {
	flags.StringVar(&c.kubeconfig, "kubeconfig", "", "the hub's kubeconfig (default: KUBECONFIG, ~/.kube/config or the pod's own identity)")
	flags.StringVar(&c.namespace, "namespace", "", "the namespace of kubeconfig Secrets, MemberClusters and Leases (default: the context's or the pod's)")
	flags.StringVar(&c.replicaName, "replica-name", "", "the name shown as a cluster's owner (default: the hostname)")
	flags.StringVar(&c.cloudflareURL, "cloudflare-api-url", cloudflare.DefaultURL, "the base URL of Cloudflare's API")
	flags.StringVar(&c.ngrokURL, "ngrok-api-url", ngrok.DefaultURL, "the base URL of ngrok's API")
	flags.StringVar(&c.metricsAddress, "metrics-bind-address", off, "where to serve metrics, such as :8443; 0 is off")
	flags.BoolVar(&c.metricsSecure, "metrics-secure", true, "serve metrics over TLS, and only to those whom the hub's RBAC allows")
	flags.StringVar(&c.probeAddress, "health-probe-bind-address", off, "where to serve /healthz and /readyz, such as :8081; 0 is off")
	flags.StringVar(&c.crdManagement, "crd-management", crdsAuto, "auto installs Warren's CRDs on the hub and on spokes; none leaves that to you")
	flags.DurationVar(&c.leaseDuration, "lease-duration", 5*time.Second, "how long a replica may be silent before its clusters are taken")
	flags.DurationVar(&c.syncPeriod, "sync-period", 10*time.Minute, "how often changes made by hand at a provider are repaired")
	flags.StringSliceVar(&c.kubeconfigAllow, "kubeconfig-allow", nil, "what spokes' kubeconfigs may also use: insecure-tls, impersonation, proxy-url")
	flags.TextVar(&c.logLevel, "log-level", slog.LevelInfo, "debug, info or error")
}

// validate leaves the fleet's own settings to the fleet, which also checks them before its first call.
func (c *hubConfig) validate() error {
	errs := []error{
		checkURL("cloudflare-api-url", c.cloudflareURL),
		checkURL("ngrok-api-url", c.ngrokURL),
		checkAddress("metrics-bind-address", c.metricsAddress),
		checkAddress("health-probe-bind-address", c.probeAddress),
		checkChoice("crd-management", c.crdManagement, crdsAuto, crdsNone),
	}
	for _, allowed := range c.kubeconfigAllow {
		errs = append(errs, checkChoice("kubeconfig-allow", allowed, allowInsecureTLS, allowImpersonation, allowProxyURL))
	}
	if c.syncPeriod < time.Second {
		errs = append(errs, fmt.Errorf("--sync-period is %s; it must be at least 1s", c.syncPeriod))
	}
	return errors.Join(errs...)
}

func (c *hubConfig) kubeconfigPolicy() kubeconfig.Policy {
	return kubeconfig.Policy{
		InsecureTLS:   slices.Contains(c.kubeconfigAllow, allowInsecureTLS),
		Impersonation: slices.Contains(c.kubeconfigAllow, allowImpersonation),
		ProxyURL:      slices.Contains(c.kubeconfigAllow, allowProxyURL),
	}
}

// readEnvironment sets each flag that was not given from WARREN_<FLAG>.
func readEnvironment(flags *pflag.FlagSet) error {
	var errs []error
	flags.VisitAll(func(flag *pflag.Flag) {
		variable := "WARREN_" + strings.ToUpper(strings.ReplaceAll(flag.Name, "-", "_"))
		if value := strings.TrimSpace(os.Getenv(variable)); value != "" && !flag.Changed {
			if err := flags.Set(flag.Name, value); err != nil {
				errs = append(errs, fmt.Errorf("%s: %w", variable, err))
			}
		}
	})
	return errors.Join(errs...)
}

func checkURL(flag, value string) error {
	if u, err := url.Parse(value); err != nil || u.Host == "" || u.User != nil || (u.Scheme != "https" && u.Scheme != "http") {
		return fmt.Errorf("--%s must be a plain URL that starts with https:// or http://", flag)
	}
	return nil
}

func checkAddress(flag, value string) error {
	_, port, err := net.SplitHostPort(value)
	if _, portErr := strconv.ParseUint(port, 10, 16); value != off && (err != nil || portErr != nil) {
		return fmt.Errorf("--%s is %q; write it as HOST:PORT or :PORT, or 0 to turn it off", flag, value)
	}
	return nil
}

func checkChoice(flag, value string, choices ...string) error {
	if !slices.Contains(choices, value) {
		return fmt.Errorf("--%s is %q; choose from %s", flag, value, strings.Join(choices, ", "))
	}
	return nil
}
