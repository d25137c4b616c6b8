// Package headstart acts on the command line from package initialisers, ahead of those
// of the heavier packages. It carries out a plain `berth exec` altogether.
package headstart

import (
	"os"

	"github.com/berth-sh/berth/internal/express"
	_ "github.com/berth-sh/berth/internal/headstart/first" // which needs less, and so comes earlier
)

func init() {
	if len(os.Args) > 1 && os.Args[1] == "exec" {
		if code, done := express.Exec(os.Args[2:]); done {
			os.Exit(code)
		}
	}
}
