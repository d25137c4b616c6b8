// Package ssh is the provider whose machines live on another host. It runs the user's
// own ssh, so their configuration, agent and jump hosts apply.
//
// Each call is one run of ssh, which sends a POSIX sh script on stdin. The script
// becomes an uploaded berth (see package remote), or does the work itself for a plain
// machine. No command line on either side holds more than the machine's labels.
package ssh

import (
	"context"
	"errors"
	"io"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/berth-sh/berth/internal/capability"
	"github.com/berth-sh/berth/internal/remote"
	"github.com/berth-sh/berth/provider"
)

// Provider is a [provider.Executor] too. A machine's Handle is the hash of its guest,
// or plainHandle.
type Provider struct {
	// run, if set, stands in for ssh.
	run Exec
}

const plainHandle = "plain"

// New returns the provider.
func New() provider.Provider { return Provider{} }

// Describe implements [provider.Provider].
func (Provider) Describe() provider.Description {
	return provider.Description{ID: "berth/ssh", Version: "1", Declared: capability.OfGuest()}
}

func errGone(ref provider.Ref) error {
	return provider.Errorf(provider.Gone, "the machine's files are gone from %s", ref.Settings.Host)
}

// Dial implements [provider.Provider].
func (p Provider) Dial(ctx context.Context, ref provider.Ref) (io.ReadWriteCloser, error) {
	if ref.Handle == plainHandle {
		return nil, errors.New("a plain machine has no guest to connect to")
	}
	s, err := p.open(ctx, ref, script{files: []string{"launch"}, vars: map[string]string{"hash": hashIn(ref.Handle), "any": ""}}, io.Discard)
	if err != nil {
		return nil, err
	}
	if err = (&launcher{guest: ref.Guest, progress: ref.Progress}).launch(ctx, s); err == nil {
		_, err = s.ask(ctx, remote.Request{Verb: remote.Attach, Installation: ref.Installation, ID: ref.ID})
	}
	if err == nil && !s.unwatch() {
		err = s.failure(ctx)
	}
	if err != nil {
		s.close()
		return nil, err
	}
	widen(s.stdin)
	widen(s.stdout)
	return &stream{session: s}, nil
}

// stream leads to a guest.
type stream struct {
	session *session
	// broken says that it ended by itself.
	broken atomic.Bool

	closing sync.Once
	reason  error
}

func (st *stream) Read(data []byte) (int, error)  { return st.note(st.session.out.Read(data)) }
func (st *stream) Write(data []byte) (int, error) { return st.note(st.session.stdin.Write(data)) }

func (st *stream) note(n int, err error) (int, error) {
	if err != nil {
		st.broken.Store(true)
	}
	return n, err
}

func (st *stream) Close() error {
	st.closing.Do(func() {
		s := st.session
		if !st.broken.Load() {
			s.close()
		} else if code := s.settle(); code != 0 {
			st.reason = s.carrier.explain(code, true, s.complaints.String())
		}
	})
	return st.reason
}

// Stop implements [provider.Provider].
func (p Provider) Stop(ctx context.Context, ref provider.Ref) error {
	_, err := p.control(ctx, ref, remote.Stop)
	return err
}

// Destroy implements [provider.Provider].
func (p Provider) Destroy(ctx context.Context, ref provider.Ref) error {
	_, err := p.control(ctx, ref, remote.Destroy)
	return err
}

// List implements [provider.Provider].
func (p Provider) List(ctx context.Context, installation string, settings provider.Settings) ([]provider.Found, error) {
	running, err := p.control(ctx, provider.Ref{Installation: installation, Settings: settings, Unattended: true, Guest: ownGuest}, remote.List)
	if err != nil && !errors.Is(err, provider.Gone) {
		return nil, err
	}
	var found []provider.Found
	for _, id := range slices.Sorted(maps.Keys(running)) {
		if id != "" && strings.Trim(id, lowerAndDigits) == "" {
			found = append(found, provider.Found{ID: id, Running: running[id]})
		}
	}
	return found, nil
}

// maxListed bounds what a host can make List hold.
const maxListed = 100_000

// control runs control.sh, which finds out for itself which kind a machine is.
func (p Provider) control(ctx context.Context, ref provider.Ref, verb remote.Verb) (running map[string]bool, _ error) {
	vars := map[string]string{"verb": string(verb), "hash": hashIn(ref.Handle), "any": "yes"}
	s, err := p.open(ctx, ref, script{files: []string{"groups", "control", "launch"}, vars: vars}, io.Discard)
	if err != nil {
		return nil, err
	}
	defer s.close()
	l := launcher{guest: ref.Guest, progress: ref.Progress}
	for running = map[string]bool{}; ; {
		word, rest, err := l.next(ctx, s)
		switch {
		case err != nil || word == "done":
			return nil, err
		case word == "gone":
			return running, errGone(ref)
		case word == "ready":
			reply, err := s.ask(ctx, remote.Request{Verb: verb, Installation: ref.Installation, ID: ref.ID})
			maps.Copy(running, reply.Running)
			return running, err
		case (word == "running" || word == "stopped") && len(running) < maxListed:
			running[rest] = word == "running"
		default:
			return nil, s.unexpected(word)
		}
	}
}
