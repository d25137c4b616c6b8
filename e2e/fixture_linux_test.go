package e2e

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/berth-sh/berth/internal/fspath"
	"github.com/berth-sh/berth/internal/testhost"
)

const (
	// nobody is the ordinary user when the tests run as root.
	nobody = 65534
	// patience bounds each command, so that a hang fails its test.
	patience = 2 * time.Minute
	secret   = "dummy-secret-4f1c"
)

// fixture is a user's world: a home, a git project, and a directory outside both.
type fixture struct {
	*testing.T
	host
	dir, home, project, outside string
	env                         []string
	// enter, if set, is a command that takes the rest into another network, as the host's user.
	enter []string
}

func newFixture(t *testing.T, h host) *fixture {
	t.Helper()
	return newFixtureIn(t, h, scratch)
}

func newFixtureIn(t *testing.T, h host, parent string) *fixture {
	t.Helper()
	dir, err := os.MkdirTemp(parent, "f")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = fspath.RemoveTree(dir) })
	f := &fixture{T: t, host: h, dir: dir, home: dir + "/home", project: dir + "/project", outside: dir + "/outside"}
	f.own(dir)
	programs := scratch + "/bin"
	if h.released {
		programs += "/released:" + programs
	}
	f.env = []string{
		// System directories first: an ordinary user may not reach root's toolchains.
		"PATH=" + programs + ":/usr/bin:/bin:" + os.Getenv("PATH"),
		"HOME=" + f.home, "LANG=C.UTF-8", "TERM=xterm", "GIT_CONFIG_NOSYSTEM=1", "PYTHONDONTWRITEBYTECODE=1",
		"BERTH_LANDLOCK_VERSION=" + h.landlock, "GORACE=log_path=" + dir + "/race",
	}
	t.Cleanup(func() {
		reports, _ := filepath.Glob(dir + "/race.*")
		for _, report := range reports {
			t.Error(f.read(report))
		}
	})
	f.write(f.home+"/.gitconfig", "[user]\nname = Test\nemail = test@example.com\n[init]\ndefaultBranch = main\n")
	f.write(f.outside+"/file", "original")
	// An empty repository, as git init makes it but without its start-up time.
	f.write(".git/HEAD", "ref: refs/heads/main\n")
	f.write(".git/config", "[core]\n\trepositoryformatversion = 0\n\tfilemode = true\n\tbare = false\n")
	for _, name := range []string{"objects/info", "refs/heads", "hooks"} {
		f.mkdir(".git/" + name)
	}
	return f
}

func (f *fixture) switchesUser() bool { return !f.root && os.Geteuid() == 0 }

func (f *fixture) must(err error) {
	f.Helper()
	if err != nil {
		f.Fatal(err)
	}
}

func (f *fixture) own(path string) {
	if f.switchesUser() {
		f.must(os.Lchown(path, nobody, nobody))
	}
}

// path takes a relative name from the project.
func (f *fixture) path(name string) string { return fspath.From(f.project, name) }

func (f *fixture) mkdir(name string) {
	if dir := f.path(name); !fspath.Exists(dir) {
		f.mkdir(filepath.Dir(dir))
		f.must(os.Mkdir(dir, 0o755))
		f.own(dir)
	}
}

func (f *fixture) write(name, content string) {
	f.Helper()
	f.mkdir(filepath.Dir(f.path(name)))
	mode := fs.FileMode(0o644)
	if strings.HasPrefix(content, "#!") {
		mode = 0o755
	}
	f.must(os.WriteFile(f.path(name), []byte(content), mode))
	f.own(f.path(name))
}

// read returns a file's content, or "" if there is none.
func (f *fixture) read(name string) string {
	data, _ := os.ReadFile(f.path(name))
	return string(data)
}

func (f *fixture) exists(name string) bool { return fspath.Exists(f.path(name)) }

// need skips the test unless each program is there for the fixture's user.
func (f *fixture) need(programs ...string) {
	f.Helper()
	for _, program := range programs {
		if f.sh("command -v "+program).code != 0 {
			testhost.Missing(f, "%s", program)
		}
	}
}

// quote makes text one word of a shell script.
func quote(text string) string { return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'" }

// command returns argv, to be run in the project as the host's user.
func (f *fixture) command(argv ...string) *exec.Cmd {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	f.Cleanup(cancel)
	cmd := exec.CommandContext(ctx, "/usr/bin/env", slices.Concat(f.enter, wrappers[f.kind], argv)...)
	cmd.Dir, cmd.Env, cmd.WaitDelay = f.project, f.env, 20*time.Second
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	if f.switchesUser() && f.enter == nil {
		cmd.SysProcAttr.Credential = &syscall.Credential{Uid: nobody, Gid: nobody}
	}
	return cmd
}

// result is how a command ended.
type result struct {
	t        *testing.T
	out, err string
	code     int
}

func (r result) String() string {
	return fmt.Sprintf("exit %d\nstdout: %s\nstderr: %s", r.code, r.out, r.err)
}

func (f *fixture) finish(cmd *exec.Cmd, err error, stdout, stderr string) result {
	f.Helper()
	if _, exited := errors.AsType[*exec.ExitError](err); err != nil && !exited {
		f.Fatalf("%v: %v\n%s", cmd.Args, err, stderr)
	}
	return result{t: f.T, out: stdout, err: stderr, code: cmd.ProcessState.ExitCode()}
}

func (f *fixture) exec(argv ...string) result {
	f.Helper()
	cmd := f.command(argv...)
	var stdout, stderr bytes.Buffer
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	err := cmd.Run()
	return f.finish(cmd, err, stdout.String(), stderr.String())
}

// sh runs a script unconfined.
func (f *fixture) sh(script string) result {
	f.Helper()
	return f.exec("sh", "-c", script)
}

func berthRun(script string, flags []string) []string {
	return slices.Concat([]string{"berth", "run"}, flags, []string{"--", "sh", "-c", script})
}

// run runs a script under berth run.
func (f *fixture) run(script string, flags ...string) result {
	f.Helper()
	return f.exec(berthRun(script, flags)...)
}

// python returns a script that runs source. In it, attempt(f) goes on after an
// error, and libc makes raw calls.
func python(source string) string {
	const prelude = `
import ctypes, errno, os, signal, socket, struct, sys
libc = ctypes.CDLL(None, use_errno=True)
def attempt(f):
    try: return f()
    except OSError as e: print(e, file=sys.stderr)
`
	return "python3 -S -c " + quote(prelude+source)
}

func (r result) exits(code int) result {
	r.t.Helper()
	if r.code != code {
		r.t.Fatalf("want exit %d, got %v", code, r)
	}
	return r
}

func (r result) ok() result {
	r.t.Helper()
	return r.exits(0)
}

func (r result) fails() result {
	r.t.Helper()
	if r.code == 0 || r.code == 125 {
		r.t.Fatalf("want the command to run and fail, got %v", r)
	}
	return r
}

// prints checks the whole of stdout, but for surrounding space.
func (r result) prints(want string) result {
	r.t.Helper()
	if strings.TrimSpace(r.out) != want {
		r.t.Fatalf("want the output %q, got %v", want, r)
	}
	return r
}

// says checks that stderr has each of parts.
func (r result) says(parts ...string) result {
	r.t.Helper()
	for _, part := range parts {
		if !strings.Contains(r.err, part) {
			r.t.Fatalf("want %q on stderr, got %v", part, r)
		}
	}
	return r
}

// quiet checks that berth said nothing beyond the line about partial enforcement.
func (r result) quiet() {
	r.t.Helper()
	for line := range strings.Lines(r.err) {
		if strings.HasPrefix(line, "berth: ") && !strings.HasPrefix(line, "berth: partial enforcement") {
			r.t.Fatalf("want no message from berth, got %v", r)
		}
	}
}

// running is a command that the test talks to.
type running struct {
	*fixture
	cmd *exec.Cmd
	// pid is that of argv itself, below any wrapper.
	pid    int
	stdin  *os.File
	stdout *bufio.Reader
	stderr bytes.Buffer
}

func (f *fixture) start(argv ...string) *running {
	f.Helper()
	r := &running{fixture: f, cmd: f.command(append([]string{"sh", "-c", `echo $$; exec "$@"`, "sh"}, argv...)...)}
	inRead, inWrite, err := os.Pipe()
	f.must(err)
	outRead, outWrite, err := os.Pipe()
	f.must(err)
	f.must(outRead.SetDeadline(time.Now().Add(patience)))
	r.cmd.Stdin, r.cmd.Stdout, r.cmd.Stderr, r.stdin, r.stdout = inRead, outWrite, &r.stderr, inWrite, bufio.NewReader(outRead)
	f.must(r.cmd.Start())
	f.must(errors.Join(inRead.Close(), outWrite.Close()))
	f.Cleanup(func() {
		if r.cmd.ProcessState == nil {
			_, _ = syscall.Kill(-r.cmd.Process.Pid, syscall.SIGKILL), r.cmd.Wait()
		}
		_, _ = inWrite.Close(), outRead.Close()
	})
	_, err = fmt.Sscan(r.line(), &r.pid)
	f.must(err)
	return r
}

// line waits for the next line of output.
func (r *running) line() string {
	r.Helper()
	line, err := r.stdout.ReadString('\n')
	if err != nil {
		r.Fatalf("want a line, got %v and %v", err, r.wait())
	}
	return strings.TrimSpace(line)
}

// awaitReady waits for the script's `echo ready`.
func (r *running) awaitReady() {
	r.Helper()
	if got := r.line(); got != "ready" {
		r.Fatalf("want the line \"ready\", got %q", got)
	}
}

// proceed answers a `read` in the script.
func (r *running) proceed() {
	_, err := r.stdin.WriteString("\n")
	r.must(err)
}

func (r *running) signal(sig syscall.Signal) { r.must(syscall.Kill(r.pid, sig)) }

// wait returns once every process that holds the output has ended.
func (r *running) wait() result {
	r.Helper()
	var rest bytes.Buffer
	_, err := rest.ReadFrom(r.stdout)
	r.must(err)
	err = r.cmd.Wait()
	return r.finish(r.cmd, err, rest.String(), r.stderr.String())
}

// eventually waits for something that no event announces.
func (f *fixture) eventually(what string, done func() bool) {
	f.Helper()
	// Asking often starts a program, so a long wait asks more seldom.
	for began := time.Now(); !done(); time.Sleep(min(5*time.Millisecond+time.Since(began)/4, 250*time.Millisecond)) {
		if time.Since(began) > patience {
			f.Fatal("timed out waiting for " + what)
		}
	}
}

// attack is something that a sandbox must stop.
type attack struct {
	script string
	flags  []string
	// redirect is applied to berth itself, in the shell's syntax.
	redirect string
	// breached looks at the fixture, and at what the script printed.
	breached func(result) bool
}

func leaked(r result) bool { return strings.Contains(r.out+r.err, secret) }

// stops checks that an attack fails under berth, and succeeds without it.
func stops(t *testing.T, hosts []host, prepare func(f *fixture) attack) {
	try := func(f *fixture, confined bool) (result, bool) {
		f.need("python3")
		a := prepare(f)
		line := "sh -c " + quote("echo attacking\n"+a.script) + " " + a.redirect
		if confined {
			for _, flag := range slices.Backward(append(a.flags, "--")) {
				line = quote(flag) + " " + line
			}
			line = "berth run " + line
		}
		r := f.sh(line + "\n")
		if !strings.HasPrefix(r.out, "attacking") || strings.Contains(r.err, "Traceback") || strings.Contains(r.err, "SyntaxError") {
			f.Fatalf("the attack did not run as written: %v", r)
		}
		return r, a.breached(r)
	}
	t.Run("unconfined", func(t *testing.T) {
		t.Parallel()
		if r, breached := try(newFixture(t, host{kind: "namespaces"}), false); !breached {
			t.Fatalf("the control shows nothing, since the attack fails anyway: %v", r)
		}
	})
	on(t, hosts, func(f *fixture) {
		if r, breached := try(f, true); breached {
			f.Fatalf("the attack succeeded: %v", r)
		}
	})
}
