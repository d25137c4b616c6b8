package desk

import (
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
)

// runDir has the desktop's sockets, settings and logs. A machine's /tmp is its own.
const runDir = "/tmp/.berth-desktop"

// program is one that the desktop has started.
type program struct {
	*os.Process
	name, log string
	// running ends with it, and failed is then set unless it exited with 0.
	running context.Context
	failed  error
}

// launch closes extra, which become descriptors from 3 on.
func launch(argv, env []string, extra ...*os.File) (*program, error) {
	for _, f := range extra {
		defer f.Close()
	}
	p := &program{name: filepath.Base(argv[0])}
	p.log = filepath.Join(runDir, p.name+".log")
	_ = os.MkdirAll(runDir, 0o700) // a command may have emptied /tmp
	log, err := os.OpenFile(p.log, os.O_WRONLY|os.O_CREATE|os.O_TRUNC|os.O_APPEND, 0o600)
	if err != nil {
		return nil, err
	}
	defer log.Close()
	cmd := exec.Command(argv[0], argv[1:]...)
	cmd.Env, cmd.Stdout, cmd.Stderr, cmd.ExtraFiles, cmd.SysProcAttr = env, log, log, extra, &syscall.SysProcAttr{Setsid: true}
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	var end context.CancelFunc
	p.Process = cmd.Process
	p.running, end = context.WithCancel(context.Background())
	go func() {
		p.failed = cmd.Wait()
		end()
	}()
	return p, nil
}

// explain returns an error that says what became of the program, with the end of its output.
func (p *program) explain(what string) error {
	const most, lines = 600, 4
	var tail []byte
	if f, err := os.Open(p.log); err == nil {
		_, _ = f.Seek(-most, io.SeekEnd) // fails for a shorter one
		tail, _ = io.ReadAll(io.LimitReader(f, most))
		_ = f.Close()
	}
	said := strings.FieldsFunc(string(tail), func(r rune) bool { return r == '\n' })
	if len(said) == 0 {
		return fmt.Errorf("%s %s", p.name, what)
	}
	return fmt.Errorf("%s %s: %s", p.name, what, strings.Join(said[max(len(said)-lines, 0):], "; "))
}

// ended is explain for one that has.
func (p *program) ended() error {
	if <-p.running.Done(); p.failed != nil {
		return p.explain("ended with " + p.failed.Error())
	}
	return p.explain("ended")
}
