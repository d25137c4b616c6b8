package control

import (
	"cmp"
	"errors"
	"io"
	"os"
	"sync"
	"syscall"

	"github.com/berth-sh/berth/internal/codec"
)

const (
	headerSize = 4
	maxMessage = 64 << 20
	maxFDs     = 16
)

// Conn is one end of a Unix stream socket that carries messages and
// descriptors. It blocks in the kernel, which wakes sooner than Go's poller.
// Any goroutine may send; one may receive.
type Conn struct {
	fd int
	// polled, if set, owns fd.
	polled *os.File

	sending sync.Mutex
}

// NewConn wraps the socket fd.
func NewConn(fd int) *Conn { return &Conn{fd: fd} }

// UsePoller makes Receive wait in Go's poller. That is for a process that runs it
// anyway: it saves a thread, and whatever a message wakes runs on the same one.
func (c *Conn) UsePoller() {
	_ = syscall.SetNonblock(c.fd, true) // by which os tells that it may poll
	c.polled = os.NewFile(uintptr(c.fd), "control")
	_ = syscall.SetNonblock(c.fd, false)
}

func (c *Conn) recvmsg(buf, oob []byte) (n, oobn int, err error) {
	if c.polled == nil {
		n, oobn, _, _, err = syscall.Recvmsg(c.fd, buf, oob, syscall.MSG_CMSG_CLOEXEC)
		return n, oobn, err
	}
	raw, _ := c.polled.SyscallConn()
	pollErr := raw.Read(func(fd uintptr) bool {
		n, oobn, _, _, err = syscall.Recvmsg(int(fd), buf, oob, syscall.MSG_CMSG_CLOEXEC|syscall.MSG_DONTWAIT)
		return !errors.Is(err, syscall.EAGAIN)
	})
	return n, oobn, cmp.Or(pollErr, err)
}

// Send writes one message, with copies of fds.
func (c *Conn) Send(v codec.Value, fds ...int) error {
	buf := codec.Append(make([]byte, headerSize, 256), v)
	size := len(buf) - headerSize
	if size > maxMessage || len(fds) > maxFDs {
		return os.NewSyscallError("sendmsg", syscall.E2BIG)
	}
	for i := range headerSize {
		buf[i] = byte(size >> (8 * i))
	}
	var rights []byte
	if len(fds) > 0 {
		rights = syscall.UnixRights(fds...)
	}
	c.sending.Lock()
	defer c.sending.Unlock()
	for len(buf) > 0 {
		n, err := syscall.SendmsgN(c.fd, buf, rights, nil, syscall.MSG_NOSIGNAL)
		if errors.Is(err, syscall.EINTR) {
			continue
		}
		// The user has more descriptors in flight than this process may open. The peer takes their lack for EMFILE.
		if errors.Is(err, syscall.ETOOMANYREFS) && rights != nil {
			rights = nil
			continue
		}
		if err != nil {
			// Half a message would garble every later one.
			c.CloseWrite()
			return os.NewSyscallError("sendmsg", err)
		}
		buf, rights = buf[n:], nil
	}
	return nil
}

// Receive reads one message into v. The caller owns the descriptors, of which
// there are fewer than were sent if either process ran out. It returns io.EOF
// once the peer has stopped sending.
func (c *Conn) Receive(v codec.Value) (fds []int, err error) {
	var header [headerSize]byte
	if err = c.fill(header[:], &fds); err == nil {
		err = c.receiveBody(header, v, &fds)
	}
	if err != nil {
		CloseAll(fds)
		return nil, err
	}
	return fds, nil
}

func (c *Conn) receiveBody(header [headerSize]byte, v codec.Value, fds *[]int) error {
	size := 0
	for i, b := range header {
		size |= int(b) << (8 * i)
	}
	if size > maxMessage {
		return codec.ErrMalformed
	}
	body := make([]byte, size)
	if err := c.fill(body, fds); err != nil {
		return err
	}
	return codec.Unmarshal(body, v)
}

func (c *Conn) fill(buf []byte, fds *[]int) error {
	var oob [syscall.SizeofCmsghdr + 4*maxFDs]byte
	for len(buf) > 0 {
		n, oobn, err := c.recvmsg(buf, oob[:])
		switch {
		case errors.Is(err, syscall.EINTR):
			continue
		case errors.Is(err, syscall.ECONNRESET), err == nil && n == 0:
			return io.EOF
		case err != nil:
			return os.NewSyscallError("recvmsg", err)
		}
		messages, _ := syscall.ParseSocketControlMessage(oob[:oobn])
		for i := range messages {
			rights, _ := syscall.ParseUnixRights(&messages[i])
			*fds = append(*fds, rights...)
		}
		buf = buf[n:]
	}
	return nil
}

// CloseWrite tells the peer that nothing more will come.
func (c *Conn) CloseWrite() { _ = syscall.Shutdown(c.fd, syscall.SHUT_WR) }

// Close frees the socket. No Receive may be under way.
func (c *Conn) Close() {
	c.sending.Lock()
	defer c.sending.Unlock()
	if c.polled != nil {
		_ = c.polled.Close()
	} else {
		_ = syscall.Close(c.fd)
	}
	c.fd = -1
}

// CloseAll closes each of fds.
func CloseAll(fds []int) {
	for _, fd := range fds {
		_ = syscall.Close(fd)
	}
}
