package execserver

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"time"

	"github.com/berth-sh/berth/internal/activity"
	"github.com/berth-sh/berth/internal/doors"
	"github.com/berth-sh/berth/internal/executor"
	"github.com/berth-sh/berth/internal/fspath"
	"github.com/berth-sh/berth/internal/wire"
)

const (
	// compatibleWith is the release of Codex whose server this one stands in for.
	compatibleWith = "0.177.3"
	// retention is how long a detached session, or a closed process, is kept.
	retention   = 80 * time.Second
	maxSessions = 1024
)

// Options configure a Server.
type Options struct {
	executor.Options
	// Dir is the directory that clients are told to start from.
	Dir string
	// Concurrent, if above one, lets so many calls on files of one connection run
	// at once, in any order.
	Concurrent int
	// Journal, if set, hears of all commands.
	Journal *activity.Journal
}

// Server serves any number of clients.
type Server struct {
	options Options
	host    *executor.Host
	info    wire.Environment
	routes  routes
	web     func() *http.Transport
	// These are nil unless the server has doors of its own.
	doors     *doors.Local
	unpublish func()

	// ctx ends with the server.
	ctx    context.Context
	cancel context.CancelFunc
	// closing counts the sessions that have yet to be closed.
	closing sync.WaitGroup

	// mu guards sessions, and whether each is attached.
	mu       sync.Mutex
	sessions map[string]*session
}

// New returns a Server, which the caller closes.
func New(ctx context.Context, o Options) (*Server, error) {
	s := &Server{options: o, routes: newRoutes(), sessions: map[string]*session{}}
	err := s.openDoors(ctx)
	if err == nil {
		s.host, err = executor.NewHost(ctx, s.options.Options)
	}
	if err == nil {
		err = s.serveDoors()
	}
	if err != nil {
		s.closeDoors()
		return nil, err
	}
	s.ctx, s.cancel = context.WithCancel(context.Background())
	s.info, s.web = s.describe(), sync.OnceValue(s.newTransport)
	return s, nil
}

// Host returns what carries out the calls.
func (s *Server) Host() *executor.Host { return s.host }

// getenv looks in the variables that clients may have.
func (s *Server) getenv(name string) (string, bool) { return lookup(s.host.Environ(), name) }

func (s *Server) describe() wire.Environment {
	dir := func(name string) wire.Path {
		if value, _ := s.getenv(name); filepath.IsAbs(value) {
			return wire.Path(filepath.Clean(value))
		}
		return ""
	}
	info := wire.Environment{
		Shell: userShell(), ExecutorVersion: compatibleWith, PlatformOS: runtime.GOOS,
		Cwd: wire.Path(s.options.Dir), UserHomeDir: dir("HOME"),
		TempDir: cmp.Or(dir("TMPDIR"), "/tmp"), TemporaryDirectories: []wire.Path{},
		Capabilities: wire.Capabilities{
			MetadataBatch: true, SandboxedFileStreaming: true, FileWriteStreaming: true,
			HTTPHeaderEnvVars: true, RootWriteKeepsDevices: true, RootWriteKeepsDenials: true,
		},
		Berth: &wire.BerthInfo{Version: 1, Confined: s.host.Confined()},
	}
	if dir("TMPDIR") != "" {
		info.TemporaryDirectories = []wire.Path{info.TempDir}
	}
	return info
}

// userShell returns the user's shell if Codex can write commands for it.
func userShell() wire.Shell {
	for _, path := range []string{os.Getenv("SHELL"), "/bin/bash", "/usr/bin/bash", "/run/current-system/sw/bin/bash"} {
		if name := filepath.Base(path); (name == "bash" || name == "zsh") && filepath.IsAbs(path) && fspath.Exists(path) {
			return wire.Shell{Name: name, Path: path}
		}
	}
	return wire.Shell{Name: "sh", Path: "/bin/sh"}
}

// attach gives a connection a new session, or the detached one with the given id.
func (s *Server) attach(id string) (*session, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	found := s.sessions[id]
	switch {
	case s.ctx.Err() != nil:
		return nil, wire.Errorf(wire.Internal, "the server is shutting down")
	case id == "" && len(s.sessions) >= maxSessions:
		return nil, wire.Errorf(wire.InvalidRequest, "at most %d sessions may exist; a detached one ends after %v", maxSessions, retention)
	case id == "":
		found = &session{id: newUUID(), host: s.host, client: s.host.Lasting(), processes: map[string]*process{}}
		if found.client == nil {
			found.client = s.host.NewClient()
		}
		s.sessions[found.id] = found
		s.closing.Add(1)
	case found == nil:
		return nil, wire.Errorf(wire.InvalidRequest, "unknown session id %s", clip(id))
	case found.expiry == nil:
		return nil, wire.Errorf(wire.SessionAttached, "session %s is already attached to another connection", id)
	default:
		found.expiry.Stop()
		found.expiry = nil
	}
	return found, nil
}

// detach lets a session's processes run on for a while, for a client to resume it.
func (s *Server) detach(left *session) {
	left.conn.Store(nil)
	if s.host.Lasting() == nil {
		left.client.Trim()
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.sessions[left.id] == nil {
		return
	}
	var expiry *time.Timer
	expiry = time.AfterFunc(retention, func() { _ = s.end(left, func() bool { return left.expiry == expiry }) })
	left.expiry = expiry
}

// end closes a session, if it is still open and due says so under the lock.
func (s *Server) end(old *session, due func() bool) error {
	s.mu.Lock()
	if s.sessions[old.id] == nil || due != nil && !due() {
		s.mu.Unlock()
		return nil
	}
	if delete(s.sessions, old.id); old.expiry != nil {
		old.expiry.Stop()
	}
	s.mu.Unlock()
	defer s.closing.Done()
	return old.close()
}

// Close kills every client's processes, and returns once they are gone.
func (s *Server) Close() error {
	defer s.closeDoors()
	s.mu.Lock()
	s.cancel()
	failures := make(chan error, len(s.sessions))
	for _, open := range s.sessions {
		go func() { failures <- s.end(open, nil) }()
	}
	s.mu.Unlock()
	var err error
	for range cap(failures) {
		err = errors.Join(err, <-failures)
	}
	if s.closing.Wait(); s.host.Lasting() != nil {
		err = errors.Join(err, s.host.Lasting().Close())
	}
	return err
}

func newUUID() string {
	var b [16]byte
	_, _ = rand.Read(b[:])
	b[6], b[8] = b[6]&0x0f|0x40, b[8]&0x3f|0x80
	return fmt.Sprintf("%x-%x-%x-%x-%x", b[:4], b[4:6], b[6:8], b[8:10], b[10:])
}

// clip shortens a client's text that an error is to quote.
func clip(text string) string {
	const most = 256
	if len(text) > most {
		return strings.ToValidUTF8(text[:most], "") + "…"
	}
	return text
}
