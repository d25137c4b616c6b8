package docker

import (
	"context"
	"errors"
	"net"
	"net/url"
	"os"
	"os/exec"
	"sync"
	"syscall"
	"time"

	"github.com/berth-sh/berth/provider"
)

func checkSSH(u *url.URL) error {
	if u.Path != "" && u.Path != "/" {
		return invalid("an ssh:// engine takes no path; set DOCKER_HOST or a context for the user on that host")
	}
	return provider.Settings{Host: u.Hostname(), User: u.User.Username()}.Validate()
}

// sshTunnel reaches an engine as the docker command does, with one ssh for each connection.
type sshTunnel struct {
	args []string
	// said has the end of what ssh printed.
	said tail
}

func newSSHTunnel(u *url.URL, unattended bool) *sshTunnel {
	args := []string{"-T", "-o", "ForwardAgent=no", "-o", "ClearAllForwardings=yes", "-o", "ConnectTimeout=20"}
	if unattended {
		args = append(args, "-o", "BatchMode=yes")
	}
	if user := u.User.Username(); user != "" {
		args = append(args, "-l", user)
	}
	if u.Port() != "" {
		args = append(args, "-p", u.Port())
	}
	return &sshTunnel{args: append(args, "--", u.Hostname(), "docker", "system", "dial-stdio")}
}

func (t *sshTunnel) dial(context.Context) (net.Conn, error) {
	near, far, err := socketPair()
	if err != nil {
		return nil, err
	}
	defer near.Close()
	conn, err := net.FileConn(near)
	if err != nil {
		return nil, errors.Join(err, far.Close())
	}
	cmd := exec.Command("ssh", t.args...)
	// A master that ssh leaves behind may keep stderr open.
	cmd.Stdin, cmd.Stdout, cmd.Stderr, cmd.WaitDelay = far, far, &t.said, 200*time.Millisecond
	if err := cmd.Start(); err != nil {
		return nil, errors.Join(err, far.Close(), conn.Close())
	}
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		defer far.Close() // only now, so that whoever sees the end finds the reason
		_ = cmd.Wait()
	}()
	socket, _ := conn.(*net.UnixConn) // as socketPair made it
	return &sshConn{UnixConn: socket, close: sync.OnceValue(func() error {
		_ = cmd.Process.Kill()
		<-ended
		return conn.Close()
	})}, nil
}

func socketPair() (a, b *os.File, err error) {
	syscall.ForkLock.RLock() // macOS has no SOCK_CLOEXEC
	defer syscall.ForkLock.RUnlock()
	fds, err := syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM, 0)
	if err != nil {
		return nil, nil, os.NewSyscallError("socketpair", err)
	}
	syscall.CloseOnExec(fds[0])
	syscall.CloseOnExec(fds[1])
	return os.NewFile(uintptr(fds[0]), "ssh"), os.NewFile(uintptr(fds[1]), "ssh"), nil
}

// sshConn has CloseWrite, which ends the input of an exec.
type sshConn struct {
	*net.UnixConn
	close func() error
}

func (c *sshConn) Close() error { return c.close() }
