// Package cli is the warren command. It declares the subcommands and their flags, prints their results, and
// puts the hub together from the list of features. The logic of the other commands is in pkg/internal/admin.
package cli

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/warren-operator/warren/pkg/internal/features"
	"github.com/warren-operator/warren/pkg/internal/version"
)

// Run runs the command with the arguments that follow its name, and returns its exit code.
func Run(args []string) int {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	// The first signal asks for an orderly stop. A second one kills.
	context.AfterFunc(ctx, stop)

	root := newRootCommand()
	root.SetArgs(args)
	if err := root.ExecuteContext(ctx); err != nil {
		fmt.Fprintln(os.Stderr, "warren:", err)
		return 1
	}
	return 0
}

func newRootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:           "warren",
		Short:         "Give every cluster in a fleet a way in from the internet",
		Version:       version.Get(),
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	root.AddCommand(newClusterCommand(), newStatusCommand(), newCheckCommand(), newPruneCommand(), newHubCommand(), newRelayCommand(), newVersionCommand())
	for _, f := range features.All {
		if f.NewCommand != nil {
			root.AddCommand(f.NewCommand())
		}
	}
	return root
}

func newVersionCommand() *cobra.Command {
	return &cobra.Command{
		Use:               "version",
		Short:             "Print the version",
		Args:              cobra.NoArgs,
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(cmd *cobra.Command, _ []string) error {
			_, err := fmt.Fprintln(cmd.OutOrStdout(), version.Get())
			return err
		},
	}
}
