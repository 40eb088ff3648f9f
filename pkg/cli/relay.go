package cli

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"runtime/debug"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/rest"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/warren-operator/warren/pkg/fleet"
	"github.com/warren-operator/warren/pkg/internal/flagvalue"
	"github.com/warren-operator/warren/pkg/internal/hub/relays"
	"github.com/warren-operator/warren/pkg/internal/relay"
	"github.com/warren-operator/warren/pkg/internal/relay/spoke"
	"github.com/warren-operator/warren/pkg/internal/telemetry"
	"github.com/warren-operator/warren/pkg/internal/version"
)

// relayGCPercent keeps a relay small. Most of its heap is what the binary's packages set up at start, and never touch again.
const relayGCPercent = 40

// relayConfig holds the flags of `warren relay`.
type relayConfig struct {
	cluster      kubeFlags
	logLevel     slog.Level
	probeAddress flagvalue.Address
}

func newRelayCommand() *cobra.Command {
	c := &relayConfig{}
	cmd := &cobra.Command{
		Use:   "relay",
		Short: "Connect a spoke to the hub; runs in spokes that dial out",
		Long: `Connect a spoke to the hub, so that the hub can reach the spoke's API server.

"warren cluster add --dial-out" or the spoke's chart installs this. It reads its
settings from the Secret ` + relay.Name + `, and goes through HTTPS_PROXY if that is set.

Each flag can also be set as WARREN_<FLAG>, such as WARREN_LOG_LEVEL.`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if err := flagvalue.ReadEnvironment(cmd.Flags()); err != nil {
				return err
			}
			return c.run(log.IntoContext(cmd.Context(), telemetry.StartLogging(cmd.ErrOrStderr(), c.logLevel)))
		},
	}
	flags := cmd.Flags()
	flags.SortFlags = false
	flags.StringVar(&c.cluster.kubeconfig, "kubeconfig", "", "the spoke's kubeconfig (default: KUBECONFIG, ~/.kube/config or the pod's own identity)")
	flagvalue.Bind(flags, &c.cluster.overrides.Context.Namespace, "namespace", "", flagvalue.DNSLabel, "the `namespace` of the relay's Secrets (default: the context's or the pod's)")
	flagvalue.Bind(flags, &c.logLevel, "log-level", "info", flagvalue.LogLevel, "the `level`: debug, info or error")
	flagvalue.Bind(flags, &c.probeAddress, "health-probe-bind-address", flagvalue.Off, flagvalue.ParseAddress, "the `address` of /healthz and /readyz, such as :8081; 0 is off")
	return cmd
}

func (c *relayConfig) run(ctx context.Context) error {
	debug.SetGCPercent(relayGCPercent)
	loader := c.cluster.loader()
	config, err := loader.ClientConfig()
	if err != nil {
		return fmt.Errorf("finding the cluster: %w", err)
	}
	namespace, _, err := loader.Namespace()
	if err != nil {
		return err
	}
	config.UserAgent, config.QPS = "warren-relay/"+version.Get(), -1
	pod, err := spoke.New(config, namespace, clock.RealClock{})
	if err != nil {
		return err
	}
	if c.probeAddress.On() {
		listener, err := new(net.ListenConfig).Listen(ctx, "tcp", c.probeAddress.String())
		if err != nil {
			return err
		}
		server := &http.Server{Handler: pod.Probes(), ReadHeaderTimeout: 10 * time.Second}
		defer server.Close()
		go func() { _ = server.Serve(listener) }()
	}
	log.FromContext(ctx).Info("Starting", "version", version.Get(), "namespace", namespace)
	pod.Run(ctx)
	return nil
}

// relayListenerConfig holds the flags of `warren hub` that are about relays, and the listener once it is open.
type relayListenerConfig struct {
	address    flagvalue.Address
	advertised string
	listener   *relays.Listener
}

func (c *relayListenerConfig) bind(flags *pflag.FlagSet) {
	flagvalue.Bind(flags, &c.address, "relay-bind-address", flagvalue.Off, flagvalue.ParseAddress, "the `address` at which spokes that dial out connect, such as :8444; 0 is off")
	flagvalue.Bind(flags, &c.advertised, "relay-advertise-address", "", parseHost,
		"the `host` at which the other replicas reach that port (default: the host of the bind address, or else the address that leads to the hub's API server)")
}

func parseHost(text string) (string, error) {
	address, err := relay.ParseAddress(net.JoinHostPort(strings.Trim(text, "[]"), "1"))
	if err != nil {
		return "", errors.New("it must be an IP address or a host name, with no port")
	}
	host, _, err := net.SplitHostPort(address)
	return host, err
}

// listenForRelays opens the listener if it was asked for, and adds it to the fleet's options. Call stop after the fleet has run.
func (c *hubConfig) listenForRelays(ctx context.Context, hub *rest.Config, options *fleet.Options) (stop func(), err error) {
	if !c.relay.address.On() {
		return func() {}, nil
	}
	c.relay.listener, err = relays.Listen(ctx, relays.Options{
		BindAddress: c.relay.address.String(), AdvertisedHost: c.relay.advertised, Hub: hub, Namespace: options.Namespace,
		Pods: c.shared.OwnImageDefaults(relay.Workload), Clock: clock.RealClock{},
	})
	if err != nil {
		return nil, fmt.Errorf("--relay-bind-address: %w", err)
	}
	options.Relay = c.relay.listener.Configure
	options.HeartbeatAnnotations = labels.Merge(options.HeartbeatAnnotations, c.relay.listener.Annotations())
	return c.relay.listener.Close, nil
}
