package workspace

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"strings"

	"github.com/berth-sh/berth/internal/fspath"
	"github.com/berth-sh/berth/internal/gitmeta"
	"github.com/berth-sh/berth/internal/hostgit"
)

// repository is the user's own checkout, or a bare repository.
type repository struct {
	gitmeta.Repo
	// head names the HEAD of the directory that the caller gave.
	head string
}

func (r repository) top() string { return cmp.Or(r.WorkTree, r.CommonDir) }

// git runs at the top, from which a remote's relative path is taken.
func (r repository) git() hostgit.Git {
	git := hostgit.Git{Dir: r.top(), Env: []string{"GIT_DIR=" + r.CommonDir}}
	if !fspath.IsDir(git.Dir) {
		git.Dir = r.CommonDir
	}
	return git
}

// find returns the repository that has dir. In a workspace it goes by the record, since
// git would follow whatever ".git" an agent has left.
func (g *Git) find(ctx context.Context, dir string) (repository, error) {
	dir, err := filepath.Abs(dir)
	if err != nil {
		return repository{}, err
	}
	if rest, ok := strings.CutPrefix(fspath.Resolve(dir).Path, g.root+"/"); ok {
		s := slot{root: g.root}
		s.name, _, _ = strings.Cut(rest, "/")
		if found, err := s.load(); found || err != nil {
			s.Repo.head = headOf(s.tree())
			if !fspath.IsDir(s.Repo.WorkTree) {
				s.Repo.WorkTree = ""
			}
			return s.Repo, err
		}
	}
	git := hostgit.Git{Dir: dir}
	gitDir, err := git.Path(ctx, "--git-dir")
	if err != nil {
		return repository{}, err
	}
	repo := repository{Repo: gitmeta.At(fspath.Resolve(gitDir).Path), head: "HEAD"}
	if repo.GitDir != repo.CommonDir {
		repo.head = "worktrees/" + filepath.Base(repo.GitDir) + "/HEAD"
	}
	repo.WorkTree, _ = git.Run(ctx, "rev-parse", "--show-toplevel") // a bare one has none
	return repo, ctx.Err()
}

// tip returns the branch's commit, or "". It refuses one that another worktree is on.
func (s *slot) tip(ctx context.Context) (sha string, err error) {
	var list string
	if err := s.alone(ctx, func() error {
		list, err = s.git().Run(ctx, "for-each-ref", "--format=%(refname) %(objectname) %(worktreepath)", s.branchRef())
		return err
	}); err != nil {
		return "", err
	}
	rest, found := strings.CutPrefix(list, s.branchRef()+" ")
	if !found {
		return "", nil
	}
	sha, where, _ := strings.Cut(rest, " ")
	// Git also names a bare repository whose HEAD is the branch.
	if where = filepath.Clean(cmp.Or(where, s.path())); where != s.path() && !s.isBareAt(ctx, where) {
		return "", fmt.Errorf("the branch %s is checked out in %s; switch that to another, or choose another name", s.Branch, where)
	}
	return sha, nil
}

func (s *slot) isBareAt(ctx context.Context, dir string) bool {
	bare, _ := s.git().Run(ctx, "config", "--type=bool", "core.bare")
	return bare == "true" && (dir == s.Repo.CommonDir || dir+"/.git" == s.Repo.CommonDir)
}

// base returns where a new branch starts.
func (s *slot) base(ctx context.Context, name string) (Base, error) {
	git := s.git()
	var local []string
	fetchErr := errors.New("HEAD is on no branch")
	if name == "" {
		current, err := git.Lookup(ctx, "symbolic-ref", "--quiet", s.Repo.head)
		if err != nil {
			return Base{}, err
		}
		name, local = strings.TrimPrefix(current, "refs/heads/"), []string{s.Repo.head}
	} else if err := git.CheckBranch(ctx, name); err != nil {
		// Such as HEAD~2, which origin cannot be asked for.
		revision := name
		if rest, ok := strings.CutPrefix(name, "HEAD"); ok {
			revision = s.Repo.head + rest
		}
		if sha, _ := git.Commit(ctx, revision); sha != "" {
			return Base{Source: Local, SHA: sha}, nil
		}
		return Base{}, fmt.Errorf("the base: %w, nor does it name a commit", err)
	} else {
		local = []string{"refs/heads/" + name, "refs/remotes/origin/" + name, name}
	}
	if name != "" {
		var sha string
		if sha, fetchErr = s.fetch(ctx, name); fetchErr == nil {
			return Base{Source: Remote, SHA: sha}, nil
		}
	}
	for _, revision := range local {
		if sha, err := git.Commit(ctx, revision); err != nil || sha != "" {
			return Base{Source: Local, SHA: sha, FetchError: fetchErr.Error()}, err
		}
	}
	if some, err := git.Run(ctx, "for-each-ref", "--count=1"); err == nil && some == "" {
		return Base{}, fmt.Errorf("%s has no commits to start from; make one first (fetching: %w)", s.Repo.top(), fetchErr)
	}
	return Base{}, fmt.Errorf("there is no base %s here, and it cannot be fetched: %w", name, fetchErr)
}

func (s *slot) fetch(ctx context.Context, branch string) (sha string, err error) {
	fetch := func() error {
		sha, err = s.git().FetchAs(ctx, branch, s.name)
		return err
	}
	if fetch() != nil && strings.Contains(err.Error(), "worktrees/") { // it met one that was half registered
		err = s.alone(ctx, fetch)
	}
	return sha, err
}
