package sandbox

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"syscall"

	"github.com/berth-sh/berth/internal/control"
	"github.com/berth-sh/berth/internal/fspath"
	"github.com/berth-sh/berth/internal/landlock"
	"github.com/berth-sh/berth/internal/view"
	"github.com/berth-sh/berth/policy"
)

// assess refuses what the tier cannot enforce, and notes what it may run without.
func (b *blueprint) assess() error {
	for _, e := range b.view.Entries {
		if reserved(e) {
			return fmt.Errorf("cannot apply a rule to %s: the sandbox has its own", e.Path)
		}
	}
	if b.plan.Namespaces {
		if b.plan.Landlock == 0 {
			b.lacks("Landlock, which guards the host's named pipes and newly made credentials")
		}
		return nil
	}
	for _, e := range b.view.Reserved {
		if e.Named {
			return unenforceable("cannot keep commands from creating %s on a host without user namespaces", e.Path)
		}
	}
	guards, private := len(b.view.Unborn) > 0, false
	for _, e := range b.view.Entries {
		above, inWritable := b.view.WritableAbove(e.Path)
		switch {
		case e.Access == policy.Private:
			private = private || e.Path != sharedMemory
		case e.Guard:
			guards = true
		case e.Access == policy.Write && fspath.Within(e.Path, "/sys"):
			return unenforceable("cannot allow writing %s on a host without user namespaces: the kernel's own files are below it", e.Path)
		case !inWritable || e.Missing:
		case e.Access == policy.Deny:
			return unenforceable("cannot hide %s inside the writable %s on a host without user namespaces", e.Path, above.Path)
		case e.Access == policy.Read:
			return unenforceable("cannot keep %s read-only inside the writable %s on a host without user namespaces", e.Path, above.Path)
		}
	}
	if guards {
		b.lacks("read-only git metadata and settings")
	}
	if !b.plan.Enclosed {
		if private {
			b.lacks("a private /tmp ($TMPDIR stands in for it)")
		}
		if !b.plan.HostNetwork {
			b.lacks("a private loopback")
		}
		b.lacks("hidden process and file names")
	}
	if b.plan.Landlock < landlock.SinceRename {
		b.lacks("renames between directories")
	}
	return nil
}

// reserved reports whether e would restrict or replace what every sandbox has.
func reserved(e view.Entry) bool {
	if !provided(e.Path) || e.Access == policy.Read {
		return false
	}
	return e.Access != policy.Write || !isCommonDevice(e.Path)
}

func isCommonDevice(path string) bool {
	name, inDev := strings.CutPrefix(path, "/dev/")
	return inDev && (name == "ptmx" || slices.Contains(control.CommonDevices[:], name))
}

// provided reports whether every sandbox has path, whatever its rules.
func provided(path string) bool {
	return path == "/dev" || fspath.Within(path, "/proc") || fspath.Within(path, "/dev/pts") || isCommonDevice(path)
}

// isSystemRoot reports whether the kernel takes this user for root, under
// whatever ID a user namespace shows.
func isSystemRoot() bool {
	var st syscall.Stat_t
	return syscall.Stat("/proc/version", &st) != nil || int(st.Uid) == os.Geteuid()
}

// spreadRoot makes the top-level directories writable in place of the root, where
// only Landlock could keep commands from the kernel's own files.
func (b *blueprint) spreadRoot() bool {
	if b.plan.Namespaces || b.view.At("/").Access != policy.Write {
		return false
	}
	var top []view.Entry
	entries, _ := os.ReadDir("/")
	for _, e := range entries {
		if name := e.Name(); name != "dev" && name != "proc" && name != "sys" && (e.IsDir() || e.Type().IsRegular()) {
			top = append(top, view.Entry{Path: "/" + name, Access: policy.Write, Dir: e.IsDir()})
		}
	}
	b.view = b.view.With(top...)
	b.view.Entries[0].Access = policy.Read
	return true
}
