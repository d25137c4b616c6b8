package treesync

import (
	"errors"
	"strconv"
	"strings"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/berth-sh/berth/internal/glob"
)

type exclusion struct {
	pattern            string
	anchored, dirsOnly bool
}

type exclusions []exclusion

func parseExclusions(patterns []string) (all exclusions, _ error) {
	for _, text := range patterns {
		pattern, dirsOnly := strings.CutSuffix(text, "/")
		anchored := strings.Contains(pattern, "/")
		pattern = strings.TrimPrefix(strings.TrimPrefix(pattern, "./"), "/")
		if pattern == "" || !doublestar.ValidatePattern(pattern) {
			return nil, errors.New("the pattern " + strconv.Quote(text) + " is not valid")
		}
		if err := glob.CheckCost(pattern); err != nil {
			return nil, err
		}
		all = append(all, exclusion{pattern, anchored, dirsOnly})
	}
	return all, nil
}

// match takes the names that lead from the top to a file.
func (all exclusions) match(names []string, dir bool) bool {
	if len(names) == 0 {
		return false
	}
	for _, x := range all {
		subject := names[len(names)-1]
		if x.anchored {
			subject = strings.Join(names, "/")
		}
		if (dir || !x.dirsOnly) && doublestar.MatchUnvalidated(x.pattern, subject) {
			return true
		}
	}
	return false
}
