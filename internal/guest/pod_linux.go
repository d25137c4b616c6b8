package guest

import (
	"context"
	"errors"
	"io"
	"net"
	"os"
	"os/signal"
	"time"

	"golang.org/x/sys/unix"

	"github.com/berth-sh/berth/internal/guestconfig"
)

// haltSocket is listened on while the machine in a pod runs.
var haltSocket = &net.UnixAddr{Net: "unix", Name: "@berth-halt"}

// servePod is a pod's main process. A pod's files end with that, so when the machine stops, this
// executes itself again and waits for the next caller.
func servePod(dir string) error {
	environ := os.Environ()
	terminated, _ := signal.NotifyContext(context.Background(), unix.SIGTERM)
	g := newGuest()
	if err := unix.Prctl(unix.PR_SET_DUMPABLE, 0, 0, 0, 0); err != nil {
		return os.NewSyscallError("prctl", err)
	}
	var err error
	if g.config, err = guestconfig.Load(dir); err != nil {
		return err
	}
	listener, err := net.ListenUnix("unix", containerSocket)
	if err != nil {
		return err
	}
	if awaitCaller(g.ctx, listener) {
		if err := g.heedHalts(); err != nil {
			return err
		}
		_ = g.run(listener, func() error { return g.adoptPod(dir) }) // its callers have been told
	}
	if terminated.Err() != nil {
		return errors.New("the pod is ending") // a pod that succeeds loses the kubelet's reason
	}
	reapOrphans()
	return os.NewSyscallError("exec", unix.Exec(os.Args[0], os.Args, environ))
}

// awaitCaller leaves the connection to be accepted. It reports false if ctx ends first.
func awaitCaller(ctx context.Context, listener *net.UnixListener) bool {
	// A listener's own descriptor cannot be waited on without accepting.
	twin, err := listener.File()
	if err != nil {
		return true
	}
	defer twin.Close()
	defer context.AfterFunc(ctx, func() { _ = twin.Close() })()
	if raw, err := twin.SyscallConn(); err == nil {
		_ = raw.Read(func(fd uintptr) bool {
			n, _ := unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}}, 0)
			return n > 0
		})
	}
	return ctx.Err() == nil
}

// heedHalts keeps each connection open until this process executes itself again, which tells that the machine has stopped.
func (g *guest) heedHalts() error {
	halts, err := net.ListenUnix("unix", haltSocket)
	if err != nil {
		return err
	}
	go func() {
		for {
			conn, err := halts.Accept()
			if err != nil {
				time.Sleep(100 * time.Millisecond) // out of descriptors
				continue
			}
			g.end()
			go func() {
				_, _ = io.Copy(io.Discard, conn)
				_ = conn.Close()
			}()
		}
	}()
	return nil
}

// reapOrphans collects the processes that were left to this one.
func reapOrphans() {
	for {
		if pid, _ := unix.Wait4(-1, nil, unix.WNOHANG, nil); pid <= 0 {
			return
		}
	}
}

// haltPod returns once the machine in this pod has stopped.
func haltPod() error {
	conn, err := net.DialUnix("unix", nil, haltSocket)
	if errors.Is(err, unix.ECONNREFUSED) {
		return nil
	} else if err != nil {
		return err
	}
	_, _ = io.Copy(io.Discard, conn)
	return nil
}
