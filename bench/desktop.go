package main

import (
	"bufio"
	"errors"
	"os/exec"
	"slices"
	"strings"

	"github.com/berth-sh/berth/internal/testhost"
)

// bareDesktop says a line as soon as its window manager runs, so that nothing polls.
const bareDesktop = `mkfifo /tmp/ready; Xvfb :1 -screen 0 1280x800x24 -nolisten tcp -noreset -displayfd 3 3>/tmp/ready &
read number </tmp/ready; DISPLAY=:1 exec openbox --startup 'echo ready'`

func desktops(w *world) ([]race, error) {
	project, err := w.repository("small", 100)
	if err != nil {
		return nil, err
	}
	engine, err := testhost.StartDocker()
	if err != nil {
		return nil, err
	}
	w.later(engine.Close)
	w.env = append(slices.Clip(w.env), "DOCKER_HOST="+engine.Host, "BERTH_BASE_IMAGE="+testhost.DesktopBase)
	if err := engine.AddDesktopBase("imagemagick"); err != nil {
		return nil, err
	}
	up := func(name string) error {
		return w.run(project, w.berth, "up", name, "--desktop", "--provider", "docker")
	}
	if err := up("gui"); err != nil {
		return nil, err
	}
	w.later(func() error { return w.run(project, w.berth, "rm", "gui") })
	running, err := engine.Run("ps", "--format", "{{.ID}} {{.Image}}")
	if err != nil {
		return nil, err
	}
	container, image, _ := strings.Cut(running, " ")
	c, err := w.serveMCP(project, "--on", "gui")
	if err != nil {
		return nil, err
	}
	// The screen is full of text, which is slow to compress.
	for _, step := range [][2]string{
		{"open_application", `{"name":"browser","url":"file:///usr/share/common-licenses/GPL-3"}`},
		{"wait_for", `{"query":"Preamble","timeout_seconds":60}`},
		{"open_application", `{"name":"editor","url":"/etc/passwd"}`},
		{"set_window_frame", `{"frame":{"x":600,"y":300,"width":600,"height":450}}`},
		{"screenshot", `{}`},
	} {
		if _, err := c.tool("", step[0], step[1], `"ok":true`).measure(); err != nil {
			return nil, err
		}
	}
	peer := func(argv ...string) entry {
		return w.command("docker exec "+argv[0], project, append([]string{"docker", "exec", "-e", "DISPLAY=:1", container}, argv...)...)
	}
	ready := entry{"berth up --desktop", func() (float64, error) {
		took, err := timed("", func() error { return up("fresh") }).measure()
		return took, errors.Join(err, w.run(project, w.berth, "rm", "fresh"))
	}}
	return []race{{
		title: "a screenshot of 1280×800, over MCP", rounds: 50,
		entries: []entry{
			c.tool("berth", "screenshot", `{}`, "image/png"), peer("import", "-window", "root", "png:-"),
			c.tool("berth, scaled to 1024", "screenshot", `{"max_dimension":1024}`, "image/png"),
		},
		ratios: []ratio{{of: "docker exec import", to: "berth", atLeast: 6}},
	}, {
		title: "a click, over MCP", rounds: 100,
		entries: []entry{
			c.tool("berth", "click", `{"target":{"x":1250,"y":20,"space":"screen"}}`, `"ok":true`),
			peer("xdotool", "mousemove", "1250", "20", "click", "--delay", "0", "1"),
		},
		ratios: []ratio{{of: "docker exec xdotool", to: "berth", atLeast: 30}},
	}, {
		title: "a new desktop", rounds: 21,
		entries: []entry{
			ready,
			{"docker run", func() (float64, error) { return w.startBareDesktop(image, false) }},
			{"docker run, and one exec", func() (float64, error) { return w.startBareDesktop(image, true) }},
		},
		ratios: []ratio{{of: ready.name, to: "docker run, and one exec", atMost: 1.5}, {of: ready.name, to: "docker run"}},
	}}, nil
}

// startBareDesktop takes until the window manager runs or, with ask, until it has answered a caller, as berth's has.
func (w *world) startBareDesktop(image string, ask bool) (float64, error) {
	cmd := exec.Command("docker", "run", "--name", "bare", "--init", "--network", "none", image, "sh", "-c", bareDesktop)
	cmd.Env = w.env
	out, err := cmd.StdoutPipe()
	if err != nil {
		return 0, err
	}
	took, err := timed("", func() error {
		if err := cmd.Start(); err != nil {
			return err
		}
		for lines := bufio.NewScanner(out); lines.Scan(); {
			if lines.Text() == "ready" && ask {
				return w.run(w.dir, "docker", "exec", "-e", "DISPLAY=:1", "bare", "xdotool", "get_num_desktops")
			} else if lines.Text() == "ready" {
				return nil
			}
		}
		return errors.New("the container ended before it was ready")
	}).measure()
	err = errors.Join(err, w.run(w.dir, "docker", "rm", "-f", "bare"))
	_ = cmd.Wait() // it was killed
	return took, err
}
