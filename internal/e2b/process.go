package e2b

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"slices"
	"strings"
	"syscall"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/berth-sh/berth/internal/detached"
	"github.com/berth-sh/berth/internal/web"
)

type processConfig struct {
	Cmd  string            `json:"cmd"`
	Args []string          `json:"args"`
	Env  map[string]string `json:"envs"`
	Dir  string            `json:"cwd,omitzero"`
}

type terminal struct {
	Size detached.Size `json:"size"`
}

type startRequest struct {
	Process processConfig `json:"process"`
	PTY     *terminal     `json:"pty"`
	Tag     string        `json:"tag"`
	// Stdin is on if it is left out, as it was before there was a choice.
	Stdin *bool `json:"stdin"`
}

type input struct {
	Stdin []byte `json:"stdin"`
	PTY   []byte `json:"pty"`
}

// processRequest is any other.
type processRequest struct {
	Process detached.Selector `json:"process"`
	Input   input             `json:"input"`
	PTY     terminal          `json:"pty"`
	Signal  jsontext.Value    `json:"signal"`
}

func (l *link) start(ctx context.Context, q startRequest, out *stream) (err error) {
	c := q.Process
	spec := detached.Spec{
		Argv: append([]string{c.Cmd}, c.Args...), Env: maps.Collect(maps.All(c.Env)), Tag: q.Tag,
		Stdin: q.Stdin == nil || *q.Stdin, LimitMs: out.timeout.Milliseconds(),
	}
	if spec.Dir, err = l.resolve(c.Dir); err != nil {
		return err
	}
	if q.PTY != nil {
		spec.Size = detached.Size{Rows: cmp.Or(q.PTY.Size.Rows, 24), Cols: cmp.Or(q.PTY.Size.Cols, 80)}
	}
	if l.empty && !l.session.Hello.Bare { // a container's home is elsewhere
		spec.Env["HOME"] = cmp.Or(spec.Env["HOME"], l.Dir())
	}
	if err := checkEnv(c.Env); err != nil {
		return err
	}
	// The kernel takes no more, and says so less clearly.
	const maxCommand = 2 << 20
	if size := len(web.Encode(spec)); size > maxCommand {
		return refuse("the command and its variables have %d bytes, and the limit is %d", size, maxCommand)
	}
	return l.relay(ctx, detached.Order{Op: detached.OpStart, Spec: spec}, out)
}

func (l *link) follow(ctx context.Context, q processRequest, out *stream) error {
	return l.relay(ctx, detached.Order{Op: detached.OpFollow, Of: q.Process}, out)
}

func event[V any](kind string, content V) []byte {
	return web.Encode(map[string]map[string]V{"event": {kind: content}})
}

func (l *link) relay(ctx context.Context, o detached.Order, out *stream) error {
	started := false
	return detached.Follow(ctx, l.session, o, func(e detached.Event) error {
		switch {
		case !started:
			started = true
			return out.begin(event("start", map[string]int{"pid": e.PID}), `{"event":{"keepalive":{}}}`)
		case e.Exit == nil:
			return out.send(event("data", map[string][]byte{e.Stream: e.Data}))
		case e.Exit.TimedOut:
			return errDeadline
		}
		out.hold(event("end", endOf(*e.Exit)))
		return nil
	})
}

type end struct {
	Code   int    `json:"exitCode"`
	Exited bool   `json:"exited"`
	Status string `json:"status"`
	Error  string `json:"error,omitzero"`
}

// endOf has -1 for a process that a signal has ended, as E2B does.
func endOf(exit detached.Exit) end {
	e := end{Code: exit.Code, Exited: true, Status: fmt.Sprint("exit status ", exit.Code)}
	if exit.Signal != "" {
		e = end{Code: -1, Status: "signal: " + cmp.Or(map[string]string{"SIGKILL": "killed", "SIGTERM": "terminated"}[exit.Signal], exit.Signal)}
	}
	if e.Code != 0 {
		e.Error = e.Status
	}
	return e
}

type processInfo struct {
	Config processConfig `json:"config"`
	PID    int           `json:"pid"`
	Tag    string        `json:"tag,omitzero"`
}

func (l *link) listProcesses(ctx context.Context, _ none) (map[string][]processInfo, error) {
	running, err := detached.List(ctx, l.session)
	var all []processInfo
	for _, p := range running {
		if s := p.Spec; len(s.Argv) > 0 {
			all = append(all, processInfo{processConfig{Cmd: s.Argv[0], Args: s.Argv[1:], Env: s.Env, Dir: s.Dir}, p.PID, s.Tag})
		}
	}
	return map[string][]processInfo{"processes": all}, err
}

func (l *link) sendInput(ctx context.Context, q processRequest) (none, error) {
	return none{}, detached.Do(ctx, l.session, detached.Order{Op: detached.OpWrite, Of: q.Process, Data: slices.Concat(q.Input.Stdin, q.Input.PTY)})
}

func (l *link) streamInput(w http.ResponseWriter, r *http.Request) error {
	err := needType(r, streamType)
	if err != nil {
		return err
	}
	ctx, cancel := withTimeout(r)
	defer cancel()
	for to := (detached.Selector{}); err == nil; {
		var message struct {
			Start *processRequest `json:"start"`
			Data  *processRequest `json:"data"`
		}
		if err = readFrame(r.Body, &message); err == nil && message.Start != nil {
			to = message.Start.Process
		} else if err == nil && message.Data != nil {
			_, err = l.sendInput(ctx, processRequest{Process: to, Input: message.Data.Input})
		}
	}
	out := newStream(w)
	if errors.Is(err, io.EOF) {
		err = nil
		out.hold(web.Encode(none{}))
	}
	out.end(err)
	return nil
}

func (l *link) closeStdin(ctx context.Context, q processRequest) (none, error) {
	return none{}, detached.Do(ctx, l.session, detached.Order{Op: detached.OpCloseStdin, Of: q.Process})
}

func (l *link) resize(ctx context.Context, q processRequest) (none, error) {
	return none{}, detached.Do(ctx, l.session, detached.Order{Op: detached.OpResize, Of: q.Process, Size: q.PTY.Size})
}

var signals = map[string]syscall.Signal{"SIGNAL_SIGKILL": syscall.SIGKILL, "9": syscall.SIGKILL, "SIGNAL_SIGTERM": syscall.SIGTERM, "15": syscall.SIGTERM}

func (l *link) sendSignal(ctx context.Context, q processRequest) (none, error) {
	signal, known := signals[strings.Trim(string(q.Signal), `"`)]
	if !known {
		return none{}, refuse("want SIGNAL_SIGKILL or SIGNAL_SIGTERM")
	}
	return none{}, detached.Do(ctx, l.session, detached.Order{Op: detached.OpSignal, Of: q.Process, Signal: signal})
}
