package pluginhost

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/signal"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/berth-sh/berth/internal/pluginwire"
	"github.com/berth-sh/berth/internal/state"
	"github.com/berth-sh/berth/provider"
)

func TestMain(m *testing.M) {
	if strings.HasPrefix(filepath.Base(os.Args[0]), programPrefix) {
		bePuppet()
	}
	goleak.VerifyTestMain(m)
}

// bePuppet is a real worker whose lines a test reads and writes. A line that starts with "!" is an order for the process.
func bePuppet() {
	if os.Args[1] == "manifest" {
		manifest, _ := os.ReadFile(os.Args[0] + ".json")
		_, _ = os.Stdout.Write(manifest)
		syscall.Exit(0)
	}
	test, err := net.Dial("unix", os.Args[0]+".sock")
	if err != nil {
		syscall.Exit(9)
	}
	dir, _ := os.Getwd()
	_ = json.NewEncoder(test).Encode(birth{os.Getpid(), dir, os.Args[1:], os.Environ()})
	stays := make(chan struct{})
	go func() {
		if _, _ = io.Copy(test, os.Stdin); !isClosed(stays) {
			syscall.Exit(0)
		}
	}()
	for lines := bufio.NewReader(test); ; {
		line, err := lines.ReadString('\n')
		order, rest, _ := strings.Cut(strings.TrimSuffix(line, "\n"), " ")
		switch {
		case err != nil:
			syscall.Exit(0)
		case order == "!exit":
			code, _ := strconv.Atoi(rest)
			syscall.Exit(code)
		case order == "!stderr":
			fmt.Fprintln(os.Stderr, rest)
		case order == "!close":
			_ = os.Stdout.Close()
		case order == "!stay":
			close(stays)
			terms := make(chan os.Signal, 1)
			signal.Notify(terms, syscall.SIGTERM)
			go func() {
				<-terms
				fmt.Fprintln(test, `{"method":"SIGTERM"}`)
			}()
			fmt.Fprintln(test, `{"method":"staying"}`)
		default:
			fmt.Print(line)
		}
	}
}

type birth struct {
	PID  int
	Dir  string
	Args []string
	Env  []string
}

const patience = 30 * time.Second

// stage has one plugin, called "toy".
type stage struct {
	*testing.T
	dir, program string
	host         *Host
	workers      *net.UnixListener
}

func toyManifest() pluginwire.Manifest {
	return pluginwire.Manifest{ID: "test/toy", Version: "3", APIVersion: 1, Entrypoint: []string{"serve", "a b"}, Drivers: []pluginwire.Driver{{
		Key: "toy", DisplayName: "Toy", Capabilities: map[string]bool{"duplexCommandStream": true},
		ConfigSchema: map[string]pluginwire.Setting{"region": {}, "size": {}, "token": {Secret: true}, "file": {Path: true}},
	}}}
}

func newStage(t *testing.T) *stage {
	dir, err := os.MkdirTemp("", "toy")
	s := &stage{T: t, dir: dir, program: dir + "/" + programPrefix + "toy"}
	s.ok(err)
	t.Cleanup(func() { s.ok(os.RemoveAll(dir)) })
	self, err := os.Executable()
	s.ok(errors.Join(err, os.Symlink(self, s.program)))
	s.setManifest(toyManifest())
	s.workers, err = net.ListenUnix("unix", &net.UnixAddr{Net: "unix", Name: s.program + ".sock"})
	s.ok(err)
	t.Setenv("PATH", dir+":/usr/bin:/bin")
	s.host = New(state.Dirs{State: dir, Config: dir})
	s.host.limits.firstWait, s.host.limits.routes = time.Millisecond, make(chan struct{}, 8)
	t.Cleanup(func() {
		_ = s.workers.Close()
		s.host.Close()
		if left := len(s.host.limits.routes); left != 0 {
			t.Errorf("%d routes are still counted", left)
		}
	})
	return s
}

func (s *stage) ok(err error) {
	s.Helper()
	if err != nil {
		s.Fatal(err)
	}
}

// fails checks an error's kind, unless that is nil, and its words.
func (s *stage) fails(err, kind error, words ...string) {
	s.Helper()
	if err == nil || kind != nil && !errors.Is(err, kind) {
		s.Fatalf("got the error %v, want one of the kind %v with %q", err, kind, words)
	}
	for _, word := range words {
		if !strings.Contains(err.Error(), word) {
			s.Fatalf("the error %.300q lacks %q", err, word)
		}
	}
}

func same[V comparable](s *stage, what string, got, want V) {
	s.Helper()
	if got != want {
		s.Fatalf("%s: got %.300s, want %.300s", what, fmt.Sprint(got), fmt.Sprint(want))
	}
}

func (s *stage) setManifest(m pluginwire.Manifest) {
	data, err := json.Marshal(m)
	s.ok(errors.Join(err, os.WriteFile(s.program+".json", data, 0o600)))
}

func (s *stage) configure(text string) { s.ok(os.WriteFile(s.dir+"/config.toml", []byte(text), 0o600)) }

func (s *stage) plugin() *Plugin {
	s.Helper()
	p, err := s.host.Plugin("toy", nil)
	s.ok(err)
	return p
}

var toyRef = provider.Ref{
	Installation: "inst", ID: "id1", Name: "dev", Handle: "vm-7", Owner: "ada's team", Environment: "staging",
	Guest: func(arch string) (string, error) { return "/guests/" + arch, nil },
}

// later runs a call while the test plays the worker. Its result waits for the call.
func later(call func() error) func() error {
	done := make(chan error, 1)
	go func() { done <- call() }()
	return func() error {
		select {
		case err := <-done:
			return err
		case <-time.After(patience):
			panic("a call has not returned")
		}
	}
}

func (s *stage) stop() func() error {
	p := s.plugin()
	return later(func() error { return p.Stop(s.Context(), toyRef) })
}

// puppet is the test's end of a worker.
type puppet struct {
	*stage
	birth
	conn  net.Conn
	lines *bufio.Reader
}

// born waits for the next worker to start.
func (s *stage) born() *puppet {
	s.Helper()
	s.ok(s.workers.SetDeadline(time.Now().Add(patience)))
	conn, err := s.workers.Accept()
	s.ok(err)
	s.Cleanup(func() { _ = conn.Close() })
	s.ok(conn.SetDeadline(time.Now().Add(patience)))
	w := &puppet{stage: s, conn: conn, lines: bufio.NewReader(conn)}
	line, err := w.lines.ReadBytes('\n')
	s.ok(errors.Join(err, json.Unmarshal(line, &w.birth)))
	return w
}

const allVerbs = "validateConfig probe acquire resume stop release destroy inspect execute executeInput duplexOpen duplexWrite duplexStop duplexClose shutdown"

// greeted is born, and answers initialize.
func (s *stage) greeted(verbs string) *puppet {
	s.Helper()
	w := s.born()
	listed, _ := json.Marshal(strings.Fields(verbs))
	w.answer(w.expect("initialize"), `{"ok":true,"verbs":%s}`, listed)
	return w
}

// ready returns a worker that has had its first call.
func (s *stage) ready(verbs string) *puppet {
	s.Helper()
	p := s.plugin()
	done := later(func() error { _, err := p.Verbs(s.Context()); return err })
	w := s.greeted(verbs)
	s.ok(done())
	return w
}

type message struct {
	JSONRPC string
	ID      uint64
	Method  string
	Params  json.RawMessage
}

func (w *puppet) next() message {
	w.Helper()
	line, err := w.lines.ReadBytes('\n')
	w.ok(err)
	var m message
	w.ok(json.Unmarshal(line, &m))
	return m
}

func (w *puppet) expect(method string) message {
	w.Helper()
	m := w.next()
	same(w.stage, "the next method", m.Method, method)
	return m
}

func params[V any](w *puppet, m message) (v V) {
	w.Helper()
	w.ok(json.Unmarshal(m.Params, &v))
	return v
}

// say ignores errors, since what it says may have got the worker killed.
func (w *puppet) say(format string, args ...any) { fmt.Fprintf(w.conn, format+"\n", args...) }

func (w *puppet) answer(m message, format string, args ...any) {
	w.say(`{"jsonrpc":"2.0","id":%d,"result":%s}`, m.ID, fmt.Sprintf(format, args...))
}

func (w *puppet) refuse(m message, code int, text, data string) {
	w.say(`{"jsonrpc":"2.0","id":%d,"error":{"code":%d,"message":%q,"data":{%s}}}`, m.ID, code, text, data)
}

func (w *puppet) notify(method, format string, args ...any) {
	w.say(`{"jsonrpc":"2.0","method":%q,"params":{%s}}`, method, fmt.Sprintf(format, args...))
}

// serves shows that the worker is alive, that berth has read all it said, and that it has had no other request.
func (w *puppet) serves() {
	w.Helper()
	done := w.stop()
	w.answer(w.expect("stop"), "{}")
	w.ok(done())
}

// dies returns once the process has ended.
func (w *puppet) dies() {
	w.Helper()
	if _, err := io.Copy(io.Discard, w.lines); errors.Is(err, os.ErrDeadlineExceeded) {
		w.Fatal("the worker is still running")
	}
}
