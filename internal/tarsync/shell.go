// Package tarsync is package treesync for a machine that only runs commands. It needs
// a POSIX shell and tar there. The caller's tree is read and written by treesync
// itself, so it is as safe, but every file is sent.
package tarsync

import (
	"context"
	"errors"
	"io"
	"strings"
	"syscall"
)

// Shell runs a script on the machine, and fails unless that succeeds. stdin may be nil.
type Shell func(ctx context.Context, script string, stdin io.Reader, stdout, stderr io.Writer) error

// run gives the first line that a failed script printed as its error.
func (sh Shell) run(ctx context.Context, script string, stdin io.Reader, stdout io.Writer) error {
	var said head
	err := sh(ctx, "set -e; unset TAR_OPTIONS CDPATH; export LC_ALL=C\n"+script, stdin, stdout, &said)
	if err == nil || ctx.Err() != nil {
		return err
	}
	for line := range strings.Lines(string(said)) {
		if line = strings.TrimSpace(line); line != "" && !strings.HasSuffix(line, "socket ignored") {
			return complaint(line)
		}
	}
	return err
}

// head keeps the beginning of what it is written.
type head []byte

func (h *head) Write(data []byte) (int, error) {
	const most = 8 << 10
	*h = append(*h, data[:min(len(data), most-len(*h))]...)
	return len(data), nil
}

// complaint is a line from a program, which matches the errno that it ends with.
type complaint string

func (c complaint) Error() string { return string(c) }

func (c complaint) Unwrap() error {
	for _, errno := range []syscall.Errno{
		syscall.ENOENT, syscall.EACCES, syscall.EPERM, syscall.EROFS, syscall.ENOSPC, syscall.EISDIR, syscall.ENOTDIR, syscall.ELOOP,
	} {
		if strings.HasSuffix(strings.ToLower(string(c)), errno.Error()) {
			return errno
		}
	}
	return nil
}

var errEnded = errors.New("the command has ended")

// feed runs a script on what produce writes. The error is that of the one that failed first.
func (sh Shell) feed(ctx context.Context, script string, stdout io.Writer, produce func(io.Writer) error) error {
	in, out := io.Pipe()
	ran := make(chan error)
	go func() {
		err := sh.run(ctx, script, in, stdout)
		in.CloseWithError(errEnded)
		ran <- err
	}()
	err := produce(out)
	_ = out.Close()
	if failed := <-ran; err == nil || errors.Is(err, errEnded) && failed != nil {
		return failed
	}
	return err
}
