package testhost

import (
	"archive/tar"
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/berth-sh/berth/internal/fspath"
	"github.com/berth-sh/berth/internal/state"
)

// The images of a [Docker]. Neither comes from a registry.
const (
	// BaseImage is Debian with git, procps and iproute2.
	BaseImage = "berth-base:test"
	// EmptyImage has one empty file: no shell, no /tmp and no users.
	EmptyImage = "berth-empty:test"
)

func (d *Docker) importImages() error {
	base, err := baseTarball()
	if err != nil {
		return err
	}
	var archive bytes.Buffer
	w := tar.NewWriter(&archive)
	empty := filepath.Join(d.box.dir, "empty.tar")
	err = errors.Join(w.WriteHeader(&tar.Header{Name: "empty", Mode: 0o644}), w.Close(), os.WriteFile(empty, archive.Bytes(), 0o600))
	if err != nil {
		return err
	}
	for image, path := range map[string]string{BaseImage: base, EmptyImage: empty} {
		if _, err := d.Run("import", path, image); err != nil {
			return err
		}
	}
	return nil
}

// DesktopBase has all the packages of berth's image for desktops, which can so be built on it with no
// network. It also has xdotool and xinput, as witnesses.
const DesktopBase = "berth-desktop-base:test"

// AddDesktopBase gives the engine that image, with more packages.
func (d *Docker) AddDesktopBase(more ...string) error {
	path, err := desktopTarball(more...)
	if err == nil {
		_, err = d.Run("import", path, DesktopBase)
	}
	return err
}

func baseTarball() (string, error) { return debianTarball("git,procps,iproute2") }

func desktopTarball(more ...string) (string, error) {
	packages := append([]string{
		"xvfb,openbox,dbus-daemon,at-spi2-core,lxterminal,mousepad,chromium,fonts-dejavu-core,fonts-noto-color-emoji",
		"fonts-wqy-microhei,ca-certificates,curl,git,procps,python3,xdotool,xinput",
	}, more...)
	return debianTarball(strings.Join(packages, ","), `--customize-hook=rm "$1"/etc/apt/sources.list.d/*`)
}

// debianTarball returns the files of an image, which are fetched once from where
// this machine gets its own packages.
func debianTarball(packages string, options ...string) (string, error) {
	release, _ := os.ReadFile("/etc/os-release")
	suite := regexp.MustCompile(`(?m)^VERSION_CODENAME=(\w+)`).FindSubmatch(release)
	lists := []string{"/etc/apt/sources.list.d/debian.sources", "/etc/apt/sources.list"}
	list := slices.IndexFunc(lists, fspath.Exists)
	if suite == nil || list < 0 {
		return "", fmt.Errorf("%w: its images are made from Debian's apt sources", errMissing)
	}
	args := append(slices.Clone(options),
		"--variant=apt", "--include="+packages, "--dpkgopt=force-unsafe-io",
		"--dpkgopt=path-exclude=/usr/share/doc/*", "--dpkgopt=path-exclude=/usr/share/locale/*",
		"--dpkgopt=path-exclude=/usr/share/man/*", string(suite[1]),
	)
	dir := filepath.Join(startCache, "berth-testhost", state.Digest(fmt.Sprint(args)))
	unlock, err := lockDir(dir)
	if err != nil {
		return "", err
	}
	defer unlock()
	path, partial := filepath.Join(dir, "image.tar"), filepath.Join(dir, "partial.tar")
	if fspath.Exists(path) {
		return path, nil
	}
	ctx, cancel := context.WithTimeout(context.Background(), 8*time.Minute)
	defer cancel()
	cmd := exec.CommandContext(ctx, systemProgram("mmdebstrap"), append(args, partial, lists[list])...)
	cmd.Env, cmd.WaitDelay = startEnv, time.Minute
	cmd.Cancel = func() error { return cmd.Process.Signal(os.Interrupt) } // it has mounts to undo
	if out, err := cmd.CombinedOutput(); err != nil {
		return "", fmt.Errorf("mmdebstrap: %w\n%s", err, out)
	}
	return path, os.Rename(partial, path)
}
