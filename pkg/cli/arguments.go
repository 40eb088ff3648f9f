package cli

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/util/validation"
)

// oneClusterName accepts what can name a Secret.
func oneClusterName(cmd *cobra.Command, args []string) error {
	if len(args) != 1 {
		return fmt.Errorf("`%s` takes one NAME, and was given %q", cmd.CommandPath(), args)
	}
	if len(validation.IsDNS1123Subdomain(args[0])) > 0 {
		return fmt.Errorf("%q cannot name a cluster; use lower-case letters, digits, '-' and '.', beginning and ending with a letter or digit", args[0])
	}
	return nil
}

// onlySubcommands makes a mistyped subcommand an error, where cobra would print the help and succeed.
func onlySubcommands(cmd *cobra.Command, args []string) error {
	if len(args) == 0 {
		return cmd.Help()
	}
	var known []string
	for _, sub := range cmd.Commands() {
		known = append(known, sub.Name())
	}
	return fmt.Errorf("`%s` has no command %q; choose from %s", cmd.CommandPath(), args[0], strings.Join(known, ", "))
}

func parseTimeout(text string) (time.Duration, error) {
	timeout, err := time.ParseDuration(text)
	if err != nil || timeout <= 0 {
		return 0, errors.New("it must be a positive duration, such as 30s")
	}
	return timeout, nil
}
