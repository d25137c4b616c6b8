package broker

import (
	"bytes"
	"errors"
	"strconv"
	"strings"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/berth-sh/berth/internal/fspath"
)

// notification is struct seccomp_notif.
type notification struct {
	id     uint64
	tid    uint32
	_      uint32
	number uint32
	_      uint32
	_      uint64
	args   [6]uint64
}

// call is a system call that waits for an answer.
type call struct {
	notification
	listener int
}

// int returns an argument that the kernel reads as an int.
func (c *call) int(arg int) int { return int(int32(c.args[arg])) }

func (c *call) proc(name string) string { return procPath(int(c.tid), name) }

func procPath(pid int, name string) string { return "/proc/" + strconv.Itoa(pid) + "/" + name }

func (c *call) fdPath(fd int) string { return c.proc("fd/" + strconv.Itoa(fd)) }

func (c *call) answer(result int, err error) {
	response := struct {
		id    uint64
		value int64
		errno int32
		flags uint32
	}{id: c.id}
	switch errno, isErrno := errors.AsType[unix.Errno](err); {
	case err == nil:
		response.value = int64(result)
	case errors.Is(err, errProceed):
		response.flags = unix.SECCOMP_USER_NOTIF_FLAG_CONTINUE
	case isErrno:
		response.errno = -int32(errno)
	default:
		response.errno = -int32(unix.EACCES)
	}
	_, _ = c.control(unix.SECCOMP_IOCTL_NOTIF_SEND, unsafe.Pointer(&response))
}

func (c *call) control(request uintptr, arg unsafe.Pointer) (int, error) {
	for {
		if result, err := ioctl(c.listener, request, arg); !errors.Is(err, unix.EINTR) {
			return result, err
		}
	}
}

// stillWaits proves that what was read by thread ID was the caller's, and not
// that of a process that took over the ID.
func (c *call) stillWaits() error {
	_, err := c.control(unix.SECCOMP_IOCTL_NOTIF_ID_VALID, unsafe.Pointer(&c.id))
	return err
}

// copy reads the caller's memory. What it read counts only if the caller still waits.
func (c *call) copy(address uint64, buf []byte) error {
	if len(buf) == 0 {
		return nil
	}
	local := unix.Iovec{Base: &buf[0], Len: uint64(len(buf))}
	n, err := unix.ProcessVMReadv(int(c.tid), []unix.Iovec{local}, []unix.RemoteIovec{{Base: uintptr(address), Len: len(buf)}}, 0)
	if errors.Is(err, unix.EPERM) || errors.Is(err, unix.ENOSYS) {
		// Docker 20 forbids that call, but not the slower file.
		memory, err := unix.Open(c.proc("mem"), unix.O_RDONLY|unix.O_CLOEXEC, 0)
		if err != nil {
			return err
		}
		defer unix.Close(memory)
		n, _ = unix.Pread(memory, buf, int64(address))
	}
	return whole(n, buf)
}

func whole(n int, buf []byte) error {
	if n < len(buf) {
		return unix.EFAULT
	}
	return nil
}

// read fills buf from the caller's memory.
func (c *call) read(address uint64, buf []byte) error {
	if err := c.copy(address, buf); err != nil {
		return err
	}
	return c.stillWaits()
}

// write puts buf in the caller's memory.
func (b *Broker) write(c *call, address uint64, buf []byte) error {
	if b.plan.Namespaces { // /proc may be read-only, and whoever takes over an ID is a command
		if err := c.stillWaits(); err != nil {
			return err
		}
		local := unix.Iovec{Base: &buf[0], Len: uint64(len(buf))}
		n, _ := unix.ProcessVMWritev(int(c.tid), []unix.Iovec{local}, []unix.RemoteIovec{{Base: uintptr(address), Len: len(buf)}}, 0)
		return whole(n, buf)
	}
	// The file stays the caller's, where its ID could pass to a process of the host.
	memory, err := unix.Open(c.proc("mem"), unix.O_WRONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer unix.Close(memory)
	if err := c.stillWaits(); err != nil {
		return err
	}
	n, _ := unix.Pwrite(memory, buf, int64(address))
	return whole(n, buf)
}

// text reads the string that an argument points to.
func (c *call) text(arg int) (string, error) {
	// In aligned pieces, since the next page may not be mapped.
	const piece = 512
	var text []byte
	for address := c.args[arg]; len(text) < unix.PathMax; {
		buf := make([]byte, piece-address%piece)
		if err := c.copy(address, buf); err != nil {
			return "", err
		}
		if last, _, ended := bytes.Cut(buf, []byte{0}); ended {
			return string(append(text, last...)), c.stillWaits()
		}
		text, address = append(text, buf...), address+uint64(len(buf))
	}
	return "", unix.ENAMETOOLONG
}

// give closes fd and hands it to the caller: as descriptor at, or as the lowest
// free one if at is negative.
func (c *call) give(fd, at int, closeOnExec bool) (int, error) {
	defer unix.Close(fd)
	request := struct {
		id                        uint64
		flags, from, to, newFlags uint32
	}{id: c.id, from: uint32(fd)}
	if at >= 0 {
		request.flags, request.to = unix.SECCOMP_ADDFD_FLAG_SETFD, uint32(at)
	}
	if closeOnExec {
		request.newFlags = unix.O_CLOEXEC
	}
	return c.control(unix.SECCOMP_IOCTL_NOTIF_ADDFD, unsafe.Pointer(&request))
}

// procField reads a number from a file of "key: value" lines.
func procField(path, key string, base int) (int, error) {
	data, err := fspath.ReadFile(path, 1<<20)
	if err != nil {
		return 0, err
	}
	for line := range strings.Lines(string(data)) {
		if value, ok := strings.CutPrefix(line, key+":"); ok {
			n, err := strconv.ParseInt(strings.TrimSpace(value), base, 0)
			return int(n), err
		}
	}
	return 0, unix.EINVAL
}

// pin opens path as the caller would, without reading or writing it. An empty
// path means dirfd itself.
func (c *call) pin(dirfd int, path string, follow bool) (int, error) {
	start := c.proc("cwd")
	if fd, rest, ok := throughDescriptor(path); ok && (follow || rest != "") {
		dirfd, path = fd, rest
	}
	how := unix.OpenHow{Flags: unix.O_PATH | unix.O_CLOEXEC, Resolve: unix.RESOLVE_NO_MAGICLINKS}
	switch {
	case strings.HasPrefix(path, "/"):
		start = c.proc("root")
		how.Resolve |= unix.RESOLVE_IN_ROOT
	case dirfd != unix.AT_FDCWD:
		start = c.fdPath(dirfd)
	}
	base, err := unix.Open(start, unix.O_PATH|unix.O_CLOEXEC, 0)
	if errors.Is(err, unix.ENOENT) {
		return -1, unix.EBADF
	}
	if err != nil {
		return -1, err
	}
	if err := c.stillWaits(); err != nil {
		_ = unix.Close(base)
		return -1, err
	}
	if path == "" {
		return base, nil
	}
	defer unix.Close(base)
	if !follow {
		how.Flags |= unix.O_NOFOLLOW
	}
	for {
		// EAGAIN means that a rename raced with "..".
		if fd, err := unix.Openat2(base, path, &how); !errors.Is(err, unix.EAGAIN) || c.stillWaits() != nil {
			return fd, err
		}
	}
}

// throughDescriptor recognises a path that starts at one of the caller's
// descriptors. Resolved here, it would start at one of the broker's.
func throughDescriptor(path string) (fd int, rest string, ok bool) {
	for _, prefix := range []string{"/proc/self/fd/", "/proc/thread-self/fd/", "/dev/fd/"} {
		if tail, found := strings.CutPrefix(path, prefix); found {
			number, rest, _ := strings.Cut(tail, "/")
			fd, err := strconv.Atoi(number)
			return fd, strings.TrimLeft(rest, "/"), err == nil && fd >= 0
		}
	}
	return 0, "", false
}

// writable reports whether a pinned file lies in a tree that commands may
// change, by the name that the kernel has for it.
func (b *Broker) writable(fd int) bool {
	var buf [unix.PathMax]byte
	n, err := unix.Readlink(fspath.OfDescriptor(fd), buf[:])
	return err == nil && fspath.WithinAny(string(buf[:n]), b.plan.Writable)
}
