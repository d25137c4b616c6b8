package checkout

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os/exec"
	"slices"
	"strings"

	"github.com/berth-sh/berth/internal/clip"
	"github.com/berth-sh/berth/internal/printable"
	"github.com/berth-sh/berth/provider"
)

// Machine is where a checkout is. Relative paths in it start at the checkout's top.
type Machine struct {
	// Execute is as in [provider.Executor]. A missing program matches [exec.ErrNotFound].
	Execute func(context.Context, provider.Command) (code int, err error)
	// Send copies a file of this host's, with its mode.
	Send   func(ctx context.Context, from, to string) error
	Notify func(line string)
}

// unconfigured keeps the machine's own settings, which an agent may have written, from git.
var unconfigured = []string{
	"GIT_CONFIG_GLOBAL=/dev/null", "GIT_CONFIG_NOSYSTEM=1", "GIT_CONFIG_COUNT=0", "GIT_CONFIG_PARAMETERS=", "GIT_ATTR_NOSYSTEM=1",
	"GIT_NO_REPLACE_OBJECTS=1", "GIT_DEFAULT_REF_FORMAT=files", "LC_ALL=C",
}

// homeless does the work of GIT_CONFIG_GLOBAL before git 2.32.
var homeless = []string{"HOME=/dev/null", "XDG_CONFIG_HOME=/dev/null"}

// maxAnswer bounds what a command in the machine prints, unless that is a pack.
const maxAnswer = 256 << 20

// shell runs programs in one directory of a machine. After an error it runs no more.
type shell struct {
	machine Machine
	dir     string
	env     []string
	err     error
	// said is what the last program wrote to stderr.
	said string
}

func (s *shell) stream(ctx context.Context, stdin io.Reader, stdout io.Writer, argv ...string) {
	if s.err != nil {
		return
	}
	stderr, env := &clip.Ends{Keep: 500}, slices.Concat(unconfigured, s.env)
	if argv[0] == "git" {
		env = append(env, homeless...)
	}
	code, err := s.machine.Execute(ctx, provider.Command{Argv: argv, Dir: s.dir, Env: env, Stdin: stdin, Stdout: stdout, Stderr: stderr})
	switch s.said = oneLine(stderr); {
	case errors.Is(err, exec.ErrNotFound):
		s.err = fmt.Errorf("a checkout needs %s in the machine; install it there, or use an image that has it", argv[0])
	case err != nil:
		s.err = err
	case code != 0:
		s.err = fmt.Errorf("in the machine: %s", cmp.Or(s.said, fmt.Sprintf("%s ended with code %d", argv[0], code)))
	}
}

func oneLine(output *clip.Ends) string {
	return printable.Line(strings.ReplaceAll(strings.TrimSpace(string(output.Bytes())), "\n", "; "))
}

// run returns what a program prints, less the last newline.
func (s *shell) run(ctx context.Context, input string, argv ...string) string {
	var stdin io.Reader
	if input != "" {
		stdin = strings.NewReader(input)
	}
	var out bounded
	s.stream(ctx, stdin, &out, argv...)
	return strings.TrimSuffix(out.text.String(), "\n")
}

func (s *shell) git(ctx context.Context, args ...string) string { return s.feed(ctx, "", args...) }

func (s *shell) feed(ctx context.Context, input string, args ...string) string {
	return s.run(ctx, input, append([]string{"git"}, args...)...)
}

// name checks that the machine has answered with the name of an object.
func (s *shell) name(text string) string {
	if (len(text) == 40 || len(text) == 64) && strings.Trim(text, "0123456789abcdef") == "" {
		return text
	}
	s.err = cmp.Or(s.err, fmt.Errorf("git in the machine gave %.80q for the name of an object", text))
	return ""
}

type bounded struct{ text bytes.Buffer }

func (b *bounded) Write(p []byte) (int, error) {
	if b.text.Len()+len(p) > maxAnswer {
		return 0, fmt.Errorf("git in the machine printed over %d MiB", maxAnswer>>20)
	}
	return b.text.Write(p)
}

// join runs a writer into a reader, and returns the error of the one that failed first.
func join(write func(io.Writer) error, read func(io.Reader) error) error {
	r, w := io.Pipe()
	errs := make(chan error, 2)
	go func() {
		errs <- write(w)
		_ = w.Close()
	}()
	err := read(r)
	if errs <- err; err == nil {
		_, _ = io.CopyN(io.Discard, r, 1) // until the writer has ended
	}
	_ = r.Close()
	return cmp.Or(<-errs, <-errs)
}

func objectFormat(name string) string {
	if len(name) == 64 {
		return "sha256"
	}
	return "sha1"
}

func lines(entries []string) string {
	if len(entries) == 0 {
		return ""
	}
	return strings.Join(entries, "\n") + "\n"
}
