package workspace

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/berth-sh/berth/internal/fspath"
	"github.com/berth-sh/berth/internal/gitmeta"
	"github.com/berth-sh/berth/internal/hostgit"
	"github.com/berth-sh/berth/internal/state"
	"github.com/berth-sh/berth/internal/worktree"
)

const (
	// recordsDir is in the root. No workspace's name starts with a dot.
	recordsDir    = ".berth"
	recordSuffix  = ".json"
	recordVersion = 1
	// lockLimit bounds the wait for another call, whose own steps are bounded.
	lockLimit = time.Hour
)

// slot is the place of one workspace.
type slot struct {
	root, name string
	turn       state.Turn
	record
}

// record is the proof that berth made a directory, and says how far it came. It is kept
// outside the workspace and the repository, both of which agents write.
type record struct {
	Version int        `json:"version"`
	Repo    repository `json:"repo"`
	Branch  string     `json:"branch"`
	Phase   phase      `json:"phase"`
	// Start is the commit at which the branch is being made, until the workspace is.
	Start string `json:"start,omitempty"`
	// Given is as in [worktree.Filled].
	Given []string `json:"given,omitempty"`
}

type phase string

const (
	making   phase = "making"
	made     phase = "made"
	removing phase = "removing"
)

// nameFor ends in a digest, since "a/b" and "a-b" read the same, as two repositories may.
func nameFor(repo repository, branch string) string {
	project := strings.TrimSuffix(filepath.Base(strings.TrimSuffix(repo.CommonDir, "/.git")), ".git")
	readable := func(text string, most int) string {
		words := strings.FieldsFunc(text, func(c rune) bool { return c != '_' && (c < '0' || c > '9') && (c|0x20 < 'a' || c|0x20 > 'z') })
		text = strings.Join(words, "-")
		return text[:min(len(text), most)]
	}
	return readable(readable(project, 24)+"-"+branch, 80) + "_" + state.Digest(repo.CommonDir + "\x00" + branch)[:10]
}

func (s *slot) path() string              { return filepath.Join(s.root, s.name) }
func (s *slot) file(suffix string) string { return filepath.Join(s.root, recordsDir, s.name+suffix) }
func (s *slot) branchRef() string         { return "refs/heads/" + s.Branch }

func (s *slot) state() State {
	switch {
	case s.Phase != made:
		return Unfinished
	case !fspath.Exists(s.path()):
		return Missing
	}
	return Ready
}

func (s *slot) load() (found bool, err error) {
	data, err := os.ReadFile(s.file(recordSuffix))
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	} else if err != nil {
		return false, err
	}
	if err := json.Unmarshal(data, &s.record); s.Version > recordVersion {
		return false, fmt.Errorf("%s was written by a newer berth; upgrade this one", s.file(recordSuffix))
	} else if err != nil || !filepath.IsAbs(s.Repo.CommonDir) {
		return false, fmt.Errorf("the record %s is damaged; delete it, and remove %s with git", s.file(recordSuffix), s.path())
	}
	return true, nil
}

func (s *slot) save(p phase) error {
	s.Version, s.Phase = recordVersion, p
	data, err := json.Marshal(s.record)
	if err != nil {
		return err
	}
	return state.WriteFile(s.file(recordSuffix), data)
}

// lock keeps other calls for this workspace out, until s.turn ends.
func (s *slot) lock(ctx context.Context) (err error) {
	if err := os.MkdirAll(filepath.Join(s.root, recordsDir), 0o700); err != nil {
		return fmt.Errorf("cannot keep workspaces: %w", err)
	}
	s.turn, err = awaitTurn(ctx, s.file(".lock"))
	return err
}

// alone runs work under the repository's lock. Git fails if it lists the worktrees while
// one is half registered. Fetches and checkouts are slow, and stay outside.
func (s *slot) alone(ctx context.Context, work func() error) error {
	turn, err := awaitTurn(ctx, filepath.Join(s.root, recordsDir, "."+state.Digest(s.Repo.CommonDir)+".lock"))
	if err != nil {
		return err
	}
	defer turn.End()
	return work()
}

func awaitTurn(ctx context.Context, path string) (state.Turn, error) {
	ctx, cancel := context.WithTimeout(ctx, lockLimit)
	defer cancel()
	turn, err := state.AwaitTurn(ctx, path)
	if err != nil {
		err = fmt.Errorf("waiting for other calls on the workspace: %w", err)
	}
	return turn, err
}

func (s *slot) git() hostgit.Git {
	git := s.Repo.git()
	git.Hold = s.turn.File
	return git
}

// tree finds the worktree's registration from the repository's side. Its GitDir is empty if there is none.
func (s *slot) tree() worktree.Tree {
	t := worktree.Tree{Repo: gitmeta.Repo{WorkTree: s.path(), CommonDir: s.Repo.CommonDir}, Scratch: s.file(".git"), Hold: s.turn.File}
	names, _ := fspath.Names(t.CommonDir + "/worktrees")
	for _, name := range names {
		// Git adds a number to a name that is taken.
		if dir := t.CommonDir + "/worktrees/" + name; strings.HasPrefix(name, s.name) && fspath.Resolve(dir).Path == dir {
			if entry, _ := gitmeta.Pointer(dir+"/gitdir", ""); entry == t.WorkTree+"/.git" { // so it is no link
				t.GitDir = dir
			}
		}
	}
	return t
}

// headOf names a worktree's HEAD as the repository sees it.
func headOf(t worktree.Tree) string { return "worktrees/" + filepath.Base(t.GitDir) + "/HEAD" }
