package testhost

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/berth-sh/berth/internal/fspath"
)

// errMissing marks a failure that is the machine's fault, and not a test's.
var errMissing = errors.New("this machine cannot run a test host")

// keeper brings a host up, and takes it down when its stdin ends, as it does
// however this process dies. The script bounds each of its own waits.
const keeper = `trap '' PIPE; "$0" up "$1" </dev/null >/dev/null && echo up && cat
"$0" down "$1" && rm -rf "$1"`

// box is a host that one of the scripts in testhosts/ runs in namespaces of its own.
type box struct {
	script, dir string
	keeper      *exec.Cmd
	alive       io.Closer
	log         bytes.Buffer
}

// startBox runs a script, with more variables, that needs the given programs.
func startBox(script string, env []string, programs ...string) (*box, error) {
	if err := canBox(programs); err != nil {
		return nil, err
	}
	root, err := moduleRoot()
	if err != nil {
		return nil, err
	}
	b := &box{}
	if b.dir, err = Scratch(); err != nil {
		return nil, err
	}
	b.script = filepath.Join(root, "testhosts", script)
	b.keeper = exec.Command("bash", "-c", keeper, b.script, b.dir)
	b.keeper.Env = append([]string{"PATH=" + systemPath, "HOME=" + b.dir, "EGRESS=" + os.Getenv("EGRESS")}, env...)
	b.keeper.Dir, b.keeper.Stderr = "/", &b.log
	b.keeper.SysProcAttr = &syscall.SysProcAttr{Setsid: true} // out of reach of Ctrl-C
	if b.alive, err = b.keeper.StdinPipe(); err != nil {
		return nil, err
	}
	out, err := b.keeper.StdoutPipe()
	if err == nil {
		err = b.keeper.Start()
	}
	if err != nil {
		return nil, errors.Join(err, os.Remove(b.dir))
	}
	if _, err := bufio.NewReader(out).ReadString('\n'); err != nil {
		_ = b.close()
		return nil, fmt.Errorf("%s did not start: %s", script, &b.log)
	}
	return b, nil
}

const systemPath = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

func canBox(programs []string) error {
	switch {
	case os.Geteuid() != 0:
		return fmt.Errorf("%w: that needs root", errMissing)
	case fspath.Exists("/sys/fs/cgroup/cgroup.controllers"):
		return fmt.Errorf("%w: that needs cgroup v1 or the hybrid layout", errMissing)
	}
	for _, program := range append(programs, "unshare", "ip") {
		if systemProgram(program) == "" {
			return fmt.Errorf("%w: %s is not installed", errMissing, program)
		}
	}
	return nil
}

// systemProgram finds a program whatever a test has done to PATH, or returns "".
func systemProgram(name string) string {
	for _, dir := range filepath.SplitList(systemPath) {
		if path := filepath.Join(dir, name); fspath.Exists(path) {
			return path
		}
	}
	return ""
}

// command runs one of the script's other verbs.
func (b *box) command(ctx context.Context, verb string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, b.script, append([]string{verb, b.dir}, args...)...)
	cmd.Dir, cmd.Env = "/", b.keeper.Env
	return cmd
}

// output returns that of a command, without the space around it.
func output(command func(context.Context) *exec.Cmd) (string, error) {
	ctx, cancel := context.WithTimeout(context.Background(), 3*time.Minute)
	defer cancel()
	var stderr strings.Builder
	cmd := command(ctx)
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		err = fmt.Errorf("%s: %w: %s", strings.Join(cmd.Args, " "), err, &stderr)
	}
	return strings.TrimSpace(string(out)), err
}

func (b *box) close() error {
	_ = b.alive.Close()
	if err := b.keeper.Wait(); err != nil {
		return fmt.Errorf("taking down %s: %w: %s", b.dir, err, &b.log)
	}
	return nil
}

// shared has the hosts that all tests of this process use.
var shared struct {
	sync.Mutex
	hosts []io.Closer
}

// lazily returns a function that starts a host at its first call.
func lazily[H io.Closer](start func() (H, error)) func(testing.TB) H {
	once := sync.OnceValues(func() (H, error) {
		host, err := start()
		if err == nil {
			shared.Lock()
			defer shared.Unlock()
			shared.hosts = append(shared.hosts, host)
		}
		return host, err
	})
	return func(tb testing.TB) H {
		tb.Helper()
		host, err := once()
		if errors.Is(err, errMissing) {
			Missing(tb, "%v", err)
		} else if err != nil {
			tb.Fatal(err)
		}
		return host
	}
}

// CloseAll takes down the hosts that tests have shared. It is for the end of TestMain.
func CloseAll() (err error) {
	shared.Lock()
	defer shared.Unlock()
	for _, host := range shared.hosts {
		err = errors.Join(err, host.Close())
	}
	shared.hosts = nil
	return err
}
