package guest

import (
	"context"
	"errors"
	"io"
	"os"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/berth-sh/berth/internal/executor"
	"github.com/berth-sh/berth/internal/mux"
	"github.com/berth-sh/berth/internal/sandbox"
)

// keptStderr is how much of a channel's stderr goes with its exit.
const keptStderr = 8 << 10

// channel joins a stream to a process's stdin and stdout.
func (g *guest) channel(ctx context.Context, t *task) {
	process, ours, err := g.startPiped(ctx, sandbox.Command{Argv: t.request.Argv, Label: t.caller.label}, false)
	if err != nil {
		_ = t.Reply(err)
		return
	}
	defer closeFiles(ours)
	seen := g.journal.Start(t.request.Argv, g.config.Dir, false) // its data is not for a person
	t.caller.update(func() { t.process = process })
	spare := context.AfterFunc(ctx, func() { process.Signal(sandbox.ToTree, unix.SIGKILL) })
	_ = t.Reply(nil) // if that fails, ctx ends

	go func() {
		_, _ = io.Copy(ours[0], t)
		_ = ours[0].Close()
	}()
	var exit mux.Exit
	var output sync.WaitGroup
	output.Go(func() { pump(ours[1], func(frame []byte) { _ = mux.WriteData(t, frame) }) })
	output.Go(func() {
		pump(ours[2], func(frame []byte) {
			exit.Stderr = append(exit.Stderr, frame[mux.FrameHeader:]...)
			exit.Stderr = exit.Stderr[max(len(exit.Stderr)-keptStderr, 0):]
		})
	})
	status, notices, err := process.Finish()
	spare()
	for _, notice := range notices {
		g.notify(notice)
	}
	// What the process has put in the background may hold the pipes.
	_, _ = ours[1].SetReadDeadline(time.Unix(1, 0)), ours[2].SetReadDeadline(time.Unix(1, 0))
	output.Wait()
	switch exit.Fault = mux.FaultOf(err); {
	case err != nil:
	case status.Signaled():
		exit.Code, exit.Signal = new(128+int(status.Signal())), unix.SignalName(status.Signal())
	default:
		exit.Code = new(status.ExitStatus())
	}
	seen.End(exitCode(status, err))
	_ = mux.WriteExit(t, exit)
}

// exitCode takes a command whose sandbox has ended for killed.
func exitCode(status syscall.WaitStatus, err error) int {
	switch {
	case err != nil:
		return 128 + int(unix.SIGKILL)
	case status.Signaled():
		return 128 + int(status.Signal())
	}
	return status.ExitStatus()
}

// startPiped returns our ends of the process's three streams, or of two if its stderr
// is to be combined with its stdout.
func (g *guest) startPiped(ctx context.Context, cmd sandbox.Command, combined bool) (_ *executor.Process, ours [3]*os.File, err error) {
	cmd.Dir = g.config.Dir
	defer func() {
		if closeFiles(cmd.Stdio); err != nil {
			closeFiles(ours)
		}
	}()
	for i := range ours {
		if i == 2 && combined {
			cmd.Stdio[2] = cmd.Stdio[1]
		} else if ours[i], cmd.Stdio[i], err = executor.Pipe(i == 0); err != nil {
			return nil, ours, err
		}
	}
	process, err := g.client().Start(ctx, nil, cmd, func(env []string) []string { return env })
	return process, ours, err
}

func closeFiles(files [3]*os.File) {
	for _, f := range files {
		_ = f.Close() // nil is harmless
	}
}

var pumpBuffers = sync.Pool{New: func() any { return new([mux.FrameHeader + 64<<10]byte) }}

// pump passes on what a pipe gives, after room for a header. Once the pipe's deadline
// has passed, it passes on only what is there already.
func pump(pipe *os.File, send func(frame []byte)) {
	buf, _ := pumpBuffers.Get().(*[mux.FrameHeader + 64<<10]byte)
	defer pumpBuffers.Put(buf)
	var from io.Reader = pipe
	for {
		n, err := from.Read(buf[mux.FrameHeader:])
		if n > 0 {
			send(buf[:mux.FrameHeader+n])
		}
		if errors.Is(err, os.ErrDeadlineExceeded) {
			raw, _ := pipe.SyscallConn()
			_ = raw.Control(func(fd uintptr) { n, _ = unix.IoctlGetInt(int(fd), unix.TIOCINQ) })
			from, err = io.LimitReader(pipe, int64(n)), pipe.SetReadDeadline(time.Time{})
		}
		if err != nil {
			return
		}
	}
}

func (g *guest) kill(_ context.Context, t *task) {
	if process := t.target().process; process != nil {
		process.Signal(sandbox.ToTree, unix.SIGKILL)
	}
	_ = t.Reply(nil)
}
