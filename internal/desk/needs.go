package desk

import (
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/berth-sh/berth/internal/fspath"
)

const (
	server    = "Xvfb"
	busDaemon = "dbus-daemon"
	// services has the file by which the bus starts the registry of accessibility trees.
	services = "/usr/share/dbus-1/accessibility-services"
)

// managers are the window managers that berth knows, the best first.
var managers = []string{"openbox", "fluxbox", "icewm", "xfwm4", "metacity", "marco", "jwm"}

// Lacking names the Debian packages that this host lacks: for a desktop, and for its accessibility trees.
func Lacking() (desktop, trees []string) {
	if !installed(server) {
		desktop = append(desktop, "xvfb")
	}
	if !slices.ContainsFunc(managers, installed) {
		desktop = append(desktop, "openbox")
	}
	if !installed(busDaemon) {
		trees = append(trees, "dbus-daemon")
	}
	if !fspath.Exists(filepath.Join(services, "org.a11y.atspi.Registry.service")) {
		trees = append(trees, "at-spi2-core")
	}
	return desktop, trees
}

func installed(program string) bool {
	_, err := exec.LookPath(program)
	return err == nil
}

func install(packages []string) string {
	return "install " + strings.Join(packages, " and ") + ", as Debian calls them, on the machine's host or in its image"
}
