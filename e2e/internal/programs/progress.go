package programs

import (
	"fmt"
	"io"
	"time"
)

const dotInterval = 5 * time.Second

// reportWhile writes one line about work, which grows for as long as it runs.
func reportWhile(progress io.Writer, activity string, work func() error) error {
	started := time.Now()
	fmt.Fprintf(progress, "%s ...", activity)

	done := make(chan error, 1)
	go func() { done <- work() }()
	dots := time.NewTicker(dotInterval)
	defer dots.Stop()
	for {
		select {
		case <-dots.C:
			fmt.Fprint(progress, ".")
		case err := <-done:
			if err != nil {
				fmt.Fprintln(progress, " failed")
				return err
			}
			fmt.Fprintf(progress, " %s\n", time.Since(started).Round(time.Second))
			return nil
		}
	}
}
