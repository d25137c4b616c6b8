package guest

import (
	"cmp"
	"context"
	"errors"
	"net"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/berth-sh/berth/internal/execserver"
	"github.com/berth-sh/berth/internal/fspath"
	"github.com/berth-sh/berth/internal/guestconfig"
	"github.com/berth-sh/berth/internal/initproc"
	"github.com/berth-sh/berth/internal/project"
	"github.com/berth-sh/berth/internal/resident"
	"github.com/berth-sh/berth/internal/sandbox"
	"github.com/berth-sh/berth/provider"
)

// serveResident is a machine that is a sandbox on its host.
func serveResident() error {
	g := newGuest()
	dir, listener, err := resident.Inherit()
	if listener == nil {
		initproc.Discard()
		return err
	}
	persisted := make(chan error, 1)
	go func() { persisted <- resident.Persist(dir) }()
	return g.run(listener, func() error {
		if err := g.buildSandbox(fspath.Resolve(dir).Path); err != nil {
			return err
		}
		if err := <-persisted; err != nil {
			return errors.Join(err, g.server.Close())
		}
		go g.client().Prepare()
		return nil
	})
}

func (g *guest) buildSandbox(dir string) (err error) {
	if g.config, err = guestconfig.Load(dir); err != nil {
		return err
	}
	if !g.config.Bare {
		return g.buildAt(dir, "")
	}
	if err := g.buildAt(dir, project.BareHome); !errors.Is(err, project.ErrNoBareHome) {
		return err
	}
	return g.buildAt(dir, g.config.Dir)
}

// buildAt shows the directory of a bare machine at home.
func (g *guest) buildAt(dir, home string) error {
	c := g.config
	p, err := findProject(c, dir, home)
	if err != nil {
		return err
	}
	o := g.serverOptions(cmp.Or(home, c.Dir))
	o.TempDir = filepath.Join(dir, resident.TempDir)
	o.RunsSelf = c.Screen != provider.Screen{}
	request := c.Policy.Request(g.notices.add)
	request.Again = fspath.Exists(o.TempDir)
	if o.Project, err = p.Ceiling(request); err != nil {
		return err
	}
	if err := os.MkdirAll(o.TempDir, 0o700); err != nil {
		return err
	}
	if o.Inlet, err = g.prepareDoors(dir); err != nil {
		return err
	}
	if home == project.BareHome {
		// Its real path would show that of the user's home.
		o.Inlet.Shown = "/.berth"
		o.Elsewhere = map[string]string{home: c.Dir, o.Inlet.Shown: o.Inlet.Dir}
	}
	if g.server, err = execserver.New(context.Background(), o); err == nil {
		g.config.Dir = o.Dir
	}
	return err
}

func (g *guest) serverOptions(dir string) execserver.Options {
	o := execserver.Options{Dir: dir, Journal: &g.journal}
	o.Lasting, o.Notify = true, g.notify
	return o
}

func findProject(c guestconfig.Config, dir, bareHome string) (*project.Project, error) {
	if c.OwnDir {
		if !fspath.IsDir(c.Dir) {
			return nil, provider.Errorf(provider.DifferentWorkspace, "the machine's own directory, %s, is gone; put it back, or `berth rm --discard` the machine", c.Dir)
		}
		stateDir := filepath.Join(dir, resident.OwnState)
		if err := os.MkdirAll(stateDir, 0o700); err != nil {
			return nil, err
		}
		if c.Bare {
			return project.Bare(c.Dir, stateDir, bareHome)
		}
		return project.Own(c.Dir, stateDir)
	}
	// An agent could have left a link in place of a directory.
	p, err := project.Find(c.Root)
	if err != nil || p.Root != c.Root {
		return nil, provider.Errorf(provider.DifferentWorkspace, "%s is no longer the project that the machine was made for; put it back, or `berth rm` the machine", c.Root)
	}
	p.Dir = c.Dir
	return p, nil
}

// serveContainer is a machine whose boundary its provider has made.
func serveContainer(dir string) error {
	g := newGuest()
	// Commands are the same user.
	if err := unix.Prctl(unix.PR_SET_DUMPABLE, 0, 0, 0, 0); err != nil {
		return os.NewSyscallError("prctl", err)
	}
	listener, err := net.ListenUnix("unix", containerSocket)
	if err != nil {
		return err
	}
	return g.run(listener, func() error { return g.adoptContainer(dir) })
}

func (g *guest) adoptContainer(dir string) (err error) {
	if g.config, err = guestconfig.Load(dir); err != nil {
		return err
	}
	if err := g.config.CheckDeadline(); err != nil {
		return err
	}
	return g.shield(dir)
}

// shield builds no sandbox, and only keeps commands from the guest.
func (g *guest) shield(dir string) (err error) {
	c := g.config
	container := &project.Container{Share: c.Share, StateDir: filepath.Join(dir, "state")}
	if c.Share == nil {
		container.Share = &project.Share{Env: c.Policy.Env(), Offline: !c.Policy.Online()}
	}
	export(container.Env)
	for _, notice := range container.Recover() {
		g.notices.add(notice)
	}
	o := g.serverOptions(c.Dir)
	o.Container = container
	if o.Inlet, err = g.prepareDoors(container.StateDir); err != nil {
		return err
	}
	if g.server, err = execserver.New(context.Background(), o); err != nil {
		return err
	}
	if gap := g.server.Host().Report().Partial(); gap != "" && container.Strict {
		return errors.Join(&sandbox.UnenforceableError{Reason: "--strict refuses " + gap}, g.server.Close())
	}
	if container.Protects() {
		go g.watchMounts(container)
	}
	return nil
}

func export(env []string) {
	for _, entry := range env {
		name, value, _ := strings.Cut(entry, "=")
		_ = os.Setenv(name, value) // fails only for what no command could get
	}
}

// watchMounts stops the machine when a protection that was asked for by name is lost,
// since nothing in a container can put it back.
func (g *guest) watchMounts(container *project.Container) {
	// The kernel announces nothing if the host moves a file away and makes a new one.
	const recheckEvery = 200
	table, _ := unix.Open("/proc/self/mountinfo", unix.O_RDONLY|unix.O_CLOEXEC, 0)
	for g.ctx.Err() == nil {
		if err := container.CheckMounts(); err != nil {
			g.notices.add(err.Error())
			g.end()
		}
		_, _ = unix.Poll([]unix.PollFd{{Fd: int32(table), Events: unix.POLLPRI}}, recheckEvery)
	}
}
