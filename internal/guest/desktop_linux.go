package guest

import (
	"cmp"
	"context"
	"errors"
	"io"
	"net"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/berth-sh/berth/internal/control"
	"github.com/berth-sh/berth/internal/desk"
	"github.com/berth-sh/berth/internal/deskwire"
	"github.com/berth-sh/berth/internal/executor"
	"github.com/berth-sh/berth/internal/initproc"
	"github.com/berth-sh/berth/internal/sandbox"
	"github.com/berth-sh/berth/provider"
)

// machineDesktop is the process that runs a machine's desktop.
type machineDesktop struct {
	// orders is nil if there is none. If there should be, problem says why.
	orders  *control.Conn
	problem string

	// due is set while a check of the workspace is to come.
	due atomic.Bool
	// mu guards process, which is nil once it has ended.
	mu      sync.Mutex
	process *executor.Process
}

// startDesktop comes before any caller is served, so that every command finds the display.
func (g *guest) startDesktop() {
	if g.config.Screen == (provider.Screen{}) {
		return
	}
	if err := g.launchDesktop(); err != nil {
		g.desktop.problem = err.Error()
	}
}

func socketPair() (ours int, theirs *os.File, _ error) {
	ends, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return -1, nil, os.NewSyscallError("socketpair", err)
	}
	return ends[0], os.NewFile(uintptr(ends[1]), "socket"), nil
}

func (g *guest) launchDesktop() error {
	tier := g.report().Tier
	if tier == sandbox.Landlock {
		return errors.New("it needs a /tmp of its own, which a sandbox without namespaces lacks; see `berth doctor` on its host, or use --provider docker")
	}
	null, err := os.OpenFile(os.DevNull, os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	defer null.Close()
	ours, theirs, err := socketPair()
	if err != nil {
		return err
	}
	orders := control.NewConn(ours)
	cmd := sandbox.Command{Argv: []string{initproc.Self}, Arg0: desk.Role, Dir: g.config.Dir, Stdio: [3]*os.File{theirs, null, null}}
	process, err := g.client().Start(g.ctx, nil, cmd, func(env []string) []string { return env })
	if _ = theirs.Close(); err != nil {
		orders.Close()
		return err
	}
	end := func() { process.Signal(sandbox.ToTree, unix.SIGKILL) }
	defer time.AfterFunc(desk.StartLimit+2*time.Second, end).Stop()
	defer context.AfterFunc(g.ctx, end)()
	var report desk.Report
	plan := desk.Plan{Width: g.config.Screen.Width, Height: g.config.Screen.Height, SharedNetwork: g.sharesLoopback(), InContainer: tier != sandbox.Namespaces}
	if err = orders.Send(&plan); err == nil {
		_, err = orders.Receive(&report)
	}
	g.desktop.process = process
	if err != nil || report.Problem != "" {
		orders.Close()
		end()
		g.finishDesktop()
		return errors.New(cmp.Or(report.Problem, "berth's process for it ended without a word"))
	}
	g.server.Host().Export(report.Env)
	g.desktop.orders = orders
	go g.finishDesktop()
	return nil
}

func (g *guest) finishDesktop() {
	d := &g.desktop
	process := d.process
	<-process.Done()
	d.mu.Lock()
	d.process = nil
	d.mu.Unlock()
	_, notices, _ := process.Finish()
	for _, notice := range notices {
		g.notify(notice)
	}
}

// visitDesktop joins a stream to the desktop's process.
func (g *guest) visitDesktop(ctx context.Context, t *task) {
	inside, err := g.dialDesktop(ctx)
	if err != nil {
		_ = t.Reply(err)
		return
	}
	t.join(ctx, inside, visit{t, &g.desktop}, func() {
		_ = inside.Close()
		g.desktop.check()
	})
}

func (g *guest) dialDesktop(ctx context.Context) (*net.UnixConn, error) {
	if d := &g.desktop; d.problem != "" {
		return nil, provider.Errorf(deskwire.Unavailable, "the machine's desktop did not start: %s", d.problem)
	} else if d.orders == nil {
		return nil, deskwire.ErrNoDesktop
	}
	env, err := g.client().Environ(ctx)
	if err != nil {
		return nil, err
	}
	ours, theirs, err := socketPair()
	if err != nil {
		return nil, err
	}
	defer theirs.Close()
	file := os.NewFile(uintptr(ours), "socket")
	defer file.Close()
	if g.desktop.orders.Send(&desk.Visit{Env: env}, int(theirs.Fd())) != nil {
		return nil, deskwire.Ended("berth's process for the desktop has ended")
	}
	conn, err := net.FileConn(file)
	inside, _ := conn.(*net.UnixConn)
	return inside, err
}

// checkAfter is how long after a call the workspace is checked. What a click starts has no end to wait for.
const checkAfter = 2 * time.Second

// visit has the workspace checked after a caller has sent anything.
type visit struct {
	io.Reader
	desktop *machineDesktop
}

func (v visit) Read(data []byte) (int, error) {
	n, err := v.Reader.Read(data)
	if n > 0 && v.desktop.due.CompareAndSwap(false, true) {
		time.AfterFunc(checkAfter, func() {
			v.desktop.due.Store(false)
			v.desktop.check()
		})
	}
	return n, err
}

func (d *machineDesktop) check() {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.process != nil {
		d.process.Check()
	}
}
