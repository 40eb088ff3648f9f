package main

import "fmt"

type row struct {
	subject, fact string
}

func heading(text string) {
	fmt.Printf("\n%s\n", text)
}

func note(text string) {
	fmt.Printf("  %s\n", text)
}

func table(rows ...row) {
	width := 0
	for _, r := range rows {
		width = max(width, len(r.subject))
	}
	for _, r := range rows {
		note(fmt.Sprintf("%-*s   %s", width, r.subject, r.fact))
	}
}
