package tools

import (
	"context"
	"encoding/json"
	"fmt"
	"time"

	"github.com/berth-sh/berth/provider"
)

type waitArgs struct {
	Seconds float64 `json:"seconds"`
	onComputer
}

func waitTool() *Tool {
	return onDesktop(Tool{Name: "wait", Title: "Wait", ReadOnly: true, Local: true, Description: "Wait for some seconds. wait_for is faster."},
		func(ctx context.Context, _ seat, args waitArgs) (done, error) {
			select {
			case <-time.After(seconds(args.Seconds)):
				return done{}, nil
			case <-ctx.Done():
				return done{}, context.Cause(ctx)
			}
		}, between("seconds", 0, 30))
}

const maxSteps = 8

type step struct {
	Tool      string                     `json:"tool"`
	Arguments map[string]json.RawMessage `json:"arguments,omitempty"`
}

type runActionsArgs struct {
	Steps []step `json:"steps"`
	onComputer
}

type runActionsResult struct {
	// Results has one for each step that was made. Error is that of the last, if it failed.
	Results []json.RawMessage `json:"results"`
	Error   *Failure          `json:"error,omitempty"`
	done
	images []Image
}

func (r *runActionsResult) set(c *call) {
	r.done.set(c)
	r.OK = r.Error == nil
}

func (r *runActionsResult) reply() Reply { return Reply{Images: r.images, Failure: r.Error} }

func runActionsTool() *Tool {
	return onDesktop(Tool{
		Name: "run_actions", Title: "Do several things", savesItself: true,
		Description: "Call up to 8 desktop tools in turn, stopping at a failure. End with a screenshot to see the outcome.",
	}, func(ctx context.Context, s seat, args runActionsArgs) (r runActionsResult, _ error) {
		if err := s.set.checkSteps(args.Steps); err != nil {
			return r, err
		}
		var images imageList
		for i, step := range args.Steps {
			if step.Arguments == nil {
				step.Arguments = map[string]json.RawMessage{}
			}
			step.Arguments["computer"] = encode(s.machine.ID)
			caller := Caller{Client: s.Client, program: s.program, parent: s.number}
			reply := s.set.Call(ctx, step.Tool, encode(step.Arguments), caller)
			r.Results, r.images = append(r.Results, reply.Data), images.add(reply.Images...)
			if reply.Failure != nil {
				r.Error = new(*reply.Failure)
				r.Error.Message = fmt.Sprintf("step %d of %d, %s: %s", i+1, len(args.Steps), step.Tool, r.Error.Message)
				break
			}
		}
		return r, nil
	})
}

// checkSteps finds what it can before any is made.
func (s *Set) checkSteps(steps []step) error {
	if len(steps) < 1 || len(steps) > maxSteps {
		return badArgs("steps: want 1 to %d", maxSteps)
	}
	for i, step := range steps {
		t, err := s.granted(step.Tool)
		switch {
		case err != nil:
		case !t.Desktop || t.Name == "run_actions":
			err = badArgs("%s cannot be a step", t.Name)
		case step.Arguments["computer"] != nil:
			err = badArgs("all steps are on one computer, which run_actions names")
		default:
			err = t.vet(encode(step.Arguments))
		}
		if err != nil {
			return provider.Errorf(codeOf(err), "nothing was done, since step %d is wrong: %v", i+1, err)
		}
	}
	return nil
}
