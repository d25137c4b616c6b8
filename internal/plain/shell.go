package plain

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/berth-sh/berth/internal/clip"
	"github.com/berth-sh/berth/internal/printable"
	"github.com/berth-sh/berth/internal/wire"
	"github.com/berth-sh/berth/provider"
)

// errUnknown wraps an error of [Run].
var errUnknown = errors.New("the outcome of a command is unknown")

// marker ends whatever a login's start-up files print before a script does.
const marker = "berth-begins-here"

// In the C locale, tools end a complaint with the system's words for the error.
// test gives no reason, so ls is asked for one.
const prelude = `export LC_ALL=C; unset CDPATH
echo ` + marker + `
fail() { echo "berth: $1" >&2; exit 1; }
there() { ls -d "$@" >/dev/null || exit; }
regular() {
	there -L "$1"
	[ ! -d "$1" ] || fail 'Is a directory'
	[ -f "$1" ] || fail 'not a regular file'
}
`

// refuseLinks is not proof against a race, but nothing is confined here anyway.
const refuseLinks = `part=$1
while [ -n "$part" ]; do
	[ ! -L "$part" ] || fail 'path contains a symbolic link'
	part=${part%/*}
done
`

// script is a piece of shell. Its text is constant: what varies is in args.
type script struct {
	text  string
	args  []string
	input []byte
	// limit is the most that it may print.
	limit int
	// noLinks refuses a link anywhere in the first argument.
	noLinks bool
}

// shell runs scripts in the machine.
type shell struct {
	run Run
	// stat is gnuStat or bsdStat.
	stat string
}

func shellArgs(text string, args ...string) []string {
	return append([]string{"/bin/sh", "-c", text, "sh"}, args...)
}

// output returns what a script printed, if it succeeded.
func (sh shell) output(ctx context.Context, s script) ([]byte, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	if s.noLinks {
		s.text = refuseLinks + s.text
	}
	stdout, stderr := &capped{room: s.limit, overflow: cancel}, &tail{}
	begun := &afterMarker{to: stdout}
	c := provider.Command{Argv: shellArgs(prelude+sh.stat+s.text, s.args...), Stdout: begun, Stderr: stderr}
	if len(s.input) > 0 {
		c.Stdin = bytes.NewReader(s.input)
	}
	code, err := sh.run(ctx, c)
	switch {
	case stdout.room < 0:
		return nil, wire.Errorf(wire.InvalidRequest, "the machine's answer is longer than %d bytes", s.limit)
	case err != nil:
		return nil, fmt.Errorf("%w: %w", errUnknown, err)
	case !begun.seen:
		// Not even "No such file" is then about the caller's file.
		return nil, wire.Errorf(wire.Internal, "the shell did not start: %s", stderr.lastLine(code))
	case code != 0:
		return nil, stderr.failure(code)
	}
	return stdout.data, nil
}

// capped collects output, and stops the command that gives too much.
type capped struct {
	data     []byte
	room     int
	overflow func()
}

func (c *capped) Write(p []byte) (int, error) {
	if c.room = max(c.room-len(p), -1); c.room < 0 {
		c.overflow()
		return 0, io.ErrShortWrite
	}
	c.data = append(c.data, p...)
	return len(p), nil
}

// tail is the end of a text.
type tail struct{ clip.Tail }

func (t *tail) lastLine(code int) string {
	text := strings.TrimSpace(t.String())
	text = strings.TrimPrefix(text[strings.LastIndexByte(text, '\n')+1:], "berth: ")
	return cmp.Or(printable.Line(text), fmt.Sprintf("exit status %d", code))
}

// The protocol has Linux's numbers, whatever system this or the machine is.
const (
	enoent = 2
	eacces = 13
	einval = 22
)

// errnos has the words of glibc, and after them those of musl and the BSDs that differ.
var errnos = map[int][]string{
	1: {"Operation not permitted"}, enoent: {"No such file or directory"}, 5: {"Input/output error", "I/O error"},
	eacces: {"Permission denied"}, 16: {"Device or resource busy", "Resource busy", "Device busy"}, 17: {"File exists"},
	20: {"Not a directory"}, 21: {"Is a directory"}, einval: {"Invalid argument"}, 26: {"Text file busy"},
	27: {"File too large"}, 28: {"No space left on device"}, 30: {"Read-only file system"},
	36: {"File name too long", "Filename too long"}, 39: {"Directory not empty"},
	40:  {"Too many levels of symbolic links", "Symbolic link loop"},
	122: {"Disk quota exceeded", "Quota exceeded", "Disc quota exceeded"},
}

func osError(errno int) *wire.Error {
	code := wire.Internal
	switch errno {
	case enoent:
		code = wire.NotFound
	case 1, eacces, einval:
		code = wire.InvalidRequest
	}
	return wire.Errorf(code, "%s (os error %d)", errnos[errno][0], errno)
}

func isNotFound(err error) bool {
	e, ok := errors.AsType[*wire.Error](err)
	return ok && e.Code == wire.NotFound
}

// failure takes the last error that a tool named: a file's name comes before it.
func (t *tail) failure(code int) error {
	text, found, last := t.String(), 0, -1
	for errno, wordings := range errnos {
		for _, words := range wordings {
			if at := strings.LastIndex(text, ": "+words+"\n"); at > last {
				found, last = errno, at
			}
		}
	}
	const toolMissing = 127
	if found == 0 || code == toolMissing {
		return wire.Errorf(wire.Internal, "%s", t.lastLine(code))
	}
	return osError(found)
}

// afterMarker passes on what follows the marker's line, if only an empty write.
type afterMarker struct {
	to     io.Writer
	seen   bool
	before tail
}

func (a *afterMarker) Write(p []byte) (int, error) {
	if a.seen {
		return a.to.Write(p)
	}
	_, rest, seen := bytes.Cut(append([]byte(a.before.String()), p...), []byte(marker+"\n"))
	if a.seen = seen; !seen {
		return a.before.Write(p)
	}
	_, err := a.to.Write(rest)
	return len(p), err
}
