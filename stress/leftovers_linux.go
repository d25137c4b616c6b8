package main

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime/debug"
	"strings"

	"github.com/berth-sh/berth/internal/fspath"
)

// lasting matches what berth's state may hold once it has no machines.
var lasting = regexp.MustCompile(`^(machines|names|doors|(guests|image-files)(/.*)?|leases(/leases\.db(-wal|-shm)?|/holders|/reserve-\d)?|serve(/key)?|audit(/.*)?|projects(/.*)?|checkpoints(/.*)?)$`)

// checkNothingIsLeft is for the end of a scenario, which has removed the machines that it knows of.
func (w *world) checkNothingIsLeft(before census) {
	// A finalizer would close a descriptor that was forgotten.
	defer debug.SetGCPercent(debug.SetGCPercent(-1))
	w.check("left", eventually(w.settling, func() error {
		own, err := ownCensus()
		return errors.Join(err, own.beyond(before), step(w.leftovers))
	}))
}

func (w *world) leftovers(ctx context.Context) error {
	var left []string
	note := func(kind string, names ...string) {
		for _, name := range names {
			left = append(left, kind+" "+name)
		}
	}
	c := cli{dir: w.home()}
	problem := c.run(ctx, "gc")
	listed, err := c.list(ctx)
	problem = errors.Join(problem, err)
	for _, m := range listed {
		note("machine", m.Name+", "+m.State)
	}
	for _, p := range processes() {
		note("process", p.args)
	}
	note("file", strays(w.state())...)
	temporary, err := fspath.Names("/tmp")
	problem = errors.Join(problem, err)
	note("temporary file", temporary...)
	if w.Cgroup != "" {
		note("cgroup", cgroupsBelow(w.Cgroup)...)
	}
	if w.Docker != "" {
		for _, kind := range []string{"container", "volume"} {
			args := map[string][]string{"container": {"ps", "-aq"}, "volume": {"volume", "ls", "-q"}}[kind]
			out, err := outputOf(ctx, exec.CommandContext(ctx, "docker", args...))
			problem = errors.Join(problem, err)
			note(kind, strings.Fields(out)...)
		}
	}
	if w.SSHHost != "" {
		note("file over SSH", strays(w.SSHHome+"/.local/state/berth")...)
		out, err := outputOf(ctx, exec.CommandContext(ctx, "ssh", "-F", w.SSHConfig, w.SSHHost, "ps -eo args"))
		problem = errors.Join(problem, err)
		note("process over SSH", regexp.MustCompile(`(?m)^(\S*/)?(berth|sleep)\b.*`).FindAllString(out, -1)...)
	}
	if len(left) > 0 {
		problem = errors.Join(problem, fmt.Errorf("%s", strings.Join(left, "\n")))
	}
	return problem
}

func strays(state string) (paths []string) {
	_ = filepath.WalkDir(state, func(path string, e fs.DirEntry, err error) error {
		if name, below := strings.CutPrefix(path, state+"/"); below && err == nil && !lasting.MatchString(name) {
			if paths = append(paths, name); e.IsDir() {
				return fs.SkipDir
			}
		}
		return nil
	})
	return paths
}

// drafts returns the files below dir that berth was writing, in order to rename them.
func drafts(dir string) (paths []string) {
	_ = filepath.WalkDir(dir, func(path string, _ fs.DirEntry, _ error) error {
		if strings.HasPrefix(filepath.Base(path), ".berth-") {
			paths = append(paths, path)
		}
		return nil
	})
	return paths
}

func (w *world) awaitNoDrafts(dir string) error {
	return eventually(w.settling, func() error {
		if left := drafts(dir); len(left) > 0 {
			return fmt.Errorf("left: %q", left)
		}
		return nil
	})
}
