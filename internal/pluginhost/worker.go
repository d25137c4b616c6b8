package pluginhost

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/berth-sh/berth/internal/pluginwire"
)

// launch is how a plugin's workers are started.
type launch struct {
	// title names the plugin in errors.
	title    string
	program  program
	env      []string
	greeting pluginwire.Greeting
	log      string
	redact   *strings.Replacer
	limits   limits
}

// worker is one process of a plugin.
type worker struct {
	launch
	cmd   *exec.Cmd
	stdin *os.File
	// out has the lines for it. A worker that does not read blocks only those who have a context.
	out       chan []byte
	lastRoute *atomic.Uint64

	// verbs is set before ready is closed, and err and endedAt before done is.
	ready, done    chan struct{}
	exited         chan struct{}
	verbs          []pluginwire.Method
	err            error
	began, endedAt time.Time

	// mu guards what follows.
	mu       sync.Mutex
	lastID   uint64
	requests map[uint64]*request
	routes   map[uint64]*route
	// fault is why it was killed.
	fault error
}

func (l launch) start(lastRoute *atomic.Uint64) (*worker, error) {
	w := &worker{
		launch: l, cmd: l.program.command(context.Background(), l.env, l.greeting.Manifest.Entrypoint...), lastRoute: lastRoute, began: time.Now(),
		out: make(chan []byte), ready: make(chan struct{}), exited: make(chan struct{}), done: make(chan struct{}),
		requests: map[uint64]*request{}, routes: map[uint64]*route{},
	}
	// The pipes are our own, since a process that the worker leaves behind may hold them open.
	stdin, toStdin, err0 := os.Pipe()
	stdout, toStdout, err1 := os.Pipe()
	stderr, toStderr, err2 := os.Pipe()
	w.cmd.Stdin, w.cmd.Stdout, w.cmd.Stderr, w.stdin = stdin, toStdout, toStderr, toStdin
	err := cmp.Or(err0, err1, err2)
	if err == nil {
		err = w.cmd.Start()
	}
	if closeAll(stdin, toStdout, toStderr); err != nil {
		closeAll(toStdin, stdout, stderr)
		return nil, down(fmt.Errorf("%s does not start: %w", l.title, err))
	}
	go w.write()
	go w.watch(stdout, stderr)
	go w.greet()
	return w, nil
}

func closeAll(files ...*os.File) {
	for _, f := range files {
		_ = f.Close() // nil is harmless
	}
}

func (w *worker) write() {
	for {
		select {
		case line := <-w.out:
			_, _ = w.stdin.Write(line) // its end is noticed elsewhere
		case <-w.done:
			return
		}
	}
}

// drainLimit is for the output that a worker has left in its pipes.
const drainLimit = 500 * time.Millisecond

func (w *worker) watch(stdout, stderr *os.File) {
	var said tail
	var reading sync.WaitGroup
	reading.Go(func() { copyStderr(stderr, &said, w.log, w.redact) })
	reading.Go(func() {
		if err := w.read(stdout); err != nil {
			w.kill(err)
		}
	})
	status := w.cmd.Wait()
	close(w.exited)
	_, _ = stdout.SetReadDeadline(time.Now().Add(drainLimit)), stderr.SetReadDeadline(time.Now().Add(drainLimit))
	reading.Wait()
	closeAll(w.stdin, stdout, stderr)

	w.mu.Lock()
	defer w.mu.Unlock()
	why := fmt.Errorf("%s has ended (%w)", w.title, cmp.Or(status, errors.New("exit status 0")))
	if w.fault != nil {
		why = fmt.Errorf("%s was killed, since %w", w.title, w.fault)
	}
	w.err, w.endedAt = down(said.explain(why)), time.Now()
	close(w.done)
	for _, r := range w.routes {
		r.end(nil, w.err)
	}
}

func (w *worker) greet() {
	ctx, cancel := context.WithTimeout(context.Background(), w.limits.handshake)
	defer cancel()
	greeted, err := ask[pluginwire.Greeted](ctx, w, pluginwire.Initialize, w.greeting, nil)
	switch {
	case w.ended():
	case ctx.Err() != nil:
		w.kill(fmt.Errorf("it did not answer initialize in %v", w.limits.handshake))
	case err != nil:
		w.kill(fmt.Errorf("initialize failed: %v", err)) //nolint:errorlint // none of its kinds may count
	case !greeted.OK:
		w.kill(errors.New(`its answer to initialize lacks "ok": true`))
	default:
		w.verbs = greeted.Verbs
		close(w.ready)
	}
}

func (w *worker) awaitReady(ctx context.Context) error {
	select {
	case <-w.ready:
		return nil
	case <-w.done:
		return w.err
	case <-ctx.Done():
		return down(fmt.Errorf("%s has yet to answer: %w", w.title, ctx.Err()))
	}
}

func (w *worker) serves(verbs ...pluginwire.Method) bool {
	return !slices.ContainsFunc(verbs, func(verb pluginwire.Method) bool { return !slices.Contains(w.verbs, verb) })
}

func (w *worker) ended() bool { return isClosed(w.done) }

func isClosed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}

func (w *worker) kill(fault error) { w.signal(syscall.SIGKILL, fault) }

func (w *worker) signal(sig syscall.Signal, fault error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.fault = cmp.Or(w.fault, fault); !isClosed(w.exited) {
		_ = syscall.Kill(-w.cmd.Process.Pid, sig)
	}
}

// shutDown returns when the worker has ended.
func (w *worker) shutDown() {
	fault := errors.New("it did not shut down")
	defer time.AfterFunc(w.limits.shutdown, func() { w.signal(syscall.SIGTERM, fault) }).Stop()
	defer time.AfterFunc(w.limits.shutdown+w.limits.term, func() { w.kill(fault) }).Stop()
	_, _ = ask[pluginwire.None](context.Background(), w, pluginwire.Shutdown, pluginwire.None{}, nil) // any answer will do
	_ = w.stdin.Close()
	<-w.done
}
