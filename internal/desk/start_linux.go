package desk

import (
	"context"
	"crypto/rand"
	_ "embed"
	"errors"
	"fmt"
	mathrand "math/rand/v2"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/berth-sh/berth/internal/atspi"
	"github.com/berth-sh/berth/internal/xdisplay"
)

// desktop is one that is running.
type desktop struct {
	display     *xdisplay.Display
	boot        string
	inContainer bool
	// env is what leads a program to it.
	env []string
	// bus fails if there are no accessibility trees.
	bus func() (*atspi.Bus, error)

	// turn is held for input.
	turn chan struct{}
	pace
}

var (
	//go:embed bus.xml
	busSettings string
	//go:embed openbox.xml
	openboxSettings []byte
)

const (
	// StartLimit is how long a desktop has to be ready.
	StartLimit = 30 * time.Second
	busAddress = "unix:path=" + runDir + "/bus"
	background = 0x2f4556
)

func start(plan Plan) (_ *desktop, err error) {
	ctx, cancel := context.WithTimeout(context.Background(), StartLimit)
	defer cancel()
	lacking, forTrees := Lacking()
	if len(lacking) > 0 {
		return nil, errors.New("programs are missing: " + install(lacking))
	}
	// Abstract names also serve commands under a later Landlock ruleset, but have no owner.
	number, abstract, addresses := 1, "-listen", "unix:abstract=berth-desktop;"+busAddress
	if plan.SharedNetwork {
		// Programs try the abstract name first, and must not find the user's screen.
		number, abstract, addresses = 1000+mathrand.IntN(50_000), "-nolisten", busAddress
	}
	socket := fmt.Sprint("/tmp/.X11-unix/X", number)
	// A restart keeps /tmp.
	if err := errors.Join(os.RemoveAll(runDir), os.RemoveAll(socket), os.Mkdir(runDir, 0o700), os.MkdirAll(filepath.Dir(socket), 0o700),
		os.WriteFile(runDir+"/bus.xml", settingsFor(addresses), 0o600), os.WriteFile(runDir+"/openbox.xml", openboxSettings, 0o600)); err != nil {
		return nil, fmt.Errorf("it needs a /tmp that it can write: %w", err)
	}
	d := &desktop{boot: rand.Text(), inContainer: plan.InContainer, env: environment(number, addresses, len(forTrees) == 0), turn: make(chan struct{}, 1)}
	env := slices.Concat(os.Environ(), d.env)

	bus := make(chan error, 1)
	go func() {
		if len(forTrees) > 0 {
			bus <- errors.New(install(forTrees))
			return
		}
		bus <- startServer(ctx, env, busDaemon, "--config-file="+runDir+"/bus.xml", "--nofork", "--print-address=3")
	}()
	if err := startServer(ctx, env, server, fmt.Sprint(":", number), "-screen", "0", fmt.Sprintf("%dx%dx24", plan.Width, plan.Height), "-dpi", "96",
		"-displayfd", "3", "-noreset", "-nolisten", "tcp", abstract, "local", "-s", "0"); err != nil {
		return nil, err
	}
	conn, err := net.Dial("unix", socket)
	if err == nil {
		d.display, err = xdisplay.Open(conn, background)
	}
	if err == nil {
		err = d.startManager(ctx, env)
	}
	busErr := <-bus
	d.bus = sync.OnceValues(func() (*atspi.Bus, error) {
		if busErr != nil {
			return nil, busErr
		}
		return atspi.Dial(busAddress)
	})
	return d, err
}

func settingsFor(addresses string) []byte {
	return []byte(strings.Replace(busSettings, "ADDRESS", strings.ReplaceAll(addresses, ";", "</listen><listen>"), 1))
}

// environment uses one bus for the session and for accessibility, which spares two processes.
func environment(display int, addresses string, withBus bool) []string {
	env := []string{fmt.Sprint("DISPLAY=:", display), "GSETTINGS_BACKEND=memory"}
	if withBus {
		env = append(env, "DBUS_SESSION_BUS_ADDRESS="+addresses, "AT_SPI_BUS_ADDRESS="+addresses,
			"ACCESSIBILITY_ENABLED=1", "GNOME_ACCESSIBILITY=1", "QT_LINUX_ACCESSIBILITY_ALWAYS_ON=1")
	}
	if !canWriteHome() {
		env = append(env, "CHROME_CONFIG_HOME="+runDir)
	}
	return env
}

// canWriteHome tries, since Landlock has no say in access(2).
func canWriteHome() bool {
	fd, err := unix.Open(os.Getenv("HOME"), unix.O_TMPFILE|unix.O_WRONLY|unix.O_CLOEXEC, 0o600)
	if err == nil {
		_ = unix.Close(fd)
	}
	return err == nil
}

// startServer returns once a program has written a line to descriptor 3.
func startServer(ctx context.Context, env []string, argv ...string) error {
	ready, theirs, err := os.Pipe()
	if err != nil {
		return err
	}
	defer ready.Close()
	p, err := launch(argv, env, theirs)
	if err != nil {
		return err
	}
	deadline, _ := ctx.Deadline()
	_ = ready.SetReadDeadline(deadline)
	for c := []byte{0}; c[0] != '\n'; {
		if _, err := ready.Read(c); errors.Is(err, os.ErrDeadlineExceeded) {
			return p.explain(fmt.Sprint("was not ready in ", StartLimit))
		} else if err != nil {
			return p.ended()
		}
	}
	return nil
}

func (d *desktop) startManager(ctx context.Context, env []string) error {
	argv := []string{managers[max(slices.IndexFunc(managers, installed), 0)]}
	if argv[0] == "openbox" {
		argv = append(argv, "--config-file", runDir+"/openbox.xml", "--sm-disable")
	}
	// Openbox reads its table of composed characters anew for each key that typing borrows, which takes 50 ms.
	p, err := launch(argv, slices.Concat(env, []string{"XCOMPOSEFILE=" + os.DevNull}))
	if err != nil {
		return err
	}
	waiting, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(p.running, cancel)()
	switch err := d.display.Await(waiting, d.display.Managed); {
	case p.running.Err() != nil:
		return p.ended()
	case ctx.Err() != nil:
		return p.explain(fmt.Sprint("was not ready in ", StartLimit))
	case err != nil:
		return err
	}
	// It announces itself before it has taken up its work.
	d.display.AwaitManager(ctx)
	return nil
}
