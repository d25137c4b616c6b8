package worker

import (
	"embed"
	"fmt"
	"os"
	"runtime/debug"

	"golang.org/x/sys/unix"

	"github.com/berth-sh/berth/internal/role"
	"github.com/berth-sh/berth/internal/shed"
)

//go:embed js/*.js
var scripts embed.FS

func init() {
	if r, ok := role.Parse(os.Args); ok {
		// Not os.Exit, whose hooks belong to the program that embeds berth.
		unix.Exit(play(r))
	}
}

func play(r role.Role) (status int) {
	var pages shed.Mappings
	if r.Spare {
		pages = shed.Find()
	}
	// So that no program can read another's, or reach this one's file through /proc.
	err := os.NewSyscallError("prctl", unix.Prctl(unix.PR_SET_DUMPABLE, 0, 0, 0, 0))
	if err == nil && r.Sealed {
		err = seal()
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, role.Fatal+err.Error())
		return 1
	}
	// The compiler recurses without a bound, and what a crash prints goes to the model.
	debug.SetMaxStack(256 << 20)
	debug.SetTraceback("none")
	if r.Node != "" {
		status, err = runNode(r.Node, r.Bootstrap, r.HeapMB)
	} else {
		err = runQuickJS(int64(r.HeapMB)<<20, r.Spare, pages)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		return 1
	}
	return status
}

// script returns an expression for the function that the file with its name declares.
func script(name string) string {
	source, _ := scripts.ReadFile("js/" + name + ".js")
	return `(function(){"use strict";` + string(source) + "\nreturn " + name + "})()"
}
