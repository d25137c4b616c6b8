package checkout

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"strings"
	"time"

	"github.com/berth-sh/berth/internal/clip"
	"github.com/berth-sh/berth/internal/doors"
	"github.com/berth-sh/berth/internal/view"
	"github.com/berth-sh/berth/provider"
)

// setupLimit bounds the setup command.
const setupLimit = time.Hour

// Fill makes the checkout in a machine's empty directory, and runs the setup with env added.
func (s *Source) Fill(ctx context.Context, m Machine, env []string) (Ledger, error) {
	for _, warning := range s.warnings {
		m.Notify(warning)
	}
	// A provider that knows nothing of such machines would show the user's own files.
	if sh := (&shell{machine: m}); sh.run(ctx, "", "sh", "-c", "ls -A | grep -vx lost+found || :") != "" || sh.err != nil {
		return nil, cmp.Or(sh.err, errors.New("the provider did not give the machine an empty directory, so it can have no checkout"))
	}
	var ledger Ledger
	for _, r := range s.repos {
		if err := s.send(ctx, m, r); err != nil {
			return nil, fmt.Errorf("cannot check %s out: %w", r.git.Dir, err)
		}
		ledger = append(ledger, &r.Account)
	}
	if err := s.sendIncluded(ctx, m); err != nil {
		return nil, err
	}
	ran := false
	err := SetUp(ctx, s.recipe.Setup, func(ctx context.Context, script string, stdout, stderr io.Writer) (int, error) {
		ran = true
		return m.Execute(ctx, provider.Command{Argv: []string{"sh", "-c", script}, Env: env, Stdout: stdout, Stderr: stderr})
	})
	if err != nil || !ran {
		return ledger, err
	}
	// What the setup has made, it can make again.
	return ledger, ledger.survey(ctx, m, func(found []*finding) error {
		for _, f := range found {
			f.Baseline = f.state
			f.learn(f.commits()...)
		}
		return nil
	})
}

func (s *Source) send(ctx context.Context, m Machine, r sourceRepo) error {
	wanted := []string{r.Base}
	if r.alone {
		wanted, r.shallow = []string{"--shallow " + r.Base, r.Base}, r.Base+"\n"
	}
	for _, ref := range r.refs {
		wanted = append(wanted, ref[:len(r.Base)])
	}
	sh := &shell{machine: m, dir: r.Path}
	if sh.git(ctx, "init", "--quiet", "--object-format="+objectFormat(r.Base)); sh.err != nil {
		return sh.err
	}
	err := join(func(pack io.Writer) error {
		return r.git.Stream(ctx, strings.NewReader(lines(wanted)), pack, "pack-objects", "--revs", "--stdout", "--delta-base-offset", "--quiet")
	}, func(pack io.Reader) error {
		sh.stream(ctx, pack, nil, "git", "index-pack", "--stdin")
		return sh.err
	})
	if err != nil {
		return err
	}
	sh.appendTo(ctx, "shallow", r.shallow)
	sh.appendTo(ctx, "packed-refs", lines(r.refs))
	for _, setting := range [][2]string{{"user.name", s.identity.name}, {"user.email", s.identity.email}} {
		if setting[1] != "" {
			sh.git(ctx, "config", "--", setting[0], setting[1])
		}
	}
	sh.git(ctx, "-c", "checkout.workers=0", "checkout", "--quiet", "--force", "--detach", r.Base)
	if len(s.repos) > 1 {
		sh.git(ctx, "config", "submodule.active", ".")
	}
	return sh.err
}

// appendTo adds text, if there is any, to a file of the repository's.
func (s *shell) appendTo(ctx context.Context, name, text string) {
	if text != "" {
		s.run(ctx, text, "sh", "-c", `mkdir -p .git/info && cat >>".git/$1"`, "sh", name)
	}
}

func (s *Source) sendIncluded(ctx context.Context, m Machine) error {
	var patterns []string
	for _, name := range s.included {
		if err := m.Send(ctx, filepath.Join(s.recipe.Repo, name), name); err != nil {
			return fmt.Errorf("cannot copy %s into the checkout: %w", name, err)
		}
		// The rule that ignores it may be one that only this host has.
		patterns = append(patterns, "/"+strings.NewReplacer(" ", `\ `, "\n", "?", "\r", "?").Replace(view.QuoteGlob(name)))
	}
	sh := &shell{machine: m}
	sh.appendTo(ctx, "info/exclude", lines(patterns))
	return sh.err
}

// SetUp runs a script, unless it is blank, and says why it failed.
func SetUp(ctx context.Context, script string, run func(ctx context.Context, script string, stdout, stderr io.Writer) (code int, err error)) error {
	if strings.TrimSpace(script) == "" {
		return nil
	}
	ctx, cancel := context.WithTimeoutCause(ctx, setupLimit, errors.New("it took over an hour"))
	defer cancel()
	stdout, stderr := &clip.Ends{Keep: 1000}, &clip.Ends{Keep: 1000}
	code, err := run(ctx, script, stdout, stderr)
	if err == nil && code != 0 {
		err = errors.New(doors.WithFlagCures(cmp.Or(oneLine(stderr), oneLine(stdout), fmt.Sprintf("exit code %d", code))))
	}
	if err != nil {
		return fmt.Errorf("the setup failed: %w", err)
	}
	return nil
}
