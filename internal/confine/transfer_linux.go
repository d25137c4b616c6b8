package confine

import (
	"os"
	"path/filepath"
	"runtime"

	"golang.org/x/sys/unix"

	"github.com/berth-sh/berth/internal/codec"
	"github.com/berth-sh/berth/internal/control"
	"github.com/berth-sh/berth/internal/fileop"
	"github.com/berth-sh/berth/internal/treesync"
)

// serveTransfer sends or receives a tree on a socket, with confined threads only. The
// order comes with a pipe, which gets a byte if nothing was changed.
func (s *supervisor) serveTransfer(fd int) {
	var order treesync.Order
	pipes, err := takeOrder(fd, &order)
	defer control.CloseAll(pipes)
	socket := os.NewFile(uintptr(fd), "transfer")
	if err == nil {
		var end func()
		end, err = s.beginCall(filepath.Clean(order.Path))
		defer end()
	}
	done := make(chan struct{})
	if err == nil {
		machine := treesync.Machine{Go: s.goConfined, Place: fileop.Caller{Confined: true, Zones: order.Zones}.Place}
		if len(pipes) == 1 {
			machine.Untouched = func() { _, _ = unix.Write(pipes[0], []byte{0}) }
		}
		err = s.goConfined(func() {
			defer close(done)
			treesync.Serve(socket, order.Request, machine)
		})
	}
	if err != nil {
		treesync.Refuse(socket, err)
		return
	}
	<-done
	// An idle init allocates too little to ever collect. runtime/debug would initialise too late.
	runtime.GC()
}

// takeOrder reads a side channel's first message, and confirms that the channel has arrived.
func takeOrder(fd int, order codec.Value) (fds []int, err error) {
	conn := control.NewConn(fd)
	fds, err = conn.Receive(order)
	_ = conn.Send(&control.Event{Kind: control.Ready}) // if berth has gone, the next read tells
	return fds, err
}
