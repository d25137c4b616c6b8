package checkout

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/berth-sh/berth/internal/fspath"
	"github.com/berth-sh/berth/internal/hostgit"
)

// Top returns the top of the work tree around dir.
func Top(ctx context.Context, dir string) (string, error) {
	top, err := hostgit.Git{Dir: dir}.Path(ctx, "--show-toplevel")
	if hostgit.Refused(err) {
		err = fmt.Errorf("a checkout needs a repository at %s: %w", dir, err)
	}
	return top, err
}

// Source is what a checkout will be made of.
type Source struct {
	recipe   Recipe
	denied   func(path string) bool
	repos    []sourceRepo
	identity identity
	// included are ignored files, by their paths from the top.
	included []string
	warnings []string
}

type sourceRepo struct {
	Account
	git hostgit.Git
	// refs are lines for packed-refs.
	refs []string
	// alone leaves the history out. Otherwise that ends at the commits in shallow.
	alone   bool
	shallow string
}

// Target is what matters of the machine.
type Target struct {
	// Denied, unless nil, reports whether a path must not reach it.
	Denied func(path string) bool
	// Remote is set if it is not on this host.
	Remote bool
}

// Look finds all that can be wrong with a recipe before a machine is made.
func Look(ctx context.Context, r Recipe, t Target) (*Source, error) {
	s, git := &Source{recipe: r, denied: t.Denied}, hostgit.Git{Dir: r.Repo}
	base := cmp.Or(r.Base, "HEAD")
	commit, err := git.Commit(ctx, base)
	switch {
	case err != nil:
		return nil, err
	case commit == "" && r.Base == "":
		return nil, fmt.Errorf("%s has no commits to check out; make one first", r.Repo)
	case commit == "":
		return nil, fmt.Errorf("%s has no branch or commit %q", r.Repo, base)
	}
	if err := s.add(ctx, "", commit); err != nil {
		return nil, err
	}
	if ref, _ := git.Run(ctx, "rev-parse", "--verify", "--symbolic-full-name", "--end-of-options", base); fspath.WithinAny(ref, []string{"refs/heads", "refs/remotes"}) {
		s.repos[0].refs = append(s.repos[0].refs, commit+" "+ref)
	}
	if s.included, err = git.Included(ctx); err != nil {
		return nil, err
	}
	s.included = slices.DeleteFunc(s.included, s.denies)
	if t.Remote && !r.SendIgnored && len(s.included) > 0 {
		s.warn("the ignored files that %s lists stay on this host; --send-ignored sends them", hostgit.IncludeFile)
		s.included = nil
	}
	s.identity = identityIn(ctx, git)
	return s, nil
}

func (s *Source) denies(name string) bool { return s.denied != nil && s.denied(name) }

func (s *Source) warn(format string, args ...any) {
	s.warnings = append(s.warnings, fmt.Sprintf(format, args...))
}

// offline keeps git from fetching an object that it lacks, with whatever program the repository
// names for that. An agent that is still running may have just made a submodule, unseen by the guard.
// Older versions of git know only the second variable.
var offline = []string{"GIT_NO_LAZY_FETCH=1", "GIT_ALLOW_PROTOCOL="}

// add takes the repository at a path from the top, and its submodules.
func (s *Source) add(ctx context.Context, dir, commit string) (err error) {
	r := sourceRepo{Account: Account{Path: dir, Base: commit}, git: hostgit.Git{Dir: filepath.Join(s.recipe.Repo, dir)}}
	if dir != "" {
		r.git.Env = offline
	}
	if r.GitDir, err = r.git.Path(ctx, "--git-common-dir"); err != nil {
		return err
	}
	listing, err := r.git.Run(ctx, "ls-tree", "-r", "-z", commit)
	if err != nil {
		return err
	}
	var submodules [][2]string
	for _, entry := range hostgit.Split(listing) {
		info, name, _ := strings.Cut(entry, "\t")
		name = path.Join(dir, name)
		if s.denies(name) {
			return fmt.Errorf("the policy denies %s, which git tracks, so a checkout would show it; untrack it, or stop denying it", name)
		}
		if sha, ok := strings.CutPrefix(info, "160000 commit "); ok {
			submodules = append(submodules, [2]string{name, sha})
		} else if path.Base(name) == ".gitattributes" {
			s.noteLFS(ctx, r.git, info[strings.LastIndexByte(info, ' ')+1:], name)
		}
	}
	if err := s.chooseHistory(ctx, &r); err != nil {
		return err
	}
	s.repos = append(s.repos, r)
	for _, sub := range submodules {
		if !s.hasSubmodule(ctx, sub[0], sub[1]) {
			s.warn("the submodule %s is empty in the checkout; run `git submodule update --init --recursive` here, and then `berth reset`", sub[0])
		} else if err := s.add(ctx, sub[0], sub[1]); err != nil {
			return err
		}
	}
	return nil
}

func (s *Source) noteLFS(ctx context.Context, git hostgit.Git, blob, name string) {
	if text, _ := git.Run(ctx, "cat-file", "blob", blob); strings.Contains(text, "filter=lfs") {
		s.warn("the checkout has only pointers for the files that %s gives to Git LFS", name)
	}
}

func (s *Source) hasSubmodule(ctx context.Context, dir, commit string) bool {
	loc := fspath.Resolve(filepath.Join(s.recipe.Repo, dir, ".git"))
	if loc.Err != nil || len(loc.Links) > 0 || !utf8.ValidString(dir) || !filepath.IsLocal(dir) {
		return false
	}
	found, _ := hostgit.Git{Dir: filepath.Dir(loc.Path), Env: offline}.Commit(ctx, commit)
	return found == commit
}

// chooseHistory sends all of it, with its tags, unless that would show a denied file or
// download what a partial clone lacks.
func (s *Source) chooseHistory(ctx context.Context, r *sourceRepo) error {
	partial, _ := r.git.Run(ctx, "config", "--get-regexp", `^(remote\..*\.promisor|extensions\.partialclone)$`)
	if r.alone = partial != ""; r.alone {
		s.warn("the checkout has no history, since %s is a partial clone", r.git.Dir)
		return nil
	}
	if s.denied != nil {
		// Every path was once added, in a commit or in a merge.
		names, err := r.git.Run(ctx, "log", "--root", "--diff-merges=separate", "-z", "--format=", "--name-only", "--no-renames", "--no-show-signature", "--no-relative", "--diff-filter=A", r.Base, "--")
		if err != nil {
			return err
		}
		for _, name := range hostgit.Split(names) {
			if name = path.Join(r.Path, name); s.denies(name) {
				s.warn("the checkout has no history, since that holds %s, which the policy denies", name)
				r.alone = true
				return nil
			}
		}
	}
	tags, err := r.git.Run(ctx, "for-each-ref", "--merged="+r.Base, "--format=%(objectname) %(refname)", "refs/tags")
	r.refs = strings.FieldsFunc(tags, func(c rune) bool { return c == '\n' })
	if shallow := filepath.Join(r.GitDir, "shallow"); fspath.Exists(shallow) {
		data, readErr := fspath.ReadFile(shallow, maxAnswer)
		r.shallow, err = string(data), errors.Join(err, readErr)
	}
	return err
}

// identity is whom git takes the user for. Either part may be empty.
type identity struct{ name, email string }

func identityIn(ctx context.Context, git hostgit.Git) (id identity) {
	id.name, _ = git.Run(ctx, "config", "--get", "user.name")
	id.email, _ = git.Run(ctx, "config", "--get", "user.email")
	return id
}

// env has the variables with which git can always commit.
func (id identity) env() []string {
	name, email := cmp.Or(id.name, "berth"), cmp.Or(id.email, "berth@localhost")
	return []string{"GIT_AUTHOR_NAME=" + name, "GIT_COMMITTER_NAME=" + name, "GIT_AUTHOR_EMAIL=" + email, "GIT_COMMITTER_EMAIL=" + email}
}
