// Package site finds the checkpoints of a project or a machine, and the way to its tree.
package site

import (
	"context"
	"fmt"
	"io"

	"github.com/berth-sh/berth/internal/checkpoint"
	"github.com/berth-sh/berth/internal/fspath"
	"github.com/berth-sh/berth/internal/guard"
	"github.com/berth-sh/berth/internal/project"
	"github.com/berth-sh/berth/internal/sandbox"
	"github.com/berth-sh/berth/internal/state"
)

// OfProject returns the history of a project, whose tree is reached with the user's own
// rights. What the policy for r hides is left out.
func OfProject(p *project.Project, r project.Request) (*checkpoint.History, error) {
	dir, err := localDir(p.Root)
	if err != nil {
		return nil, err
	}
	w := &workspace{project: p, request: r}
	return &checkpoint.History{Dir: dir, Connect: w.connect, Guard: w, WorkTree: p.Root}, nil
}

// localDir returns the store of a directory on this host.
func localDir(root string) (string, error) {
	homes, err := state.Homes()
	if err != nil {
		return "", err
	}
	for _, home := range homes {
		if fspath.Within(fspath.Resolve(home).Path, root) {
			return "", fmt.Errorf("%s is too wide for checkpoints: run berth in a project", root)
		}
	}
	dirs, err := state.Locate(homes[0])
	return checkpoint.LocalDir(dirs.State, root), err
}

type workspace struct {
	project *project.Project
	request project.Request
	outlook *project.Outlook
}

func (w *workspace) connect(context.Context, string, bool) (io.ReadWriteCloser, func(), error) {
	ceiling, err := w.project.Ceiling(w.request)
	if err == nil {
		w.outlook, err = ceiling.Outlook()
	}
	if err != nil {
		return nil, nil, err
	}
	scope, err := sandbox.TreeScope(w.project.Root, w.outlook.View, w.outlook.Policy.Rules)
	if err != nil {
		return nil, nil, err
	}
	return checkpoint.ServeHere(scope)
}

func (w *workspace) Owed() bool { return guard.Owed(w.project.StateDir) }

func (w *workspace) Watch() (func(), error) {
	watch, err := w.outlook.Watch(sandbox.Landlock) // the tier that seals nothing
	return func() {
		for _, notice := range watch.End(true) {
			w.request.Notify(notice)
		}
	}, err
}
