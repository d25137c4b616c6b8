// Package plain serves the exec-server protocol for a machine that can only run
// commands: an SSH host where berth cannot run, or an execute-only plugin.
//
// Each call is one command of the machine's /bin/sh. Nothing confines it, so a
// call that asks for a sandbox is refused, as are terminals and every signal but
// a kill. A session cannot be resumed.
package plain

import (
	"context"
	"errors"
	"fmt"
	"io"
	"path"
	"regexp"
	"strings"
	"sync"
	"time"

	"github.com/berth-sh/berth/internal/wire"
	"github.com/berth-sh/berth/provider"
)

// closeWait is how long Close waits for the commands that it has killed.
const closeWait = 5 * time.Second

// Run runs a command as [provider.Executor] does. It is called concurrently.
type Run func(ctx context.Context, c provider.Command) (code int, err error)

// Connect returns a stream that speaks the protocol, a message to a line. ctx
// bounds only the connecting.
//
// An error from run leaves an outcome unknown, which the protocol can say only by
// hanging up: the stream then ends with that error. Closing it kills the commands
// that are running.
func Connect(ctx context.Context, run Run) (io.ReadWriteCloser, error) {
	s := &server{shell: shell{run: run}, handles: map[string]*handle{}, processes: map[string]*process{}}
	if err := s.survey(ctx); err != nil {
		return nil, fmt.Errorf("cannot run /bin/sh in the machine: %w", err)
	}
	requests, toServer := io.Pipe()
	fromServer, answers := io.Pipe()
	s.requests, s.answers = requests, answers
	s.ctx, s.cancel = context.WithCancel(context.WithoutCancel(ctx))
	s.tasks.Go(s.serve)
	return &stream{fromServer, toServer, s}, nil
}

type stream struct {
	io.Reader
	io.WriteCloser
	server *server
}

// CloseWrite ends the session, once the calls before it have been served.
func (s *stream) CloseWrite() error { return s.WriteCloser.Close() }

func (s *stream) Close() error {
	s.server.end(io.ErrClosedPipe)
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		s.server.tasks.Wait()
	}()
	select {
	case <-ended:
		return nil
	case <-time.After(closeWait):
		return fmt.Errorf("a command in the machine has not ended %v after it was killed", closeWait)
	}
}

// POSIX has no stat, and the two that there are differ in their options.
const surveyScript = `
case $SHELL in /*/bash | /*/zsh) shell=$SHELL ;; *) shell= ;; esac
[ -x "$shell" ] || shell=$(command -v bash) || shell=/bin/sh
if stat -c %i / >/dev/null 2>&1; then stat=gnu; else stat=bsd; fi
printf '%s\0' "$PWD" "$HOME" "${TMPDIR:-/tmp}" "$shell" "$(uname -s)" "$stat"
env
`

// variableName also finds lines of a long value, which are harmless to unset.
var variableName = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`(?m)^([A-Za-z_]\w*)=`)
})

// survey learns what the machine is like.
func (s *server) survey(ctx context.Context) error {
	out, err := s.shell.output(ctx, script{text: surveyScript, limit: 4 << 20})
	if err != nil {
		return err
	}
	fields := strings.SplitN(string(out), "\x00", 7)
	if len(fields) < 7 || !path.IsAbs(fields[0]) || !path.IsAbs(fields[3]) {
		return errors.New("it did not say where it works")
	}
	dir := func(name string) wire.Path {
		if !path.IsAbs(name) {
			return ""
		}
		return wire.Path(path.Clean(name))
	}
	s.info = wire.Environment{
		Cwd: dir(fields[0]), UserHomeDir: dir(fields[1]), TempDir: dir(fields[2]),
		Shell:        wire.Shell{Name: path.Base(fields[3]), Path: fields[3]},
		PlatformOS:   strings.Replace(strings.ToLower(fields[4]), "darwin", "macos", 1),
		Capabilities: wire.Capabilities{FileWriteStreaming: true},
		Berth:        &wire.BerthInfo{Version: 1},
	}
	if s.shell.stat = gnuStat; fields[5] == "bsd" {
		s.shell.stat = bsdStat
	}
	for _, match := range variableName().FindAllStringSubmatch(fields[6], maxVariables) {
		s.variables = append(s.variables, match[1])
	}
	return nil
}
