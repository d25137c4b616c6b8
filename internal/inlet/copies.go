package inlet

import (
	"maps"
	"net/netip"
	"path/filepath"
	"slices"
	"strings"

	"github.com/berth-sh/berth/internal/fspath"
	"github.com/berth-sh/berth/internal/sandbox"
	"github.com/berth-sh/berth/internal/state"
	"github.com/berth-sh/berth/internal/view"
	"github.com/berth-sh/berth/policy"
)

// Copies returns what a sandbox with namespaces shows in place of the host's files.
func (i *Inlet) Copies(v *view.View) []sandbox.Copy {
	s := i.current()
	var copies []sandbox.Copy
	for _, c := range s.resolver {
		if v.At(c.Path).Access != policy.Deny {
			copies = append(copies, c)
		}
	}
	// Only over what berth has hidden by itself.
	for _, c := range s.home {
		if e := v.At(c.Path); e.Path == c.Path && e.Access == policy.Deny && !e.Named && len(v.Below(c.Path)) == 0 {
			copies = append(copies, c)
		}
	}
	return copies
}

// Grants returns what a sandbox must be able to read.
func (i *Inlet) Grants() []view.Entry {
	if i == nil || i.Dir == "" {
		return nil
	}
	return []view.Entry{{Path: i.shown(), Access: policy.Read, Dir: true}}
}

// resolverCopies send every question for a name to berth.
func resolverCopies() (copies []sandbox.Copy) {
	for _, file := range []struct {
		name    string
		rewrite func(string) string
	}{
		// Without this file, resolvers ask the same address.
		{"resolv.conf", func(string) string { return "nameserver 127.0.0.1\n" }},
		{"nsswitch.conf", withPlainHosts},
		{"hosts", withoutOtherHosts},
	} {
		loc := fspath.Resolve("/etc/" + file.name)
		data, err := fspath.ReadFile(loc.Path, 64<<20)
		if text := file.rewrite(string(data)); err == nil && text != string(data) {
			copies = append(copies, sandbox.Copy{Path: loc.Path, Files: []sandbox.File{{Name: file.name, Mode: 0o444, Data: text}}})
		}
	}
	return copies
}

// withPlainHosts leaves out the services that would answer, or give up, before DNS is asked.
func withPlainHosts(nsswitch string) string {
	var kept strings.Builder
	for line := range strings.Lines(nsswitch) {
		if services, ok := strings.CutPrefix(strings.TrimSpace(line), "hosts:"); ok && !slices.Equal(strings.Fields(services), []string{"files", "dns"}) {
			line = "hosts: files dns\n"
		}
		kept.WriteString(line)
	}
	return kept.String()
}

// withoutOtherHosts leaves out the addresses of other machines, by which berth could not tell the name.
func withoutOtherHosts(hosts string) string {
	var kept strings.Builder
	for line := range strings.Lines(hosts) {
		first, _, _ := strings.Cut(strings.ReplaceAll(strings.TrimSpace(line), "\t", " "), " ")
		if address, err := netip.ParseAddr(first); err != nil || address.IsLoopback() || !address.IsUnspecified() && strings.Contains(line, "ip6-") {
			kept.WriteString(line)
		}
	}
	return kept.String()
}

// homeCopies put files where tools look that no variable reaches.
func homeCopies(files map[string]string) (copies []sandbox.Copy) {
	if len(files) == 0 {
		return nil
	}
	npm, ssh := sandbox.Copy{Path: ".npmrc"}, sandbox.Copy{Path: ".ssh", Dir: true}
	for _, name := range slices.Sorted(maps.Keys(files)) {
		if short, ok := strings.CutPrefix(name, SSHDir); ok {
			ssh.Files = append(ssh.Files, sandbox.File{Name: short, Mode: 0o600, Data: files[name]})
		} else if name == NpmFile {
			npm.Files = []sandbox.File{{Name: name, Mode: 0o400, Data: files[name]}}
		}
	}
	homes, _ := state.Homes()
	for _, home := range homes {
		for _, c := range []sandbox.Copy{npm, ssh} {
			if loc := fspath.Resolve(filepath.Join(home, c.Path)); loc.Err == nil && loc.Dir == c.Dir && len(c.Files) > 0 {
				c.Path = loc.Path
				copies = append(copies, c)
			}
		}
	}
	return copies
}
