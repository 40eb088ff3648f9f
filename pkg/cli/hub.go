package cli

import (
	"context"
	"errors"
	"fmt"
	"math"
	"net/http"
	"net/http/pprof"
	"slices"
	"time"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/util/flowcontrol"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/healthz"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/metrics/filters"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"

	"github.com/warren-operator/warren/pkg/apis/warren/v1alpha1"
	"github.com/warren-operator/warren/pkg/fleet"
	"github.com/warren-operator/warren/pkg/internal/crds"
	"github.com/warren-operator/warren/pkg/internal/features"
	"github.com/warren-operator/warren/pkg/internal/flagvalue"
	"github.com/warren-operator/warren/pkg/internal/hub/cloudauth"
	"github.com/warren-operator/warren/pkg/internal/hub/discovery"
	"github.com/warren-operator/warren/pkg/internal/hub/webhook"
	"github.com/warren-operator/warren/pkg/internal/hublease"
	"github.com/warren-operator/warren/pkg/internal/kubeconfig"
	"github.com/warren-operator/warren/pkg/internal/reconcile"
	"github.com/warren-operator/warren/pkg/internal/telemetry"
	"github.com/warren-operator/warren/pkg/internal/version"
)

const (
	identifyTimeout = 30 * time.Second
	flushTimeout    = 2 * time.Second
)

func newHubCommand() *cobra.Command {
	config := &hubConfig{}
	cmd := &cobra.Command{
		Use:   "hub",
		Short: "Run one replica of the hub",
		Long:  "Run one replica of the hub.\n\nEach flag can also be set as WARREN_<FLAG>, such as WARREN_SYNC_PERIOD.",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if err := errors.Join(flagvalue.ReadEnvironment(cmd.Flags()), config.validate()); err != nil {
				return err
			}
			ctx := log.IntoContext(cmd.Context(), telemetry.StartLogging(cmd.ErrOrStderr(), config.logLevel))
			if err := config.run(ctx); !errors.Is(err, context.Canceled) {
				return err
			}
			return nil // Asked to stop while starting.
		},
	}
	config.bind(cmd.Flags())
	return cmd
}

func (c *hubConfig) run(ctx context.Context) error {
	hub, err := c.hubRESTConfig()
	if err != nil {
		return err
	}
	options := c.fleetOptions()
	if err := options.Validate(); err != nil {
		return err
	}
	flush, err := telemetry.StartTracing(ctx, c.options.ReplicaName)
	if err != nil {
		return err
	}
	defer func() {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), flushTimeout)
		defer cancel()
		_ = flush(ctx) // A dead collector is no reason to fail.
	}()

	if c.mode == modeWebhooks {
		return c.runWebhooksAlone(ctx, hub, options.Manager)
	}
	if options.HubID, err = c.identify(ctx, hub); err != nil {
		return err
	}
	stopListening, err := c.listenForRelays(ctx, hub, &options)
	if err != nil {
		return err
	}
	defer stopListening()
	replica, err := fleet.New(hub, options)
	if err != nil {
		return err
	}
	if err := c.addControllers(ctx, replica, hublease.Identity{ID: options.HubID, Former: c.options.FormerHubIDs}); err != nil {
		return err
	}
	if c.mode == modeBoth {
		if err := c.addWebhooks(replica.Manager().GetLocalManager()); err != nil {
			return err
		}
	}
	log.FromContext(ctx).Info("Starting", "version", version.Get(), "mode", c.mode, "namespace", c.options.Namespace, "hubID", options.HubID)
	return replica.Run(ctx)
}

// runWebhooksAlone serves only the webhooks. It takes no Lease and reads no spoke.
func (c *hubConfig) runWebhooksAlone(ctx context.Context, hub *rest.Config, options manager.Options) error {
	mgr, err := manager.New(hub, options)
	if err != nil {
		return err
	}
	if err := errors.Join(c.addWebhooks(mgr), mgr.AddHealthzCheck("process", healthz.Ping)); err != nil {
		return err
	}
	log.FromContext(ctx).Info("Starting", "version", version.Get(), "mode", c.mode, "namespace", c.options.Namespace)
	return mgr.Start(ctx)
}

func (c *hubConfig) addWebhooks(mgr manager.Manager) error {
	return webhook.Add(mgr, webhook.Options{
		Host: c.webhookAddress.Host, Port: c.webhookAddress.Port,
		Namespace: c.options.Namespace, Name: c.webhookName, Features: features.All.Names(), Clock: clock.RealClock{},
	})
}

// hubRESTConfig loads the hub's kubeconfig, and takes the namespace from it if --namespace was not given.
func (c *hubConfig) hubRESTConfig() (*rest.Config, error) {
	chosen := kubeFlags{kubeconfig: c.kubeconfig}
	chosen.overrides.Context.Namespace = c.options.Namespace
	loader := chosen.loader()
	hub, err := loader.ClientConfig()
	if clientcmd.IsEmptyConfig(err) {
		return nil, errors.New("there is no hub to connect to; pass --kubeconfig, or run in a pod")
	} else if err != nil {
		return nil, fmt.Errorf("reading the hub's kubeconfig: %w", err)
	}
	hub.UserAgent = version.UserAgent()
	hub.Wrap(c.shared.API.WithUserAgentSuffix)
	c.options.Namespace, _, err = loader.Namespace()
	return hub, err
}

func (c *hubConfig) identify(ctx context.Context, hub *rest.Config) (string, error) {
	hub = rest.CopyConfig(hub)
	hub.Timeout = identifyTimeout
	reader, err := client.New(hub, client.Options{})
	if err != nil {
		return "", err
	}
	id, err := hublease.HubID(ctx, reader, c.options.Namespace)
	if err == nil && apierrors.IsNotFound(reader.Get(ctx, client.ObjectKey{Name: c.options.Namespace}, &corev1.Namespace{})) {
		return "", fmt.Errorf("the hub has no namespace %q; create it, or pass another --namespace", c.options.Namespace)
	}
	return id, err
}

func (c *hubConfig) fleetOptions() fleet.Options {
	options := c.options
	options.InstallCRD, options.ParseKubeconfig = c.mayInstall, c.spokeConfig
	// A read must never start a watch on a kind such as Secrets, of which Warren caches only its own.
	options.Transform, options.ReaderFailOnMissingInformer = reconcile.Trim, true
	c.policy.Cloud = cloudauth.New(clock.RealClock{}).SignIn
	options.HeartbeatAnnotations = c.policy.Annotations()
	_, scheme := features.All.Kinds()
	options.Manager = manager.Options{Scheme: scheme, Metrics: c.metrics(), HealthProbeBindAddress: c.probeAddress.String()}
	if c.argoCDNamespace != "" {
		options.Sources = append(options.Sources, discovery.ArgoCD(c.argoCDNamespace))
	}
	for _, namespace := range c.clusterAPINamespaces {
		options.Sources = append(options.Sources, discovery.ClusterAPI(namespace))
	}
	return options
}

// mayInstall reports whether the hub may write a CRD. One that exists is kept up to date even if no pattern names it.
func (c *hubConfig) mayInstall(crd *crds.CRD, exists bool) bool {
	selected := len(c.crdPatterns) == 0 || slices.ContainsFunc(c.crdPatterns, func(pattern string) bool { return matchesCRD(pattern, crd) })
	return c.crdManagement == crdsAuto && (exists || selected || crd.Spec.Group == v1alpha1.GroupVersion.Group)
}

func (c *hubConfig) spokeConfig(data []byte) (*rest.Config, error) {
	spoke, err := kubeconfig.Parse(data, c.policy)
	if err != nil {
		return nil, err
	}
	spoke.Wrap(c.shared.API.WithUserAgentSuffix)
	if c.spokeRateLimit > 0 {
		spoke.RateLimiter = flowcontrol.NewTokenBucketRateLimiter(float32(c.spokeRateLimit), int(math.Ceil(c.spokeRateLimit)))
	}
	return spoke, nil
}

func (c *hubConfig) metrics() metricsserver.Options {
	options := metricsserver.Options{BindAddress: c.metricsAddress.String(), SecureServing: c.metricsSecure, CertDir: c.metricsCertDir}
	if c.metricsSecure {
		options.FilterProvider = filters.WithAuthenticationAndAuthorization
	}
	if c.profiling {
		options.ExtraHandlers = map[string]http.Handler{
			"/debug/pprof/":        http.HandlerFunc(pprof.Index),
			"/debug/pprof/cmdline": http.HandlerFunc(pprof.Cmdline),
			"/debug/pprof/profile": http.HandlerFunc(pprof.Profile),
			"/debug/pprof/symbol":  http.HandlerFunc(pprof.Symbol),
			"/debug/pprof/trace":   http.HandlerFunc(pprof.Trace),
		}
	}
	return options
}
