package ssh

import (
	"bufio"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"
	"testing/iotest"
	"time"

	"github.com/berth-sh/berth/internal/fspath"
	"github.com/berth-sh/berth/internal/testhost"
	"github.com/berth-sh/berth/provider"
)

const awkward = "it's a \"$(touch pwned)\" `x` \\n \\ ! * \n\n\xff\xc3"

func (m *machine) checkExactness() {
	m.Helper()
	input := make([]byte, 1<<20)
	_, _ = rand.Read(input)
	got := m.run(provider.Command{
		Argv: append(sh(`printf '[%s]' "$V" "$@" >&2; cat; exit 255`), "name", awkward, "", "-n"),
		Env:  []string{"V=" + awkward}, Stdin: strings.NewReader(string(input)),
	})
	if want := "[" + awkward + "][" + awkward + "][][-n]"; got.code != 255 || got.stderr != want || got.stdout != string(input) {
		m.Errorf("got the code %d, %d of %d bytes and %q; want 255 and %q", got.code, len(got.stdout), len(input), got.stderr, want)
	}
}

func TestCommandsAreExactUnderEveryNoisyLoginShell(t *testing.T) {
	for shell, rc := range map[string]string{"bash": ".bashrc", "zsh": ".zshenv", "tcsh": ".cshrc", "fish": ".config/fish/config.fish"} {
		t.Run(shell, func(t *testing.T) {
			t.Parallel()
			path, err := exec.LookPath(shell)
			if err != nil {
				testhost.Missing(t, "%s", shell)
			}
			m := plainOn(t, testhost.OwnSSH(t, testhost.SSHDOptions{System: "Plan9", Shell: path}))
			m.write(m.host.Home+"/"+rc, "/bin/sh -c 'touch ran; seq 30000; printf noise; seq 30000 >&2'\n")
			m.create().checkExactness()
			if !fspath.Exists(m.host.Home + "/ran") {
				t.Error("the login made no noise")
			}
		})
	}
}

func TestScriptsWorkWithOtherShellsAsSh(t *testing.T) {
	for _, shell := range []string{"bash", "busybox", "zsh"} {
		t.Run(shell, func(t *testing.T) {
			t.Parallel()
			path, err := exec.LookPath(shell)
			if err != nil {
				testhost.Missing(t, "%s", shell)
			}
			m := newPlain(t) // first, since busybox has a uname of its own
			m.must(os.Symlink(path, m.host.Bin+"/sh"))
			m.checkExactness()
			m.expect("kill -9 $$", result{code: 137})
			m.checkCancelKills()
			m.checkStopEndsLeftovers()
		})
	}
}

func TestExitCodes(t *testing.T) {
	t.Parallel()
	m := newPlain(t)
	m.expect("exit 7", result{code: 7})
	m.expect("kill -INT $$", result{code: 130})
	m.expect("trap 'exit 3' TERM; kill 0", result{code: 3})
	for program, want := range map[string]int{"no-such-program": 127, "-x": 127, "/etc/passwd": 126} {
		if got := m.run(provider.Command{Argv: []string{program}}); got.code != want {
			t.Errorf("%s: got %+v, want the code %d", program, got, want)
		}
	}
}

func TestInputThatFailsIsNotTakenForItsEnd(t *testing.T) {
	t.Parallel()
	m := newPlain(t)
	input := io.MultiReader(strings.NewReader("half"), iotest.ErrReader(io.ErrNoProgress))
	if code, err := p.Execute(m.ctx, m.Ref, provider.Command{Argv: []string{"cat"}, Stdin: input}); !errors.Is(err, io.ErrNoProgress) {
		t.Errorf("got %d, %v", code, err)
	}
}

func TestWorkingDirectories(t *testing.T) {
	t.Parallel()
	m := plainOn(t, testhost.OwnSSH(t, foreign))
	m.Settings.Dir = "~/" + awkward
	dir := m.host.Home + "/" + awkward
	m.create().expect("mkdir sub; pwd", result{stdout: dir + "\n"})
	for from, want := range map[string]string{"sub": dir + "/sub\n", "/usr": "/usr\n"} {
		if got := m.run(provider.Command{Argv: []string{"pwd"}, Dir: from}); got.stdout != want {
			t.Errorf("in %s: got %+v", from, got)
		}
	}
	if _, err := p.Execute(m.ctx, m.Ref, provider.Command{Argv: []string{"pwd"}, Dir: "missing"}); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("in a missing directory: got %v", err)
	}
}

func TestTimeoutKillsTheCommand(t *testing.T) {
	for name, prepare := range connections {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			m := prepare(newPlain(t))
			ctx, cancel := context.WithCancel(m.ctx)
			defer cancel()
			// The second counts from the command's start, however long the login takes.
			started := writerFunc(func() { time.AfterFunc(time.Second, cancel) })
			_, err := p.Execute(ctx, m.Ref, provider.Command{Argv: sh("echo; sleep 2; touch late # " + m.ID), Stdout: started})
			if !errors.Is(err, context.Canceled) {
				t.Errorf("got %v", err)
			}
			m.eventually("the command ends", func() bool { return !running("late # " + m.ID) })
			if fspath.Exists(m.Settings.Dir + "/late") {
				t.Error("the command ran on")
			}
		})
	}
}

var connections = map[string]func(*machine) *machine{"direct": func(m *machine) *machine { return m }, "master": (*machine).withMaster}

type writerFunc func()

func (f writerFunc) Write(data []byte) (int, error) {
	f()
	return len(data), nil
}

// begin runs a script until it has started the process that text names.
func (m *machine) begin(ctx context.Context, script, text string) <-chan error {
	m.Helper()
	done := make(chan error, 1)
	go func() {
		_, err := p.Execute(ctx, m.Ref, provider.Command{Argv: sh(script), Stdin: rand.Reader}) // which nothing reads
		done <- err
	}()
	m.eventually("the command starts", func() bool { return running(text) })
	return done
}

func (m *machine) checkCancelKills() {
	m.Helper()
	sleep, text := sleeper()
	ctx, cancel := context.WithCancel(m.ctx)
	done := m.begin(ctx, "trap '' TERM HUP; "+sleep+" & wait", text)
	cancel()
	if err := <-done; !errors.Is(err, context.Canceled) {
		m.Errorf("got %v", err)
	}
	m.eventually("the child ends", func() bool { return !running(text) })
}

func TestCancelKillsChildrenThatIgnoreSignals(t *testing.T) {
	t.Parallel()
	newPlain(t).checkCancelKills()
}

func TestLostConnectionIsAnErrorAndKillsTheCommand(t *testing.T) {
	t.Parallel()
	m := newPlain(t).withMaster()
	sleep, text := sleeper()
	done := m.begin(m.ctx, sleep, text)
	m.must(m.ssh("-O", "exit", m.host.Host).Run())
	if err := <-done; !errors.Is(err, provider.Unavailable) || !strings.Contains(err.Error(), "outcome is unknown") {
		t.Errorf("got %v", err)
	}
	m.eventually("the command ends", func() bool { return !running(text) })
}

// caller runs a script from a process in a group of its own, until it prints a line.
func (m *machine) caller(script string) (*exec.Cmd, io.WriteCloser) {
	m.Helper()
	text, _ := json.Marshal(job{m.Ref, script})
	cmd := exec.CommandContext(m.ctx, os.Args[0])
	cmd.Env, cmd.SysProcAttr = append(os.Environ(), callerVariable+"="+string(text)), &syscall.SysProcAttr{Setpgid: true}
	stdin, err := cmd.StdinPipe()
	m.must(err)
	stdout, err := cmd.StdoutPipe()
	m.must(errors.Join(err, cmd.Start()))
	_, err = bufio.NewReader(stdout).ReadString('\n')
	m.must(err)
	return cmd, stdin
}

func TestKilledCallerTakesItsCommandAlong(t *testing.T) {
	for name, prepare := range connections {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			m := prepare(newPlain(t))
			sleep, text := sleeper()
			cmd, _ := m.caller("echo; " + sleep)
			m.eventually("the command starts", func() bool { return running(text) })
			m.must(cmd.Process.Kill())
			_ = cmd.Wait()
			m.eventually("the command and ssh end", func() bool { return !running(text) && !running(m.Installation) })
		})
	}
}

func TestCtrlCDoesNotEndTheConnection(t *testing.T) {
	for name, prepare := range connections {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			m := prepare(newPlain(t))
			cmd, stdin := m.caller("echo; cat")
			m.must(syscall.Kill(-cmd.Process.Pid, syscall.SIGINT))
			m.must(stdin.Close())
			m.must(cmd.Wait())
		})
	}
}

func TestSecretsAreOnNoCommandLineOfAPlainMachine(t *testing.T) {
	t.Parallel()
	m := plainOn(t, testhost.OwnSSH(t, foreign))
	secret := "dummy" + rand.Text()
	m.Policy.Env = []string{"KEPT=" + secret}
	m.create()
	var seen strings.Builder
	look := writerFunc(func() {
		if running(secret) {
			t.Error("a command line has the secret")
		}
	})
	c := provider.Command{Argv: sh(`echo "$KEPT $ONCE"; sleep 0.3`), Env: []string{"ONCE=" + secret}, Stdout: io.MultiWriter(look, &seen)}
	if _, err := p.Execute(m.ctx, m.Ref, c); err != nil || seen.String() != secret+" "+secret+"\n" {
		t.Errorf("got %q, %v", &seen, err)
	}
	if log, _ := os.ReadFile(m.host.Log); strings.Contains(string(log), secret) {
		t.Error("sshd logged the secret")
	}
	if info, err := os.Stat(m.state("plain/*")[0] + "/env"); err != nil || info.Mode() != 0o600 {
		t.Errorf("the file of variables: %v, %v", info, err)
	}
	m.expect("umask", result{stdout: "0022\n"})
}
