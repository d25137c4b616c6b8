// Package sockdiag asks the kernel about the sockets of this network namespace.
package sockdiag

import (
	"errors"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

// Word returns the number with which b starts, in the machine's byte order.
func Word(b []byte) uint32 { return *(*uint32)(unsafe.Pointer(&b[:4][0])) }

func open() (int, error) {
	return unix.Socket(unix.AF_NETLINK, unix.SOCK_RAW|unix.SOCK_CLOEXEC, unix.NETLINK_SOCK_DIAG)
}

func send(fd int, flags uint32, request []uint32) error {
	size := unix.SizeofNlMsghdr + 4*len(request)
	words := append([]uint32{uint32(size), unix.SOCK_DIAG_BY_FAMILY | (unix.NLM_F_REQUEST|flags)<<16, 0, 0}, request...)
	_, err := unix.Write(fd, unsafe.Slice((*byte)(unsafe.Pointer(&words[0])), size))
	return err
}

// Dump sends a dump request and passes each record to visit.
func Dump(request []uint32, visit func([]byte)) error {
	fd, err := open()
	if err != nil {
		return err
	}
	defer unix.Close(fd)
	if err := send(fd, unix.NLM_F_DUMP, request); err != nil {
		return err
	}
	buf := make([]byte, 32<<10)
	for {
		n, err := unix.Read(fd, buf)
		if errors.Is(err, unix.EINTR) {
			continue
		}
		if err != nil {
			return err
		}
		messages, err := syscall.ParseNetlinkMessage(buf[:n])
		if err != nil {
			return err
		}
		for _, m := range messages {
			if m.Header.Type != unix.NLMSG_DONE && m.Header.Type != unix.NLMSG_ERROR {
				visit(m.Data)
			} else if code := int32(Word(m.Data)); code < 0 {
				return unix.Errno(-code)
			} else {
				return nil
			}
		}
	}
}

// Listening is the set of states that has only that one.
const Listening = 1 << 10

// Socket identifies a socket. Its cookie is what SO_COOKIE gives.
type Socket struct {
	Inode  uint32
	Cookie uint64
}

// Cookie returns the one with which b starts.
func Cookie(b []byte) uint64 { return uint64(Word(b)) | uint64(Word(b[4:]))<<32 }

// dumpListeners passes the TCP sockets that listen on port, or on any if it is zero, to visit.
func dumpListeners(port uint16, visit func(port uint16, s Socket)) error {
	ports := Word([]byte{byte(port >> 8), byte(port), 0, 0})
	for _, family := range []uint32{unix.AF_INET, unix.AF_INET6} {
		// struct inet_diag_req_v2, answered by struct inet_diag_msg.
		err := Dump([]uint32{family | unix.IPPROTO_TCP<<8, Listening, ports, 13: 0}, func(m []byte) {
			visit(uint16(m[4])<<8|uint16(m[5]), Socket{Word(m[68:]), Cookie(m[44:])})
		})
		if err != nil && (family == unix.AF_INET || !errors.Is(err, unix.ENOENT)) {
			return err
		}
	}
	return nil
}

// TCPListeners passes each listening TCP socket to visit. It can miss some while others close.
func TCPListeners(visit func(port uint16, inode uint32)) error {
	return dumpListeners(0, func(port uint16, s Socket) { visit(port, s.Inode) })
}

// onePart is a number of records that the kernel always sends at once. Between the
// parts of a longer dump, it finds its place again by counting.
const onePart = 16

// AllOnPort returns the TCP sockets that listen on port, or an error if it may have missed one.
func AllOnPort(port uint16) (sockets []Socket, err error) {
	err = dumpListeners(port, func(on uint16, s Socket) {
		if on == port {
			sockets = append(sockets, s)
		}
	})
	if len(sockets) > onePart {
		return nil, errors.New("too many sockets listen on the port")
	}
	return sockets, err
}

// Listens reports whether a server is known to listen on a TCP port of 127.0.0.1 or ::1.
func Listens(port uint16) (found bool) {
	fd, err := open()
	if err != nil {
		return false
	}
	defer unix.Close(fd)
	const anyCookie, loopbackDevice = ^uint32(0), 1
	ports, buf := Word([]byte{byte(port >> 8), byte(port), 0, 0}), make([]byte, 1<<10)
	// Without a dump the kernel looks the socket up, as it would for a packet.
	for _, request := range [][]uint32{
		{unix.AF_INET | unix.IPPROTO_TCP<<8, Listening, ports, Word([]byte{127, 0, 0, 1}), 11: loopbackDevice, anyCookie, anyCookie},
		{unix.AF_INET6 | unix.IPPROTO_TCP<<8, Listening, ports, 6: Word([]byte{0, 0, 0, 1}), 11: loopbackDevice, anyCookie, anyCookie},
	} {
		if send(fd, 0, request) == nil {
			n, _ := unix.Read(fd, buf)
			found = found || n > unix.SizeofNlMsghdr && uint16(Word(buf[4:])) == unix.SOCK_DIAG_BY_FAMILY
		}
	}
	return found
}
