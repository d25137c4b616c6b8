package workspace

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/berth-sh/berth/internal/gitmeta"
	"github.com/berth-sh/berth/internal/worktree"
)

// create makes a workspace in an empty slot, or nothing.
func (s *slot) create(ctx context.Context, repo repository, r Request, from worktree.Source) (base Base, warnings []string, err error) {
	s.record = record{Repo: repo, Branch: r.Branch}
	base.Source = Existing
	if base.SHA, err = s.tip(ctx); err == nil && base.SHA == "" {
		base, err = s.base(ctx, r.Base)
		s.Start = base.SHA
	}
	if err != nil {
		return base, nil, err
	}
	from.SHA, from.Fetched, from.User = base.SHA, base.Source == Remote, repo.Repo
	if warnings, err = s.build(ctx, from); err != nil {
		err = fmt.Errorf("cannot make the workspace of %s%s: %w", s.Branch, s.diskAdvice(err), err)
		return base, nil, errors.Join(err, s.remove(context.WithoutCancel(ctx)))
	}
	return base, warnings, nil
}

func (s *slot) build(ctx context.Context, from worktree.Source) (warnings []string, err error) {
	if err := s.save(making); err != nil {
		s.Start = ""
		return nil, err
	}
	err = s.alone(ctx, func() error {
		// These two are quick, and once begun it must be known whether they were done.
		steady := context.WithoutCancel(ctx)
		// From a commit, and so with no upstream to write to the shared configuration.
		if s.Start != "" {
			if _, err := s.git().Run(steady, "update-ref", "--no-deref", "-m", "berth: workspace", s.branchRef(), s.Start, ""); err != nil {
				s.Start = "" // if there is such a branch, it is someone else's
				return err
			}
		}
		// For relative paths git would write the shared configuration, and raise the repository's format.
		_, err := s.git().Run(steady, "-c", "worktree.useRelativePaths=false", "worktree", "add", "--quiet", "--no-checkout", "--", s.path(), s.Branch)
		return err
	})
	if err != nil {
		return nil, err
	}
	tree := s.tree()
	if tree.GitDir == "" {
		return nil, fmt.Errorf("git has not registered it in %s/worktrees", tree.CommonDir)
	}
	filled, err := tree.Fill(ctx, from)
	if err != nil {
		return nil, err
	}
	done := *s
	done.Start, done.Given = "", filled.Given
	return filled.Warnings, done.save(made)
}

// diskAdvice makes up for git, which often says only that it could not write.
func (s *slot) diskAdvice(err error) string {
	const low = 1 << 20
	for _, dir := range []string{s.Repo.CommonDir, s.root} {
		var disk syscall.Statfs_t
		if syscall.Statfs(dir, &disk) != nil {
			continue
		}
		free := disk.Bavail * uint64(disk.Bsize)
		if free < low || disk.Files > 0 && disk.Ffree == 0 || dir == s.root && strings.Contains(err.Error(), "unable to write file") {
			return fmt.Sprintf(", probably since the disk of %s is full (%d KiB free)", dir, free>>10)
		}
	}
	return ""
}

// resume returns a workspace that is ready, and puts it back on its branch if that loses nothing.
func (s *slot) resume(ctx context.Context) (Base, error) {
	tree, git := s.tree(), s.git()
	if tree.GitDir == "" {
		return Base{}, fmt.Errorf("%s is no longer a worktree of %s; save its files, and remove the workspace", s.path(), s.Repo.top())
	}
	if led, _ := gitmeta.Open(s.path()); led != tree.Repo {
		return Base{}, fmt.Errorf("%s no longer leads to %s, so do not run git there; remove the workspace", filepath.Join(s.path(), ".git"), s.Repo.top())
	}
	sha, err := s.tip(ctx)
	if err != nil {
		return Base{}, err
	}
	base := Base{Source: Existing, SHA: sha}
	switch on, err := git.Lookup(ctx, "symbolic-ref", "--quiet", headOf(tree)); {
	case err != nil:
		return base, err
	case sha == "":
		return base, fmt.Errorf("the branch %s has been deleted or renamed; make it again, or remove the workspace %s", s.Branch, s.path())
	case on == s.branchRef():
		return base, nil
	case on != "":
		return base, fmt.Errorf("%s has been switched to the branch %s; switch it back to %s, or remove it", s.path(), strings.TrimPrefix(on, "refs/heads/"), s.Branch)
	}
	switch head, err := git.Commit(ctx, headOf(tree)); {
	case err != nil:
		return base, err
	case tree.Interrupted() != "":
		return base, fmt.Errorf("in %s, %s; finish or abort it", s.path(), tree.Interrupted())
	case head != sha:
		return base, fmt.Errorf("%s is detached at %s, which is not the tip of %s; merge that into the branch or switch back to it", s.path(), head, s.Branch)
	}
	return base, tree.Attach(ctx, s.branchRef())
}
