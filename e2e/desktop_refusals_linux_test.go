package e2e

import (
	"context"
	"syscall"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"
)

func TestDesktopRefusesWhatItCannotDoAndLeavesNothingPressed(t *testing.T) {
	at(t, localNamespace, func(s *site) {
		c := s.atDesktop("--screen", "800x600")
		c.call("click", with{"target": with{"x": 1, "y": 1}}).fails("no_raster")
		c.call("click", with{"target": with{"index": 1}}).fails("unknown_state")
		c.do("open_application", with{"name": "editor"})
		gone := c.element("text", "")
		c.do("kill_app", with{"name": "editor"})
		old := c.do("screenshot", nil).is("width", 800).get("raster_id")
		c.do("screenshot", with{"max_dimension": 400})

		for _, bad := range []struct {
			code, tool string
			arguments  with
		}{
			{"target_outside_raster", "click", with{"target": with{"x": 400, "y": 0}}},
			{"target_outside_raster", "click", with{"target": with{"x": -0.5, "y": 1e300}}},
			{"target_outside_raster", "click", with{"target": with{"x": 800, "y": 0, "space": "screen"}}},
			{"target_outside_raster", "left_click_drag", with{"from_target": with{"x": 1, "y": 1}, "to": with{"x": 1, "y": 600, "space": "screen"}}},
			{"target_outside_raster", "zoom", with{"region": with{"x": 300, "y": 0, "width": 101, "height": 10}}},
			{"target_outside_raster", "screenshot", with{"region": with{"x": 0, "y": 0, "width": 801, "height": 10}}},
			{"raster_stale", "click", with{"target": with{"x": 1, "y": 1, "raster_id": old}}},
			{"element_stale", "click", with{"target": gone}},
			{"element_stale", "type", with{"target": gone, "text": "x"}},
			{"unknown_element", "focus", with{"target": with{"index": 999}}},
			{"unknown_state", "get_value", with{"target": with{"index": 1, "state_id": "other"}}},
			{"bad_target", "click", with{}},
			{"bad_target", "click", with{"target": "OK"}},
			{"bad_target", "click", with{"target": with{"x": 1, "y": 1, "index": 1}}},
			{"bad_target", "click", with{"target": with{"x": "1", "y": 1}}},
			{"bad_target", "pointer", with{"action": "move"}},
			{"bad_target", "focus", with{"target": with{"x": 1, "y": 1}}},
			{"bad_args", "key", with{"chord": "ctrl+shift+nokey"}},
			{"bad_args", "key", with{"chord": "a", "repeat": 2, "duration": 1}},
			{"bad_args", "type", with{"text": "a\x1b"}},
			{"bad_args", "click", with{"target": with{"x": 1, "y": 1}, "button": "right", "clicks": 2}},
			{"bad_args", "screenshot", with{"max_dimension": 255}},
			{"bad_args", "screenshot", with{"path": ".bashrc"}},
			{"bad_args", "list_windows", with{"app_ref": with{"title": "x"}}},
			{"app_not_found", "get_app_state", with{"app_ref": with{"name": "editor"}}},
			{"not_found", "read_file", with{"path": "absent"}},
			{"wait_timeout", "wait_for", with{"query": "nothing", "timeout_seconds": 0.05}},
		} {
			c.do("pointer", with{"action": "down", "target": with{"x": 100, "y": 50, "raster_id": nil}})
			s.wantPressed("button[1]=down")
			c.call(bad.tool, bad.arguments).fails(bad.code).is("error.outcome_unknown", nil)
			s.wantPressed()
		}
		s.wantPointerAt("x:201 y:101")

		c.do("open_application", with{"name": "editor"})
		page := c.element("text", "")
		c.do("click", with{"target": c.element("menu", "Edit")})
		c.element("menu item", "Paste")
		c.call("click", with{"target": page}).fails("popup_open")
		c.call("type", with{"target": page, "text": "x"}).fails("popup_open")
		c.do("key", with{"chord": "escape"})

		hold := func(ctx context.Context) {
			go c.try(ctx, &mcp.CallToolParams{Name: "key", Arguments: with{"chord": "ctrl+shift", "duration": 30}}) //nolint:errcheck // it is cut short
			s.eventually("two keys to be down", func() bool { return len(s.pressed()) >= 2 })
		}
		ctx, cancel := context.WithCancel(s.Context())
		hold(ctx)
		cancel()
		c.do("cursor_position", nil)
		s.wantPressed()

		c.do("pointer", with{"action": "down", "button": "right", "target": with{"x": 1, "y": 1, "space": "screen"}})
		hold(s.Context())
		c.signal(syscall.SIGKILL)
		c.end()
		s.eventually("all to be released", func() bool { return len(s.pressed()) == 0 })
	})
}

func TestDesktopThatHasEndedSaysSoUntilItsMachineRestarts(t *testing.T) {
	at(t, localNamespace, func(s *site) {
		c := s.atDesktop()
		corner := with{"target": with{"x": 1, "y": 1}}
		for _, part := range []struct{ process, tool, said string }{
			{"Xvfb", "click", "display has ended"},
			{"Xvfb", "screenshot", "display has ended"},
			{"openbox", "list_windows", "window manager has ended"},
			{"dbus-daemon", "get_app_state", "accessibility"},
			{"berth-desktop", "cursor_position", "process for the desktop has ended"},
		} {
			c.do("screenshot", nil)
			s.in("pkill -9 -f ^" + part.process + " && while pgrep -f ^" + part.process + "; do sleep 0.01; done").ok()
			arguments := map[string]with{"click": corner}[part.tool]
			s.eventually(part.tool+" to be refused", func() bool { return c.call(part.tool, arguments).get("error.code") == "unsupported_on_backend" })
			c.call(part.tool, arguments).says(part.said)
			c.shell("echo commands go on").says("commands go on")
			s.sh("berth stop dev").ok()
			c.call("type", with{"text": "x"}).fails("remote_session_restarted", "nothing was done")
			c.do("list_windows", nil)
			c.call("click", corner).fails("remote_session_restarted")
			c.do("get_app_state", nil)
			c.call("click", corner).fails("no_raster")
		}
	})
}
