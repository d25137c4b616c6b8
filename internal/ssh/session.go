package ssh

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/berth-sh/berth/internal/clip"
	"github.com/berth-sh/berth/internal/printable"
	"github.com/berth-sh/berth/provider"
)

const (
	// exitGrace is how long ssh has to end once it should.
	exitGrace = 2 * time.Second
	// stderrGrace is how long its last words may take. A ControlPersist master or a
	// proxy can keep the pipe open for good.
	stderrGrace = 100 * time.Millisecond
)

// session is one run of ssh, with a script at the far end.
type session struct {
	settings provider.Settings
	carrier  carrier
	// These are berth's ends of ssh's streams.
	stdin, stdout, stderr *os.File
	out                   marked

	// exited is closed once ssh has ended, with code.
	exited chan struct{}
	code   int
	// heard is closed once stderr has ended, or the script has said its last word there.
	// complaints and stderrErr are complete then.
	heard      chan struct{}
	complaints clip.Tail
	stderrErr  error

	// began says that the script has spoken, so that connecting and logging in worked.
	began atomic.Bool
	// unwatch keeps the context from ending the session, and reports whether it had not.
	unwatch func() bool
	end     func()
}

// open starts a script, whose stderr goes to stderr, and waits until it runs. The
// session ends with ctx.
func (p Provider) open(ctx context.Context, ref provider.Ref, sc script, stderr io.Writer) (*session, error) {
	label := ref.Installation + "-" + ref.ID
	if ref.Installation == "" || strings.Trim(ref.Installation+ref.ID, lowerAndDigits) != "" {
		return nil, fmt.Errorf("%q and %q are not the labels of a machine", ref.Installation, ref.ID)
	}
	remote := bootstrap
	if sc.tagged {
		remote += " berth-" + label
	}
	s := &session{settings: ref.Settings, exited: make(chan struct{}), heard: make(chan struct{})}
	if err := s.start(ctx, p, ref, remote); err != nil {
		return nil, err
	}
	nonce := rand.Text()
	s.out, s.end = newMarked(s.stdout, nonce), sync.OnceFunc(s.terminate)
	s.unwatch = context.AfterFunc(ctx, s.end)
	go s.listen(newMarked(s.stderr, nonce), stderr)

	// Written aside, since a login script may print more than the pipes hold before the
	// shell reads. The script speaks only after this write, and a failure shows in the read.
	go io.WriteString(s.stdin, sc.line(label, nonce)) //nolint:errcheck // see above
	if _, _, err := s.word(ctx); err != nil {
		s.close()
		return nil, err
	}
	s.began.Store(true)
	return s, nil
}

// start uses pipes of its own, which can be closed under a read and outlive the carrier.
func (s *session) start(ctx context.Context, p Provider, ref provider.Ref, remote string) error {
	stdin, toStdin, errIn := os.Pipe()
	fromStdout, stdout, errOut := os.Pipe()
	fromStderr, stderr, errErr := os.Pipe()
	s.stdin, s.stdout, s.stderr = toStdin, fromStdout, fromStderr
	err := errors.Join(errIn, errOut, errErr)
	if err == nil {
		s.carrier, err = p.carry(ctx, ref, remote, stdin, stdout, stderr)
	}
	if err != nil {
		closeAll(stdin, stdout, stderr, s.stdin, s.stdout, s.stderr)
		return err
	}
	go func() {
		s.code = s.carrier.wait()
		close(s.exited)
	}()
	return nil
}

func closeAll(files ...*os.File) {
	for _, f := range files {
		_ = f.Close()
	}
}

// listen keeps the end of stderr for messages, and gives w the part that is the script's.
func (s *session) listen(in marked, w io.Writer) {
	defer close(s.heard)
	if _, _, err := in.next(&s.complaints); err != nil {
		return
	}
	s.complaints.Reset() // a login script's
	_, _, s.stderrErr = in.next(io.MultiWriter(&s.complaints, w))
}

// word returns the script's next word, unless that is a failure.
func (s *session) word(ctx context.Context) (word, rest string, err error) {
	word, rest, err = s.out.next(io.Discard)
	if err != nil {
		return "", "", s.failure(ctx)
	}
	rest = oneLine(rest)
	if word == "fail" {
		return "", "", s.refusal(rest)
	}
	return word, rest, nil
}

func (s *session) refusal(why string) error {
	return fmt.Errorf("on %s: %s", s.settings.Host, oneLine(why))
}

func (s *session) unexpected(word string) error {
	return fmt.Errorf("%s gave the unexpected answer %q", s.settings.Host, oneLine(word))
}

// failure ends a session whose output has ended too soon, and says why it did.
func (s *session) failure(ctx context.Context) error {
	if ctx.Err() != nil {
		return fmt.Errorf("reaching %s: %w", s.settings.Host, context.Cause(ctx))
	}
	code := s.settle()
	return s.carrier.explain(code, s.began.Load(), s.complaints.String())
}

// settle lets ssh end by itself, and returns its exit code, or -1.
func (s *session) settle() int {
	_ = s.stdin.Close()
	await(s.exited, exitGrace)
	await(s.heard, stderrGrace)
	s.close()
	return s.code
}

// close returns once ssh has ended and nothing more will be written to stderr.
func (s *session) close() {
	s.unwatch()
	s.end()
	<-s.heard
}

// terminate asks first, so that an ssh which is at a prompt restores the terminal.
func (s *session) terminate() {
	closeAll(s.stdin, s.stdout, s.stderr)
	s.carrier.hangUp()
	if !await(s.exited, exitGrace) {
		s.carrier.kill()
		<-s.exited
	}
}

func await(event <-chan struct{}, limit time.Duration) bool {
	select {
	case <-event:
		return true
	case <-time.After(limit):
		return false
	}
}

// oneLine makes text from the host safe to print.
func oneLine(text string) string { return printable.Line(text[:min(len(text), 1000)]) }
