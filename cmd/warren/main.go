// Command warren runs a Warren hub and manages its fleet.
package main

import (
	"os"

	"github.com/warren-operator/warren/pkg/cli"
)

func main() {
	os.Exit(cli.Run(os.Args[1:]))
}
