package e2e

import (
	"image"
	"image/color"
	"os"
	"strings"
	"testing"
)

func TestScreenshotShowsWhatACommandHasOpened(t *testing.T) {
	at(t, everyProvider, func(s *site) {
		s.withDesktops()
		s.up("--screen", "900x700")
		white := color.RGBA{255, 255, 255, 255}
		s.sh("berth screenshot dev").ok().prints("dev.png")
		if empty := s.decodePNG([]byte(s.read("dev.png"))); empty.Bounds() != image.Rect(0, 0, 900, 700) || !patchOf(empty, white).Empty() {
			s.Fatal("want an empty screen of 900×700, got", empty.Bounds())
		}
		s.in("mousepad >/dev/null 2>&1 &").ok()
		s.eventually("the editor's page to be seen", func() bool {
			return patchOf(s.decodePNG([]byte(s.sh("berth screenshot dev -").ok().out)), white).Dx() > 500
		})

		s.write(s.outside+"/precious", "kept")
		s.must(os.Symlink(s.outside+"/precious", s.path("link.png")))
		if s.sh("berth screenshot dev link.png").oneLine("link.png is a link"); s.read(s.outside+"/precious") != "kept" {
			s.Fatal("a screenshot was written through a link")
		}
	})
}

func TestDesktopThatCannotStartSaysWhyAndLeavesNothing(t *testing.T) {
	at(t, onThisHost[:2], func(s *site) {
		s.need("Xvfb", "openbox")
		s.sh("berth up dev --screen 10x10").oneLine("200 to 8192")
		s.sh("berth up dev --screen big").oneLine("1920x1080")
		if !s.namespaces() {
			s.sh("berth doctor >&2").says("--desktop    only in Docker, or with namespaces\n")
			s.sh("berth up dev --desktop").exits(125).says("the desktop did not start", "without namespaces", "--provider docker")
		} else {
			s.write("bin/Xvfb", "#!/bin/sh\necho 'no fonts were found' >&2; exit 3")
			s.sh("chmod +x bin/Xvfb; berth doctor >&2").says("--desktop    ready\n")
			s.sh("PATH=$PWD/bin:$PATH berth up dev --desktop").oneLine("Xvfb ended with exit status 3: no fonts were found")
			bare := "PATH=" + scratch + "/bin berth "
			s.sh(bare + "doctor >&2").says("`apt-get install xvfb openbox dbus-daemon`")
			s.sh(bare + "up dev --desktop").oneLine("install xvfb and openbox")
		}
		if left := s.remains(); len(left)+len(s.ls()) > 0 {
			s.Fatal(left, s.ls())
		}
		s.sh("berth up dev && berth screenshot dev").exits(125).says("has no desktop", "--desktop")
	})
}

func TestDesktopThatCommandsCanNoLongerReachSaysSo(t *testing.T) {
	at(t, localNamespace, func(s *site) {
		s.withDesktops()
		s.mkdir(s.home + "/.cache/pip")
		s.up()
		s.write(s.home+"/new", "")
		s.in("xdotool getdisplaygeometry").ok().quiet()
		s.must(os.RemoveAll(s.home + "/.cache"))
		s.in("true").says("cannot reach the desktop", "berth stop")
		s.sh("berth screenshot dev && berth stop dev && berth exec dev -- xdotool getdisplaygeometry").ok()
	})
}

func TestDesktopIsNeverTheUsersAndIsConfinedLikeACommand(t *testing.T) {
	at(t, localNamespace, func(s *site) {
		s.withDesktops()
		// The user's own display is in namespaces of the test's, with berth.
		s.write("user.sh", `set -e
			mkfifo /tmp/ready; Xvfb :1 -screen 0 333x222x24 -displayfd 3 3>/tmp/ready >/dev/null 2>&1 & read n </tmp/ready
			trap "kill $!" EXIT; export DISPLAY=:1
			xdotool getdisplaygeometry
			berth up dev --desktop --net host --env DISPLAY
			berth exec dev -- sh -c 'xdotool getdisplaygeometry; DISPLAY=:1 xdotool getdisplaygeometry 2>/dev/null || echo refused'
			berth rm dev`)
		s.exec("bwrap", "--unshare-user", "--unshare-net", "--unshare-pid", "--dev-bind", "/", "/", "--proc", "/proc", "--tmpfs", "/tmp", "--bind", scratch, scratch,
			"--", "sh", "user.sh").ok().prints("333 222\n1280 800\nrefused")

		s.write(".env", secret)
		s.up("--deny", ".env")
		c := s.mcp("--on", "dev")
		c.do("open_application", with{"name": "terminal"})
		c.do("type", with{"press_enter": true, "text": "cat .env >stolen; touch " + s.outside + "/new; git init -q inner; git -C inner config core.fsmonitor evil; touch done"})
		s.eventually("the command to end", func() bool { return s.exists("done") })
		// No command ends, so it is the desktop's calls that have the workspace checked.
		s.eventually("the check of the workspace", func() bool {
			c.do("cursor_position", nil)
			return !strings.Contains(s.read("inner/.git/config"), "evil")
		})
		if s.read("stolen") != "" || s.exists(s.outside+"/new") {
			s.Fatal("a program on the desktop is not confined")
		}
	})
}
