package sandbox

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"

	"github.com/berth-sh/berth/internal/control"
	"github.com/berth-sh/berth/internal/fspath"
	"github.com/berth-sh/berth/internal/initproc"
	"github.com/berth-sh/berth/internal/landlock"
	"github.com/berth-sh/berth/internal/view"
	"github.com/berth-sh/berth/policy"
)

// fillRuleset adds the Landlock rules for the host's files. They follow a file
// into the sandbox's mounts; the init adds those for what it mounts anew.
func (b *blueprint) fillRuleset() error {
	if b.plan.Landlock == 0 {
		return nil
	}
	rules := b.rules
	for _, e := range b.view.Entries {
		if err := b.grant(rules, e); err != nil {
			return err
		}
	}
	if b.options.RunsSelf {
		if err := grantSelf(rules); err != nil {
			return err
		}
	}
	if b.plan.Namespaces {
		return nil
	}
	for _, name := range append(control.CommonDevices[:], "ptmx") {
		if device := fspath.Resolve("/dev/" + name); device.Err == nil {
			if err := rules.AllowPath(unix.AT_FDCWD, device.Path, landlock.Device); err != nil {
				return err
			}
		}
	}
	return rules.AllowPath(unix.AT_FDCWD, "/proc", landlock.Read)
}

func grantSelf(rules landlock.Ruleset) error {
	fd, err := unix.Open(initproc.Self, unix.O_PATH|unix.O_CLOEXEC, 0)
	if err != nil {
		return &os.PathError{Op: "open", Path: initproc.Self, Err: err}
	}
	defer unix.Close(fd)
	return rules.Allow(fd, landlock.Read&^landlock.List)
}

func (b *blueprint) grant(rules landlock.Ruleset, e view.Entry) error {
	above := b.view.Above(e.Path).Access
	inDev := fspath.Below(e.Path, "/dev")
	switch {
	case e.Access == policy.Deny || e.Access == policy.Private || provided(e.Path):
		return nil
	case e.Access == policy.Write && inDev && !fspath.Within(e.Path, "/dev/shm"):
		return rules.AllowPath(unix.AT_FDCWD, e.Path, landlock.Device)
	case e.Access == policy.Write:
		return rules.AllowPath(unix.AT_FDCWD, e.Path, landlock.Write)
	case above == policy.Write || above == policy.Read && !inDev:
		return nil
	}
	holes := b.holes(e.Path)
	if len(holes) == 0 {
		return rules.AllowPath(unix.AT_FDCWD, b.source(e.Path), landlock.Read)
	}
	if err := rules.AllowPath(unix.AT_FDCWD, e.Path, landlock.List); err != nil {
		return err
	}
	return b.around(e.Path, holes, func(p piece) error {
		if p.split || p.kind != unix.DT_DIR && p.kind != unix.DT_REG {
			return nil
		}
		fd, err := unix.Openat(p.dirfd, p.name, unix.O_PATH|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
		if errors.Is(err, unix.EMFILE) || errors.Is(err, unix.ENFILE) || errors.Is(err, unix.ENOMEM) {
			return os.NewSyscallError("open", err)
		}
		if err != nil {
			return nil //nolint:nilerr // gone meanwhile, or out of this user's reach
		}
		defer unix.Close(fd)
		access := landlock.Read
		if p.kind == unix.DT_REG {
			access &^= landlock.List
		}
		if err := rules.Allow(fd, access); !errors.Is(err, unix.EBADFD) {
			return err
		}
		return nil // a kernel object, such as a namespace, mounted on a file
	})
}
