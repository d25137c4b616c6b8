package e2e

import (
	"context"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/berth-sh/berth/internal/testhost"
)

func (s *site) docker(args ...string) string {
	s.Helper()
	out, err := s.engine.Run(args...)
	s.must(err)
	return out
}

func TestSpawnedDesktopIsListedLabelledAndNoShell(t *testing.T) {
	at(t, []place{inDocker}, func(s *site) {
		s.withDesktops()
		s.ls() // which makes the database, so that it can be read beside a session
		changes := make(chan struct{}, 100)
		c := s.mcpAs(&mcp.ClientOptions{ToolListChangedHandler: func(context.Context, *mcp.ToolListChangedRequest) { changes <- struct{}{} }},
			nil, "--allow-provider", "docker", "--allow-image", testhost.BaseImage)
		lists := func() bool { return slices.Contains(c.toolNames(), "screenshot") }
		c.call("screenshot", nil).fails("unsupported_on_backend", "--desktop")
		c.computer("spawn", "bare", with{"image": testhost.BaseImage}).fails("spawn_failed", "xvfb and openbox")
		if lists() || len(s.remains()) > 0 {
			s.Fatal(c.toolNames(), s.remains())
		}

		spawned := c.computer("spawn", "desk").ok().is("computer", "desk")
		container := spawned.string("computers.0.container")
		s.eventually("the client to hear of new tools", func() bool { return len(changes) > 0 })
		c.do("list_windows", nil).is("computer", "desk").is("windows", []with{}).is("ok", true)
		c.do("cursor_position", nil).is("x", 640).is("y", 400)
		c.computer("list", "").is("computers.1.owned", true).is("computers.1.transport", "docker").is("computers.1.platform", "linux").is("computers.1.kind", "desktop")
		got := s.docker("inspect", container, "-f", `{{range $k := split "spawned session computer" " "}}{{index $.Config.Labels (print "sh.berth." $k)}} {{end}}`+
			`{{with .HostConfig}}{{.Init}} {{.NetworkMode}} {{.CapDrop}} {{.SecurityOpt}} {{.Memory}} {{.PidsLimit}} {{.ShmSize}}{{end}}`)
		want := "true " + spawned.string("computers.0.session") + " desk true none [ALL] [no-new-privileges] 4294967296 2048 1073741824"
		if !lists() || got != want || !regexp.MustCompile(`^berth-desk-[0-9a-f]{6}$`).MatchString(container) {
			s.Fatalf("%s has %q, and not %q; the tools are %s", container, got, want, c.toolNames())
		}
		for tool, arguments := range map[string]with{
			"exec": {"command": "touch ran"}, "read_file": {"path": "x"}, "write_file": {"path": "ran", "content": ""},
			"search": {"pattern": "x"}, "checkpoint": {"action": "list"}, "run_code": {"code": "return 1"},
		} {
			c.call(tool, arguments).fails("unsupported_on_transport", "only a desktop")
		}
		guest := s.mcp("--allow-computer", "desk")
		guest.call("exec", with{"command": "touch ran", "computer": "desk"}).fails("unsupported_on_transport")
		guest.computer("remove", "desk").fails("computer_owned_elsewhere")
		guest.leave().ok()

		// What was seen lasts while the session works elsewhere, and is that computer's alone.
		raster, state := c.do("screenshot", nil).get("raster_id"), c.do("get_app_state", nil).get("state_id")
		c.computer("spawn", "other", with{"kind": "both"}).ok()
		s.eventually("the channel to close", func() bool { return !strings.Contains(s.docker("top", container), "attach") })
		c.call("click", with{"target": with{"index": 1, "state_id": state}}).fails("state_wrong_computer")
		c.call("click", with{"target": with{"x": 1, "y": 1, "raster_id": raster}}).fails("raster_stale")
		c.computer("remove", "other").ok()
		corner := with{"target": with{"x": 1, "y": 1}, "computer": "desk"}
		c.do("click", corner)

		// The name comes to stand for another container, in the middle of a call.
		cut := make(chan answer, 1)
		go func() {
			a, _ := c.try(s.Context(), &mcp.CallToolParams{Name: "key", Arguments: with{"chord": "shift", "duration": 30}})
			cut <- a
		}()
		s.eventually("the key to be down", func() bool {
			return strings.Contains(s.docker("exec", "-e", "DISPLAY=:1", container, "xinput", "query-state", "Virtual core XTEST keyboard"), "=down")
		})
		c.computer("remove", "desk").is("outcome", "destroyed").is("computer", "local")
		(<-cut).fails("computer_route_changed").is("error.outcome_unknown", true)
		if lists() || len(s.remains()) > 0 || s.exists("ran") {
			s.Fatal(c.toolNames(), s.remains())
		}
		c.computer("spawn", "desk").ok()
		c.call("click", corner).fails("computer_observation_required")
		c.call("key", with{"chord": "a"}).fails("computer_observation_required")
		c.do("screenshot", nil)
		c.do("click", corner)
		if c.leave().ok(); len(s.remains())+len(s.ls()) > 0 {
			s.Fatal(s.remains(), s.ls())
		}
	})
}

func TestSpawnedDesktopOutlivesRestartsAndNotItsSession(t *testing.T) {
	at(t, []place{inDocker}, func(s *site) {
		s.withDesktops()
		s.ls() // which makes the database, so that it can be read after a kill
		spawn := func(id string) (*mcpClient, string) {
			c := s.mcp("--allow-provider", "docker")
			return c, c.computer("spawn", id).ok().string("computers.0.container")
		}
		c, container := spawn("desk")
		// The second leaves the display's socket behind.
		for _, grace := range []string{"10", "0"} {
			c.do("open_application", with{"name": "terminal"}).is("windows.0.app", "Lxterminal")
			s.docker("restart", "-t", grace, container)
			ctx, cancel := context.WithTimeout(s.Context(), 20*time.Second)
			listed, err := c.try(ctx, &mcp.CallToolParams{Name: "list_windows"})
			cancel()
			s.must(err)
			listed.ok().is("windows", []with{})
			c.call("key", with{"chord": "a"}).fails("remote_session_restarted")
			c.do("screenshot", nil)
		}
		c.signal(syscall.SIGKILL)
		c.end()
		if left := strings.Join(s.remains(), ""); !strings.Contains(left, container) {
			s.Fatal("nothing is left for the next session to reap")
		}
		c, _ = spawn("next")
		c.signal(syscall.SIGTERM)
		if c.end().ok(); len(s.remains())+len(s.ls()) > 0 {
			s.Fatal(s.remains(), s.ls())
		}
	})
}

func TestDesktopToolsAreListedWhenTheyCanBeUsed(t *testing.T) {
	at(t, localNamespace, func(s *site) {
		s.withDesktops()
		s.up()
		for flags, want := range map[string]int{
			"": 9, "--on dev": 33, "--allow-computer dev": 33, "--allow-provider local": 9, "--desktop-tools": 33, "--on dev --tools exec,click": 2,
		} {
			if names := s.mcp(strings.Fields(flags)...).toolNames(); len(names) != want {
				s.Errorf("with %q the tools are %s", flags, names)
			}
		}
		c := s.mcp("--on", "dev", "--tools", "run_actions,screenshot")
		c.call("type", with{"text": "x"}).fails("not_granted")
		c.call("run_actions", with{"steps": []with{{"tool": "type", "arguments": with{"text": "x"}}}}).fails("not_granted")

		c = s.mcp("--allow-provider", "local")
		c.program(`await tools.computer({action: "spawn", id: "own", transport: "local"}); return (await tools.screenshot()).width`).ok().says("1280").picture()
		if c.leave().ok(); len(s.ls()) != 1 {
			s.Fatal(s.ls())
		}
	})
}
