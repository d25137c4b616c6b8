package testhost

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/berth-sh/berth/internal/fspath"
)

// SSHD is a real sshd on loopback, in PID and mount namespaces of its own. It ends,
// with all that it started, when this process does. Its sessions see this
// machine's files, so a path means the same on both sides.
type SSHD struct {
	// Config is a file for `ssh -F`, in which Host is the server's alias.
	Config, Host string
	// Home is the account's home directory, which begins empty.
	Home string
	// Bin comes first in a session's PATH.
	Bin string
	// Log is the server's log.
	Log  string
	Port int

	dir      string
	cmd      *exec.Cmd
	lifeline io.Closer
}

// SSHDOptions make a host awkward. The zero value is one where berth confines.
type SSHDOptions struct {
	// Shell is the path of the login shell. Empty means bash.
	Shell string
	// System is what uname says in place of Linux, so that berth cannot run.
	System string
	// NoExec mounts Home so that berth cannot run.
	NoExec bool
	// NoSandbox takes Landlock and user namespaces away, so that berth runs and cannot confine.
	NoSandbox bool
}

// ErrNoSSHD says that this machine cannot start an [SSHD].
var ErrNoSSHD = errors.New("the SSH test host needs Linux, root, openssh-server and openssh-client")

// StartSSHD starts a host where berth confines.
func StartSSHD() (*SSHD, error) { return SSHDOptions{}.Start() }

// Start starts a host. The caller closes it.
func (o SSHDOptions) Start() (*SSHD, error) {
	if _, err := exec.LookPath("ssh"); err != nil || runtime.GOOS != "linux" || os.Geteuid() != 0 || !fspath.Exists("/usr/sbin/sshd") {
		return nil, ErrNoSSHD
	}
	dir, err := Scratch()
	if err != nil {
		return nil, err
	}
	s := &SSHD{Config: dir + "/ssh_config", Host: "testhost", Home: dir + "/home", Bin: dir + "/bin", Log: dir + "/log", dir: dir}
	for range 3 { // another process may take the port first
		if err = s.start(o); err == nil {
			break
		}
	}
	if err == nil {
		err = s.disguise(o)
	}
	if err != nil {
		return nil, errors.Join(err, s.Close())
	}
	return s, nil
}

func (s *SSHD) start(o SSHDOptions) (err error) {
	if s.Port, err = FreePort(); err != nil {
		return err
	}
	root, err := moduleRoot()
	if err != nil {
		return err
	}
	cmd := exec.Command("/bin/bash", filepath.Join(root, "testhosts/sshd-up.sh"), s.dir, strconv.Itoa(s.Port))
	if o.NoExec {
		cmd.Args = append(cmd.Args, "noexec")
	}
	var stderr bytes.Buffer
	cmd.Dir, cmd.Env, cmd.Stderr = "/", []string{"PATH=/usr/sbin:/usr/bin:/sbin:/bin"}, &stderr
	lifeline, err := cmd.StdinPipe()
	if err != nil {
		return err
	}
	stdout, err := cmd.StdoutPipe()
	if err != nil {
		return err
	}
	start := cmd.Start
	if o.NoSandbox {
		start = func() error { return startWithoutSandbox(cmd) }
	}
	if err := start(); err != nil {
		return err
	}
	// The script bounds this wait.
	if _, err := bufio.NewReader(stdout).ReadString('\n'); err != nil {
		err = cmd.Wait()
		return fmt.Errorf("sshd did not start: %w: %s", err, &stderr)
	}
	s.cmd, s.lifeline = cmd, lifeline
	return nil
}

func (s *SSHD) disguise(o SSHDOptions) error {
	if o.System != "" {
		script := "#!/bin/sh\n/bin/uname \"$@\" | sed 's/Linux/" + o.System + "/'\n"
		if err := os.WriteFile(s.Bin+"/uname", []byte(script), 0o755); err != nil {
			return err
		}
	}
	if o.Shell == "" {
		return nil
	}
	passwd, err := os.ReadFile(s.dir + "/passwd")
	if err != nil {
		return err
	}
	return os.WriteFile(s.dir+"/passwd", bytes.Replace(passwd, []byte("/bin/bash"), []byte(o.Shell), 1), 0o644)
}

// Close ends the host and its machines, and removes its files.
func (s *SSHD) Close() error {
	var err error
	if s.cmd != nil {
		_ = s.lifeline.Close()
		process := s.cmd.Process
		defer time.AfterFunc(20*time.Second, func() { _ = process.Kill() }).Stop()
		err, s.cmd = s.cmd.Wait(), nil
	}
	return errors.Join(err, fspath.RemoveTree(s.dir))
}

// FreePort returns a port of the loopback on which nothing listens.
func FreePort() (int, error) {
	l, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		return 0, err
	}
	addr, _ := l.Addr().(*net.TCPAddr)
	return addr.Port, l.Close()
}

var sharedSSHD struct {
	sync.Mutex
	host *SSHD
}

// SSH returns the host that this process's tests share. TestMain calls [CloseSSH].
func SSH(tb testing.TB) *SSHD {
	tb.Helper()
	sharedSSHD.Lock()
	defer sharedSSHD.Unlock()
	if sharedSSHD.host == nil {
		sharedSSHD.host = mustStartSSHD(tb, SSHDOptions{})
	}
	return sharedSSHD.host
}

// CloseSSH closes the host of [SSH], if there is one.
func CloseSSH() {
	sharedSSHD.Lock()
	defer sharedSSHD.Unlock()
	if sharedSSHD.host == nil {
		return
	}
	if err := sharedSSHD.host.Close(); err != nil {
		fmt.Fprintln(os.Stderr, "closing the SSH test host:", err)
	}
	sharedSSHD.host = nil
}

// OwnSSH starts a host for one test, in about 0.1 s, and closes it at the end.
func OwnSSH(tb testing.TB, o SSHDOptions) *SSHD {
	tb.Helper()
	s := mustStartSSHD(tb, o)
	tb.Cleanup(func() {
		if err := s.Close(); err != nil {
			tb.Error(err)
		}
	})
	return s
}

func mustStartSSHD(tb testing.TB, o SSHDOptions) *SSHD {
	tb.Helper()
	s, err := o.Start()
	if errors.Is(err, ErrNoSSHD) {
		Missing(tb, "%v", err)
	} else if err != nil {
		tb.Fatal(err)
	}
	return s
}
