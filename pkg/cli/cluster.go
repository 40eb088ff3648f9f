package cli

import "github.com/spf13/cobra"

func newClusterCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "cluster",
		Aliases: []string{"clusters"},
		Short:   "Add, list, drain and remove the clusters that a hub serves",
		RunE:    onlySubcommands,
	}
	cmd.AddCommand(newAddCommand(), newListCommand(), newDrainCommand(), newUndrainCommand(), newRemoveCommand(), newReleaseCommand())
	return cmd
}
