// Package version says which build of berth this is.
//
// The versions of providers, protocols and stored formats are apart from it. They change
// only with what they describe, so that an upgrade keeps its machines.
package version

import (
	"cmp"
	"regexp"
	"runtime"
	"runtime/debug"
	"strings"
)

const module = "github.com/berth-sh/berth"

// Unknown is the version of a build whose source has no history.
const Unknown = "devel"

// Build is the output of `berth version --json`.
type Build struct {
	// Version is a release such as v0.1.0, a Go pseudo-version, or Unknown.
	Version string `json:"version"`
	// Commit may be abbreviated, and is empty if it was not recorded.
	Commit string `json:"commit"`
	// Modified is set if the source differed from the commit.
	Modified bool   `json:"modified"`
	Go       string `json:"go"`
	Platform string `json:"platform"`
}

// stamp is set by the linker, since go records nothing about a git worktree.
var stamp string

// LinkerFlag returns the one that gives a program the Version, Commit and Modified of b.
func (b Build) LinkerFlag() string {
	value := b.Version + "," + b.Commit
	if b.Modified {
		value += ",modified"
	}
	return "-X=" + module + "/internal/version.stamp=" + value
}

// Current returns the build of berth in this program, which may be one that embeds it.
func Current() Build {
	info, _ := debug.ReadBuildInfo()
	b := describe(stamp, cmp.Or(info, new(debug.BuildInfo)))
	b.Go, b.Platform = runtime.Version(), runtime.GOOS+"/"+runtime.GOARCH
	return b
}

func describe(stamp string, info *debug.BuildInfo) (b Build) {
	if version, rest, ok := strings.Cut(stamp, ","); ok {
		commit, _, modified := strings.Cut(rest, ",")
		return Build{Version: version, Commit: commit, Modified: modified}
	}
	if info.Main.Path == module {
		b.Version = info.Main.Version
		for _, s := range info.Settings {
			switch s.Key {
			case "vcs.revision":
				b.Commit = s.Value
			case "vcs.modified":
				b.Modified = s.Value == "true"
			}
		}
	}
	for _, dep := range info.Deps {
		if dep.Path == module {
			b.Version = cmp.Or(dep.Replace, dep).Version
		}
	}
	if b.Version = strings.TrimSuffix(b.Version, "+dirty"); b.Version == "" || b.Version == "(devel)" {
		b.Version = Unknown
	}
	if pseudo := regexp.MustCompile(`[-.]\d{14}-([0-9a-f]{12})$`).FindStringSubmatch(b.Version); pseudo != nil {
		b.Commit = cmp.Or(b.Commit, pseudo[1])
	}
	return b
}

// String returns b on one line.
func (b Build) String() string {
	var details []string
	if b.Commit != "" {
		details = append(details, "commit "+b.Commit[:min(len(b.Commit), 12)])
	}
	if b.Modified {
		details = append(details, "modified")
	}
	return b.Version + " (" + strings.Join(append(details, b.Go, b.Platform), ", ") + ")"
}
