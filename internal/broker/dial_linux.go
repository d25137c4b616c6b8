package broker

import (
	"errors"
	"strconv"
	"strings"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// dial connects the caller's socket to an address that has been checked. connect, unless
// nil, makes the call itself.
func (b *Broker) dial(c *call, to address, connect func(socket int) error) error {
	if connect == nil {
		connect = func(socket int) error { return socketCall(unix.SYS_CONNECT, socket, to) }
	}
	socket, err := b.socketOf(c)
	if errors.Is(err, unix.EPERM) || errors.Is(err, unix.ENOSYS) || errors.Is(err, unix.ESRCH) {
		return b.dialAnew(c, connect)
	}
	if err != nil {
		return err
	}
	defer unix.Close(socket)
	return connect(socket)
}

// socketCall binds or connects.
func socketCall(number uintptr, socket int, to address) error {
	for {
		_, _, errno := unix.Syscall(number, uintptr(socket), uintptr(unsafe.Pointer(&to[0])), uintptr(len(to)))
		if errno == 0 {
			return nil
		}
		if errno != unix.EINTR {
			return errno
		}
	}
}

// handshakeWait is how long dialAnew holds a caller that asked not to wait.
// Some ask again to learn the outcome, which here would start over.
const handshakeWait = 2 * time.Second

// dialAnew is for containers that forbid borrowing a descriptor, as Docker
// does. It connects a new socket and puts that in the place of the caller's,
// so options that were set before connect are lost.
func (b *Broker) dialAnew(c *call, connect func(socket int) error) error {
	fd := c.int(0)
	flags, err := procField(c.proc("fdinfo/"+strconv.Itoa(fd)), "flags", 8)
	if err != nil {
		return unix.EBADF
	}
	protocol := c.protocol()
	if protocol == "" {
		return unix.ENOTSOCK
	}
	family, kinds := socketKinds(protocol)
	err = unix.EACCES
	for _, kind := range kinds {
		var socket int
		if socket, err = b.newSocket(family, kind|flags&unix.O_NONBLOCK); err != nil {
			return err
		}
		if err = connect(socket); errors.Is(err, unix.EINPROGRESS) {
			err = awaitHandshake(socket)
		}
		if err == nil || errors.Is(err, unix.EINPROGRESS) {
			if _, giveErr := c.give(socket, fd, flags&unix.O_CLOEXEC != 0); giveErr != nil {
				return giveErr
			}
			return err
		}
		if _ = unix.Close(socket); !errors.Is(err, unix.EPROTOTYPE) && !errors.Is(err, unix.ECONNREFUSED) {
			break
		}
	}
	return err
}

// protocol names the kind of socket that a call is about, or is empty.
func (c *call) protocol() string {
	var name [32]byte
	n, _ := unix.Getxattr(c.fdPath(c.int(0)), "system.sockprotoname", name[:])
	return strings.TrimRight(string(name[:max(n, 0)]), "\x00")
}

// socketKinds returns what a socket with the given protocol name may be.
func socketKinds(protocol string) (family int, kinds []int) {
	protocol, v6 := strings.CutSuffix(protocol, "v6")
	if family = unix.AF_INET; v6 {
		family = unix.AF_INET6
	}
	switch protocol {
	case "TCP", "MPTCP":
		return family, []int{unix.SOCK_STREAM}
	case "UDP":
		return family, []int{unix.SOCK_DGRAM}
	case "UNIX-STREAM":
		return unix.AF_UNIX, []int{unix.SOCK_STREAM}
	case "UNIX":
		return unix.AF_UNIX, []int{unix.SOCK_SEQPACKET, unix.SOCK_STREAM}
	}
	return 0, nil
}

func awaitHandshake(socket int) error {
	if n, _ := unix.Poll([]unix.PollFd{{Fd: int32(socket), Events: unix.POLLOUT}}, int(handshakeWait.Milliseconds())); n <= 0 {
		return unix.EINPROGRESS
	}
	errno, err := unix.GetsockoptInt(socket, unix.SOL_SOCKET, unix.SO_ERROR)
	if err == nil && errno != 0 {
		return unix.Errno(errno)
	}
	return err
}
