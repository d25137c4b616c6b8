package broker

import (
	"errors"
	"strings"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/berth-sh/berth/internal/fspath"
	"github.com/berth-sh/berth/internal/landlock"
	"github.com/berth-sh/berth/internal/seccomp"
)

// checksUnix reports whether the kernel cannot tell the host's Unix sockets
// from the sandbox's.
func (b *Broker) checksUnix() bool {
	return b.plan.Landlock < landlock.SinceSocketPath && !b.plan.Shielded
}

// checksTCP reports whether commands must be kept from a network that they share.
func (b *Broker) checksTCP() bool { return !b.plan.Namespaces && !b.plan.HostNetwork }

// checksBind reports whether the broker binds TCP sockets. Binding to a
// link-local IPv6 address unties a socket from the loopback device, so IPv6 is
// safe only where Landlock can keep commands from binding by themselves.
func (b *Broker) checksBind() bool { return b.checksTCP() && b.plan.Landlock >= landlock.SinceTCP }

const socketType = 0xf // the bits of a socket's type that are not flags

// guardSockets lets commands connect only to servers that they started.
// Datagrams name their target in every message, too often to broker, so the
// sockets that could send one to the host are not made at all.
func (b *Broker) guardSockets() {
	denied := seccomp.Fail(unix.EACCES)
	typeIs := func(t uint32) seccomp.Test { return seccomp.Masked(1, socketType, t) }
	if b.checksUnix() {
		b.on(unix.SYS_SOCKETPAIR, b.packetPair, typeIs(unix.SOCK_DGRAM))
		for _, number := range []uint32{unix.SYS_SOCKET, unix.SYS_SOCKETPAIR} {
			b.filter.On(number, denied, seccomp.Is(0, unix.AF_UNIX), seccomp.Not(typeIs(unix.SOCK_STREAM)), seccomp.Not(typeIs(unix.SOCK_SEQPACKET)))
		}
	}
	if b.checksBind() {
		b.on(unix.SYS_BIND, b.bind)
	} else if b.checksTCP() {
		b.filter.On(unix.SYS_SOCKET, seccomp.Fail(unix.EAFNOSUPPORT), seccomp.Is(0, unix.AF_INET6))
	}
	if b.checksTCP() {
		for _, family := range []uint32{unix.AF_INET, unix.AF_INET6} {
			inet := seccomp.Is(0, family)
			b.on(unix.SYS_SOCKET, b.loopbackSocket, inet, typeIs(unix.SOCK_STREAM), seccomp.Is(2, 0))
			b.on(unix.SYS_SOCKET, b.loopbackSocket, inet, typeIs(unix.SOCK_STREAM), seccomp.Is(2, unix.IPPROTO_TCP))
			// Go tries Multipath TCP first, and remembers this answer.
			b.filter.On(unix.SYS_SOCKET, seccomp.Fail(unix.EPROTONOSUPPORT), inet, typeIs(unix.SOCK_STREAM))
			b.filter.On(unix.SYS_SOCKET, denied, inet)
		}
		// Fast Open connects without connect.
		for number, flags := range map[uint32]int{unix.SYS_SENDTO: 3, unix.SYS_SENDMSG: 2, unix.SYS_SENDMMSG: 3} {
			b.filter.On(number, seccomp.Fail(unix.EOPNOTSUPP), seccomp.HasAny(flags, unix.MSG_FASTOPEN))
		}
		// So does the first write after this, when the port may have become the host's.
		b.filter.On(unix.SYS_SETSOCKOPT, seccomp.Ignore, seccomp.Is(1, unix.IPPROTO_TCP), seccomp.Is(2, unix.TCP_FASTOPEN_CONNECT))
		// Sharing a port with a server on the host would take its clients.
		b.filter.On(unix.SYS_SETSOCKOPT, seccomp.Ignore, seccomp.Is(1, unix.SOL_SOCKET), seccomp.Is(2, unix.SO_REUSEPORT))
	}
	if b.checksUnix() || b.checksTCP() {
		b.on(unix.SYS_LISTEN, b.listen)
		b.on(unix.SYS_CONNECT, b.connect)
	}
}

// packetPair makes a pair that keeps message boundaries as datagrams do, but
// cannot be pointed at another socket.
func (b *Broker) packetPair(c *call) (int, error) {
	pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_SEQPACKET|unix.SOCK_CLOEXEC|c.int(1)&unix.SOCK_NONBLOCK, 0)
	if err != nil {
		return 0, err
	}
	var given [2]int32
	for i, fd := range pair {
		n, giveErr := c.give(fd, none, c.int(1)&unix.SOCK_CLOEXEC != 0)
		given[i], err = int32(n), errors.Join(err, giveErr)
	}
	if err != nil {
		return 0, err
	}
	return 0, b.write(c, c.args[3], (*[8]byte)(unsafe.Pointer(&given))[:])
}

func (b *Broker) loopbackSocket(c *call) (int, error) {
	fd, err := b.newSocket(c.int(0), unix.SOCK_STREAM|c.int(1)&unix.SOCK_NONBLOCK)
	if err != nil {
		return 0, err
	}
	if b.checksBind() && !canBorrow() {
		b.fresh.keep(fd)
	}
	return c.give(fd, none, c.int(1)&unix.SOCK_CLOEXEC != 0)
}

// newSocket makes a socket for a command. With the network off it is tied to
// the loopback device, which takes a capability to undo, so a server on any
// address hears nothing from outside.
func (b *Broker) newSocket(family, kind int) (int, error) {
	fd, err := unix.Socket(family, kind|unix.SOCK_CLOEXEC, 0)
	if err == nil && family != unix.AF_UNIX && b.checksTCP() {
		if err = unix.BindToDevice(fd, "lo"); err != nil {
			_ = unix.Close(fd)
		}
	}
	return fd, err
}

// listen notes a socket as the sandbox's own.
func (b *Broker) listen(c *call) (int, error) {
	var st unix.Stat_t
	if canBorrow() {
		if socket, err := b.socketOf(c); err == nil {
			b.Adopt(socket)
			_ = unix.Close(socket)
		}
	} else if unix.Stat(c.fdPath(c.int(0)), &st) == nil && st.Mode&unix.S_IFMT == unix.S_IFSOCK && c.stillWaits() == nil {
		b.servers.add(uint32(st.Ino), anyCookie)
	}
	return 0, errProceed
}

// Adopt lets commands connect to a socket on which berth listens. b may be nil.
func (b *Broker) Adopt(socket int) {
	var st unix.Stat_t
	if cookie, err := unix.GetsockoptUint64(socket, unix.SOL_SOCKET, unix.SO_COOKIE); b != nil && err == nil && unix.Fstat(socket, &st) == nil {
		b.servers.add(uint32(st.Ino), cookie)
	}
}

// MayConnect reports whether a command could reach port on the loopback. b may be nil.
func (b *Broker) MayConnect(port uint16) bool {
	return b == nil || !b.checksTCP() || b.servers.ownsPort(port)
}

// address is a struct sockaddr.
type address []byte

func (a address) family() int { return int(a[0]) | int(a[1])<<8 }

func unixAddress(path string) address { return append(address{unix.AF_UNIX, 0}, path+"\x00"...) }

// address reads the address of a bind or a connect.
func (c *call) address() (address, error) {
	const longest = 128 // struct sockaddr_storage
	if size := c.int(2); size < 2 || size > longest {
		return nil, unix.EINVAL
	}
	a := make(address, c.int(2))
	return a, c.read(c.args[1], a)
}

func (b *Broker) bind(c *call) (int, error) {
	to, err := c.address()
	if err != nil {
		return 0, err
	}
	if to.family() != unix.AF_INET && to.family() != unix.AF_INET6 {
		return 0, errProceed // Landlock denies TCP if the caller switches to it
	}
	if _, ok := loopbackPort(to); !ok && to.family() == unix.AF_INET6 {
		return 0, unix.EADDRNOTAVAIL
	}
	socket, err := b.socketOf(c)
	if err != nil {
		return 0, err
	}
	defer unix.Close(socket)
	if err := socketCall(unix.SYS_BIND, socket, to); err != nil {
		if !canBorrow() {
			b.fresh.keep(socket) // the caller may try another port
		}
		return 0, err
	}
	return 0, nil
}

func (b *Broker) connect(c *call) (int, error) {
	to, err := c.address()
	if err != nil {
		return 0, err
	}
	if left, err := b.leave(c, to); left {
		return 0, err
	}
	switch family := to.family(); {
	case !b.checksUnix() && !b.checksTCP():
		return 0, errProceed
	case family == unix.AF_UNIX && !b.checksUnix():
		// Landlock checks the socket, and denies TCP if the caller switches to it.
		return 0, errProceed
	case family == unix.AF_UNIX && len(to) > 2 && to[2] != 0:
		path, _, _ := strings.Cut(string(to[2:]), "\x00")
		return 0, b.connectToPath(c, path)
	case family == unix.AF_UNIX:
		return 0, b.dial(c, to, func(socket int) error {
			if kind, _ := unix.GetsockoptInt(socket, unix.SOL_SOCKET, unix.SO_TYPE); !b.servers.ownsAbstract(to[2:], kind) {
				return unix.ECONNREFUSED
			}
			return socketCall(unix.SYS_CONNECT, socket, to)
		})
	case b.checksTCP() && family != unix.AF_UNSPEC && family != unix.AF_NETLINK:
		port, ok := loopbackPort(to)
		if !ok {
			return 0, unix.ENETUNREACH
		}
		if !b.servers.ownsPort(port) {
			return 0, unix.ECONNREFUSED
		}
	}
	return 0, b.dial(c, to, nil)
}

func (b *Broker) connectToPath(c *call, path string) error {
	file, err := c.pin(unix.AT_FDCWD, path, true)
	if err != nil {
		return err
	}
	defer unix.Close(file)
	if !b.writable(file) {
		return unix.EACCES
	}
	// Refused and not denied, which is how a program knows a stale socket.
	if !b.servers.ownsFile(file) {
		return unix.ECONNREFUSED
	}
	return b.dial(c, unixAddress(fspath.OfDescriptor(file)), nil)
}

// loopbackPort returns the port of an address that means this machine. The rest
// of 127/8 is left out: Docker, for one, redirects 127.0.0.11 to its resolver.
func loopbackPort(a address) (port uint16, ok bool) {
	const (
		localhost   = "\x7f\x00\x00\x01"
		ownHostName = "\x7f\x00\x01\x01" // on Debian
	)
	ip, port, ok := a.inet()
	return port, ok && isLoopback(ip) && (ip[0] != 127 || ip == localhost || ip == ownHostName)
}
