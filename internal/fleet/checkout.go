package fleet

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/berth-sh/berth/internal/checkout"
	"github.com/berth-sh/berth/internal/config"
	"github.com/berth-sh/berth/internal/docker"
	"github.com/berth-sh/berth/internal/fspath"
	"github.com/berth-sh/berth/internal/hostgit"
	"github.com/berth-sh/berth/internal/lease"
	"github.com/berth-sh/berth/internal/project"
	"github.com/berth-sh/berth/internal/view"
	"github.com/berth-sh/berth/policy"
)

// PlanCheckout is PlanDoors for a machine with a checkout. It also gives q the settings of
// the project that is checked out, since the copy's own file has no say.
func (f *Fleet) PlanCheckout(ctx context.Context, q *lease.Request) (*checkout.Source, error) {
	recipe := q.Checkout
	dir := fspath.Resolve(fspath.From(workingDir(), cmp.Or(recipe.Repo, "."))).Path
	top, err := checkout.Top(ctx, dir)
	if err != nil {
		return nil, err
	}
	if err := (hostgit.Git{Dir: top}).CheckBranch(ctx, checkout.Branch(cmp.Or(q.Name, "machine"))); hostgit.Refused(err) {
		return nil, fmt.Errorf("%w, so the machine's work could not be pulled; choose another name", err)
	} else if err != nil {
		return nil, err
	}
	asked, err := Anchor(q.Access, dir)
	if err != nil {
		return nil, err
	}
	recipe.Repo, recipe.Policy = top, withoutValues(asked)

	p, err := project.Find(top)
	if err != nil {
		return nil, err
	}
	request := project.Request{PolicyFile: asked.File, Notify: f.Notify}
	if request.Flags, err = config.FromPolicy(asked); err != nil {
		return nil, err
	}
	q.Settings.OwnDir = true
	distance := distanceOf(q)
	settings, err := p.Copy(request, distance)
	if err != nil {
		return nil, err
	}
	if err := planHere(ctx, q, p, request); err != nil {
		return nil, err
	}
	q.Access = settings.Settings.ToPolicy()
	if err := f.checkDoors(q); err != nil {
		return nil, err
	}
	return checkout.Look(ctx, *recipe, checkout.Target{Denied: settings.Denied, Remote: distance == project.SeesNone})
}

func distanceOf(q *lease.Request) project.Distance {
	if q.Provider == "local" {
		return project.SeesAll
	}
	if q.Provider == "docker" {
		if s, err := docker.New().Prepare(q.Settings); err == nil && strings.HasPrefix(s.Engine, "unix://") {
			return project.SeesNamed
		}
	}
	return project.SeesNone
}

// Anchor makes s mean the same in any directory, and checks that its variables are set.
func Anchor(s policy.Settings, dir string) (_ policy.Settings, err error) {
	for _, name := range s.Env {
		if !strings.ContainsAny(name, "=*") && os.Getenv(name) == "" {
			return s, fmt.Errorf("the variable %s is not set, or is empty; export it, or drop it from --env", name)
		}
	}
	for _, paths := range []*[]string{&s.Write, &s.Read, &s.Deny, &s.Sockets} {
		*paths = slices.Clone(*paths)
		for i, path := range *paths {
			switch {
			case path == "" || filepath.IsAbs(path) || path == "~" || strings.HasPrefix(path, "~/"):
			case paths == &s.Deny && strings.ContainsAny(path, "*?[{"):
				(*paths)[i] = filepath.Join(view.QuoteGlob(dir), path)
			default:
				(*paths)[i] = filepath.Join(dir, path)
			}
		}
	}
	if s.File != "" {
		s.File, err = filepath.Abs(s.File)
	}
	return s, err
}

func withoutValues(s policy.Settings) policy.Settings {
	s.Env = slices.Clone(s.Env)
	for i, entry := range s.Env {
		if name, _, hasValue := strings.Cut(entry, "="); hasValue {
			s.Env[i] = name + "="
		}
	}
	return s
}
