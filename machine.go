package berth

import (
	"context"
	"errors"
	"fmt"
	"io"
	"path"
	"strings"
	"syscall"

	"github.com/berth-sh/berth/internal/checkpoint"
	"github.com/berth-sh/berth/internal/deskwire"
	"github.com/berth-sh/berth/internal/doors"
	"github.com/berth-sh/berth/internal/execclient"
	"github.com/berth-sh/berth/internal/fleet"
	"github.com/berth-sh/berth/internal/launch"
	"github.com/berth-sh/berth/internal/wire"
	"github.com/berth-sh/berth/policy"
)

// Machine is a place where commands run and files are kept. It is safe for
// concurrent use, and must be closed.
type Machine struct {
	workerSite
	desktopSite

	client *execclient.Client
	dir    string
	// tether is nil unless the machine is a lasting one.
	tether *fleet.Tether
	// denials is nil unless this process has the doors of a machine that does not last.
	denials *doors.Denials
	// history is nil unless the machine is one from Open.
	history func() (*checkpoint.History, error)
	// open ends when Close begins.
	open  context.Context
	close context.CancelFunc
	// sandbox goes with every call, and env with every command.
	sandbox *wire.Sandbox
	env     *wire.EnvPolicy
	// transfers holds a value for each handle of ReadFile and WriteFile, so that
	// any number of them can be called at once.
	transfers chan struct{}
}

// DialOptions configure [Dial] and [Connect].
type DialOptions struct {
	// Token is sent as a bearer token, unless it is empty. Connect ignores it.
	Token string

	// Policy is asked of the server for every command and file call. If it is
	// nil, only the server's own limits apply, and it may have none.
	//
	// Its paths are the machine's, and its Env passes on the server's variables.
	// The protocol cannot carry Private rules, Memory, Pids or Strict, so a policy
	// with one of them is refused with [errors.ErrUnsupported].
	Policy *policy.Policy
}

// Dial connects to the exec-server at a ws:// or wss:// URL. ctx bounds only the
// connecting. A refused token gives an error that matches [io/fs.ErrPermission].
//
// If the connection drops, commands keep running and calls wait while the
// Machine tries to resume, for up to 45 seconds. If that fails, the commands end
// with [ErrLost], and the next call connects afresh.
func Dial(ctx context.Context, url string, options DialOptions) (*Machine, error) {
	if !strings.HasPrefix(url, "ws://") && !strings.HasPrefix(url, "wss://") {
		return nil, fmt.Errorf("dial %q: want a ws:// or wss:// URL", url)
	}
	client, err := execclient.Dial(ctx, url, options.Token)
	if err != nil {
		return nil, fmt.Errorf("dial the exec-server: %w", err)
	}
	return newMachine(ctx, client, options.Policy)
}

// Connect talks to an exec-server over a stream, such as its stdin and stdout.
// ctx bounds only the connecting. Once the stream ends, every call fails with
// [ErrLost].
//
// The stream is closed with the Machine, or at once if Connect fails. Its Close
// should interrupt its Read and Write.
func Connect(ctx context.Context, stream io.ReadWriteCloser, options DialOptions) (*Machine, error) {
	client, err := execclient.Connect(ctx, stream)
	if err != nil {
		return nil, fmt.Errorf("connect to the exec-server: %w", err)
	}
	return newMachine(ctx, client, options.Policy)
}

func newMachine(ctx context.Context, client *execclient.Client, p *policy.Policy) (*Machine, error) {
	m := &Machine{
		client:    client,
		dir:       string(client.Environment().Cwd),
		env:       &wire.EnvPolicy{Inherit: wire.InheritAll, IgnoreDefaultExcludes: true},
		transfers: make(chan struct{}, wire.MaxHandles/4),
	}
	m.open, m.close = context.WithCancel(context.Background())
	m.workerSite, m.desktopSite = launch.SiteOf(m.startWorker), deskwire.SiteOf(m.dialDesktop)
	if p != nil {
		if err := m.confine(ctx, p); err != nil {
			return nil, errors.Join(fmt.Errorf("policy: %w", err), client.Close())
		}
	}
	return m, nil
}

// Close kills the commands that are running, whose Wait returns [ErrClosed], and
// disconnects. It waits three seconds at most for a server that does not answer.
// The error is that of closing the stream given to [Connect].
func (m *Machine) Close() error {
	if m.close(); m.tether != nil {
		defer m.tether.Close()
	}
	return m.client.Close()
}

// Dir returns the directory in which commands start, and from which relative paths do.
func (m *Machine) Dir() string { return m.dir }

// Shell returns the path of the machine's shell, which an image need not have.
func (m *Machine) Shell() string { return m.client.Environment().Shell.Path }

func (m *Machine) isBerth() bool { return m.client.Environment().Berth != nil }

// resolve makes a path absolute.
func (m *Machine) resolve(name string) (wire.Path, error) {
	switch {
	case name == "":
		return "", syscall.ENOENT
	case strings.ContainsRune(name, 0):
		return "", syscall.EINVAL
	case path.IsAbs(name):
		return wire.Path(path.Clean(name)), nil
	case m.dir == "":
		return "", errors.New("the server has no working directory, so the path must be absolute")
	}
	return wire.Path(path.Join(m.dir, name)), nil
}
