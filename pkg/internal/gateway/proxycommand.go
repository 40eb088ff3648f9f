package gateway

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"time"

	"github.com/spf13/cobra"
	"go.opentelemetry.io/otel"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/clientcmd"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/warren-operator/warren/pkg/internal/gateway/proxy"
	"github.com/warren-operator/warren/pkg/internal/gateway/proxy/snapshot"
	"github.com/warren-operator/warren/pkg/internal/telemetry"
)

const spanFlushTimeout = 5 * time.Second

type proxyCommand struct {
	proxy.Config

	kubeconfig string
	logLevel   slog.Level
}

func newProxyCommand() *cobra.Command {
	var c proxyCommand
	cmd := &cobra.Command{
		Use:   "proxy --namespace NAMESPACE --name NAME",
		Short: "Serve one Gateway or FleetGateway (the hub runs this in spokes)",
		Args:  cobra.NoArgs,
		RunE:  func(cmd *cobra.Command, _ []string) error { return c.run(cmd.Context()) },
	}
	hostname, _ := os.Hostname()
	flags := cmd.Flags()
	flags.StringVar(&c.Namespace, "namespace", "", "the Gateway's namespace")
	flags.StringVar(&c.Name, "name", "", "the name of the Secret and the ConfigMap that the hub made for the Gateway")
	flags.StringVar(&c.Pod, "pod-name", hostname, "the `name` under which this proxy reports")
	flags.StringVar(&c.kubeconfig, "kubeconfig", "", "a kubeconfig `file`, for running outside a pod")
	flags.StringVar(&c.BindHost, "bind-host", "", "the IP `address` that listeners bind to (default all)")
	flags.StringToIntVar(&c.BindPorts, "bind-ports", nil, "other ports for listeners to bind, as `pairs` such as 80=8080, for running outside a pod")
	flags.StringVar(&c.AdminAddress, "admin-bind-address", fmt.Sprint(":", snapshot.AdminPort), "the `address` of /readyz, /healthz and /metrics")
	flags.DurationVar(&c.ShutdownDelay, "shutdown-delay", 5*time.Second, "how long to go on accepting connections after SIGTERM")
	flags.DurationVar(&c.DrainTimeout, "drain-timeout", 30*time.Second, "how long requests may take after that")
	flags.TextVar(&c.logLevel, "log-level", slog.LevelInfo, "debug, info, warn or error")
	return cmd
}

func (c *proxyCommand) run(ctx context.Context) (err error) {
	if c.Namespace == "" || c.Name == "" {
		return errors.New("--namespace and --name are both required")
	}
	ctx = log.IntoContext(ctx, telemetry.StartLogging(os.Stderr, c.logLevel))
	config, err := clientcmd.BuildConfigFromFlags("", c.kubeconfig)
	if err != nil {
		return fmt.Errorf("finding the cluster; outside a pod, give --kubeconfig: %w", err)
	}
	config.QPS, config.ContentType = -1, runtime.ContentTypeProtobuf
	if c.Client, err = kubernetes.NewForConfig(config); err != nil {
		return err
	}

	flush, err := telemetry.StartTracing(ctx, c.Pod)
	if err != nil {
		return err
	}
	if _, exporting := otel.GetTracerProvider().(*sdktrace.TracerProvider); exporting {
		c.Tracer = telemetry.Tracer
	}
	err = proxy.Run(ctx, c.Config)
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), spanFlushTimeout)
	defer cancel()
	if err := flush(ctx); err != nil {
		log.FromContext(ctx).Error(err, "Could not export the last spans")
	}
	return err
}
