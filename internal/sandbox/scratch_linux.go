package sandbox

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/berth-sh/berth/internal/control"
	"github.com/berth-sh/berth/internal/fspath"
	"github.com/berth-sh/berth/internal/view"
	"github.com/berth-sh/berth/policy"
)

const sharedMemory = "/dev/shm"

// Scratch is a directory on the host for the temporary files of several
// sandboxes, so that a client keeps its /tmp when its sandbox is rebuilt.
type Scratch struct {
	dir string
	// elsewhere has the real directories behind paths that the host need not have.
	elsewhere map[string]string
	// janitor, unless nil, removes the directory, even if this process is killed.
	janitor *Sandbox
}

// NewScratch makes a Scratch.
func NewScratch(ctx context.Context) (*Scratch, error) {
	janitor, err := openUnconfined(ctx, control.Plan{OwnsTempDir: true}, Report{})
	if err != nil {
		return nil, err
	}
	return &Scratch{dir: janitor.tempDir, janitor: janitor}, nil
}

// LastingScratch returns a Scratch in dir, a real path, which Close leaves there. The
// inits that use it hold a shared lock on it.
func LastingScratch(dir string, elsewhere map[string]string) *Scratch {
	return &Scratch{dir: dir, elsewhere: elsewhere}
}

// Close removes the directory. The sandboxes that use it must be closed.
func (s *Scratch) Close() error {
	if s.janitor == nil {
		return nil
	}
	return s.janitor.Close()
}

// makeTempDir gives a sandbox that has its init a directory of its own.
func (s *Sandbox) makeTempDir() (err error) {
	// Preferably where other sandboxes cannot read, and short enough for sockets.
	for _, parent := range []string{"/tmp", os.TempDir()} {
		dir := filepath.Join(cmp.Or(fspath.Resolve(parent).Path, parent), "berth-"+strings.ToLower(rand.Text()[:10]))
		s.foretell(dir)
		if err = os.Mkdir(dir, 0o700); err == nil {
			s.tempDir, s.ownsTempDir = dir, true
			return nil
		}
	}
	return fmt.Errorf("cannot make the sandbox's temporary directory: %w", err)
}

// HasPrivateDirs reports whether a sandbox with the view v has a use for a Scratch.
func HasPrivateDirs(v *view.View) bool { return slices.ContainsFunc(v.Entries, isScratch) }

func isScratch(e view.Entry) bool { return e.Access == policy.Private && e.Path != sharedMemory }

// planTempDir settles where on the host temporary files go, if anywhere.
func (b *blueprint) planTempDir() (err error) {
	s := b.sandbox
	switch scratch := b.options.Scratch; {
	case scratch != nil:
		s.tempDir = scratch.dir
		lock, err := unix.Open(s.tempDir, unix.O_RDONLY|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
		if err != nil {
			return &os.PathError{Op: "open", Path: s.tempDir, Err: err}
		}
		_ = unix.Flock(lock, unix.LOCK_SH|unix.LOCK_NB)
		b.held = append(b.held, lock)
	case !b.plan.Namespaces:
		if err = b.launched(); err == nil {
			err = s.makeTempDir()
		}
		if err != nil {
			return err
		}
		b.plan.OwnsTempDir = true
	}
	if !b.plan.Namespaces {
		b.plan.TempDir, s.redirectsTemp = s.tempDir, !b.options.Kept || HasPrivateDirs(b.view)
	}
	return nil
}

// source returns where the host has what the sandbox shows at path.
func (b *blueprint) source(path string) string {
	if s := b.options.Scratch; s != nil && s.elsewhere[path] != "" {
		return s.elsewhere[path]
	}
	return path
}

// scratchFor returns the host's directory that an entry shows in place of its own, if any.
func (b *blueprint) scratchFor(e view.Entry) string {
	if dir := b.source(e.Path); dir != e.Path {
		return dir
	}
	if b.options.Scratch == nil || !isScratch(e) {
		return ""
	}
	dir := b.sandbox.tempDir + "/" + strings.ReplaceAll(e.Path[1:], "/", "-")
	if err := os.Mkdir(dir, 0o700); err == nil {
		_ = unix.Chmod(dir, 0o777|unix.S_ISVTX)
	} else if !errors.Is(err, os.ErrExist) {
		b.unmade = err
	}
	return dir
}
