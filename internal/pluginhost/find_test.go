package pluginhost

import (
	"errors"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/berth-sh/berth/internal/fspath"
	"github.com/berth-sh/berth/internal/pluginwire"
	"github.com/berth-sh/berth/provider"
)

func TestNothingInAWorkspaceIsRun(t *testing.T) {
	for _, way := range []string{"in PATH", "through a link to it", "through a link in it", "by a relative PATH"} {
		t.Run(way, func(t *testing.T) {
			s := newStage(t)
			workspace, elsewhere := fspath.Resolve(t.TempDir()).Path, t.TempDir()
			ran, name := elsewhere+"/ran", "/"+programPrefix+"toy"
			plant := func(dir string) { s.ok(os.WriteFile(dir+name, []byte("#!/bin/sh\n: >"+ran+"\n"), 0o755)) }
			path := workspace
			switch way {
			case "in PATH":
				plant(workspace)
			case "through a link to it":
				plant(workspace)
				path = elsewhere
				s.ok(os.Symlink(workspace+name, elsewhere+name))
			case "through a link in it":
				plant(elsewhere)
				path = workspace + "/bin"
				s.ok(os.Symlink(elsewhere, path))
			default:
				plant(workspace)
				t.Chdir(workspace)
				path = ".::"
			}
			t.Setenv("PATH", path)
			_, err := s.host.Plugin("toy", []string{workspace})
			if way == "by a relative PATH" {
				s.fails(err, ErrAbsent)
				t.Setenv("PATH", workspace)
			} else {
				s.fails(err, provider.InvalidProvider, "does not run", workspace)
			}
			control := os.Getenv("PATH")

			t.Setenv("PATH", path+":"+s.dir)
			p, err := s.host.Plugin("toy", []string{workspace})
			s.ok(err)
			same(s, "the one that is found after it", p.Path, s.program)
			same(s, "the planted one has run", fspath.Exists(ran), false)

			t.Setenv("PATH", control)
			_, _ = New(s.host.dirs).Plugin("toy", nil)
			same(s, "it runs where there is no workspace", fspath.Exists(ran), true)
		})
	}
}

func TestAPluginInUseIsRefusedForAnotherWorkspace(t *testing.T) {
	s := newStage(t)
	s.plugin()
	_, err := s.host.Plugin("toy", []string{fspath.Resolve(s.dir).Path})
	s.fails(err, provider.InvalidProvider, "does not run")
}

func TestANameIsNoPath(t *testing.T) {
	s := newStage(t)
	s.ok(os.Mkdir(s.dir+"/"+programPrefix+"x", 0o755))
	for _, name := range []string{"", "x/../" + programPrefix + "toy", "Toy", "missing", "x"} {
		_, err := s.host.Plugin(name, nil)
		s.fails(err, ErrAbsent)
	}
	same(s, "it is listed", slices.Contains(Installed(), "toy"), true)
}

func TestAManifestIsChecked(t *testing.T) {
	for want, change := range map[string]func(*pluginwire.Manifest){
		"api_version is 2":              func(m *pluginwire.Manifest) { m.APIVersion = 2 },
		"needs an id":                   func(m *pluginwire.Manifest) { m.ID = "" },
		"a version":                     func(m *pluginwire.Manifest) { m.Version = "" },
		"and drivers":                   func(m *pluginwire.Manifest) { m.Drivers = nil },
		"two drivers":                   func(m *pluginwire.Manifest) { m.Drivers = append(m.Drivers, m.Drivers[0]) },
		`unknown capability "teleport"`: func(m *pluginwire.Manifest) { m.Drivers[0].Capabilities["teleport"] = false },
		`has no driver "toy"`:           func(m *pluginwire.Manifest) { m.Drivers[0].Key = "other" },
		`"*" in env`:                    func(m *pluginwire.Manifest) { m.Env = []string{"*"} },
	} {
		t.Run(want, func(t *testing.T) {
			s, m := newStage(t), toyManifest()
			change(&m)
			s.setManifest(m)
			_, err := s.host.Plugin("toy", nil)
			s.fails(err, provider.InvalidProvider, want, s.program)
		})
	}
}

func TestAProgramThatGivesNoManifest(t *testing.T) {
	for want, script := range map[string]string{
		"exit status 3: no licence": "echo no licence >&2; exit 3",
		"invalid character":         "echo hello",
		"more than 1 MiB":           "exec yes",
		"did not finish":            "sleep 60 & wait",
	} {
		t.Run(want, func(t *testing.T) {
			s := newStage(t)
			if want == "did not finish" {
				s.host.limits.handshake = 100 * time.Millisecond
			}
			s.ok(errors.Join(os.Remove(s.program), os.WriteFile(s.program, []byte("#!/bin/sh\n"+script), 0o755)))
			_, err := s.host.Plugin("toy", nil)
			s.fails(err, provider.InvalidProvider, "no valid manifest", want)
		})
	}
}

func TestAWorkerGetsOnlyListedVariables(t *testing.T) {
	s, m, workspace := newStage(t), toyManifest(), fspath.Resolve(t.TempDir()).Path
	m.Env = []string{"TOY_*"}
	s.setManifest(m)
	t.Setenv("TOY_REGION", "north")
	t.Setenv("GH_TOKEN", "dummy")
	t.Setenv("PATH", workspace+"/.venv/bin:.:"+s.dir)
	_, err := s.host.Plugin("toy", []string{workspace})
	s.ok(err)
	w := s.ready(allVerbs)
	same(s, "its arguments", strings.Join(w.Args, "|"), "serve|a b")
	same(s, "its directory", w.Dir, "/")
	for entry, want := range map[string]bool{"TOY_REGION=north": true, "PATH=" + s.dir: true, "HOME=" + os.Getenv("HOME"): true, "GH_TOKEN=dummy": false} {
		same(s, entry, slices.Contains(w.Env, entry), want)
	}
}
