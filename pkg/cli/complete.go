package cli

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/spf13/cobra"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
)

const completionTimeout = 3 * time.Second

func completeFlag(cmd *cobra.Command, name string, complete cobra.CompletionFunc) {
	utilruntime.Must(cmd.RegisterFlagCompletionFunc(name, complete))
}

func completeChoices(cmd *cobra.Command, name string, choices ...string) {
	completeFlag(cmd, name, cobra.FixedCompletions(choices, cobra.ShellCompDirectiveNoFileComp))
}

func (f *kubeFlags) completeContexts(*cobra.Command, []string, string) ([]string, cobra.ShellCompDirective) {
	file, err := f.loader().RawConfig()
	if err != nil {
		return nil, cobra.ShellCompDirectiveError
	}
	return slices.Sorted(maps.Keys(file.Contexts)), cobra.ShellCompDirectiveNoFileComp
}

// completeClusters offers the registered clusters that have not been named yet.
func (f *hubFlags) completeClusters(cmd *cobra.Command, named []string, _ string) (names []string, _ cobra.ShellCompDirective) {
	ctx, cancel := context.WithTimeout(cmd.Context(), completionTimeout)
	defer cancel()
	hub, err := f.hub(ctx)
	if err != nil {
		return nil, cobra.ShellCompDirectiveError
	}
	members, err := hub.Members(ctx)
	if err != nil {
		return nil, cobra.ShellCompDirectiveError
	}
	for _, member := range members {
		if !slices.Contains(named, member.Name) {
			names = append(names, member.Name)
		}
	}
	return names, cobra.ShellCompDirectiveNoFileComp
}
