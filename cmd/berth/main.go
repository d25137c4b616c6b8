// Command berth runs an agent's commands in a sandbox.
package main

import (
	"os"

	"github.com/berth-sh/berth/internal/cli"
)

func main() {
	os.Exit(cli.Main(os.Args[1:]))
}
