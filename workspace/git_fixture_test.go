package workspace_test

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/berth-sh/berth/internal/fspath"
	"github.com/berth-sh/berth/workspace"
)

const userConfig = "[user]\nname = Test\nemail = test@example.com\n[init]\ndefaultBranch = main\ntemplateDir =\n[core]\nfsync = none\n" +
	"[maintenance]\nauto = false\n[protocol \"file\"]\nallow = always\n[worktree]\nuseRelativePaths = true\n"

// TestMain keeps the real user's settings out. A test that needs others sets GIT_CONFIG_GLOBAL.
func TestMain(m *testing.M) {
	home, err := os.MkdirTemp("", "home")
	for _, entry := range os.Environ() {
		if name, _, _ := strings.Cut(entry, "="); strings.HasPrefix(name, "GIT_") || strings.HasPrefix(name, "XDG_") {
			err = errors.Join(err, os.Unsetenv(name))
		}
	}
	if err == nil {
		err = errors.Join(os.Setenv("HOME", home), os.Setenv("GIT_CONFIG_NOSYSTEM", "1"), os.WriteFile(home+"/.gitconfig", []byte(userConfig), 0o644))
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(2)
	}
	code := m.Run()
	_ = os.RemoveAll(home)
	os.Exit(code)
}

// world has the repository "repo" with one commit, and a provider.
type world struct {
	*testing.T
	*workspace.Git
	dir, repo, root string
}

func newWorld(t *testing.T) *world {
	dir := fspath.Resolve(t.TempDir()).Path
	w := &world{T: t, dir: dir, repo: dir + "/repo", root: dir + "/root"}
	w.restart()
	w.sh(dir, "create repo")
	return w
}

func parallelWorld(t *testing.T) *world {
	t.Parallel()
	return newWorld(t)
}

func (w *world) restart() {
	var err error
	w.Git, err = workspace.NewGit(workspace.GitOptions{Root: w.root})
	w.must(err)
}

func (w *world) must(err error) {
	w.Helper()
	if err != nil {
		w.Fatal(err)
	}
}

// sh runs a script that must succeed. $TOP is the world's directory.
func (w *world) sh(dir, script string) string {
	w.Helper()
	const prelude = `commit() { echo "$1" >>"$1"; git add -A; git commit -qm "$1"; }
		create() { git init -q "$1"; (cd "$1"; echo "$1" >name; commit file); }
	`
	var stderr strings.Builder
	cmd := exec.CommandContext(w.Context(), "sh", "-ec", prelude+script)
	cmd.Dir, cmd.Env, cmd.Stderr = dir, append(os.Environ(), "TOP="+w.dir), &stderr
	out, err := cmd.Output()
	if err != nil {
		w.Fatalf("%s: %v\n%s%s", script, err, out, &stderr)
	}
	return strings.TrimSpace(string(out))
}

func (w *world) prints(dir, script, want string) {
	w.Helper()
	if got := w.sh(dir, script); got != want {
		w.Fatalf("%s: got %q, want %q", script, got, want)
	}
}

// setUserConfig adds to the user's settings, in a test that is not parallel.
func (w *world) setUserConfig(more string) {
	w.must(os.WriteFile(w.dir+"/gitconfig", []byte(userConfig+more), 0o644))
	w.Setenv("GIT_CONFIG_GLOBAL", w.dir+"/gitconfig")
}

// addOrigin makes the repository a clone of "origin", as it is now.
func (w *world) addOrigin() {
	w.sh(w.dir, "mv repo origin; git clone -q origin repo")
}

func (w *world) try(branch string) error {
	_, err := w.Provision(w.Context(), workspace.Request{Repo: w.repo, Branch: branch})
	return err
}

func (w *world) from(base, branch string) workspace.Workspace {
	w.Helper()
	made, err := w.Provision(w.Context(), workspace.Request{Repo: w.repo, Base: base, Branch: branch})
	w.must(err)
	return made
}

// add provisions a branch, and expects one warning with each of warnings.
func (w *world) add(branch string, warnings ...string) workspace.Workspace {
	w.Helper()
	made := w.from("", branch)
	if !slices.EqualFunc(made.Warnings, warnings, strings.Contains) {
		w.Fatalf("got the warnings %q, want %q", made.Warnings, warnings)
	}
	return made
}

func (w *world) release(ref string) error {
	return w.Release(w.Context(), ref, workspace.ReleaseOptions{})
}

func (w *world) discard(ref string) error {
	return w.Release(w.Context(), ref, workspace.ReleaseOptions{Discard: true})
}

func (w *world) refuses(err error, want string) {
	w.Helper()
	if err == nil || !strings.Contains(err.Error(), want) {
		w.Fatalf("got %v, want an error with %q", err, want)
	}
}

func (w *world) unsaved(err error, want string) {
	w.Helper()
	if w.refuses(err, want); !errors.Is(err, workspace.ErrUnsaved) {
		w.Fatalf("got %v, want ErrUnsaved", err)
	}
}

// nothingLeft checks that there is no directory, record or registration, and no other branch.
func (w *world) nothingLeft(branches string) {
	w.Helper()
	var left []string
	for _, pattern := range []string{w.root + "/[^.]*", w.root + "/.berth/*", w.repo + "/.git/worktrees/*"} {
		paths, err := filepath.Glob(pattern)
		w.must(err)
		left = append(left, paths...)
	}
	if len(left) > 0 {
		w.Fatalf("left behind: %v", left)
	}
	w.prints(w.repo, "echo $(git for-each-ref --format='%(refname:lstrip=2)' refs/heads refs/berth)", branches)
}
