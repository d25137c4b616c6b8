package confine

import (
	"os"
	"runtime"

	"golang.org/x/sys/unix"

	"github.com/berth-sh/berth/internal/control"
	"github.com/berth-sh/berth/internal/livetree"
)

// serveTree is like serveTransfer, for the checkpoints of a working tree.
func (s *supervisor) serveTree(fd int) {
	var scope livetree.Scope
	pipes, err := takeOrder(fd, &scope)
	defer control.CloseAll(pipes)
	socket := os.NewFile(uintptr(fd), "tree")
	if err == nil {
		var end func()
		end, err = s.beginCall(scope.Root)
		defer end()
	}
	done := make(chan struct{})
	if err == nil {
		err = s.goConfined(func() {
			defer close(done)
			if !livetree.Serve(socket, scope, s.goConfined) && len(pipes) == 1 {
				_, _ = unix.Write(pipes[0], []byte{0})
			}
			_ = socket.Close()
		})
	}
	if err != nil {
		livetree.Refuse(socket, err)
		_ = socket.Close()
		return
	}
	<-done
	runtime.GC()
}
