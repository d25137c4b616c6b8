package project

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/berth-sh/berth/internal/fspath"
	"github.com/berth-sh/berth/internal/gitmeta"
	"github.com/berth-sh/berth/internal/guard"
	"github.com/berth-sh/berth/internal/sandbox"
	"github.com/berth-sh/berth/internal/view"
	"github.com/berth-sh/berth/policy"
)

// gitCopies returns private copies of what git and hook installers expect to be
// able to write. They then succeed, and the host's files stay as they are.
func (p *Project) gitCopies(v *view.View, survey *guard.Survey) []sandbox.Copy {
	var copies []sandbox.Copy
	var resolver fspath.Resolver
	users := p.userGitConfigs()
	for _, item := range survey.Items {
		if item.Kind != guard.GitConfig {
			continue
		}
		loc := resolver.Resolve(item.Path)
		e := v.At(loc.Path)
		readOnly := e.Access == policy.Read && (!e.Named || e.Path != loc.Path) && slices.Contains(users, item.Path)
		// A file in the work tree must look as it is, or git would see a change.
		if !readOnly && (!e.Guard || !fspath.Exists(filepath.Dir(loc.Path)+"/HEAD")) {
			continue
		}
		if data, err := fspath.ReadFile(loc.Path, gitmeta.MaxConfig); err == nil {
			// Git replaces the file by renaming. Anything else should see it as read-only.
			copies = append(copies, sandbox.Copy{Path: loc.Path, Files: []sandbox.File{{Name: "config", Mode: readOnlyMode(loc.Path), Data: string(data)}}})
		}
	}
	for _, dir := range survey.Generated {
		if loc := fspath.Resolve(dir); loc.Dir && v.At(loc.Path).Guard && len(v.Below(loc.Path)) == 0 {
			copies = append(copies, sandbox.Copy{Path: loc.Path, Dir: true, Files: readSmallFiles(loc.Path)})
		}
	}
	return append(copies, p.excludeDenied(v)...)
}

func readOnlyMode(path string) uint32 {
	var st unix.Stat_t
	_ = fspath.Lstat(path, &st)          // then only its owner reads it
	return uint32(st.Mode&0o444) | 0o400 //nolint:unconvert // narrower on macOS
}

// excludeDenied makes git ignore the project's denied files. Otherwise `git add .`
// would stop at the first that it cannot read.
func (p *Project) excludeDenied(v *view.View) []sandbox.Copy {
	var patterns strings.Builder
	for _, e := range v.Below(p.Root) {
		if e.Access == policy.Deny && !e.Missing && len(v.Below(e.Path)) == 0 && !strings.ContainsAny(e.Path, "\r\n") {
			patterns.WriteString("\n" + strings.ReplaceAll(view.QuoteGlob(e.Path[len(p.Root):]), " ", `\ `))
		}
	}
	if patterns.Len() == 0 || p.repo.CommonDir == "" {
		return nil
	}
	loc := fspath.Resolve(p.repo.CommonDir + "/info/exclude")
	data, err := fspath.ReadFile(loc.Path, gitmeta.MaxConfig)
	if err != nil || len(loc.Links) > 0 || !v.Readable(loc.Path) {
		return nil
	}
	return []sandbox.Copy{{Path: loc.Path, Files: []sandbox.File{{Name: "exclude", Mode: 0o644, Data: string(data) + patterns.String() + "\n"}}}}
}

func readSmallFiles(dir string) []sandbox.File {
	var files []sandbox.File
	names, _ := fspath.Names(dir)
	slices.Sort(names)
	for _, name := range names[:min(len(names), 256)] {
		var st unix.Stat_t
		if fspath.Lstat(dir+"/"+name, &st) != nil || st.Mode&unix.S_IFMT != unix.S_IFREG {
			continue
		}
		if data, err := fspath.ReadFile(dir+"/"+name, 64<<10); err == nil {
			files = append(files, sandbox.File{Name: name, Mode: uint32(st.Mode & 0o777), Data: string(data)}) //nolint:unconvert // narrower on macOS
		}
	}
	return files
}

// Unsaved tells the user about a copy that a command changed, if that matters.
func Unsaved(c sandbox.ChangedCopy) string {
	if c.Dir || c.Files[0].Name != "config" {
		return fmt.Sprintf("changes to %s were not saved: the sandbox has only a copy of it", c.Path)
	}
	before, _ := gitmeta.ParseConfig(c.Files[0].Data)
	after, _ := gitmeta.ParseConfig(c.Content)
	var keys []string
	sides := map[gitmeta.Setting]int{} // a bit for each that has it
	for side, config := range []gitmeta.Config{before, after} {
		for _, s := range config {
			sides[s] |= 1 << side
		}
	}
	for _, s := range slices.Concat(before, after) {
		if sides[s] != 0b11 {
			keys = append(keys, s.Key)
		}
	}
	if len(keys) == 0 {
		return ""
	}
	return fmt.Sprintf("git config not saved (%s): %s is read-only in the sandbox, since it can make git run programs on this host; set these outside berth",
		guard.ListKeys(keys), c.Path)
}

// withGitSettings adds to env the settings that keep git working in a sandbox.
func (p *Project) withGitSettings(env []string, v *view.View, user gitmeta.Config) []string {
	config := p.gitConfig(user)
	settings := workingGit(config)
	if !p.signerInReach(v, config) {
		settings = append(settings, unsignedGit...)
	}
	return gitmeta.WithConfig(env, settings)
}

func (p *Project) gitConfig(user gitmeta.Config) gitmeta.Config {
	if p.repo.CommonDir == "" {
		return user
	}
	return slices.Concat(user, gitmeta.ReadConfig(p.repo.CommonDir+"/config"))
}

func workingGit(config gitmeta.Config) []string {
	// A gc in the background would be killed halfway when the command ends.
	settings := []string{"gc.autoDetach=false", "maintenance.autoDetach=false"}
	if mode, _ := config.Get("push.default"); mode == "" || mode == "simple" {
		settings = append(settings, "push.default=current") // since no upstream is saved
	}
	return settings
}

var unsignedGit = []string{"commit.gpgSign=false", "tag.gpgSign=false", "tag.forceSignAnnotated=false", "push.gpgSign=false"}

func (p *Project) signerInReach(v *view.View, config gitmeta.Config) bool {
	if format, _ := config.Get("gpg.format"); format != "ssh" {
		loc := fspath.Resolve(filepath.Join(p.home, ".gnupg"))
		e := v.At(loc.Path)
		return loc.Dir && e.Named && e.Access == policy.Write
	}
	key, _ := config.Get("user.signingkey")
	if rest, ok := strings.CutPrefix(key, "~/"); ok {
		key = filepath.Join(p.home, rest)
	}
	loc := fspath.Resolve(fspath.From(p.Root, strings.TrimSuffix(key, ".pub")))
	return loc.Err == nil && !loc.Dir && v.Readable(loc.Path)
}
