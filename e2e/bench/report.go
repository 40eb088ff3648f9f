package main

import (
	"cmp"
	"fmt"
	"io"
	"text/tabwriter"
	"time"
)

// verdict is empty in a row that has no target.
type verdict string

const (
	met    verdict = "met"
	missed verdict = "MISSED"
	failed verdict = "FAILED TO RUN"
	// inconclusive says that the machine did not keep up the conditions that the target is set for.
	inconclusive verdict = "INCONCLUSIVE"
)

func metIf(reached bool) verdict {
	if reached {
		return met
	}
	return missed
}

type row struct {
	work, stock, warren, target string
	verdict                     verdict
}

type report struct {
	rows  []row
	notes []string
}

func (r *report) add(rows ...row) { r.rows = append(r.rows, rows...) }

func (r *report) note(text string) { r.notes = append(r.notes, text) }

// print writes Markdown that also lines up in a terminal.
func (r *report) print(out io.Writer) error {
	table := tabwriter.NewWriter(out, 0, 0, 1, ' ', 0)
	fmt.Fprint(table, "\n| Work, at default settings\t| Stock\t| Warren\t| Target\t| Result\t|\n| ---\t| ---\t| ---\t| ---\t| ---\t|\n")
	for _, row := range r.rows {
		fmt.Fprintf(table, "| %s\t| %s\t| %s\t| %s\t| %s\t|\n", row.work, cmp.Or(row.stock, "-"), row.warren, row.target, row.verdict)
	}
	fmt.Fprintln(table)
	for _, note := range r.notes {
		fmt.Fprintln(table, "-", note)
	}
	return table.Flush()
}

func inSeconds(d time.Duration) string { return fmt.Sprintf("%.2f s", d.Seconds()) }

func inMilliseconds(d time.Duration) string { return fmt.Sprintf("%.1f ms", d.Seconds()*1000) }

// mebibytes is an amount of memory.
type mebibytes float64

func (m mebibytes) String() string { return fmt.Sprintf("%.2f MiB", float64(m)) }
