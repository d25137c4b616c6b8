package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"syscall"

	"github.com/berth-sh/berth"
)

// server is a berth that runs until it is told to end. As a stream it is its stdin and stdout.
type server struct {
	io.WriteCloser
	*bufio.Reader
	cmd *exec.Cmd
	// log is a file and not a pipe, so that nothing waits for what the server has left running.
	log *os.File
	// url is empty for one on stdio.
	url string
}

func (w *world) start(cmd *exec.Cmd) (*server, error) {
	log, err := os.CreateTemp(w.Dir, "log")
	if err != nil {
		return nil, err
	}
	cmd.Stderr = log
	stdin, inErr := cmd.StdinPipe()
	stdout, outErr := cmd.StdoutPipe()
	if err := errors.Join(inErr, outErr, os.Remove(log.Name()), cmd.Start()); err != nil {
		return nil, errors.Join(err, log.Close())
	}
	return &server{WriteCloser: stdin, Reader: bufio.NewReader(stdout), cmd: cmd, log: log}, nil
}

// listen starts a server that prints its URL.
func (w *world) listen(c cli, args ...string) (*server, error) {
	s, err := w.start(c.command(context.Background(), args...))
	if err != nil {
		return nil, err
	}
	err = step(func(ctx context.Context) error {
		defer context.AfterFunc(ctx, func() { _ = s.cmd.Process.Kill() })()
		line, err := s.ReadString('\n')
		if s.url = strings.TrimSpace(line); err != nil {
			log, err := s.wait()
			return fmt.Errorf("berth %s did not start: %w: %s", args[0], errors.Join(context.Cause(ctx), err), log)
		}
		return nil
	})
	return s, err
}

func (s *server) pid() int { return s.cmd.Process.Pid }

func (s *server) dial(ctx context.Context) (*berth.Machine, error) {
	return berth.Dial(ctx, s.url, berth.DialOptions{})
}

// wait returns its stderr.
func (s *server) wait() (log string, err error) {
	defer s.log.Close()
	err = step(func(ctx context.Context) error {
		defer context.AfterFunc(ctx, func() { _ = s.cmd.Process.Kill() })()
		return errors.Join(s.cmd.Wait(), context.Cause(ctx))
	})
	text, _ := io.ReadAll(io.NewSectionReader(s.log, 0, 64<<20))
	return string(text), err
}

func (s *server) stop() error {
	_ = s.cmd.Process.Signal(syscall.SIGTERM) // if it has ended, wait says how
	if log, err := s.wait(); err != nil {
		return fmt.Errorf("ending %s: %w: %s", s.cmd.Args[1], err, log)
	}
	return nil
}

// dump ends it, and returns its goroutines.
func (s *server) dump() (census, error) {
	_ = s.cmd.Process.Signal(syscall.SIGABRT)
	log, _ := s.wait()
	return goroutinesIn(log)
}

// guest is the process that holds a local machine.
type guest struct {
	pid int
	dir string
}

func (w *world) guestOf(name string) (guest, error) {
	dir, err := os.Readlink(w.state() + "/names/" + name)
	if err != nil {
		return guest{}, err
	}
	for _, p := range processes() {
		if strings.HasSuffix(p.args, " "+dir) {
			return guest{p.pid, dir}, nil
		}
	}
	return guest{}, fmt.Errorf("%s has no guest", name)
}

// dump ends it, and returns its goroutines.
func (g guest) dump() (census, error) {
	if err := syscall.Kill(g.pid, syscall.SIGABRT); err != nil {
		return nil, err
	}
	if err := awaitEnd(g.pid); err != nil {
		return nil, err
	}
	log, err := os.ReadFile(g.dir + "/log")
	if err != nil {
		return nil, err
	}
	return goroutinesIn(string(log))
}
