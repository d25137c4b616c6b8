package tools

import (
	"cmp"
	"context"
	"time"

	"github.com/berth-sh/berth/desktop"
	"github.com/berth-sh/berth/internal/computers"
	"github.com/berth-sh/berth/internal/deskwire"
)

func desktopTools() []*Tool {
	all := []*Tool{
		screenshotTool(), zoomTool(), clickTool(), pointerTool(), dragTool(), scrollTool(), cursorTool(), typeTool(), keyTool(), clipboardTool(),
		listWindowsTool(), setFrameTool(), openTool(), killTool(),
		appStateTool(), findTool(), waitForTool(), focusTool(), getValueTool(), setValueTool(), selectTool(), performTool(),
		waitTool(), runActionsTool(),
	}
	for _, t := range all {
		t.Desktop = true
	}
	return all
}

// done is in the result of each desktop tool.
type done struct {
	OK        bool      `json:"ok"`
	Timestamp time.Time `json:"timestamp"`
	stamp
}

func (d *done) set(c *call) {
	d.OK, d.Timestamp = true, now()
	d.stamp.set(c)
}

func (*done) reply() Reply { return Reply{} }

func (on onComputer) computer() onComputer { return on }

// seat is a call's place at a desktop.
type seat struct {
	*desktop.Desktop
	*call
	set     *Set
	machine *computers.Computer
}

// onDesktop is define for a desktop tool. One that is not read-only comes after a checkpoint, since a program may save files.
func onDesktop[A interface{ computer() onComputer }, R any, P result[R]](t Tool, work func(context.Context, seat, A) (R, error), limits ...limit) *Tool {
	return define[A, R, P](t, func(s *Set, ctx context.Context, c *call, args A) (r R, _ error) {
		computer, err := s.reach(ctx, c, args.computer())
		if err != nil {
			return r, err
		}
		defer computer.Done()
		if computer.Kind == computers.Shell {
			return r, deskwire.ErrNoDesktop
		}
		if !t.ReadOnly && !t.savesItself {
			if err := s.beforeChange(ctx, c, computer); err != nil {
				return r, err
			}
		}
		r, err = work(ctx, seat{computer.Desktop(), c, s, computer}, args)
		return r, cmp.Or(computer.CheckRoute(), err)
	}, limits...)
}

// letGo follows a failure that package desktop has not seen, such as bad arguments. No button stays down after any.
func (s *Set) letGo() {
	for id := range s.pressed.Range {
		s.pressed.Delete(id)
		computer, _ := id.(string)
		s.Computers.ReleaseButtons(computer)
	}
}
