package desk

import (
	"context"
	"fmt"
	"slices"

	"github.com/berth-sh/berth/internal/atspi"
	"github.com/berth-sh/berth/internal/deskwire"
	"github.com/berth-sh/berth/provider"
)

func (d *desktop) trees() (*atspi.Bus, error) {
	bus, err := d.bus()
	if err != nil {
		return nil, provider.Errorf(deskwire.Unavailable, "this desktop has no accessibility trees: %v", err)
	} else if !bus.Connected() {
		return nil, deskwire.Ended("the desktop's accessibility bus has ended")
	}
	return bus, nil
}

func refTo(i atspi.Info) deskwire.Ref {
	return deskwire.Ref{Address: deskwire.Address{Bus: i.Owner, Path: string(i.Path)}, Role: i.Role, Name: i.Name}
}

// tree lists the programs that have windows, the one on top first.
func (v *visitor) tree(ctx context.Context, r request) (answer reply, _ error) {
	bus, err := v.trees()
	if err != nil {
		return answer, err
	}
	windows, err := v.windowsOf(r.App)
	if err != nil || len(windows) == 0 {
		return answer, err
	}
	roots, err := bus.Applications(ctx)
	if err != nil {
		return answer, err
	}
	byPID := map[int][]atspi.Element{}
	for _, root := range roots {
		pid := root.PID(ctx)
		byPID[pid] = append(byPID[pid], root)
	}
	for i, w := range onWire(windows...) {
		if slices.ContainsFunc(windows[:i], func(earlier window) bool { return earlier.PID == w.PID }) {
			continue
		}
		if len(byPID[w.PID]) == 0 {
			answer.Gaps, answer.Partial = append(answer.Gaps, w.App+" shows no tree, or none yet"), answer.Partial || r.App != deskwire.App{}
		}
		for _, root := range byPID[w.PID] {
			v.awaitTree(ctx, root)
			walk := &atspi.Walk{Filter: atspi.Filter{Query: r.Text, Role: r.Role, Full: r.Full}}
			for _, n := range walk.Below(ctx, root) {
				answer.Nodes = append(answer.Nodes, deskwire.Node{
					Ref: refTo(n.Info), Depth: n.Depth, Value: n.Value, States: n.State.Words(), Actions: n.Actions, Frame: n.Frame,
				})
			}
			if answer.Partial = answer.Partial || walk.Silent.Load() || walk.Cut.Load(); walk.Silent.Load() {
				answer.Gaps = append(answer.Gaps, w.App+" does not answer")
			} else if walk.Cut.Load() {
				answer.Gaps = append(answer.Gaps, w.App+" has more elements than were looked at")
			}
		}
	}
	if answer.Partial = answer.Partial || len(roots) == 0; len(answer.Nodes) > atspi.MaxVisited {
		answer.Nodes, answer.Gaps = answer.Nodes[:atspi.MaxVisited], append(answer.Gaps, fmt.Sprintf("only the first %d elements are listed; name an application", atspi.MaxVisited))
	}
	return answer, ctx.Err()
}
