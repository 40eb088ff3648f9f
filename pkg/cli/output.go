package cli

import (
	"bufio"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"text/tabwriter"
	"time"
	"unicode"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/util/duration"
	"sigs.k8s.io/yaml"

	"github.com/warren-operator/warren/pkg/internal/admin/enroll"
	"github.com/warren-operator/warren/pkg/internal/flagvalue"
)

// format is a value of --output. The empty format is the text for people.
type format = string

const (
	formatJSON format = "json"
	formatYAML format = "yaml"
	formatName format = "name"
)

func bindOutput(cmd *cobra.Command, into *format, formats ...format) {
	cmd.Flags().FuncP("output", "o", "print in another `format`: "+strings.Join(formats, ", "), func(text string) (err error) {
		*into, err = flagvalue.OneOf(formats...)(strings.TrimSpace(text))
		return err
	})
	completeChoices(cmd, "output", formats...)
}

// printAs prints a value as JSON or YAML, or else with forPeople.
func printAs[T any](out io.Writer, f format, value T, forPeople func(io.Writer, T)) error {
	switch f {
	case formatJSON:
		encoder := json.NewEncoder(out)
		encoder.SetIndent("", indent)
		encoder.SetEscapeHTML(false)
		return encoder.Encode(value)
	case formatYAML:
		text, err := yaml.Marshal(value)
		if err == nil {
			_, err = fmt.Fprintf(out, "%s", text)
		}
		return err
	default:
		return printText(out, value, forPeople)
	}
}

const indent = "  "

// progressOf keeps warnings off standard output, which may be piped.
func progressOf(cmd *cobra.Command) enroll.Progress {
	return enroll.Progress{
		Step: func(text string) { fmt.Fprintln(cmd.OutOrStdout(), indent+printable(text)) },
		Warn: func(text string) { fmt.Fprintln(cmd.ErrOrStderr(), "Warning:", printable(text)) },
	}
}

// confirm asks a question unless --yes was given, and fails unless the answer is yes. The end of the input and an interrupt count as no.
func confirm(cmd *cobra.Command, yes bool, question string) error {
	if yes {
		return nil
	}
	fmt.Fprintf(cmd.ErrOrStderr(), "\n%s [y/N] ", question)
	answered := make(chan string, 1)
	go func() {
		answer, _ := bufio.NewReader(cmd.InOrStdin()).ReadString('\n')
		answered <- answer
	}()
	var answer string
	select {
	case answer = <-answered:
	case <-cmd.Context().Done():
	}
	if slices.Contains([]string{"y", "yes"}, strings.ToLower(strings.TrimSpace(answer))) {
		return nil
	}
	if !strings.HasSuffix(answer, "\n") {
		fmt.Fprintln(cmd.ErrOrStderr())
	}
	return errors.New("nothing was changed; answer y, or pass --yes")
}

// printText prints a value with forPeople, and lines up each run of rows as kubectl does.
func printText[T any](out io.Writer, value T, forPeople func(io.Writer, T)) error {
	aligned := tabwriter.NewWriter(out, 0, 0, 3, ' ', 0)
	forPeople(aligned, value)
	return aligned.Flush()
}

// printRow prints a row of a table, for printText to line up.
func printRow(out io.Writer, cells ...string) {
	for i, cell := range cells {
		cells[i] = cmp.Or(printable(cell), "-")
	}
	fmt.Fprintln(out, strings.Join(cells, "\t"))
}

// printable keeps what a spoke wrote from controlling the terminal.
func printable(text string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsPrint(r) {
			return r
		}
		return ' '
	}, text)
}

func age(since time.Time) string { return duration.HumanDuration(max(0, time.Since(since))) }

func yesOrNo(is bool) string {
	if is {
		return "yes"
	}
	return "no"
}
