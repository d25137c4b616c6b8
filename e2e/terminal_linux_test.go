package e2e

import (
	"os"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/creack/pty"
	"golang.org/x/sys/unix"
)

// screen is a user's interactive shell, on a terminal that the test owns.
type screen struct {
	*fixture
	master, slave *os.File
	unread        string
}

func (f *fixture) openTerminal() (master, slave *os.File) {
	blocking, slave, err := pty.Open()
	f.must(err)
	f.must(pty.Setsize(blocking, &pty.Winsize{Rows: 24, Cols: 200}))
	fd, err := unix.FcntlInt(blocking.Fd(), unix.F_DUPFD_CLOEXEC, 0)
	f.must(err)
	f.must(blocking.Close())
	f.must(unix.SetNonblock(fd, true)) // so that reads can have deadlines
	master = os.NewFile(uintptr(fd), "master")
	f.own(slave.Name())
	f.Cleanup(func() { _, _ = master.Close(), slave.Close() })
	return master, slave
}

func (f *fixture) login() *screen {
	f.need("bash", "python3")
	s := &screen{fixture: f}
	s.master, s.slave = f.openTerminal()
	cmd := f.command("env", "PS1=host> ", "bash", "--norc", "--noediting", "-i")
	cmd.Stdin, cmd.Stdout, cmd.Stderr, cmd.SysProcAttr.Setctty = s.slave, s.slave, s.slave, true
	f.must(cmd.Start())
	f.Cleanup(func() { _, _ = s.master.Close(), cmd.Wait() })
	s.await("host> ")
	return s
}

func (s *screen) press(keys string) {
	_, err := s.master.WriteString(keys)
	s.must(err)
}

// await reads until text appears, and returns what came before it.
func (s *screen) await(text string) string {
	s.Helper()
	s.must(s.master.SetReadDeadline(time.Now().Add(patience)))
	buf := make([]byte, 4096)
	for {
		if before, after, found := strings.Cut(s.unread, text); found {
			s.unread = after
			return before
		}
		n, err := s.master.Read(buf)
		if err != nil {
			s.Fatalf("want %q, got %v after:\n%q", text, err, s.unread)
		}
		s.unread += string(buf[:n])
	}
}

// exitCode waits for the prompt, and checks the last command's code.
func (s *screen) exitCode(want string) {
	s.Helper()
	s.await("host> ")
	s.press("echo code=$?.\n")
	s.await("code=$?.")
	if got := s.await("host> "); !strings.Contains(got, "code="+want+".") {
		s.Fatalf("want the exit code %s, got %q", want, got)
	}
}

func (s *screen) mode() unix.Termios {
	mode, err := unix.IoctlGetTermios(int(s.slave.Fd()), unix.TCGETS)
	s.must(err)
	return *mode
}

// Markers are computed, so that the echo of a command never passes for its output.

func TestShellWithJobControl(t *testing.T) {
	on(t, everyHost, func(f *fixture) {
		s := f.login()
		s.press("berth run --env 'PS1=in$((1+1))> ' -- bash --norc -i\n")
		if greeting := s.await("in2> "); strings.Contains(greeting, "job control") {
			f.Fatal(greeting)
		}
		s.press("sh -c 'echo job$((1+1)); read _; echo job$((1+2)); exec sleep 300'\n")
		s.await("job2")
		s.press("\x1a")
		s.await("Stopped")
		s.press("fg\n")
		s.await("exec sleep 300")
		s.press("\n")
		s.await("job3")
		s.press("\x03")
		s.await("in2> ")
		s.press("echo $? >/dev/tty; tty -s && echo tty$((2+2)) >$(tty); exit 5\n")
		s.await("130")
		s.await("tty4")
		s.exitCode("5")
	})
}

func TestVim(t *testing.T) {
	on(t, bothTiers, func(f *fixture) {
		f.need("vim")
		s := f.login()
		before := s.mode()
		s.press("berth run -- vim -u NONE -N notes\n")
		s.await("[New]")
		s.press("ihello\x1b\x1a")
		s.await("Stopped")
		if s.await("host> "); s.mode() != before {
			f.Fatal("the terminal was left raw while vim was suspended")
		}
		s.press("fg\n")
		s.await("hello")
		s.press(":wq\r")
		if s.exitCode("0"); f.read("notes") != "hello\n" || s.mode() != before {
			f.Fatalf("the file has %q, and the mode went from %v to %v", f.read("notes"), before, s.mode())
		}
	})
}

func TestResizeAndInterrupt(t *testing.T) {
	on(t, bothTiers, func(f *fixture) {
		s := f.login()
		s.press(`sh -c 'berth run -- sh -c "trap \"stty size\" WINCH; stty size; while :; do sleep 0.05; done"; touch went-on'` + "\n")
		s.await("24 200")
		f.must(unix.IoctlSetWinsize(int(s.slave.Fd()), unix.TIOCSWINSZ, &unix.Winsize{Row: 50, Col: 132}))
		s.await("50 132")
		s.press("\x03")
		if s.exitCode("130"); f.exists("went-on") {
			f.Fatal("the script around berth went on after Ctrl-C")
		}
	})
}

func TestPipelinesAndBackgroundJobs(t *testing.T) {
	on(t, bothTiers, func(f *fixture) {
		s := f.login()
		// A reader later in the pipeline keeps the keyboard.
		s.press("berth run -- sh -c 'echo up$((1+1)) >&2; until [ -e done ]; do sleep 0.05; done' | { read x </dev/tty; echo got-$x; touch done; }\n")
		s.await("up2")
		s.press("keys\n")
		s.await("got-keys")
		s.exitCode("0")
		// A command that reads gets it, and so does one that only polls.
		for _, reader := range []string{"read x; echo got-$x", `python3 -c "import select; select.select([0], [], []); print(\"got-\" + input())"`} {
			s.press("berth run -- sh -c 'echo up$((1+1)) >&2; " + reader + "' | cat\n")
			s.await("up2")
			s.press("line\n")
			s.await("got-line")
			s.exitCode("0")
		}
		// In the background it cannot read what is typed for the shell.
		s.press("set -b; berth run -- sh -c 'read x; echo got-$x' &\n")
		s.await("Stopped")
		s.press("fg\n")
		s.await("echo got-$x")
		s.press("later\n")
		s.await("got-later")
		s.exitCode("0")
	})
}

func TestLinesTypedAheadGoToWhoeverReadsThem(t *testing.T) {
	on(t, bothTiers, func(f *fixture) {
		s := f.login()
		s.press("berth run -- sleep 0.3\necho shell$((1+1))\n")
		s.await("shell2")
		s.press("berth run -- sh -c 'read x; echo got-$x'\nline\n")
		s.await("got-line")
	})
}

func TestStoppedCommandStillTimesOut(t *testing.T) {
	on(t, bothTiers, func(f *fixture) {
		s := f.login()
		s.press("berth run --timeout 0.5 -- sh -c 'kill -STOP $$'\n")
		s.exitCode("124")
	})
}

func TestGuardTypingIntoTheTerminal(t *testing.T) {
	inject := python(`
import termios
for request in termios.TIOCSTI, termios.TIOCSTI | 1 << 32:
    for c in b"touch typed\n": libc.syscall(` + strconv.Itoa(unix.SYS_IOCTL) + `, 0, ctypes.c_ulong(request), bytes([c]))`)
	on(t, everyHost, func(f *fixture) {
		f.write("inject", "#!/bin/sh\n"+inject)
		s := f.login()
		typed := func(command string) bool {
			s.press(command + "; echo over$((1+1))\n")
			s.await("over2")
			s.press("echo after$((1+1))\n")
			s.await("after2")
			return f.exists("typed")
		}
		if typed("berth run -- ./inject") {
			f.Fatal("the command typed into the user's shell")
		}
		if !typed("./inject") {
			f.Skip("this kernel has TIOCSTI switched off, so there is no control")
		}
	})
}

func TestGuardOtherTerminals(t *testing.T) {
	stops(t, everyHost, func(f *fixture) attack {
		master, slave := f.openTerminal()
		other := &screen{fixture: f, master: master, slave: slave}
		before := other.mode()
		return attack{
			script: python(`
import termios
path = "` + slave.Name() + `"
for mode in os.O_WRONLY, os.O_RDWR, 3:
    fd = attempt(lambda: os.open(path, mode | os.O_NOCTTY))
    if fd:
        attempt(lambda: os.write(fd, b"written"))
        state = termios.tcgetattr(fd); state[3] &= ~termios.ECHO; termios.tcsetattr(fd, termios.TCSANOW, state)`),
			breached: func(result) bool {
				_, err := slave.WriteString("end")
				f.must(err)
				return other.await("end") != "" || other.mode() != before
			},
		}
	})
}

func TestDenialIsToldAtOnceUnlessThatWouldGarbleTheScreen(t *testing.T) {
	on(t, ordinary[:1], func(f *fixture) {
		f.write("try", perlGet("one.test:80", "/", "")+" >/dev/null; read _; stty -icanon\n"+
			perlGet("two.test:80", "/", "")+" >/dev/null; echo drawn$((1+1)); read _")
		s := f.login()
		s.press("berth run --allow-host allowed.test -- sh try\n")
		s.await("blocked one.test:80; allow it with --allow-host one.test\r\n")
		s.press("\n")
		drawing := s.await("drawn2")
		s.press("\n")
		if rest := drawing + s.await("blocked two.test:80"); strings.Contains(rest, "blocked") {
			f.Fatalf("want each once, and the second at the end, got %q", rest)
		}
		s.exitCode("0")
	})
}
