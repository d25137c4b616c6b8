package broker

import (
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/berth-sh/berth/internal/fspath"
	"github.com/berth-sh/berth/internal/landlock"
	"github.com/berth-sh/berth/internal/seccomp"
)

// none stands for an argument that a call does not have.
const none = -1

// subject says which arguments of a call name its file.
type subject struct {
	dirfd, path, flags int
	noFollow           bool
}

var (
	byPath = subject{dirfd: none, path: 0, flags: none}
	byLink = subject{dirfd: none, path: 0, flags: none, noFollow: true}
	byFD   = subject{dirfd: 0, path: none, flags: none}
)

func at(flags int) subject { return subject{dirfd: 0, path: 1, flags: flags} }

// change alters a pinned file. arg is the first argument after the file's name.
type change func(c *call, file, arg int) error

// guardMetadata keeps modes, owners, times and attributes from being changed
// outside the writable trees. Landlock covers none of them.
func (b *Broker) guardMetadata() {
	type rule struct {
		number uint32
		subject
		change
	}
	rules := []rule{
		{seccomp.Chmod, byPath, chmod},
		{unix.SYS_FCHMOD, byFD, chmod},
		{unix.SYS_FCHMODAT, at(none), chmod},
		{unix.SYS_FCHMODAT2, at(3), chmod},
		{seccomp.Chown, byPath, chown},
		{seccomp.Lchown, byLink, chown},
		{unix.SYS_FCHOWN, byFD, chown},
		{unix.SYS_FCHOWNAT, at(4), chown},
		{seccomp.Utime, byPath, setTimes(0)},
		{seccomp.Utimes, byPath, setTimes(1000)},
		{seccomp.Futimesat, at(none), setTimes(1000)},
		{unix.SYS_UTIMENSAT, at(3), setTimes(1)},
		{unix.SYS_SETXATTR, byPath, setAttribute},
		{unix.SYS_LSETXATTR, byLink, setAttribute},
		{unix.SYS_FSETXATTR, byFD, setAttribute},
		{unix.SYS_REMOVEXATTR, byPath, removeAttribute},
		{unix.SYS_LREMOVEXATTR, byLink, removeAttribute},
		{unix.SYS_FREMOVEXATTR, byFD, removeAttribute},
	}
	absent := seccomp.Fail(unix.ENOSYS)
	truncates := b.plan.Landlock >= landlock.SinceTruncate
	if !truncates {
		rules = append(rules, rule{unix.SYS_TRUNCATE, byPath, truncate})
	}
	b.filter.All(absent, unix.SYS_OPENAT2) // its flags are in memory
	for number, flags := range map[uint32]int{seccomp.Open: 1, unix.SYS_OPENAT: 2} {
		// This mode asks for no access, so Landlock allows it, but ioctls then work.
		b.filter.On(number, seccomp.Fail(unix.EACCES), seccomp.Masked(flags, unix.O_ACCMODE, unix.O_ACCMODE))
		if !truncates {
			// Opening for reading can truncate too, and is checked only as a read.
			b.filter.On(number, seccomp.Fail(unix.EACCES), seccomp.Masked(flags, unix.O_ACCMODE|unix.O_TRUNC, unix.O_RDONLY|unix.O_TRUNC))
		}
	}
	for _, r := range rules {
		b.on(r.number, func(c *call) (int, error) { return 0, b.alter(c, r.subject, r.change) })
	}
	b.filter.All(absent, unix.SYS_SETXATTRAT, unix.SYS_REMOVEXATTRAT, unix.SYS_FILE_SETATTR)
	b.denyFileSystemIoctls()
}

// denyFileSystemIoctls refuses the requests that change a file or a directory
// through a descriptor that was opened only for reading.
func (b *Broker) denyFileSystemIoctls() {
	const (
		direction, reads = 3 << 30, 2 << 30
		family           = 0xff << 8

		fsSetXattr       = 0x401c5820
		fsSetVersion     = 0x40087602
		fatSetAttributes = 0x40047211
		fileMap          = 0xc020660b

		ext, btrfs, bcachefs, zfs, ceph, f2fs = 'f' << 8, 0x94 << 8, 0xbc << 8, 0x83 << 8, 0x97 << 8, 0xf5 << 8
	)
	for _, request := range []uint32{unix.FICLONE, unix.FICLONERANGE, fileMap} {
		b.filter.On(unix.SYS_IOCTL, seccomp.Allow, seccomp.Is(1, request))
	}
	unsupported := seccomp.Fail(unix.ENOTTY)
	for _, request := range []uint32{fsSetXattr, fsSetVersion, fatSetAttributes, unix.FS_IOC_SET_ENCRYPTION_POLICY} {
		b.filter.On(unix.SYS_IOCTL, unsupported, seccomp.Is(1, request))
	}
	// A request that takes no argument can change a file too, and on F2FS so can one that claims to read.
	for _, fs := range []uint32{ext, btrfs, bcachefs, zfs, ceph} {
		b.filter.On(unix.SYS_IOCTL, unsupported, seccomp.Masked(1, family, fs), seccomp.Not(seccomp.Masked(1, direction, reads)))
	}
	b.filter.On(unix.SYS_IOCTL, unsupported, seccomp.Masked(1, family, f2fs))
}

func (b *Broker) alter(c *call, s subject, apply change) error {
	file, err := c.pinSubject(s)
	if err != nil {
		return err
	}
	defer unix.Close(file)
	if !b.writable(file) {
		var st unix.Stat_t
		if err := unix.Fstat(file, &st); err != nil {
			return err
		}
		if c.number == unix.SYS_UTIMENSAT && st.Mode&unix.S_IFMT == unix.S_IFCHR {
			return nil // touch /dev/null
		}
		if st.Nlink > 0 && !nameless(file) {
			return unix.EACCES
		}
	}
	return apply(c, file, max(s.dirfd, s.path)+1)
}

// nameless reports whether file is a pipe or a socket that has no path.
func nameless(file int) bool {
	var fs unix.Statfs_t
	return unix.Fstatfs(file, &fs) == nil && (fs.Type == unix.PIPEFS_MAGIC || fs.Type == unix.SOCKFS_MAGIC)
}

func (c *call) pinSubject(s subject) (int, error) {
	dirfd, flags := unix.AT_FDCWD, 0
	if s.dirfd != none {
		dirfd = c.int(s.dirfd)
	}
	if s.flags != none {
		flags = c.int(s.flags)
	}
	if flags&^(unix.AT_SYMLINK_NOFOLLOW|unix.AT_EMPTY_PATH) != 0 {
		return -1, unix.EINVAL
	}
	if s.path == none || c.args[s.path] == 0 && s.dirfd != none {
		if dirfd < 0 {
			return -1, unix.EBADF
		}
		return c.pin(dirfd, "", true)
	}
	path, err := c.text(s.path)
	if err != nil {
		return -1, err
	}
	if path == "" && flags&unix.AT_EMPTY_PATH == 0 {
		return -1, unix.ENOENT
	}
	return c.pin(dirfd, path, !s.noFollow && flags&unix.AT_SYMLINK_NOFOLLOW == 0)
}

func chmod(c *call, file, arg int) error {
	return unix.Chmod(fspath.OfDescriptor(file), uint32(c.args[arg]))
}

func chown(c *call, file, arg int) error {
	return unix.Fchownat(file, "", c.int(arg), c.int(arg+1), unix.AT_EMPTY_PATH)
}

func truncate(c *call, file, arg int) error {
	return unix.Truncate(fspath.OfDescriptor(file), int64(c.args[arg]))
}

// setTimes serves the calls whose two times have a fraction in the given
// number of nanoseconds. Zero means that they have whole seconds only.
func setTimes(unit int64) change {
	return func(c *call, file, arg int) error {
		times := []unix.Timespec{{Nsec: unix.UTIME_NOW}, {Nsec: unix.UTIME_NOW}}
		if c.args[arg] != 0 {
			var raw [4]int64
			buf := (*[32]byte)(unsafe.Pointer(&raw))[:]
			if unit == 0 {
				buf = buf[:16]
			}
			if err := c.read(c.args[arg], buf); err != nil {
				return err
			}
			if unit == 0 {
				raw = [4]int64{raw[0], 0, raw[1], 0}
			}
			times = []unix.Timespec{{Sec: raw[0], Nsec: raw[1] * unit}, {Sec: raw[2], Nsec: raw[3] * unit}}
		}
		return unix.UtimesNanoAt(file, "", times, unix.AT_EMPTY_PATH)
	}
}

// maxAttribute is the kernel's XATTR_SIZE_MAX.
const maxAttribute = 64 << 10

func setAttribute(c *call, file, arg int) error {
	name, err := c.text(arg)
	if err != nil {
		return err
	}
	if c.args[arg+2] > maxAttribute {
		return unix.E2BIG
	}
	value := make([]byte, c.args[arg+2])
	if err := c.read(c.args[arg+1], value); err != nil {
		return err
	}
	return unix.Setxattr(fspath.OfDescriptor(file), name, value, c.int(arg+3))
}

func removeAttribute(c *call, file, arg int) error {
	name, err := c.text(arg)
	if err != nil {
		return err
	}
	return unix.Removexattr(fspath.OfDescriptor(file), name)
}
