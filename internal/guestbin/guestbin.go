// Package guestbin finds the berth program to run in a machine.
package guestbin

import (
	"debug/buildinfo"
	"debug/elf"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"

	"github.com/berth-sh/berth/internal/fspath"
)

// Variable names a guest, or a directory of guests.
const Variable = "BERTH_GUEST"

const command = "github.com/berth-sh/berth/cmd/berth"

var machines = map[string]elf.Machine{"amd64": elf.EM_X86_64, "arm64": elf.EM_AARCH64}

// Find returns a guest for Linux on arch: the one that setting or [Variable] names,
// or else one in the directory of this program or of berth.
func Find(setting, arch string) (string, error) {
	if _, known := machines[arch]; !known {
		return "", fmt.Errorf("%w: berth runs on amd64 and arm64, and the machine is %s", errors.ErrUnsupported, arch)
	}
	name := "berth-linux-" + arch
	candidates, dir := places(setting, name)
	why := "there is no " + name + " in " + dir
	for _, path := range candidates {
		err := check(path, arch)
		if err == nil {
			return path, nil
		}
		// That berth itself is no use says less than which file is missing.
		named := filepath.Base(path) == name && !errors.Is(err, errAbsent)
		if path == dir || named || errors.Is(err, errDynamic) {
			why = path + " " + err.Error()
		}
	}
	return "", fmt.Errorf("the machine needs a static berth for linux/%s, and %s; install all of berth, from its archive or with install.sh, or name one in %s", arch, why, Variable)
}

// places returns the paths to try, and the directory to name if none has a file. For a
// setting that is no directory, both are that.
func places(setting, name string) (paths []string, dir string) {
	if setting == "" {
		setting = os.Getenv(Variable)
	}
	if setting != "" && fspath.IsDir(setting) {
		return []string{filepath.Join(setting, name), filepath.Join(setting, "berth")}, setting
	} else if setting != "" {
		return []string{setting}, setting
	}
	self, _ := os.Executable()
	self = fspath.Resolve(self).Path // on macOS it is the name that was run, which may be a link
	dir = filepath.Dir(self)
	paths = []string{self, filepath.Join(dir, name)}
	if info, err := buildinfo.ReadFile(self); err == nil && info.Path == command {
		return paths, dir
	}
	// This is a program that embeds berth.
	if berth, err := exec.LookPath("berth"); err == nil {
		berth = fspath.Resolve(berth).Path
		dir = filepath.Dir(berth)
		paths = append(paths, berth, filepath.Join(dir, name))
	}
	return paths, dir
}

var (
	errAbsent       = errors.New("does not exist")
	errOtherProgram = errors.New("is not berth")
	errDynamic      = errors.New("is linked dynamically")
)

func check(path, arch string) error {
	f, err := elf.Open(path)
	if errors.Is(err, os.ErrNotExist) {
		return errAbsent
	} else if err != nil {
		return errOtherProgram
	}
	defer f.Close() //nolint:errcheck // only read
	if info, err := buildinfo.ReadFile(path); err != nil || info.Path != command {
		return errOtherProgram
	}
	switch {
	case f.Machine != machines[arch]:
		return errors.New("is for another processor")
	case slices.ContainsFunc(f.Progs, func(p *elf.Prog) bool { return p.Type == elf.PT_INTERP }):
		return errDynamic
	}
	return nil
}
