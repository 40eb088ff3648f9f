// Stock is the benchmark's baseline: Warren's placeholder job on
// multicluster-runtime's own kubeconfig provider and sharded coordinator.
//
// Every timing, limit and worker count is the library's default. It is told only
// what sharing a machine requires: a peer name in place of the hostname, the
// hub's namespace, and for each cluster its namespace and a connection of its own.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log/slog"
	"net"
	"os"

	"github.com/go-logr/logr"
	"github.com/spf13/pflag"
	appsv1 "k8s.io/api/apps/v1"
	authenticationv1 "k8s.io/api/authentication/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apiserver/pkg/authentication/serviceaccount"
	"k8s.io/client-go/kubernetes/scheme"
	authenticationclient "k8s.io/client-go/kubernetes/typed/authentication/v1"
	"k8s.io/client-go/rest"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/cluster"
	"sigs.k8s.io/controller-runtime/pkg/healthz"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"
	mcbuilder "sigs.k8s.io/multicluster-runtime/pkg/builder"
	mcmanager "sigs.k8s.io/multicluster-runtime/pkg/manager"
	"sigs.k8s.io/multicluster-runtime/pkg/manager/coordinator/sharded"
	"sigs.k8s.io/multicluster-runtime/pkg/manager/coordinator/sharded/peers"
	"sigs.k8s.io/multicluster-runtime/providers/kubeconfig"
	secretsstorev1 "sigs.k8s.io/secrets-store-csi-driver/apis/v1"
)

type replica struct {
	name, namespace, probeAddress string
}

func main() {
	var r replica
	pflag.StringVar(&r.name, "replica-name", "", "this peer's name")
	pflag.StringVar(&r.namespace, "namespace", "", "the hub's namespace for kubeconfig Secrets and Leases")
	pflag.StringVar(&r.probeAddress, "health-probe-bind-address", "", "where to serve /readyz")
	// It is started with warren's command line, and takes --kubeconfig as controller-runtime does.
	pflag.CommandLine.ParseErrorsAllowlist.UnknownFlags = true
	pflag.CommandLine.AddGoFlagSet(flag.CommandLine)
	pflag.Parse()
	ctrl.SetLogger(logr.FromSlogHandler(slog.NewJSONHandler(os.Stderr, nil)))
	if err := r.run(ctrl.SetupSignalHandler()); err != nil && !errors.Is(err, context.Canceled) {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func (r replica) run(ctx context.Context) error {
	if err := secretsstorev1.Install(scheme.Scheme); err != nil {
		return err
	}
	hub, err := ctrl.GetConfig()
	if err != nil {
		return err
	}
	coordinator, err := r.coordinator(hub)
	if err != nil {
		return err
	}
	provider := kubeconfig.New(kubeconfig.Options{
		Namespace:      r.namespace,
		RESTOptions:    []func(*rest.Config) error{r.connectApart},
		ClusterOptions: []cluster.Option{cacheOwnNamespace(ctx)},
	})
	manager, err := mcmanager.New(hub, provider, mcmanager.Options{
		Cache:                  inNamespace(cache.Options{}, r.namespace),
		Metrics:                metricsserver.Options{BindAddress: "0"},
		HealthProbeBindAddress: r.probeAddress,
	}, mcmanager.WithCoordinator(coordinator))
	if err != nil {
		return err
	}
	if err := errors.Join(
		manager.AddReadyzCheck("ping", healthz.Ping),
		provider.SetupWithManager(ctx, manager),
		mcbuilder.ControllerManagedBy(manager).For(&secretsstorev1.SecretProviderClass{}).Owns(&appsv1.Deployment{}).Complete(placeholders{manager}),
	); err != nil {
		return err
	}
	return manager.Start(ctx)
}

func (r replica) coordinator(hub *rest.Config) (*sharded.Coordinator, error) {
	leases, err := client.New(hub, client.Options{})
	if err != nil {
		return nil, err
	}
	log := ctrl.Log.WithName("coordinator")
	return sharded.New(leases, log,
		sharded.WithShardLease(r.namespace, "mcr-shard"),
		sharded.WithPeerRegistry(peers.NewLeaseRegistry(leases, r.namespace, "mcr-peer", r.name, 1, log)),
	), nil
}

// connectApart names the replica in audit logs. Its dialer keeps clusters that
// share an API server from sharing a connection.
func (r replica) connectApart(config *rest.Config) error {
	config.UserAgent = r.name
	config.Dial = (&net.Dialer{}).DialContext
	return nil
}

// cacheOwnNamespace does what spec.namespaces does for Warren. The provider does
// not tell an option which cluster it is for, so it asks whose credentials it has.
func cacheOwnNamespace(ctx context.Context) cluster.Option {
	return func(o *cluster.Options) {
		o.NewCache = func(config *rest.Config, options cache.Options) (cache.Cache, error) {
			authentication, err := authenticationclient.NewForConfigAndClient(config, options.HTTPClient)
			if err != nil {
				return nil, err
			}
			self, err := authentication.SelfSubjectReviews().Create(ctx, &authenticationv1.SelfSubjectReview{}, metav1.CreateOptions{})
			if err != nil {
				return nil, err
			}
			namespace, _, err := serviceaccount.SplitUsername(self.Status.UserInfo.Username)
			if err != nil {
				return nil, err
			}
			return cache.New(config, inNamespace(options, namespace))
		}
	}
}

func inNamespace(options cache.Options, namespace string) cache.Options {
	options.DefaultNamespaces = map[string]cache.Config{namespace: {}}
	return options
}
