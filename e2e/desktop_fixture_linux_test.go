package e2e

import (
	"bytes"
	"image"
	"image/color"
	"image/png"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/berth-sh/berth/internal/testhost"
)

var desktopBase struct {
	sync.Once
	err error
}

// withDesktops makes the site's machines have one. In Docker they are made from berth's own image.
func (s *site) withDesktops() {
	s.Helper()
	if s.provider != "docker" {
		s.need("Xvfb", "openbox", "dbus-daemon", "mousepad", "lxterminal", "chromium", "xdotool", "xinput")
		s.env, s.where = append(s.env, "SHELL=/bin/sh"), append(s.where, "--desktop") // the account has no shell
		return
	}
	desktopBase.Do(func() {
		// Tests that built it at once would each do so.
		if desktopBase.err = s.engine.AddDesktopBase(); desktopBase.err == nil {
			first := s.neighbour()
			first.env = append(first.env, "BERTH_BASE_IMAGE="+testhost.DesktopBase)
			c := first.mcp("--allow-provider", "docker")
			c.computer("spawn", "first").ok()
			c.leave().ok().says("building the desktop image from "+testhost.DesktopBase, "RUN apt-get")
		}
	})
	s.must(desktopBase.err)
	s.env, s.where = append(s.env, "BERTH_BASE_IMAGE="+testhost.DesktopBase), []string{"--provider", "docker", "--desktop"}
}

// atDesktop returns a client on a new desktop with a shell, which is spawned in Docker and elsewhere the user's.
func (s *site) atDesktop(flags ...string) *mcpClient {
	s.Helper()
	if s.withDesktops(); s.provider == "docker" {
		c := s.mcp("--allow-provider", "docker")
		c.computer("spawn", "dev", with{"kind": "both"}).ok()
		return c
	}
	s.up(flags...)
	return s.mcp("--on", "dev")
}

func (c *mcpClient) do(tool string, arguments with) answer {
	c.Helper()
	return c.call(tool, arguments).ok()
}

// element waits for one, and returns it as a target.
func (c *mcpClient) element(role, text string) with {
	c.Helper()
	found := c.call("wait_for", with{"role": role, "query": text, "timeout_seconds": 60})
	if found.IsError {
		c.Fatalf("no %s has %q: %s in %s", role, text, found.text, c.call("get_app_state", nil).text)
	}
	return with{"index": found.get("elements.0.index"), "state_id": found.get("state_id")}
}

func (c *mcpClient) toolNames() (names []string) {
	c.Helper()
	listed, err := c.session.ListTools(c.Context(), nil)
	c.must(err)
	for _, t := range listed.Tools {
		names = append(names, t.Name)
	}
	return names
}

// pressed asks the display which keys and buttons are down.
func (s *site) pressed() []string {
	s.Helper()
	states := s.in(`xinput query-state 'Virtual core XTEST pointer' && xinput query-state 'Virtual core XTEST keyboard'`).ok().out
	if !strings.Contains(states, "button[1]=") || !strings.Contains(states, "key[50]=") {
		s.Fatal("the witness says", states)
	}
	return regexp.MustCompile(`\w+\[\d+\]=down`).FindAllString(states, -1)
}

func (s *site) wantPressed(want ...string) {
	s.Helper()
	if got := s.pressed(); !slices.Equal(got, want) {
		s.Fatalf("want %q to be down, got %q", want, got)
	}
}

func (s *site) wantPointerAt(want string) {
	s.Helper()
	if got := s.in("xdotool getmouselocation").ok().out; !strings.HasPrefix(got, want+" ") {
		s.Fatalf("want the pointer at %s, got %s", want, got)
	}
}

func (f *fixture) decodePNG(data []byte) image.Image {
	f.Helper()
	picture, err := png.Decode(bytes.NewReader(data))
	f.must(err)
	return picture
}

func (a answer) picture() image.Image {
	a.f.Helper()
	content, _ := a.Content[len(a.Content)-1].(*mcp.ImageContent)
	if content == nil {
		a.f.Fatalf("there is no image with %s", a.text)
	}
	return a.f.decodePNG(content.Data)
}

// patchOf returns the bounds of the pixels that have a colour.
func patchOf(picture image.Image, wanted color.RGBA) (patch image.Rectangle) {
	for y := range picture.Bounds().Dy() {
		for x := range picture.Bounds().Dx() {
			if color.RGBAModel.Convert(picture.At(x, y)) == wanted {
				patch = patch.Union(image.Rect(x, y, x+1, y+1))
			}
		}
	}
	return patch
}

func middleOf(r image.Rectangle) with {
	return with{"x": (r.Min.X + r.Max.X) / 2, "y": (r.Min.Y + r.Max.Y) / 2}
}
