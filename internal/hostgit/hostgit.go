// Package hostgit runs the user's git on this host, in the user's own repository.
//
// It is not for a repository whose configuration an agent could have written.
package hostgit

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"time"
)

// Git runs commands in one directory.
type Git struct {
	Dir string
	// Env adds "NAME=VALUE" entries.
	Env []string
	// Hold is a locked file that git inherits, so that the lock outlasts this process if git does.
	Hold *os.File
	// Stderr, if set, also gets what git says when it succeeds.
	Stderr io.Writer
}

// With returns g with more variables.
func (g Git) With(env ...string) Git {
	g.Env = slices.Concat(g.Env, env)
	return g
}

// Error is git's refusal.
type Error struct {
	// Code is the exit code, and Message what git wrote to stderr.
	Code    int
	Message string
}

func (e *Error) Error() string { return e.Message }

// locating are the variables that would lead git to another repository or other paths, as under a hook.
var locating = strings.Fields(`GIT_DIR GIT_WORK_TREE GIT_INDEX_FILE GIT_COMMON_DIR GIT_OBJECT_DIRECTORY GIT_ALTERNATE_OBJECT_DIRECTORIES
	GIT_IMPLICIT_WORK_TREE GIT_NAMESPACE GIT_PREFIX GIT_SHALLOW_FILE GIT_GRAFT_FILE GIT_QUARANTINE_PATH GIT_CONFIG
	GIT_LITERAL_PATHSPECS GIT_GLOB_PATHSPECS GIT_NOGLOB_PATHSPECS GIT_ICASE_PATHSPECS`)

// always keeps prompts away, and messages in English, since some are read. Replacements are off: an
// agent can write refs/replace, and with those git would show berth other objects than it packs or fetched.
var always = []string{"GIT_TERMINAL_PROMPT=0", "GIT_OPTIONAL_LOCKS=0", "LANGUAGE=C", "GIT_NO_REPLACE_OBJECTS=1"}

// limit bounds a command whose context does not.
const limit = 30 * time.Minute

// Refused reports whether git itself said no, and was not missing or interrupted.
func Refused(err error) bool {
	refusal, ok := errors.AsType[*Error](err)
	return ok && refusal.Code > 0
}

// Stream runs git with no hooks and no prompts. Either stream may be nil.
func (g Git) Stream(ctx context.Context, stdin io.Reader, stdout io.Writer, args ...string) error {
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	cmd := exec.CommandContext(ctx, "git", slices.Concat([]string{"-C", g.Dir, "-c", "core.hooksPath=/dev/null", "-c", "core.fsmonitor=false"}, args)...)
	cmd.Env = slices.Concat(slices.DeleteFunc(os.Environ(), func(entry string) bool {
		name, _, _ := strings.Cut(entry, "=")
		return slices.Contains(locating, name)
	}), always, g.Env)
	var stderr ends
	cmd.Stdin, cmd.Stdout, cmd.Stderr, cmd.WaitDelay = stdin, stdout, &stderr, 2*time.Second
	if g.Stderr != nil {
		cmd.Stderr = io.MultiWriter(&stderr, g.Stderr)
	}
	if g.Hold != nil {
		cmd.ExtraFiles = []*os.File{g.Hold}
	}
	cmd.Cancel = func() error { return cmd.Process.Signal(syscall.SIGTERM) } // so that it removes its locks
	err := cmd.Run()
	switch exit, exited := errors.AsType[*exec.ExitError](err); {
	case err == nil || errors.Is(err, exec.ErrWaitDelay):
		return nil
	case ctx.Err() != nil:
		return fmt.Errorf("git: %w", ctx.Err())
	case exited:
		return &Error{exit.ExitCode(), cmp.Or(strings.TrimPrefix(strings.TrimSpace(stderr.String()), "fatal: "), "git: "+exit.String())}
	case errors.Is(err, exec.ErrNotFound):
		return fmt.Errorf("this needs git on this host: %w", err)
	}
	return err
}

// Run returns what git prints, without the last newline.
func (g Git) Run(ctx context.Context, args ...string) (string, error) {
	var out strings.Builder
	err := g.Stream(ctx, nil, &out, args...)
	return strings.TrimSuffix(out.String(), "\n"), err
}

// Lookup is Run for a command that exits with 1 if it finds nothing, which is then "" and no error.
func (g Git) Lookup(ctx context.Context, args ...string) (string, error) {
	out, err := g.Run(ctx, args...)
	if refusal, ok := errors.AsType[*Error](err); ok && refusal.Code == 1 {
		return "", nil
	}
	return out, err
}

// Path returns the absolute path that an option of rev-parse names, such as "--git-dir".
// It refuses a git that is too old for this package.
func (g Git) Path(ctx context.Context, option string) (string, error) {
	const absolute = "--path-format=absolute"
	path, err := g.Run(ctx, "rev-parse", absolute, option)
	if strings.HasPrefix(path, absolute) { // it repeats an option that it does not know
		return "", errors.New("this needs git 2.31 or later on this host")
	}
	return path, err
}

// Commit returns the commit that a revision names, or "" if there is none.
func (g Git) Commit(ctx context.Context, revision string) (string, error) {
	return g.Lookup(ctx, "rev-parse", "--verify", "--quiet", "--end-of-options", revision+"^{commit}")
}

// CheckBranch refuses what cannot name a branch.
func (g Git) CheckBranch(ctx context.Context, name string) error {
	// git would take "@{-1}" for the branch before this one.
	if name == "@" || strings.Contains(name, "@{") || strings.Contains(name, "\x00") {
		return &Error{Code: 1, Message: "'" + name + "' is not a valid branch name"}
	}
	_, err := g.Run(ctx, "check-ref-format", "--branch", name)
	return err
}

// Split returns the entries of a list that ends each with a NUL.
func Split(list string) []string {
	return strings.FieldsFunc(list, func(c rune) bool { return c == 0 })
}
