package main

import (
	"context"
	"errors"
	"os"
	"os/exec"

	"github.com/berth-sh/berth"
	"github.com/berth-sh/berth/policy"
)

// forkExec times the quickest way to run true from Go.
func (w *world) forkExec() (entry, error) {
	program, err := exec.LookPath("true")
	return timed(bare, func() error { return (&exec.Cmd{Path: program, Env: w.env}).Run() }), err
}

// moveIn gives this process the world's home and programs, until the group ends.
func (w *world) moveIn() error {
	realHome, realPath := os.Getenv("HOME"), os.Getenv("PATH")
	w.later(func() error { return errors.Join(os.Setenv("HOME", realHome), os.Setenv("PATH", realPath)) })
	return errors.Join(os.Setenv("HOME", w.home), os.Setenv("PATH", w.dir+":/usr/bin:/bin:"+realPath), os.Unsetenv("BERTH_HOME"), os.Unsetenv("XDG_STATE_HOME"))
}

func sdk(w *world) ([]race, error) {
	dir, err := w.repository("small", 100)
	if err != nil {
		return nil, err
	}
	forkExec, err := w.forkExec()
	if err = errors.Join(err, w.moveIn()); err != nil {
		return nil, err
	}
	r := race{title: "sandboxed true through the SDK", rounds: 300, entries: []entry{forkExec}}
	own := policy.Policy{Rules: []policy.Rule{{Path: "/", Access: policy.Read}, {Path: dir, Access: policy.Write}}, Env: []string{"PATH"}}
	for _, choice := range []struct {
		name   string
		policy *policy.Policy
	}{{"the default policy", nil}, {"read all, write one", &own}} {
		m, err := berth.Open(context.Background(), berth.Options{Dir: dir, Policy: choice.policy})
		if err != nil {
			return nil, err
		}
		w.later(m.Close)
		r.entries = append(r.entries, timed(choice.name, func() error { return m.Command(context.Background(), "true").Run() }))
		r.ratios = append(r.ratios, ratio{of: choice.name, to: bare})
	}
	return []race{r}, nil
}
