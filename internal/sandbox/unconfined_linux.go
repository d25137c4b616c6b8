package sandbox

import (
	"context"
	"errors"

	"golang.org/x/sys/unix"

	"github.com/berth-sh/berth/internal/control"
	"github.com/berth-sh/berth/internal/fileop"
	"github.com/berth-sh/berth/internal/initproc"
	"github.com/berth-sh/berth/internal/landlock"
	"github.com/berth-sh/berth/internal/lineage"
)

// OpenUnconfined returns a Sandbox that restricts nothing. It still knows all
// that its commands start, and ends them with itself or with this process.
func OpenUnconfined(ctx context.Context) (*Sandbox, error) {
	return openUnconfined(ctx, control.Plan{}, Report{})
}

// OpenShielded is OpenUnconfined for a process that shares a container, and its
// user, with its commands. They cannot signal, trace or limit what they did not start,
// nor connect to its sockets.
// Its Report says how much of that this kernel lacks.
func OpenShielded(ctx context.Context, exits Exits) (*Sandbox, error) {
	version, err := landlockVersion()
	if err != nil {
		return nil, err
	}
	report := Report{Tier: Container, Landlock: version}
	if version < landlock.SinceRename {
		report.Landlock, report.Missing = 0, []string{"Landlock, which keeps commands from tracing the container's init"}
	}
	if version < landlock.SinceSocketPath {
		report.Missing = append(report.Missing, "a guard on sockets that the host makes in the project (Linux 7.1)")
	}
	s, err := openUnconfined(ctx, control.Plan{Shielded: true, Landlock: report.Landlock, Exits: exits}, report)
	if _, refused := errors.AsType[*initError](err); refused {
		s, err = openUnconfined(ctx, control.Plan{}, Report{Tier: Container, Missing: []string{"a shield between commands and berth in the container (" + err.Error() + ")"}})
	}
	if err == nil {
		s.filer.setZones([]fileop.Zone{{Path: "/"}})
	}
	return s, err
}

func openUnconfined(ctx context.Context, plan control.Plan, report Report) (_ *Sandbox, err error) {
	s := newSandbox(report)
	defer func() {
		if err != nil {
			s.discard()
		}
	}()
	if s.lineage, err = lineage.New(lineage.Unconfined); err != nil {
		return nil, err
	}
	var fds []int
	if plan.Landlock > 0 {
		rules, err := landlock.NewShield(plan.Landlock)
		if err != nil {
			return nil, &initError{class: control.FaultHost, message: err.Error()}
		}
		defer unix.Close(rules.FD)
		fds = []int{rules.FD}
	}
	if err := s.adopt(initproc.Start(initproc.Kind{})); err != nil {
		return nil, err
	}
	if plan.OwnsTempDir {
		if err := s.makeTempDir(); err != nil {
			return nil, err
		}
		plan.TempDir = s.tempDir
	}
	plan.Unconfined, plan.HostNetwork, plan.Tag, plan.TagResource = true, true, s.lineage.Tag, s.lineage.Resource
	if _ = s.conn.Send(&plan, fds...); plan.Shielded {
		_ = s.conn.Send(&control.Request{Op: control.Seal})
	}
	return s, s.awaitReady(ctx, &plan)
}
