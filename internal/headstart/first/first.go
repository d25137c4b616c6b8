// Package first starts the process that the command line most likely needs, which then
// boots beside this one: a sandbox's init, a machine's guest or the engine of `berth code`. Even
// package strings would put it behind a hundred other initialisers.
package first

import (
	"os"
	"slices"

	"github.com/berth-sh/berth/internal/guestproc"
	"github.com/berth-sh/berth/internal/initproc"
	"github.com/berth-sh/berth/internal/role"
)

func init() {
	if len(os.Args) < 2 {
		return
	}
	args := os.Args[2:]
	if end := slices.Index(args, "--"); end >= 0 {
		args = args[:end]
	}
	has := func(prefixes ...string) bool {
		return slices.ContainsFunc(args, func(arg string) bool {
			return slices.ContainsFunc(prefixes, func(prefix string) bool { return len(arg) >= len(prefix) && arg[:len(prefix)] == prefix })
		})
	}
	isGuest, byCommand := guestproc.IsGuest()
	switch verb := os.Args[1]; {
	case isGuest:
		initproc.PrestartKept(byCommand)
	case has("-h", "--help"):
	case verb == "run" && len(os.Args) > 2 && !has("--net"):
		initproc.Prestart()
	case verb == "up" && len(os.Args) > 2 && (namesLocal(args) || !has("--provider", "--host", "--image", "--container")):
		guestproc.Prestart()
	case verb == "code" && !has("node", "--engine=node", "--on", "danger", "--mode=danger"):
		role.Prestart()
	}
}

func namesLocal(args []string) bool {
	i := slices.Index(args, "--provider")
	return i >= 0 && i+1 < len(args) && args[i+1] == "local" || slices.Contains(args, "--provider=local")
}
