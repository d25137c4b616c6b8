package execserver

import (
	"math"
	"runtime"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/berth-sh/berth/internal/activity"
	"github.com/berth-sh/berth/internal/executor"
	"github.com/berth-sh/berth/internal/printable"
	"github.com/berth-sh/berth/internal/wire"
)

// process is a command, with the record of its events.
type process struct {
	id      string
	argv    []string
	cwd     wire.Path
	started time.Time
	session *session
	command *executor.Process
	// sandboxed is what the client was told.
	sandboxed bool
	// unannounced is set if no client gets its notifications.
	unannounced bool
	journal     *activity.Command

	stdin   *input // nil without a pipe or a terminal
	sources []*source

	// emitting is held from reading output until it is sent, which keeps events in
	// order. A slow client can hold it for long, so calls do not take it.
	emitting sync.Mutex

	// mu guards what follows.
	mu  sync.Mutex
	log outputLog
	// window is zero unless somebody acknowledges output.
	window  uint64
	lastSeq uint64
	// exit has a Seq once the command's own process has ended.
	exit             wire.Exited
	failure          *string
	closed, released bool
	// changed, unless nil, is closed at the next event or acknowledgement.
	changed chan struct{}
}

// run delivers the events. The client must have the answer to its start first.
func (p *process) run() {
	for _, s := range p.sources {
		go p.pump(s)
	}
	go p.awaitExit()
}

func (p *process) nextChange() <-chan struct{} {
	if p.changed == nil {
		p.changed = make(chan struct{})
	}
	return p.changed
}

func (p *process) announce() {
	if p.changed != nil {
		close(p.changed)
		p.changed = nil
	}
}

// record logs output, and adds its notifications to lines.
func (p *process) record(lines []byte, stream uint8, data []byte) []byte {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.released {
		return lines
	}
	for chunk := range slices.Chunk(data, maxChunk) {
		p.lastSeq++
		p.log.add(p.lastSeq, stream, chunk)
		if p.unannounced {
			continue
		}
		lines = wire.AppendOutput(lines, wire.Output{ProcessID: p.id, Chunk: wire.Chunk{Seq: p.lastSeq, Stream: streams[stream], Data: chunk}})
		lines = append(lines, '\n')
	}
	p.announce()
	return lines
}

// growStack makes room in one step, while the command runs, for what follows its exit.
//
//go:noinline
func growStack() {
	var room [12 << 10]byte
	runtime.KeepAlive(&room)
}

func (p *process) awaitExit() {
	growStack()
	status, notices, err := p.command.Finish()
	if p.stdin != nil {
		p.stdin.abandon()
	}
	p.emitting.Lock()
	defer p.emitting.Unlock()
	// All that the command wrote comes before its exit.
	for _, s := range p.sources {
		p.drain(s)
	}
	exit := wire.Exited{ProcessID: p.id, ExitCode: status.ExitStatus()}
	if err != nil {
		status, notices = syscall.WaitStatus(unix.SIGKILL), append(notices, err.Error())
	}
	if status.Signaled() {
		exit.ExitCode, exit.Signal = 128+int(status.Signal()), unix.SignalName(status.Signal())
	}
	p.mu.Lock()
	exit.SandboxDenied = p.sandboxed && exit.ExitCode != 0 && (exit.ExitCode == 128+int(unix.SIGSYS) || p.log.soundsDenied())
	unheard := p.released && p.session.host.Lasting() != nil
	p.mu.Unlock()
	p.journal.End(exit.ExitCode)
	lines := make([]byte, 0, 512)
	for _, notice := range notices {
		if unheard {
			p.session.host.Notify(notice)
		} else {
			p.journal.Notice(notice)
		}
		lines = p.record(lines, p.sources[len(p.sources)-1].stream, []byte("berth: "+printable.Line(notice)+"\n"))
	}
	p.mu.Lock()
	if p.lastSeq++; err != nil {
		p.failure = new(err.Error())
	}
	exit.Seq = p.lastSeq
	p.exit = exit
	p.announce()
	p.mu.Unlock()
	p.closeIfDone(notification(lines, wire.ProcessExited, exit))
}

// closeIfDone sends lines, and with them the last event if it is due.
func (p *process) closeIfDone(lines []byte) {
	p.mu.Lock()
	closes := p.exit.Seq != 0 && !p.closed && !slices.ContainsFunc(p.sources, func(s *source) bool { return !s.ended })
	if closes {
		p.lastSeq++
		p.closed = true
		p.log.compact()
		p.announce()
		lines = notification(lines, wire.ProcessClosed, wire.Closed{ProcessID: p.id, Seq: p.lastSeq})
	}
	size, released := len(p.log.kept()), p.released
	for _, arg := range p.argv {
		size += len(arg) + 16
	}
	p.mu.Unlock()
	if len(lines) > 0 && !released {
		p.session.notify(lines)
	}
	if closes {
		p.session.retire(p, size)
	}
}

// snapshot answers a read. If there is no news, it also returns what to wait for.
func (p *process) snapshot(params *wire.ReadParams) (wire.ReadResult, <-chan struct{}) {
	p.mu.Lock()
	defer p.mu.Unlock()
	r := wire.ReadResult{
		NextSeq: p.lastSeq + 1, Exited: p.exit.Seq != 0, ExitCode: p.exitCode(), Closed: p.closed,
		Failure: p.failure, SandboxDenied: p.exit.SandboxDenied, Signal: p.exit.Signal,
	}
	var cut bool
	limit := uint64(math.MaxUint64)
	if params.MaxBytes != nil {
		limit = *params.MaxBytes
	}
	if r.Chunks, cut = p.log.after(params.AfterSeq, limit); cut {
		r.NextSeq = r.Chunks[len(r.Chunks)-1].Seq + 1
	}
	if params.AfterSeq < p.log.lostSeq {
		r.Dropped = p.log.start
	}
	if len(r.Chunks) > 0 || p.closed || p.released || p.exit.Seq > params.AfterSeq {
		return r, nil
	}
	return r, p.nextChange()
}

func (p *process) exitCode() *int {
	if p.exit.Seq == 0 {
		return nil
	}
	return new(p.exit.ExitCode)
}

func (p *process) describe() wire.ProcessInfo {
	p.mu.Lock()
	defer p.mu.Unlock()
	return wire.ProcessInfo{
		ProcessID: p.id, Argv: p.argv, Cwd: p.cwd, TTY: p.command.Terminal() != nil, StartedAtMs: p.started.UnixMilli(),
		Exited: p.exit.Seq != 0, ExitCode: p.exitCode(), Closed: p.closed,
	}
}

// running reports whether the command's own process is alive.
func (p *process) running() bool {
	select {
	case <-p.command.Done():
		return false
	default:
		return true
	}
}

func (p *process) acknowledge(seq uint64) {
	p.mu.Lock()
	defer p.mu.Unlock()
	_, offset := p.log.seek(seq)
	p.log.held = max(p.log.held, offset)
	p.announce()
}

// trim gives up the arguments and the output of a closed process, but for what
// awaits acknowledgement.
func (p *process) trim() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.log.clear()
	p.argv = []string{strings.Clone(clip(p.argv[0]))}
}

// release discards the output, now and later.
func (p *process) release() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.released, p.log.held = true, math.MaxUint64
	p.log.clear()
	p.announce()
}
