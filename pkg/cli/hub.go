package cli

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	coreclient "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/metrics/filters"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"
	mcmanager "sigs.k8s.io/multicluster-runtime/pkg/manager"

	"github.com/warren-operator/warren/pkg/fleet"
	"github.com/warren-operator/warren/pkg/internal/crds"
	"github.com/warren-operator/warren/pkg/internal/kubeconfig"
	"github.com/warren-operator/warren/pkg/internal/names"
	"github.com/warren-operator/warren/pkg/internal/telemetry"
	"github.com/warren-operator/warren/pkg/internal/version"
)

const flushTimeout = 2 * time.Second

func newHubCommand() *cobra.Command {
	config := &hubConfig{}
	cmd := &cobra.Command{
		Use:   "hub",
		Short: "Run one replica of the hub",
		Long:  "Run one replica of the hub.\n\nEach flag can also be set as WARREN_<FLAG>, such as WARREN_SYNC_PERIOD.",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if err := errors.Join(readEnvironment(cmd.Flags()), config.validate()); err != nil {
				return err
			}
			return runHub(log.IntoContext(cmd.Context(), telemetry.StartLogging(cmd.ErrOrStderr(), config.logLevel)), config)
		},
	}
	config.bind(cmd.Flags())
	return cmd
}

func runHub(ctx context.Context, config *hubConfig) error {
	hub, namespace, err := config.connection()
	if err != nil {
		return err
	}
	flush, err := telemetry.StartTracing(ctx, config.replicaName)
	if err != nil {
		return err
	}
	defer func() {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), flushTimeout)
		defer cancel()
		_ = flush(ctx) // A dead collector is no reason to fail.
	}()

	scheme := runtime.NewScheme()
	if err := spokeKinds.AddToScheme(scheme); err != nil {
		return err
	}
	replica, err := fleet.New(hub, config.fleetOptions(namespace, scheme))
	if err != nil {
		return err
	}
	hubID, err := identifyHub(ctx, hub, namespace)
	if err != nil {
		return err
	}
	if err := addControllers(replica, config, namespace, hubID); err != nil {
		return err
	}
	log.FromContext(ctx).Info("Starting", "version", version.Get(), "hubID", hubID, "namespace", namespace)
	return replica.Run(ctx)
}

func (c *hubConfig) connection() (hub *rest.Config, namespace string, err error) {
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	rules.ExplicitPath = c.kubeconfig
	loader := clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules,
		&clientcmd.ConfigOverrides{Context: clientcmdapi.Context{Namespace: c.namespace}})
	if hub, err = loader.ClientConfig(); clientcmd.IsEmptyConfig(err) {
		return nil, "", errors.New("there is no hub to connect to; pass --kubeconfig, or run in a pod")
	} else if err != nil {
		return nil, "", fmt.Errorf("reading the hub's kubeconfig: %w", err)
	}
	hub.UserAgent = "warren/" + version.Get()
	namespace, _, err = loader.Namespace()
	return hub, namespace, err
}

func (c *hubConfig) fleetOptions(namespace string, scheme *runtime.Scheme) fleet.Options {
	metrics := metricsserver.Options{BindAddress: c.metricsAddress, SecureServing: c.metricsSecure}
	if c.metricsSecure {
		metrics.FilterProvider = filters.WithAuthenticationAndAuthorization
	}
	return fleet.Options{
		Namespace:       namespace,
		ReplicaName:     c.replicaName,
		LeaseDuration:   c.leaseDuration,
		InstallCRD:      func(*crds.CRD) bool { return c.crdManagement == crdsAuto },
		ParseKubeconfig: func(data []byte) (*rest.Config, error) { return kubeconfig.Parse(data, c.kubeconfigPolicy()) },
		Manager:         mcmanager.Options{Scheme: scheme, Metrics: metrics, HealthProbeBindAddress: c.probeAddress},
	}
}

// identifyHub derives the ID that marks this hub's objects at providers. It
// depends on nothing that reinstalling Warren would change.
func identifyHub(ctx context.Context, hub *rest.Config, namespace string) (string, error) {
	core, err := coreclient.NewForConfig(hub)
	if err != nil {
		return "", err
	}
	if _, err := core.Namespaces().Get(ctx, namespace, metav1.GetOptions{}); apierrors.IsNotFound(err) {
		return "", fmt.Errorf("the hub has no namespace %q; create it, or pass another --namespace", namespace)
	}
	system, err := core.Namespaces().Get(ctx, metav1.NamespaceSystem, metav1.GetOptions{})
	if err != nil {
		return "", fmt.Errorf("identifying the hub: %w", err)
	}
	return names.Digest(string(system.UID), namespace), nil
}
