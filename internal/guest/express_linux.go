package guest

import (
	"io"
	"net"
	"os"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/berth-sh/berth/internal/activity"
	"github.com/berth-sh/berth/internal/control"
	"github.com/berth-sh/berth/internal/executor"
	"github.com/berth-sh/berth/internal/express"
	"github.com/berth-sh/berth/internal/mux"
	"github.com/berth-sh/berth/internal/sandbox"
)

// express runs one command for a caller that has greeted so.
func (g *guest) express(socket *net.UnixConn) {
	conn, err := takeOver(socket)
	if err != nil {
		return
	}
	defer conn.Close()
	var start express.Message
	// Waiting notices are for the general way to show first, and doors for it to bring.
	if _, err := conn.Receive(&start); err != nil || g.notices.waiting() || g.doors.wanting.Load() ||
		conn.Send(&express.Message{Kind: express.Accepted}) != nil {
		return
	}
	process, ours, err := g.startPiped(g.ctx, sandbox.Command{Argv: start.Lines}, start.Combined)
	if err != nil {
		_ = conn.Send(&express.Message{Kind: express.Declined})
		return
	}
	raw, _ := ours[0].SyscallConn()
	_ = raw.Control(func(fd uintptr) { _ = conn.Send(&express.Message{Kind: express.Started}, int(fd)) })
	_ = ours[0].Close()

	obeyed := make(chan struct{})
	go func() {
		defer close(obeyed)
		obey(conn, process)
	}()
	exit, err := report(conn, process, g.journal.Start(start.Lines, g.config.Dir, false), ours[1], ours[2])
	if exit.Lines = append(g.notices.take(), exit.Lines...); err != nil || g.ctx.Err() != nil || conn.Send(exit) != nil {
		for _, notice := range exit.Lines {
			g.notices.add(notice)
		}
	}
	conn.CloseWrite()
	<-obeyed
}

func takeOver(socket *net.UnixConn) (*control.Conn, error) {
	defer socket.Close() //nolint:errcheck // the copy is what counts
	raw, err := socket.SyscallConn()
	if err != nil {
		return nil, err
	}
	fd := -1
	if _ = raw.Control(func(own uintptr) { fd, err = unix.FcntlInt(own, unix.F_DUPFD_CLOEXEC, 0) }); err != nil {
		return nil, err
	}
	conn := control.NewConn(fd)
	conn.UsePoller()
	return conn, nil
}

// obey passes on signals, and kills a command whose caller has gone.
func obey(conn *control.Conn, process *executor.Process) {
	for {
		var m express.Message
		_, err := conn.Receive(&m)
		select {
		case <-process.Done():
		default:
			if err != nil {
				process.Signal(sandbox.ToTree, unix.SIGKILL)
			} else {
				process.Signal(sandbox.ToGroup, m.Signal)
			}
		}
		if err != nil {
			return
		}
	}
}

// report sends a command's output, and returns the message for its end. stderr may be nil.
func report(conn *control.Conn, process *executor.Process, seen *activity.Command, stdout, stderr *os.File) (*express.Message, error) {
	var output sync.WaitGroup
	for kind, pipe := range map[express.Kind]*os.File{express.Stdout: stdout, express.Stderr: stderr} {
		if pipe == nil {
			continue
		}
		output.Add(1)
		go func() {
			pump(pipe, func(frame []byte) {
				seen.Output(frame[mux.FrameHeader:])
				_ = conn.Send(&express.Message{Kind: kind, Data: string(frame[mux.FrameHeader:])})
			})
			output.Done()
			_, _ = io.Copy(io.Discard, pipe) // or background jobs would get SIGPIPE
			_ = pipe.Close()
		}()
	}
	status, notices, err := process.Finish()
	last := time.Now().Add(express.Linger)
	_, _ = stdout.SetReadDeadline(last), stderr.SetReadDeadline(last)
	output.Wait()
	for _, notice := range notices {
		seen.Notice(notice)
	}
	seen.End(exitCode(status, err))
	return &express.Message{Kind: express.Exited, Lines: notices, ExitCode: exitCode(status, err)}, err
}
