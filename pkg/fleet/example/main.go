// Example is an ordinary multicluster-runtime program, except that it gets its manager from package fleet. It writes into each
// ConfigMap that is labelled example.com/greet=true which replica reconciled it.
//
// Start it any number of times against a hub that has kubeconfig Secrets:
//
//	go run ./pkg/fleet/example --kubeconfig HUB --namespace NAMESPACE --replica-name a
//
// Use a namespace that Warren itself does not: replicas that share one share its clusters.
package main

import (
	"context"
	"flag"
	"log/slog"
	"os"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	mcbuilder "sigs.k8s.io/multicluster-runtime/pkg/builder"
	mcmanager "sigs.k8s.io/multicluster-runtime/pkg/manager"
	mcreconcile "sigs.k8s.io/multicluster-runtime/pkg/reconcile"

	"github.com/warren-operator/warren/pkg/fleet"
)

func main() {
	var options fleet.Options
	flag.StringVar(&options.Namespace, "namespace", "default", "the hub's namespace")
	flag.StringVar(&options.ReplicaName, "replica-name", "example", "this replica's name")
	flag.StringVar(&options.Manager.Metrics.BindAddress, "metrics-bind-address", "0", "where to serve metrics")
	flag.Parse()
	ctrl.SetLogger(logr.FromSlogHandler(slog.NewJSONHandler(os.Stderr, nil)))

	if err := run(ctrl.SetupSignalHandler(), options); err != nil {
		ctrl.Log.Error(err, "Stopping")
		os.Exit(1)
	}
}

func run(ctx context.Context, options fleet.Options) error {
	// These lines take the place of mcmanager.New and a provider. Nothing after them knows of the fleet.
	replica, err := fleet.New(ctrl.GetConfigOrDie(), options)
	if err != nil {
		return err
	}
	mgr := replica.Manager()

	err = mcbuilder.ControllerManagedBy(mgr).Named("greeter").For(&corev1.ConfigMap{}).Complete(greeter{mgr, options.ReplicaName})
	if err != nil {
		return err
	}
	return mgr.Start(ctx)
}

type greeter struct {
	mgr  mcmanager.Manager
	name string
}

func (g greeter) Reconcile(ctx context.Context, req mcreconcile.Request) (ctrl.Result, error) {
	cluster, err := g.mgr.GetCluster(ctx, req.ClusterName)
	if err != nil {
		return ctrl.Result{}, err
	}
	configMap := &corev1.ConfigMap{}
	if err := cluster.GetClient().Get(ctx, req.NamespacedName, configMap); err != nil {
		return ctrl.Result{}, client.IgnoreNotFound(err)
	}
	if configMap.Labels["example.com/greet"] != "true" || configMap.Data["greeter"] == g.name {
		return ctrl.Result{}, nil
	}
	configMap.Data = labels.Merge(configMap.Data, labels.Set{"greeter": g.name})
	return ctrl.Result{}, cluster.GetClient().Update(ctx, configMap)
}
