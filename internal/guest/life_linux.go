package guest

import (
	"context"
	"errors"
	"net"
	"os"
	"os/signal"
	"runtime/debug"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/berth-sh/berth/internal/activity"
	"github.com/berth-sh/berth/internal/execserver"
	"github.com/berth-sh/berth/internal/guestconfig"
	"github.com/berth-sh/berth/internal/mux"
	"github.com/berth-sh/berth/internal/resident"
	"github.com/berth-sh/berth/internal/shed"
)

// guest is a running machine.
type guest struct {
	config   guestconfig.Config
	server   *execserver.Server
	detached *execserver.Detached
	notices  notices
	journal  activity.Journal
	watches  atomic.Int32
	callers  callers
	doors    machineDoors
	desktop  machineDesktop
	idle     idleness
	// inPod is set in a pod, and podLacks then has the protections that its cluster does not give.
	inPod    bool
	podLacks []string
	// ctx ends when the machine is to stop.
	ctx context.Context
	end context.CancelFunc
	// settle gives memory back once callers have left.
	settle *time.Timer
}

const (
	settleAfter = time.Second
	// endLimit bounds the last check of the workspace, which the next start would repeat.
	endLimit = 12 * time.Second
)

func newGuest() *guest {
	g := new(guest)
	g.ctx, g.end = signal.NotifyContext(context.Background(), unix.SIGTERM, unix.SIGINT)
	// Caught, since commands would inherit one that the starter had ignored.
	signal.Notify(make(chan os.Signal, 1), unix.SIGTERM, unix.SIGHUP, unix.SIGPIPE, unix.SIGQUIT, unix.SIGTSTP, unix.SIGTTIN, unix.SIGTTOU)
	return g
}

// run builds the machine, and serves callers until it is stopped or its time is up.
func (g *guest) run(listener *net.UnixListener, build func() error) error {
	if err := build(); err != nil {
		refuse(listener, err)
		return err
	}
	var err error
	if g.detached, err = g.server.Detached(); err == nil {
		err = g.endAt(g.config.End())
	}
	if err != nil {
		refuse(listener, err)
		return errors.Join(err, g.server.Close())
	}
	g.settle = time.AfterFunc(time.Hour, g.rest)
	g.startDesktop()
	context.AfterFunc(g.ctx, func() { _ = listener.Close() })
	g.idle.limit, g.idle.stop = g.config.IdleLimit, g.end
	g.idle.add(0)
	for g.ctx.Err() == nil {
		if conn, err := listener.AcceptUnix(); err == nil {
			go g.serve(conn)
		} else if g.ctx.Err() == nil {
			time.Sleep(100 * time.Millisecond) // out of descriptors
		}
	}
	time.AfterFunc(endLimit, func() { unix.Exit(1) })
	return g.server.Close()
}

func (g *guest) rest() {
	g.client().Rest()
	debug.FreeOSMemory()
	shed.Pages()
}

// refuse tells those who wait why there will be no machine.
func refuse(listener *net.UnixListener, why error) {
	for wait := 2 * time.Second; listener.SetDeadline(time.Now().Add(wait)) == nil; wait = time.Millisecond {
		conn, err := listener.AcceptUnix()
		if err != nil {
			return
		}
		if link, _ := resident.Greeted(conn); link != nil {
			_, _ = mux.Greet(link, mux.Hello{Fault: mux.FaultOf(why)})
		}
	}
}

// endAt goes by the wall clock, since Go's timers stand still while the host sleeps.
func (g *guest) endAt(deadline time.Time) error {
	if deadline.IsZero() {
		return nil
	}
	fd, err := unix.TimerfdCreate(unix.CLOCK_REALTIME, unix.TFD_NONBLOCK|unix.TFD_CLOEXEC)
	if err == nil {
		err = unix.TimerfdSettime(fd, unix.TFD_TIMER_ABSTIME, &unix.ItimerSpec{Value: unix.Timespec{Sec: deadline.Unix(), Nsec: int64(deadline.Nanosecond())}}, nil)
	}
	if err != nil {
		return os.NewSyscallError("set the machine's time to live", err)
	}
	go func() {
		_, _ = os.NewFile(uintptr(fd), "timer").Read(make([]byte, 8))
		g.end()
	}()
	return nil
}
