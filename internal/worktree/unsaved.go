package worktree

import (
	"cmp"
	"context"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/berth-sh/berth/internal/fspath"
	"github.com/berth-sh/berth/internal/gitmeta"
	"github.com/berth-sh/berth/internal/hostgit"
)

// Unsaved describes some work that would be lost with the worktree and its git directory, or
// returns "". head is its commit, if any, and given is from [Filled]. WorkTree may be missing.
func (t Tree) Unsaved(ctx context.Context, head string, given []string) (string, error) {
	defer os.RemoveAll(t.Scratch) //nolint:errcheck // the next use empties it
	if what := t.Interrupted(); what != "" {
		return what, nil
	}
	if head != "" {
		git := t.git(t.CommonDir)
		git.Dir = t.CommonDir
		if lost, err := git.Run(ctx, "rev-list", "-1", head, "--not", "--branches", "--tags", "--remotes", "--"); err != nil || lost != "" {
			return "the commit " + lost + " is on no branch", err
		}
	}
	if fspath.IsDir(t.WorkTree + "/.git") {
		return "its .git has been replaced with a repository", nil
	}
	if fspath.Exists(t.WorkTree) {
		git, err := t.standIn(ctx, head)
		if err != nil {
			return "", err
		}
		if what, err := t.unsavedFiles(ctx, git, given); err != nil || what != "" {
			return what, err
		}
	}
	return t.unsavedModules(ctx, given)
}

// Edited is Unsaved for the files alone, of a worktree whose submodules may be half made.
func (t Tree) Edited(ctx context.Context, head string) (string, error) {
	defer os.RemoveAll(t.Scratch) //nolint:errcheck // the next use empties it
	git, err := t.standIn(ctx, head)
	if err != nil {
		return "", err
	}
	what, _, err := t.changes(ctx, git, "all")
	return what, err
}

// Interrupted names an operation that is half done, and may hold changes that it has put aside.
func (t Tree) Interrupted() string {
	for name, what := range map[string]string{"rebase-merge": "a rebase", "rebase-apply": "a rebase", "MERGE_HEAD": "a merge"} {
		if fspath.Exists(t.GitDir + "/" + name) {
			return what + " is in progress"
		}
	}
	return ""
}

// changes asks for all that `git status` can be set to overlook, and also returns the index.
func (t Tree) changes(ctx context.Context, git hostgit.Git, ignoreSubmodules string) (what string, entries []entry, err error) {
	if err := t.copyIndex(); err != nil {
		return "", nil, err
	}
	if entries, err = readIndex(ctx, git); err != nil {
		return "", nil, err
	}
	var assumed, skipped []string
	for _, e := range entries {
		if e.tag >= 'a' {
			assumed = append(assumed, e.path)
		}
		if e.isSparse() && fspath.Exists(filepath.Join(t.WorkTree, e.path)) {
			skipped = append(skipped, e.path)
		}
	}
	// The stand-in shows what this disk can tell apart.
	head, err := os.Stat(t.Scratch + "/HEAD")
	if err != nil {
		return "", nil, err
	}
	settings := []string{
		"-c", "core.fileMode=" + strconv.FormatBool(head.Mode()&0o100 == 0), "-c", "core.ignoreCase=" + strconv.FormatBool(fspath.Exists(t.Scratch+"/head")),
		"-c", "core.ignoreStat=false", "-c", "core.trustCtime=true", "-c", "core.checkStat=default", "-c", "core.untrackedCache=false",
	}
	if !hasLFS() {
		settings = append(settings, withoutLFS...)
	}
	for flag, paths := range map[string][]string{"--no-assume-unchanged": assumed, "--no-skip-worktree": skipped} {
		if _, err := feed(ctx, git, paths, slices.Concat(settings, []string{"update-index", flag, "-z", "--stdin"})...); err != nil {
			return "", nil, err
		}
	}
	var warnings strings.Builder
	git.Stderr = &warnings
	// Git would look into a submodule by running there, with its configuration.
	status, err := git.With("LC_ALL=C").Run(ctx, append(settings, "status", "--porcelain", "-z", "--no-renames", "--untracked-files=normal", "--ignore-submodules="+ignoreSubmodules)...)
	if lines := hostgit.Split(status); err == nil && len(lines) > 0 {
		lines[0] = filepath.Join(t.WorkTree, lines[0][len("XY "):])
		return "changes to " + some(lines) + " are not committed", nil, nil
	}
	if strings.Contains(warnings.String(), "could not open directory") {
		return "a directory in " + t.WorkTree + " cannot be read", nil, err
	}
	return "", entries, err
}

func (t Tree) unsavedFiles(ctx context.Context, git hostgit.Git, given []string) (string, error) {
	what, entries, err := t.changes(ctx, git, "dirty")
	for _, e := range entries {
		if e.isGitlink() && err == nil && what == "" {
			what, err = t.unsavedSubmodule(ctx, filepath.Join(t.WorkTree, e.path), given)
		}
	}
	return what, err
}

func (t Tree) unsavedSubmodule(ctx context.Context, dir string, given []string) (string, error) {
	names, err := fspath.Names(dir)
	if !fspath.Exists(dir) || fspath.Resolve(dir).Path != dir || err == nil && len(names) == 0 {
		return "", nil
	}
	var ok bool
	if t.Repo, ok = gitmeta.Open(dir); !ok || t.GitDir != t.CommonDir || !fspath.Exists(t.GitDir+"/HEAD") {
		return dir + " has files, and no repository of its own", nil
	}
	git, err := t.nestedStandIn()
	if err != nil {
		return "", err
	}
	if what, err := t.unsavedCommits(ctx, git, given); err != nil || what != "" {
		return what, err
	}
	what, err := t.unsavedFiles(ctx, git, given)
	if err != nil || what != "" {
		return what, err
	}
	return t.unsavedModules(ctx, given)
}

var leftDetached = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`\tcheckout: moving from ([0-9a-f]{40,64}) to `) })

// unsavedCommits looks in a repository that goes with the worktree, so only a push saves them.
func (t Tree) unsavedCommits(ctx context.Context, git hostgit.Git, given []string) (string, error) {
	var revisions, lost strings.Builder
	for _, sha := range given {
		revisions.WriteString("^" + sha + "\n")
	}
	// A submodule is detached, so `git submodule update` leaves its commits on no ref.
	log, _ := fspath.ReadFile(t.GitDir+"/logs/HEAD", maxIndex)
	if t.usesReftable() {
		shown, err := git.Run(ctx, "log", "--walk-reflogs", "--no-show-signature", "--ignore-missing", "--format=%x09%gs", "HEAD", "--")
		if err != nil {
			return "", err
		}
		log = []byte(shown)
	}
	for _, left := range leftDetached().FindAllSubmatch(log, -1) {
		revisions.WriteString(string(left[1]) + "\n")
	}
	err := git.Stream(ctx, strings.NewReader(revisions.String()), &lost, "rev-list", "-1", "--ignore-missing", "--stdin", "--all", "--not", "--remotes")
	if err != nil || lost.Len() == 0 {
		return "", err
	}
	return "the commit " + strings.TrimSpace(lost.String()) + " is only in " + t.GitDir + ", and has not been pushed", nil
}

// unsavedModules looks at the repositories that `git submodule` keeps in GitDir, checked out or not.
func (t Tree) unsavedModules(ctx context.Context, given []string) (what string, err error) {
	top := t.GitDir + "/modules"
	if !fspath.Exists(top) {
		return "", nil
	}
	err = filepath.WalkDir(top, func(dir string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.IsDir() || !fspath.Exists(dir+"/HEAD") || !fspath.Exists(dir+"/objects") {
			return err
		}
		t.Repo = gitmeta.Repo{WorkTree: t.Scratch, GitDir: dir, CommonDir: dir}
		git, err := t.nestedStandIn()
		if err == nil {
			what, err = t.unsavedCommits(ctx, git, given)
		}
		if err == nil && what == "" {
			what, err = t.unsavedModules(ctx, given)
		}
		if what != "" {
			return cmp.Or(err, fs.SkipAll)
		}
		return cmp.Or(err, fs.SkipDir)
	})
	return what, err
}
