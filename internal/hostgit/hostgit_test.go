package hostgit

import (
	"bufio"
	"context"
	"errors"
	"io"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/berth-sh/berth/internal/state"
)

// newRepo returns a repository with one commit, in which script has then run.
func newRepo(t *testing.T, script string) Git {
	t.Setenv("HOME", t.TempDir())
	t.Setenv("GIT_CONFIG_GLOBAL", "/dev/null")
	t.Setenv("GIT_CONFIG_NOSYSTEM", "1")
	g := Git{Dir: t.TempDir()}
	cmd := exec.Command("sh", "-ec", `git init -qb main; git config user.name Test; git config user.email test@example.com
		git commit -q --allow-empty -m first; `+script)
	cmd.Dir = g.Dir
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	return g
}

func mustRun(t *testing.T, g Git, args ...string) string {
	t.Helper()
	out, err := g.Run(t.Context(), args...)
	if err != nil {
		t.Fatal(err)
	}
	return out
}

func TestCallersRepositoryIsNotInherited(t *testing.T) {
	g, other := newRepo(t, ""), newRepo(t, "git checkout -qb other")
	t.Setenv("GIT_DIR", other.Dir+"/.git")
	if got := mustRun(t, g, "branch", "--show-current"); got != "main" {
		t.Errorf("got %q", got)
	}
	if got := mustRun(t, g.With("GIT_DIR="+other.Dir+"/.git"), "branch", "--show-current"); got != "other" {
		t.Errorf("with a variable of its own: got %q", got)
	}
}

func TestErrors(t *testing.T) {
	g := newRepo(t, "")
	t.Setenv("LC_ALL", "C.UTF-8")
	t.Setenv("LANGUAGE", "de")
	_, err := g.Run(t.Context(), "cat-file", "-t", "nothing")
	if refusal, ok := errors.AsType[*Error](err); !ok || *refusal != (Error{128, "Not a valid object name nothing"}) {
		t.Errorf("got %#v", err)
	}
	_, err = g.Run(t.Context(), "-c", "alias.flood=!echo head >&2; yes | head -100000 >&2; echo tail >&2; false", "flood")
	if text := err.Error(); len(text) > 3*kept || !strings.HasPrefix(text, "head") || !strings.HasSuffix(text, "tail") || !strings.Contains(text, "[195914 bytes omitted]") {
		t.Errorf("got %d bytes: %.100q", len(text), text)
	}
	t.Setenv("PATH", t.TempDir())
	if _, err := g.Run(t.Context(), "version"); !errors.Is(err, exec.ErrNotFound) || !strings.Contains(err.Error(), "needs git") {
		t.Errorf("got %v", err)
	}
}

func TestAnOldGitIsNamed(t *testing.T) {
	// As git 2.30 answers.
	g := newRepo(t, `mkdir old; printf '#!/bin/sh\necho --path-format=absolute; echo .git\n' >old/git; chmod +x old/git`)
	if path, err := g.Path(t.Context(), "--git-dir"); err != nil || !strings.HasSuffix(path, "/.git") {
		t.Errorf("got %q, %v", path, err)
	}
	t.Setenv("PATH", g.Dir+"/old")
	if path, err := g.Path(t.Context(), "--git-dir"); err == nil || !strings.Contains(err.Error(), "git 2.31") {
		t.Errorf("got %q, %v", path, err)
	}
}

func TestGitHoldsTheLockUntilItIsCancelled(t *testing.T) {
	g := newRepo(t, "")
	path := t.TempDir() + "/lock"
	turn, err := state.AwaitTurn(t.Context(), path)
	stdin, input, err2 := os.Pipe()
	output, stdout := io.Pipe()
	if err := errors.Join(err, err2); err != nil {
		t.Fatal(err)
	}
	defer func() { _, _, _, _ = stdin.Close(), input.Close(), output.Close(), stdout.Close() }()
	g.Hold = turn.File
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	ended := make(chan error, 1)
	go func() { ended <- g.Stream(ctx, stdin, stdout, "cat-file", "--batch-check") }()
	_, err = input.WriteString("HEAD\n")
	if _, err2 = bufio.NewReader(output).ReadString('\n'); errors.Join(err, err2, turn.File.Close()) != nil { // as if this process had died
		t.Fatal(err, err2)
	}
	if _, err := state.TryLock(path, 0); !errors.Is(err, state.ErrLocked) {
		t.Errorf("while git runs: got %v", err)
	}
	cancel()
	if err := <-ended; !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
	if turn, err = state.AwaitTurn(t.Context(), path); err != nil {
		t.Fatal(err)
	}
	turn.End()
}

func TestCommitAndCheckBranch(t *testing.T) {
	g := newRepo(t, "git tag -am note v1; git checkout -qb before; git checkout -q main")
	head := mustRun(t, g, "rev-parse", "HEAD")
	for revision, want := range map[string]string{"main": head, "v1": head, "nothing": "", "--all": ""} {
		if got, err := g.Commit(t.Context(), revision); got != want || err != nil {
			t.Errorf("%s: got %q, %v", revision, got, err)
		}
	}
	for name, valid := range map[string]bool{"a/b": true, "é@1": true, "": false, "@": false, "@{-1}": false, "-x": false, "HEAD": false, "a..b": false, "a\x00": false} {
		if err := g.CheckBranch(t.Context(), name); (err == nil) != valid {
			t.Errorf("%q: got %v", name, err)
		}
	}
}

func TestFetchChangesNoRef(t *testing.T) {
	origin := newRepo(t, "git commit -q --allow-empty -m second; git tag v1")
	g := newRepo(t, "")
	if _, err := g.Fetch(t.Context(), "main"); !errors.Is(err, ErrNoOrigin) {
		t.Errorf("got %v", err)
	}
	mustRun(t, g, "remote", "add", "origin", origin.Dir)
	before := mustRun(t, g, "for-each-ref")
	mustRun(t, g, "update-ref", "refs/berth/fetch/killed", "HEAD")
	if sha, err := g.FetchAs(t.Context(), "main", "killed"); err != nil || sha != mustRun(t, origin, "rev-parse", "HEAD") {
		t.Errorf("got %q, %v", sha, err)
	}
	for branch, want := range map[string]string{"nothing": "couldn't find remote ref", "*": "not a valid branch name"} {
		if _, err := g.Fetch(t.Context(), branch); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v", branch, err)
		}
	}
	if _, err := os.Stat(g.Dir + "/.git/FETCH_HEAD"); err == nil || mustRun(t, g, "for-each-ref") != before {
		t.Error("a ref has changed")
	}
}

func TestIncludedAreListedAndIgnored(t *testing.T) {
	g := newRepo(t, `printf '*.env\nunlisted\ndir\n' >.gitignore; mkdir dir; ln -s a.env link.env
		touch a.env ':(odd).env' tracked.env unlisted unignored dir/file; git add -f tracked.env`)
	t.Setenv("GIT_LITERAL_PATHSPECS", "1")
	for _, c := range []struct {
		list string
		want []string
	}{{"*.env\nunignored\ndir/\n", []string{":(odd).env", "a.env", "dir/file"}}, {"unignored\n", nil}, {"", nil}} {
		err := os.WriteFile(g.Dir+"/"+IncludeFile, []byte(c.list), 0o644)
		if got, err2 := g.Included(t.Context()); errors.Join(err, err2) != nil || !slices.Equal(got, c.want) {
			t.Errorf("%q: got %q, %v", c.list, got, errors.Join(err, err2))
		}
	}
}
