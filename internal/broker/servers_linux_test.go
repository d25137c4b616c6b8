package broker

import (
	"fmt"
	"os"
	"testing"

	"golang.org/x/sys/unix"
)

func listenOn(t *testing.T, family, kind int, address unix.Sockaddr) int {
	t.Helper()
	fd, err := unix.Socket(family, kind|unix.SOCK_CLOEXEC, 0)
	if err == nil {
		t.Cleanup(func() { _ = unix.Close(fd) })
		err = unix.Bind(fd, address)
	}
	if err == nil {
		err = unix.Listen(fd, 1)
	}
	if err != nil {
		t.Fatal(err)
	}
	return fd
}

// listenOnAPort uses an address that nothing else does, so that the port is free on those after it.
func listenOnAPort(t *testing.T) (fd int, address unix.SockaddrInet4) {
	t.Helper()
	fd = listenOn(t, unix.AF_INET, unix.SOCK_STREAM, &unix.SockaddrInet4{Addr: [4]byte{127, 9, 9, 1}})
	bound, _ := unix.Getsockname(fd)
	inet, _ := bound.(*unix.SockaddrInet4)
	return fd, *inet
}

func TestReusedInodeNumberIsNotOurs(t *testing.T) {
	b := &Broker{servers: new(serverSet)}
	fd, address := listenOnAPort(t)
	if b.Adopt(fd); !b.servers.ownsPort(uint16(address.Port)) {
		t.Fatal("a socket that was adopted is not ours")
	}
	for inode, own := range b.servers.inodes {
		b.servers.inodes[inode] = server{cookie: own.cookie + 1}
	}
	if b.servers.ownsPort(uint16(address.Port)) {
		t.Fatal("another socket with that inode number is ours")
	}
}

func TestPortWithMoreListenersThanOneAnswerHoldsIsNotOurs(t *testing.T) {
	b := &Broker{servers: new(serverSet)}
	fd, address := listenOnAPort(t)
	b.Adopt(fd)
	for count := 2; count <= 17; count++ {
		address.Addr[3]++
		b.Adopt(listenOn(t, unix.AF_INET, unix.SOCK_STREAM, &address))
		if got := b.servers.ownsPort(uint16(address.Port)); got != (count < 17) {
			t.Fatalf("with %d listeners, ours is %t", count, got)
		}
	}
}

func TestAbstractNameIsOursOnlyForItsKind(t *testing.T) {
	b := &Broker{servers: new(serverSet)}
	name := fmt.Sprint("berth-test-", os.Getpid())
	b.Adopt(listenOn(t, unix.AF_UNIX, unix.SOCK_SEQPACKET, &unix.SockaddrUnix{Name: "@" + name}))
	if raw := []byte("\x00" + name); !b.servers.ownsAbstract(raw, unix.SOCK_SEQPACKET) || b.servers.ownsAbstract(raw, unix.SOCK_STREAM) {
		t.Fatal("want the name to be ours for packets, and not for streams")
	}
}
