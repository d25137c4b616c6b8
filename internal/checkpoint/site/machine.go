package site

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/berth-sh/berth/internal/checkpoint"
	"github.com/berth-sh/berth/internal/fleet"
	"github.com/berth-sh/berth/internal/fspath"
	"github.com/berth-sh/berth/internal/lease"
	"github.com/berth-sh/berth/internal/mux"
	"github.com/berth-sh/berth/internal/project"
	"github.com/berth-sh/berth/internal/state"
)

// OfMachine returns the history of a lasting machine. A local one shares its project's.
func OfMachine(tether *fleet.Tether) (*checkpoint.History, error) {
	link := tether.Last()
	if link.Session == nil {
		return nil, fmt.Errorf("%w: checkpoints need berth in the machine, and %s only runs commands", errors.ErrUnsupported, link.Record.Title())
	}
	dirs, err := state.OfUser()
	if err != nil {
		return nil, err
	}
	var h checkpoint.History
	var local string
	// A tree in berth's state is the machine's own, and ends with it.
	if m, dir := link.Record.Machine, link.Session.Hello.Dir; m.Provider != "local" || link.Session.Hello.Bare || inState(dir, dirs) {
		h.Dir, err = checkpoint.MachineDir(dirs.State, m.ID)
	} else {
		var p *project.Project
		if p, err = project.Find(dir); err == nil {
			local = p.Root
			h.Dir, err = localDir(local)
		}
	}
	if err != nil {
		return nil, err
	}
	h.WorkTree = cmp.Or(local, sharedTree(link.Record))
	h.Connect = func(ctx context.Context, root string, changes bool) (io.ReadWriteCloser, func(), error) {
		link, err := tether.Link(ctx)
		if err != nil {
			return nil, nil, err
		}
		stream, err := link.Session.Open(ctx, mux.Request{Service: mux.Tree, Root: []byte(cmp.Or(local, root)), Changes: changes})
		if err != nil {
			return nil, nil, err
		}
		return stream, func() { hangUp(stream) }, nil
	}
	return &h, nil
}

// sharedTree returns the project that a container has mounted from this host, if it has one.
func sharedTree(r *lease.Record) string {
	if m := r.Machine; m.Provider == "docker" && m.Settings.Container == "" && !m.Settings.OwnDir {
		if roots := project.Workspaces(m.Settings.Dir); len(roots) > 0 {
			return roots[0]
		}
	}
	return ""
}

// Sharing returns the names of the machines that work on the project at root, and have checkpoints of their own.
func Sharing(ctx context.Context, f *fleet.Fleet, root string) (names []string) {
	dirs, err := state.OfUser()
	if err != nil {
		return nil
	}
	for _, id := range checkpoint.Machines(dirs.State) {
		leases, err := f.Leases(ctx)
		if err != nil {
			return nil
		}
		if r, err := leases.Get(lease.ByName(id)); err == nil && sharedTree(r) == root {
			names = append(names, r.Title())
		}
	}
	return names
}

func inState(path string, dirs state.Dirs) bool {
	return fspath.Within(fspath.Resolve(path).Path, fspath.Resolve(dirs.State).Path)
}

type halfCloser interface {
	io.ReadCloser
	CloseWrite() error
	SetDeadline(time.Time) error
}

// hangUp waits for the far end to close, which it does once it has stopped writing files.
func hangUp(conn halfCloser) {
	if conn.SetDeadline(time.Now().Add(mux.CloseLimit)) == nil && conn.CloseWrite() == nil {
		_, _ = conn.Read(make([]byte, 1))
	}
	_ = conn.Close() // the outcome is known
}
