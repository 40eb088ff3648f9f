package cli

import (
	"fmt"
	"io"

	"github.com/spf13/cobra"
)

const indent = "  "

// progress keeps warnings off standard output, which may be piped.
type progress struct {
	out, errOut io.Writer
}

func progressOf(cmd *cobra.Command) progress {
	return progress{out: cmd.OutOrStdout(), errOut: cmd.ErrOrStderr()}
}

func (p progress) Step(text string) { fmt.Fprintln(p.out, indent+printable(text)) }
func (p progress) Warn(text string) { fmt.Fprintln(p.errOut, "Warning:", printable(text)) }
