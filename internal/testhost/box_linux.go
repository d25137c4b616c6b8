package testhost

import (
	"net"
	"os"
	"runtime"
	"strings"

	"golang.org/x/sys/unix"
)

// dial connects to a TCP address in the box's network.
func (b *box) dial(address string) (conn net.Conn, err error) {
	record, err := os.ReadFile(b.dir + "/box.pid")
	if err != nil {
		return nil, err
	}
	pid, _, _ := strings.Cut(string(record), " ")
	theirs, err := os.Open("/proc/" + pid + "/ns/net")
	if err != nil {
		return nil, err
	}
	defer theirs.Close()
	runtime.LockOSThread()
	ours, err := os.Open("/proc/thread-self/ns/net")
	if err == nil {
		defer ours.Close()
		if err = unix.Setns(int(theirs.Fd()), unix.CLONE_NEWNET); err == nil {
			conn, err = net.Dial("tcp", address)
			if unix.Setns(int(ours.Fd()), unix.CLONE_NEWNET) != nil {
				return conn, err // the thread ends with its goroutine
			}
		}
	}
	runtime.UnlockOSThread()
	return conn, err
}
