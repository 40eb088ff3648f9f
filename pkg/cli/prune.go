package cli

import (
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/spf13/cobra"

	"github.com/warren-operator/warren/pkg/internal/admin/kubeclient"
	"github.com/warren-operator/warren/pkg/internal/admin/leftover"
	"github.com/warren-operator/warren/pkg/internal/flagvalue"
	"github.com/warren-operator/warren/pkg/internal/hub/providerapi"
)

type pruneCommand struct {
	providers providerFlags
	include   []leftover.Risk
	only      []string
	yes       bool
}

func newPruneCommand() *cobra.Command {
	c := &pruneCommand{}
	cmd := hubCommand(&cobra.Command{
		Use:   "prune [CLUSTER...]",
		Short: "Delete what has this hub's mark at a provider and no holder",
		Long: `Show the DNS records, Access applications and ngrok resources that have this hub's mark and no holder, ask, and delete them.
Each is checked again just before it is deleted. An ngrok address that is deleted never comes back.

Those that may still be wanted are kept, unless --include names each reason:
  serving        it still seems to carry traffic
  detached       it seems to have been kept on purpose, for an object of the same name
  unregistered   its cluster or namespace is not served, and a recovery would take it back

Nothing is deleted that a FleetClaim holds, whose object still exists, or whose cluster is
registered and cannot be read. Providers are called from this machine, with the hub's credentials.`,
		Example: `  warren prune
  warren prune --include=detached --only=1.tcp.ngrok.io:20000
  warren prune gone-for-good --include=unregistered`,
	}, c.run)
	flags := cmd.Flags()
	c.providers.bind(flags)
	flagvalue.Bind(flags, &c.providers.timeout, "timeout", "30s", parseTimeout, "the `duration` that a spoke or a provider account may take to be read")
	flagvalue.BindList(flags, &c.include, "include", ",", flagvalue.OneOf(leftover.Risks...), "also delete what is kept for these `reasons`: serving, detached, unregistered")
	flags.StringSliceVar(&c.only, "only", nil, "consider only the hostnames, addresses, URLs or IDs in this list")
	flags.BoolVarP(&c.yes, "yes", "y", false, "do not ask")
	completeChoices(cmd, "include", leftover.Risks...)
	return cmd
}

func (c *pruneCommand) run(cmd *cobra.Command, hub kubeclient.Hub, clusters []string) error {
	// An empty list, as from a variable that is not set, must not come to mean everything.
	if cmd.Flags().Changed("only") && len(c.only) == 0 {
		return errors.New("--only names nothing; give it a name or an ID, or leave it out")
	}
	// Every cluster is read even if some were named, since an object in any of them may use a leftover.
	c.providers.prunes = true
	report, err := c.providers.fleet(hub, nil, providerapi.ForCommand(cmd.Name())).Finder().Find(cmd.Context())
	if err != nil {
		return err
	}
	for _, err := range report.Unlisted {
		progressOf(cmd).Warn(err.Error())
	}
	out, shown := cmd.OutOrStdout(), report.Select(clusters, c.only)
	if len(shown) == 0 && len(report.Leftovers) > 0 {
		return fmt.Errorf("none of the %d leftovers matches; run `warren prune` alone to see them", len(report.Leftovers))
	} else if len(shown) == 0 {
		fmt.Fprintln(out, "Found nothing that has this hub's mark and no holder.")
		return nil
	}
	if err := printText(out, shown, c.print); err != nil {
		return err
	}
	chosen := slices.DeleteFunc(shown, func(l leftover.Leftover) bool { return !l.Deletable(c.include) })
	if len(chosen) == 0 {
		fmt.Fprintln(out, "\nAll of these are kept.")
		return nil
	}
	if err := confirm(cmd, c.yes, fmt.Sprintf("Delete %d of these? That cannot be undone.", len(chosen))); err != nil {
		return err
	}
	return deleteLeftovers(cmd, chosen)
}

func (c *pruneCommand) print(out io.Writer, leftovers []leftover.Leftover) {
	printRow(out, "TYPE", "NAME", "MADE FOR", "SERVING", "ACTION")
	for _, l := range leftovers {
		action := "delete"
		if l.Protected != "" {
			action = "keep: " + l.Protected
		} else if !l.Deletable(c.include) {
			action = "keep: needs " + l.IncludeFlag()
		}
		printRow(out, l.Kind, l.Name, l.MadeFor, l.Usage.Detail, action)
	}
}

func deleteLeftovers(cmd *cobra.Command, chosen []leftover.Leftover) error {
	out, progress := cmd.OutOrStdout(), progressOf(cmd)
	fmt.Fprintln(out)
	var deleted, failed int
	err := leftover.Delete(cmd.Context(), chosen, func(l leftover.Leftover, err error) {
		switch {
		case err == nil:
			deleted++
			progress.Step(fmt.Sprintf("Deleted %s", l.Resource))
		case errors.Is(err, leftover.ErrChanged):
			progress.Step(fmt.Sprintf("Skipped %s, as %v", l.Resource, err))
		default:
			failed++
			progress.Warn(fmt.Sprintf("%s: %v", l.Resource, err))
		}
	})
	fmt.Fprintf(out, "Deleted %d of %d.\n", deleted, len(chosen))
	if err == nil && failed > 0 {
		return fmt.Errorf("%d of the deletions failed; run this again for the rest", failed)
	}
	return err
}
