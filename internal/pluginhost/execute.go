package pluginhost

import (
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/berth-sh/berth/internal/pluginwire"
	"github.com/berth-sh/berth/provider"
)

// Execute implements [provider.Executor]. Only ctx bounds it.
func (p *Plugin) Execute(ctx context.Context, ref provider.Ref, c provider.Command) (int, error) {
	w, err := p.serving(ctx, pluginwire.Execute)
	if err != nil {
		return 0, err
	}
	r, err := w.newRoute(false)
	if err != nil {
		return 0, err
	}
	defer r.remove()
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	start := pluginwire.Start{Machine: p.machine(ref), Route: r.id, Argv: c.Argv, Env: c.Env, Dir: c.Dir, Stdin: c.Stdin != nil}
	request, err := post(ctx, w, pluginwire.Execute, start)
	if err != nil {
		return 0, err
	}
	if c.Stdin != nil {
		go r.feed(c.Stdin, cancel)
	}
	copied := make(chan error, 1)
	go func() {
		err := r.copyTo([2]io.Writer{c.Stdout, c.Stderr})
		if err != nil { // or the cancellation could be taken for why a worker has ended
			cancel(err)
		}
		copied <- err
	}()
	result, err := await[pluginwire.Piece](ctx, request, &ref)
	r.end(nil, nil)
	switch copyErr := <-copied; {
	case copyErr != nil:
		return 0, fmt.Errorf("the command's outcome is unknown: %w", copyErr)
	case err != nil:
		return 0, err
	case result.ExitCode == nil:
		return 0, fmt.Errorf("the command's outcome is unknown: %s gave no exit code", w.title)
	}
	return *result.ExitCode, nil
}

func (r *route) copyTo(streams [2]io.Writer) error {
	buffer := make([]byte, 32<<10)
	for {
		n, stream := r.read(buffer)
		if n == 0 && isClosed(r.broken) {
			_, err := r.outcome()
			return err
		} else if n == 0 {
			return nil
		}
		if to := streams[stream]; to != nil {
			if _, err := to.Write(buffer[:n]); err != nil {
				return err
			}
		}
	}
}

// feed ends the command if its input fails, or if the worker takes none at all, for which it would wait for ever.
func (r *route) feed(stdin io.Reader, abort func(error)) {
	buffer := make([]byte, pluginwire.MaxChunk)
	for piece := r.address(); !piece.EOF; {
		n, err := stdin.Read(buffer)
		if err != nil && !errors.Is(err, io.EOF) {
			abort(fmt.Errorf("reading the command's input: %w", err))
			return
		}
		if piece.Data, piece.EOF = buffer[:n], err != nil; r.open.Err() != nil {
			return
		}
		if _, err := ask[pluginwire.None](r.open, r.worker, pluginwire.ExecuteInput, piece, nil); err != nil {
			if errors.Is(err, pluginwire.ErrNotImplemented) {
				abort(err)
			}
			return
		}
	}
}
