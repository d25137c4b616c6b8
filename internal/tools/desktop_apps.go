package tools

import (
	"context"

	"github.com/berth-sh/berth/desktop"
)

type windowInfo struct {
	WindowID  uint32 `json:"window_id"`
	Title     string `json:"title"`
	App       string `json:"app"`
	PID       int    `json:"pid"`
	Frame     box    `json:"frame"`
	Active    bool   `json:"active"`
	Minimized bool   `json:"minimized,omitempty"`
}

type windowsResult struct {
	Windows []windowInfo `json:"windows"`
	done
}

func showWindows(windows ...desktop.Window) windowsResult {
	r := windowsResult{Windows: []windowInfo{}}
	for _, w := range windows {
		r.Windows = append(r.Windows, windowInfo{w.ID, w.Title, w.App, w.PID, boxOf(w.Frame), w.Active, w.Minimized})
	}
	return r
}

type listWindowsArgs struct {
	App appRef `json:"app_ref,omitzero"`
	onComputer
}

func listWindowsTool() *Tool {
	return onDesktop(Tool{Name: "list_windows", Title: "List windows", ReadOnly: true, Local: true, Description: "List windows from the top down, with frames in screen pixels."},
		func(ctx context.Context, s seat, args listWindowsArgs) (windowsResult, error) {
			windows, err := s.Windows(ctx, args.App.get())
			return showWindows(windows...), err
		})
}

type setFrameArgs struct {
	WindowID uint32 `json:"window_id,omitempty"`
	App      appRef `json:"app_ref,omitzero"`
	Frame    box    `json:"frame"`
	onComputer
}

func setFrameTool() *Tool {
	return onDesktop(Tool{
		Name: "set_window_frame", Title: "Move a window", Local: true, savesItself: true, Description: "Move and size a window, by default the top one, in screen pixels.",
	}, func(ctx context.Context, s seat, args setFrameArgs) (windowsResult, error) {
		if args.WindowID != 0 {
			args.App.WindowID = args.WindowID
		}
		w, err := s.SetFrame(ctx, args.App.get(), args.Frame.get())
		return showWindows(w), err
	})
}

type openArgs struct {
	Name     string `json:"name,omitempty"`
	PID      int    `json:"pid,omitempty"`
	URL      string `json:"url,omitempty"      jsonschema:"or a path"`
	Activate *bool  `json:"activate,omitempty" jsonschema:"default true"`
	onComputer
}

type openResult struct {
	PID int `json:"pid"`
	windowsResult
}

func openTool() *Tool {
	return onDesktop(Tool{
		Name: "open_application", Title: "Open an application",
		Description: `Start "browser", "editor", "terminal" or a program by its name, and wait for its window. Without a url, one that is running is brought forward.`,
	}, func(ctx context.Context, s seat, args openArgs) (openResult, error) {
		if args.Name == "" && args.PID == 0 && args.URL != "" {
			args.Name = "browser"
		}
		pid, w, err := s.Open(ctx, desktop.App{Name: args.Name, PID: args.PID}, desktop.OpenOptions{URL: args.URL, Background: args.Activate != nil && !*args.Activate})
		if w == nil {
			s.notes = append(s.notes, "it has no window yet")
			return openResult{pid, showWindows()}, err
		}
		return openResult{pid, showWindows(*w)}, err
	})
}

type killArgs struct {
	Name  string `json:"name,omitempty"`
	PID   int    `json:"pid,omitempty"`
	Force bool   `json:"force,omitempty"`
	onComputer
}

type killResult struct {
	Closed bool `json:"closed"`
	windowsResult
}

func killTool() *Tool {
	return onDesktop(Tool{
		Name: "kill_app", Title: "Close an application", Description: "Ask an application to close, or kill it with force. Lists the windows that it still has, such as a question.",
	}, func(ctx context.Context, s seat, args killArgs) (killResult, error) {
		left, err := s.Quit(ctx, desktop.App{Name: args.Name, PID: args.PID}, args.Force)
		return killResult{len(left) == 0, showWindows(left...)}, err
	})
}
