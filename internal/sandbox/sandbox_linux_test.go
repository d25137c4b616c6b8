package sandbox_test

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/berth-sh/berth/internal/control"
	"github.com/berth-sh/berth/internal/initproc"
	"github.com/berth-sh/berth/internal/sandbox"
	"github.com/berth-sh/berth/internal/testhost"
	"github.com/berth-sh/berth/policy"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const tierVariable = "BERTH_TEST_TIER"

// TestLandlockTier runs the other tests again on a host without user namespaces.
func TestLandlockTier(t *testing.T) {
	if os.Getenv(tierVariable) != "" {
		t.Skip("this is that run")
	}
	wrapper := []string{"--unshare-user", "--disable-userns", "--dev-bind", "/", "/"}
	if out, err := exec.Command("bwrap", append(wrapper, "true")...).CombinedOutput(); err != nil {
		testhost.Missing(t, "bwrap: %v: %s", err, out)
	}
	for _, version := range []string{"", "4"} {
		cmd := exec.Command("bwrap", append(wrapper, os.Args[0], "-test.timeout=5m")...)
		cmd.Env = append(os.Environ(), tierVariable+"=landlock", sandbox.LandlockCapVariable+"="+version)
		if out, err := cmd.CombinedOutput(); err != nil {
			t.Errorf("Landlock %q: %v\n%s", version, err, out)
		}
	}
}

type box struct {
	*sandbox.Sandbox
	t   *testing.T
	dir string
}

func open(t *testing.T, dir string, rules ...policy.Rule) box {
	t.Helper()
	if rules == nil {
		rules = []policy.Rule{{Path: "/", Access: policy.Read}}
	}
	s, err := sandbox.Open(t.Context(), policy.Policy{Rules: append(rules, policy.Rule{Path: dir, Access: policy.Write})}, sandbox.Options{})
	if _, refused := errors.AsType[*sandbox.UnenforceableError](err); refused {
		testhost.Missing(t, "%v", err)
	}
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := s.Close(); err != nil {
			t.Error(err)
		}
	})
	if want := os.Getenv(tierVariable); want != "" && string(s.Report().Tier) != want {
		t.Fatalf("the tier is %s", s.Report().Tier)
	}
	return box{s, t, dir}
}

// start runs a script, and returns its output as it comes.
func (b box) start(script string) (*sandbox.Process, *bufio.Reader, error) {
	r, w, err := os.Pipe()
	if err != nil {
		return nil, nil, err
	}
	defer w.Close()
	b.t.Cleanup(func() { _ = r.Close() })
	p, err := b.Start(b.t.Context(), sandbox.Command{Argv: []string{"sh", "-c", script}, Dir: b.dir, Stdio: [3]*os.File{r, w, w}})
	return p, bufio.NewReader(r), errors.Join(err, r.SetReadDeadline(time.Now().Add(time.Minute)))
}

// run returns a script's output, followed by its exit code.
func (b box) run(script string) string {
	p, output, err := b.start(script)
	if err != nil {
		return err.Error()
	}
	out, readErr := io.ReadAll(output)
	status, err := p.Wait()
	if err := errors.Join(readErr, err); err != nil {
		return err.Error()
	}
	return fmt.Sprint(string(out), status.ExitStatus())
}

// background starts a script, and returns the first line that it prints.
func (b box) background(script string) (*sandbox.Process, string, *bufio.Reader) {
	b.t.Helper()
	p, output, err := b.start(script)
	if err != nil {
		b.t.Fatal(err)
	}
	line, err := output.ReadString('\n')
	if err != nil {
		b.t.Fatal(line, err)
	}
	return p, strings.TrimSpace(line), output
}

func (b box) expect(script, want string) {
	b.t.Helper()
	if got := b.run(script); got != want {
		b.t.Errorf("%s: got %q, want %q", script, got, want)
	}
}

// As when berth is killed between making a temporary directory or a cgroup, and sending the plan.
func TestInitRemovesWhatWasForetoldIfNoPlanComes(t *testing.T) {
	pid, socket, err := initproc.Start(initproc.Kind{}).Wait()
	if err != nil {
		t.Fatal(err)
	}
	conn, outer := control.NewConn(socket), t.TempDir()+"/outer"
	for _, dir := range []string{outer, outer + "/inner"} {
		if err := errors.Join(conn.Send(&control.Plan{Foretold: dir}), os.Mkdir(dir, 0o700)); err != nil {
			t.Error(err)
		}
	}
	conn.Close()
	for err = syscall.EINTR; errors.Is(err, syscall.EINTR); {
		_, err = syscall.Wait4(pid, nil, 0, nil)
	}
	if _, err := os.Stat(outer); !errors.Is(err, os.ErrNotExist) {
		t.Errorf("the directory gives %v", err)
	}
}

func TestOneInitRunsManyCommandsAtOnce(t *testing.T) {
	b := open(t, testhost.Dir(t))
	var group sync.WaitGroup
	for worker := range 8 {
		group.Go(func() {
			for i := range 25 {
				b.expect(fmt.Sprintf("echo %d; exit %d", worker, i), fmt.Sprintf("%d\n%d", worker, i))
			}
		})
	}
	group.Wait()
	_, err := b.Start(t.Context(), sandbox.Command{Argv: []string{"no-such-program"}, Dir: b.dir, Stdio: [3]*os.File{os.Stdin, os.Stdin, os.Stdin}})
	if _, ok := errors.AsType[*sandbox.ExecError](err); !ok || !errors.Is(err, os.ErrNotExist) {
		t.Errorf("got %v", err)
	}
	b.expect("echo after", "after\n0")
}

func TestKillEndsOneCommandsTreeAndNoOther(t *testing.T) {
	b := open(t, testhost.Dir(t))
	const escape = `(setsid bash -c 'ulimit -x unlimited 2>/dev/null; echo $$; exec sleep 300' &)`
	_, spared, _ := b.background(escape)
	p, _, output := b.background(escape + "; sleep 300")
	p.Signal(sandbox.ToTree, syscall.SIGKILL)
	// The output ends only when every process that holds it has.
	if _, err := io.ReadAll(output); err != nil {
		t.Fatal(err)
	}
	if status, err := p.Wait(); err != nil || status.Signal() != syscall.SIGKILL {
		t.Fatal(status, err)
	}
	b.expect("kill "+spared, "0")
	<-b.Idle()
}

func TestServerAnswersTheNextCommandButNoOtherSandbox(t *testing.T) {
	if _, err := os.Stat("/usr/bin/python3"); err != nil {
		testhost.Missing(t, "python3")
	}
	b := open(t, testhost.Dir(t))
	_, port, _ := b.background(`python3 -uc 'import socket, time
s = socket.create_server(("127.0.0.1", 0)); u = socket.socket(socket.AF_UNIX); u.bind("s"); u.listen()
print(s.getsockname()[1]); time.sleep(300)' &`)
	connect := `python3 -c 'import socket
print(socket.socket().connect_ex(("127.0.0.1", ` + port + `)) == 0, socket.socket(socket.AF_UNIX).connect_ex("s") == 0)'`
	b.expect(connect, "True True\n0")
	open(t, b.dir).expect(connect, "False False\n0")
}

func TestSandboxOutlivesTheThreadsThatMadeIt(t *testing.T) {
	var b box
	var p *sandbox.Process
	dir := testhost.Dir(t)
	var thread sync.WaitGroup
	retire := func(f func()) {
		thread.Go(func() {
			runtime.LockOSThread() // the thread ends with the goroutine
			f()
		})
		thread.Wait()
	}
	retire(func() { b = open(t, dir) })
	if b.Sandbox == nil {
		return // open has skipped or failed the test
	}
	retire(func() { p, _, _ = b.background("echo ready; until [ -e go ]; do sleep 0.01; done") })
	for range 50 {
		retire(func() {})
	}
	b.expect(": >go", "0")
	if status, err := p.Wait(); status != 0 || err != nil {
		t.Fatal(status, err)
	}
}

func TestNothingIsInReachUnlessARuleCoversIt(t *testing.T) {
	top := testhost.Dir(t)
	for _, name := range []string{"work", "other", "denied/read", "denied/write", "denied/rest"} {
		if os.MkdirAll(top+"/"+name, 0o755) != nil || os.WriteFile(top+"/"+name+"/f", []byte(name+"\n"), 0o644) != nil {
			t.Fatal("no fixture")
		}
	}
	rules := []policy.Rule{
		{Path: top + "/denied", Access: policy.Deny},
		{Path: top + "/denied/read", Access: policy.Read},
		{Path: top + "/denied/write", Access: policy.Write},
	}
	for _, dir := range []string{"/bin", "/sbin", "/usr", "/etc", "/lib", "/lib64"} {
		rules = append(rules, policy.Rule{Path: dir, Access: policy.Read, IfMissing: policy.Skip})
	}
	const script = `exec 2>/dev/null; for d in other denied/rest denied/read denied/write; do cat ../$d/f; echo x >../$d/new && echo wrote; done`
	open(t, top+"/work", rules...).expect(script, "denied/read\ndenied/write\nwrote\n0")
	open(t, top+"/work", append(rules, policy.Rule{Path: top, Access: policy.Read})...).expect(script, "other\ndenied/read\ndenied/write\nwrote\n0")
}

func TestCloseEndsCommandsAndLeaksNoDescriptor(t *testing.T) {
	dir := testhost.Dir(t)
	cycle := func(t *testing.T) {
		b := open(t, dir)
		p, _, _ := b.background("echo ready; sleep 300")
		if err := b.Close(); err != nil {
			t.Fatal(err)
		}
		if status, err := p.Wait(); status.Signal() != syscall.SIGKILL && !errors.Is(err, sandbox.ErrEnded) {
			t.Fatal(status, err)
		}
		if _, _, err := b.start("true"); !errors.Is(err, sandbox.ErrEnded) {
			t.Fatal(err)
		}
	}
	count := func() int {
		fds, _ := os.ReadDir("/proc/self/fd")
		return len(fds)
	}
	t.Run("first", cycle)
	before := count()
	for range 3 {
		t.Run("again", cycle)
	}
	if after := count(); after != before {
		t.Fatalf("%d descriptors became %d", before, after)
	}
}
