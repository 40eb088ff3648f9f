package cli

import (
	"cmp"
	"errors"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"github.com/warren-operator/warren/pkg/internal/cloudflare"
	"github.com/warren-operator/warren/pkg/internal/inspect"
	"github.com/warren-operator/warren/pkg/internal/ngrok"
)

type checkCommand struct {
	hubFlags         hubFlags
	fleet            inspect.Fleet
	cloudflareURL    string
	ngrokURL         string
	output           format
	clusterNamespace string
}

func newCheckCommand() *cobra.Command {
	c := &checkCommand{}
	cmd := &cobra.Command{
		Use:   "check [CLUSTER...]",
		Short: "Test reachability, permissions, CRDs and credentials, and preview a takeover",
		Long: `Test the hub and its clusters, name the remedy for each failure, and exit with 1 if there is one.
Where a cluster has cloudflare-operator's objects, also show what taking them over would change.

Spokes and providers are called from this machine, with the hub's credentials, and only read.
kubectl's --as, --user, --token and the like apply to the hub.`,
		ValidArgsFunction: c.hubFlags.completeClusters,
		RunE:              c.run,
	}
	flags := cmd.Flags()
	c.hubFlags.bindAlone(cmd)
	bind(flags, &c.fleet.Patience, "timeout", "10s", parseTimeout, "the `duration` that a spoke or a provider account may take")
	bind(flags, &c.cloudflareURL, "cloudflare-api-url", cloudflare.DefaultURL, parseBaseURL, "the base `URL` of Cloudflare's API")
	bind(flags, &c.ngrokURL, "ngrok-api-url", ngrok.DefaultURL, parseBaseURL, "the base `URL` of ngrok's API")
	bind(flags, &c.clusterNamespace, "cluster-resource-namespace", "cloudflare-operator-system", parseLabel, "the `namespace` of ClusterTunnels' Secrets, as on the hub")
	bindOutput(cmd, &c.output, formatJSON, formatYAML)
	return cmd
}

func (c *checkCommand) run(cmd *cobra.Command, args []string) (err error) {
	if c.fleet.Hub, err = c.hubFlags.hub(cmd.Context()); err != nil {
		return err
	}
	c.fleet.Only = args
	report, err := c.fleet.Check(cmd.Context(), inspect.NewProviders(c.cloudflareURL, c.ngrokURL, c.clusterNamespace))
	if err != nil {
		return err
	}
	if err := printAs(cmd.OutOrStdout(), c.output, report, printReport); err != nil || report.OK {
		return err
	}
	return errors.New("some checks failed")
}

func printReport(out io.Writer, report *inspect.Report) error {
	t := newTable(out, "CLUSTER", "CHECK", "RESULT", "DETAIL")
	for _, found := range report.Checks {
		result := string(found.Result)
		if found.Result == inspect.Failed {
			result = strings.ToUpper(result)
		}
		t.row(cmp.Or(found.Cluster, theHub), string(found.Check), result, found.Message)
	}
	return t.Flush()
}
