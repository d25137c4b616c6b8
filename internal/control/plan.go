// Package control is the private protocol between berth and a sandbox's init.
// Both ends are always the same binary, so it has no version.
package control

import (
	"time"

	"github.com/berth-sh/berth/internal/codec"
)

// ShutdownLimit is how long an init waits for killed processes to end.
const ShutdownLimit = 5 * time.Second

// CopiesDir is where a sandbox with namespaces finds its private copies, each
// in a directory named by its Mount.Name.
const CopiesDir = "/dev/berth"

// UpperDir is the directory in an Overlay's Name that has the changes.
const UpperDir = "upper"

// CommonDevices are the files in /dev that every sandbox may use.
var CommonDevices = [...]string{"null", "zero", "full", "random", "urandom", "tty"}

// DeviceName returns the name of the common device with the number rdev, if it
// is the same for every process, or else "".
func DeviceName(rdev uint64) string {
	const memory = 1 << 8
	switch rdev {
	case memory | 3:
		return "null"
	case memory | 5:
		return "zero"
	case memory | 7:
		return "full"
	case memory | 8:
		return "random"
	case memory | 9:
		return "urandom"
	}
	return ""
}

// Plan tells an init how to confine its commands. Its descriptors are the
// Landlock ruleset, if Landlock is above zero, then a cgroup.procs and a parent
// directory for each of Cgroups, then any that the init is only to hold. berth
// goes on adding to the ruleset until it sends Seal.
type Plan struct {
	// Unconfined makes an init that only tracks its commands and cleans up.
	Unconfined bool
	// Shielded, with Unconfined, still keeps commands from acting on other processes.
	Shielded bool
	// Enclosed says that the sandbox has a container, and so its namespaces, to itself.
	Enclosed bool
	// Kept prepares for Regrant.
	Kept        bool
	Namespaces  bool
	HostNetwork bool
	// Exits says which connections the init can hand to berth.
	Exits Exits
	// UID and GID are the caller's, and the only ones in the user namespace.
	UID, GID int
	// Landlock is the version of Landlock to rely on. Zero means none.
	Landlock int
	// Tag and TagResource are the sandbox's lineage.
	Tag         uint64
	TagResource int

	// Pins are directories and links that must keep their names.
	Pins []string
	// Mounts are sorted by path, and the first is the root.
	Mounts []Mount
	// Reserved are missing names, each ReadOnly or a Mask, that get a placeholder
	// while any process runs.
	Reserved []Mount
	// TmpfsSize bounds the private directories. Zero is the kernel's default.
	TmpfsSize int64
	// SystemRoot is set if the caller is root in the kernel's eyes.
	SystemRoot bool

	// Writable lists the trees that commands may change.
	Writable []string
	// TempDir is a directory on the host for temporary files.
	TempDir string
	// OwnsTempDir has the init remove it, once no other init has it locked.
	OwnsTempDir bool
	// Foretold, unless empty, is all that this message says, and the plan is still to come. It is a
	// directory that berth is about to make, which the init removes if no sandbox comes of it.
	Foretold string

	// Eager asks for Ready as soon as the tier is known to work, so that the first
	// command is on its way while the mounts are placed. A later failure is Closed.
	Eager bool

	// Terminal asks for a terminal for the command that is started as a job.
	Terminal bool
	// SpareTerminals is how many more to make ahead, and lend to commands in turn.
	// Without namespaces, only those can be opened by name.
	SpareTerminals int

	// Cgroups name the groups that commands join.
	Cgroups []string
	// DataLimit and ProcessLimit are resource limits. Zero means none.
	DataLimit    int64
	ProcessLimit int
}

// Code implements [codec.Value].
func (p *Plan) Code(c *codec.Coder) {
	codec.Bool(c, &p.Unconfined)
	codec.Bool(c, &p.Shielded)
	codec.Bool(c, &p.Enclosed)
	codec.Bool(c, &p.Kept)
	codec.Bool(c, &p.Namespaces)
	codec.Bool(c, &p.HostNetwork)
	codec.Int(c, &p.Exits)
	codec.Int(c, &p.UID)
	codec.Int(c, &p.GID)
	codec.Int(c, &p.Landlock)
	codec.Int(c, &p.Tag)
	codec.Int(c, &p.TagResource)
	codec.Strings(c, &p.Pins)
	codec.List(c, &p.Mounts)
	codec.List(c, &p.Reserved)
	codec.Int(c, &p.TmpfsSize)
	codec.Bool(c, &p.SystemRoot)
	codec.Strings(c, &p.Writable)
	codec.String(c, &p.TempDir)
	codec.Bool(c, &p.OwnsTempDir)
	codec.String(c, &p.Foretold)
	codec.Bool(c, &p.Eager)
	codec.Bool(c, &p.Terminal)
	codec.Int(c, &p.SpareTerminals)
	codec.Strings(c, &p.Cgroups)
	codec.Int(c, &p.DataLimit)
	codec.Int(c, &p.ProcessLimit)
}

// MountKind is what a mount shows.
type MountKind uint8

// The kinds of mount.
const (
	ReadOnly MountKind = iota // the host's tree
	Writable                  // the host's tree
	Mask                      // an empty file or directory that cannot be opened
	Skeleton                  // a read-only directory with only the mounts below it
	Private                   // a writable directory: empty, or the host's at Name
	Overlay                   // the host's tree, with changes kept in Name
	Copy                      // a private copy made of Files
	Symlink                   // no mount, but a link to Name
	Devices                   // a minimal /dev
	Proc                      // the sandbox's /proc
)

// Mount is one step in building the sandbox's file system.
type Mount struct {
	Kind MountKind
	// Path holds no symbolic link.
	Path string
	Dir  bool
	// Protects is set if losing the mount would widen access. The kernel drops
	// a mount when the host replaces the file under it, so these are watched.
	Protects bool
	// Name depends on Kind.
	Name string
	// Base is, for an Overlay, the directory that Name mirrors: Path or one above.
	Base string
	// Below are, for an Overlay, other directories like Name, whose changes it shows too.
	Below []string
	// Files are the content of a Copy, or the names that an Overlay leaves out.
	Files []File
}

// Code implements [codec.Value].
func (m *Mount) Code(c *codec.Coder) {
	codec.Int(c, &m.Kind)
	codec.String(c, &m.Path)
	codec.Bool(c, &m.Dir)
	codec.Bool(c, &m.Protects)
	codec.String(c, &m.Name)
	codec.String(c, &m.Base)
	codec.Strings(c, &m.Below)
	codec.List(c, &m.Files)
}

// File is a file below a mount.
type File struct {
	Name string
	Mode uint32
	Data string
}

// Code implements [codec.Value].
func (f *File) Code(c *codec.Coder) {
	codec.String(c, &f.Name)
	codec.Int(c, &f.Mode)
	codec.String(c, &f.Data)
}
