package config

import (
	"path/filepath"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/berth-sh/berth/internal/glob"
	"github.com/berth-sh/berth/internal/view"
)

// denials are what some layers deny, whether or not it exists.
type denials struct {
	paths    map[string]bool
	patterns []string
}

func denialsOf(layers []Layer) denials {
	d := denials{paths: map[string]bool{}}
	for _, l := range layers {
		for _, written := range l.Deny {
			dir, rest := l.split(written)
			if d.paths[filepath.Join(dir, rest)] = true; !strings.ContainsAny(rest, `*?[{\`) {
				continue
			}
			pattern := filepath.Join(view.QuoteGlob(dir), rest)
			if glob.CheckCost(pattern) != nil {
				pattern = "/" // Merge will say
			}
			d.patterns = append(d.patterns, filepath.Join(pattern, "**"))
		}
	}
	slices.Sort(d.patterns)
	d.patterns = slices.Compact(d.patterns)
	return d
}

// cover reports whether the clean path, or a directory above it, is denied.
func (d denials) cover(path string) bool {
	for above, last := path, ""; above != last; above, last = filepath.Dir(above), above {
		if d.paths[above] {
			return true
		}
	}
	return slices.ContainsFunc(d.patterns, func(pattern string) bool { return doublestar.MatchUnvalidated(pattern, path) })
}
