package docker

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/moby/moby/api/types/container"

	"github.com/berth-sh/berth/internal/engineapi"
	"github.com/berth-sh/berth/provider"
)

const (
	// detachKeys replaces ctrl-p, ctrl-q, for which Podman watches even a stream that is no terminal.
	detachKeys = "ctrl-^,b,e,r,t,h,ctrl-_,n,e,v,e,r,ctrl-],d,e,t,a,c,h,e,s"
	// exitTimeout is how long after a stream an engine may learn that its container has ended.
	exitTimeout = 3 * time.Second
)

// Dial implements [provider.Provider].
func (p *Provider) Dial(ctx context.Context, ref provider.Ref) (_ io.ReadWriteCloser, err error) {
	if ref.Settings.Container != "" {
		return foreign.Dial(ctx, asHost(ref))
	}
	e, err := open(ctx, ref)
	if err != nil {
		return nil, err
	}
	defer e.Close() // its idle connections; the stream has its own
	var id string
	var pl *plan
	switch c, err := e.inspect(ctx, ref, ref.Handle); {
	case err == nil && c.State.Running:
		id = c.ID
		if pl, err = usable(c); err != nil {
			return nil, err
		}
	case err == nil || errors.Is(err, provider.Gone): // it may be between two containers
		if id, pl, err = p.start(ctx, e, ref); err != nil {
			return nil, err
		}
	default:
		return nil, err
	}
	return e.attach(ctx, id, pl)
}

// exec starts a program in a container, and returns the engine's ID for it.
func (e *engine) exec(ctx context.Context, id string, argv []string) (exec string, attached *engineapi.Stream, err error) {
	ctx, cancel := context.WithTimeout(ctx, answerTimeout)
	defer cancel()
	exec, err = e.CreateExec(ctx, id, container.ExecCreateRequest{
		Cmd: argv, AttachStdin: true, AttachStdout: true, AttachStderr: true, DetachKeys: detachKeys,
	})
	if err == nil {
		attached, err = e.StartExec(ctx, exec)
	}
	return exec, attached, err
}

func (e *engine) attach(ctx context.Context, id string, p *plan) (io.ReadWriteCloser, error) {
	_, attached, err := e.exec(ctx, id, provider.AttachArgs(guestDir))
	if err != nil {
		if why := e.whyEnded(ctx, id, p); why != nil {
			return nil, why
		}
		return nil, e.failed("reaching berth in the container", err)
	}
	return newStream(attached, func(stderr string) error {
		defer e.Close()
		if why := e.whyEnded(context.WithoutCancel(ctx), id, p); why != nil {
			return why
		}
		if stderr != "" {
			return provider.Errorf(provider.StartFailed, "berth in the container does not answer: %s", stderr)
		}
		return provider.Errorf(provider.Unavailable, "the engine at %s ended the connection to the machine", e.address)
	}), nil
}

// whyEnded returns nil unless the container has ended, or is about to.
func (e *engine) whyEnded(ctx context.Context, id string, p *plan) error {
	ctx, cancel := context.WithTimeout(ctx, exitTimeout)
	defer cancel()
	if err := p.checkDeadline(); err != nil {
		return err
	}
	code, err := e.AwaitContainer(ctx, id)
	if err != nil {
		return nil //nolint:nilerr // it runs on, or the engine cannot tell
	}
	if code == 0 {
		return provider.Errorf(provider.Unavailable, "the machine was stopped")
	}
	why := fmt.Sprintf("berth in the container ended with code %d", code)
	if lines := e.lastLines(ctx, id); lines != "" {
		why += ": " + lines
	}
	return provider.Errorf(provider.StartFailed, "%s", why)
}

func (e *engine) lastLines(ctx context.Context, id string) string {
	logs, err := e.Logs(ctx, id, tailLines)
	if err != nil {
		return ""
	}
	defer logs.Close() //nolint:errcheck // only read
	frames := newFrames(logs)
	_, _ = io.Copy(&frames.stderr, frames)
	return frames.stderr.String()
}
