package cli

import (
	"cmp"
	"errors"
	"io"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/warren-operator/warren/pkg/internal/admin/inspect"
	"github.com/warren-operator/warren/pkg/internal/admin/kubeclient"
	"github.com/warren-operator/warren/pkg/internal/feature"
	"github.com/warren-operator/warren/pkg/internal/features"
	"github.com/warren-operator/warren/pkg/internal/flagvalue"
	"github.com/warren-operator/warren/pkg/internal/hub/providerapi"
)

func newCheckCommand() *cobra.Command {
	var flags providerFlags
	var output format
	cmd := hubCommand(&cobra.Command{
		Use:   "check [CLUSTER...]",
		Short: "Test reachability, permissions, CRDs and credentials, and preview a takeover",
		Long: `Test the hub and its clusters, name the remedy for each failure, and exit with 1 if there is one.
Where a cluster has cloudflare-operator's objects, also show what taking them over would change.
Say of each Ingress whether it would be served as it is, served with a difference, or refused. That covers
the classes of FleetGateways, ingress-nginx, ngrok-operator and STRRL's controller, or any that you name.
Warn of what has this hub's mark at a provider and no holder, which "warren prune" deletes.

Spokes and providers are called from this machine, with the hub's credentials, and only read.
kubectl's --as, --user, --token and the like apply to the hub.`,
	}, func(cmd *cobra.Command, hub kubeclient.Hub, args []string) error {
		report, err := flags.fleet(hub, args, providerapi.Settings{}).Check(cmd.Context())
		if err != nil {
			return err
		}
		if err := printAs(cmd.OutOrStdout(), output, report, printReport); err != nil || report.OK {
			return err
		}
		return errors.New("some checks failed")
	})
	flags.bind(cmd.Flags())
	flagvalue.Bind(cmd.Flags(), &flags.timeout, "timeout", "10s", parseTimeout, "the `duration` that a spoke or a provider account may take")
	cmd.Flags().StringSliceVar(&flags.ingressClasses, "ingress-class", nil, "preview the Ingresses of the class with this `name`, in place of the classes that are found")
	bindOutput(cmd, &output, formatJSON, formatYAML)
	return cmd
}

func printReport(out io.Writer, report *inspect.Report) {
	printRow(out, "CLUSTER", "CHECK", "RESULT", "DETAIL")
	for _, found := range report.Checks {
		result := string(found.Result)
		if found.Result == feature.Failed {
			result = strings.ToUpper(result)
		}
		printRow(out, cmp.Or(found.Cluster, theHub), found.Check, result, found.Message)
	}
}

// defaultClusterResourceNamespace is where existing manifests expect the Secrets of cluster-scoped objects.
const defaultClusterResourceNamespace = "cloudflare-operator-system"

// providerFlags repeat the hub's settings for a command that calls the providers itself.
type providerFlags struct {
	apiURLs          map[string]*string
	clusterNamespace string
	timeout          time.Duration
	ingressClasses   []string
	// prunes is no flag, and is as in feature.AdminSettings.
	prunes bool
}

func (f *providerFlags) bind(flags *pflag.FlagSet) {
	f.apiURLs = bindAPIURLs(flags)
	flagvalue.Bind(flags, &f.clusterNamespace, "cluster-resource-namespace", defaultClusterResourceNamespace, flagvalue.DNSLabel, "the `namespace` of ClusterTunnels' Secrets, as on the hub")
}

// fleet returns a hub's fleet, with each feature's clients for its provider.
func (f *providerFlags) fleet(hub kubeclient.Hub, only []string, api providerapi.Settings) inspect.Fleet {
	fleet := inspect.Fleet{Hub: hub, Features: features.All, Only: only, Timeout: f.timeout, Admins: map[string]feature.Admin{}, Since: time.Now()}
	for _, description := range features.All {
		if description.NewAdmin != nil {
			fleet.Admins[description.Name] = description.NewAdmin(feature.AdminSettings{
				APIURL: *f.apiURLs[description.Name], API: api, ClusterResourceNamespace: f.clusterNamespace, IngressClasses: f.ingressClasses, Since: fleet.Since, Prunes: f.prunes,
			})
		}
	}
	return fleet
}

// bindAPIURLs adds a flag for each provider's API, and returns their values by the name of the feature.
func bindAPIURLs(flags *pflag.FlagSet) map[string]*string {
	urls := map[string]*string{}
	for _, f := range features.All {
		urls[f.Name] = new(string)
		if f.API != nil {
			flagvalue.Bind(flags, urls[f.Name], f.Name+"-api-url", f.API.DefaultURL, flagvalue.BaseURL, "the base `URL` of "+f.API.Title+"'s API")
		}
	}
	return urls
}
