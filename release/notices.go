package main

import (
	"bytes"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

var licenceFile = regexp.MustCompile(`(?i)^(licen[cs]e|copying|notice)`)

// notices collects the licences of all that is linked into a platform's programs, as those require.
func (b *builder) notices(target platform) (f file, _ error) {
	const format = `{{if .Standard}}Go{{"\t"}}{{.Root}}{{else if not .Module.Main}}{{.Module.Path}} {{.Module.Version}}{{"\t"}}{{.Module.Dir}}{{end}}`
	var modules []string
	for _, p := range slices.Compact(append([]platform{target}, b.guests...)) {
		listed, err := output(b.goFor(p, "list", "-deps", "-f", format, "./cmd/"+berth, "./cmd/"+plugin))
		if err != nil {
			return f, err
		}
		modules = append(modules, strings.Split(listed, "\n")...)
	}
	slices.Sort(modules)
	text := bytes.NewBufferString("berth's programs contain the following software.\n")
	for _, module := range slices.Compact(modules) {
		name, dir, _ := strings.Cut(module, "\t")
		entries, err := os.ReadDir(dir)
		if err != nil {
			return f, err
		}
		entries = slices.DeleteFunc(entries, func(e os.DirEntry) bool { return e.IsDir() || !licenceFile.MatchString(e.Name()) })
		if len(entries) == 0 {
			fmt.Fprintf(os.Stderr, "release: %s has no licence in %s, so the archive has none for it\n", name, dir)
		}
		for _, entry := range entries {
			licence, err := os.ReadFile(filepath.Join(dir, entry.Name()))
			if err != nil {
				return f, err
			}
			fmt.Fprintf(text, "\n==== %s: %s ====\n\n%s", name, entry.Name(), licence)
		}
	}
	f = file{name: path.Join(docDir, "NOTICES"), from: filepath.Join(b.work, "NOTICES")}
	return f, os.WriteFile(f.from, text.Bytes(), 0o644)
}
