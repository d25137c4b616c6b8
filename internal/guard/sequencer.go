package guard

import (
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/berth-sh/berth/internal/gitmeta"
)

// inspectSequencer keeps `git rebase --continue` and its like, run on the host,
// from running what the command has queued.
func (c *check) inspectSequencer(gitDir string) {
	c.inspectQueued(gitDir+"/rebase-merge", "strategy", func(text string) string {
		if !ownStrategy(text) {
			return "ort\n"
		}
		return text
	})
	c.inspectQueued(gitDir+"/sequencer", "opts", func(text string) string {
		options, err := gitmeta.ParseConfig(text)
		foreign := func(s gitmeta.Setting) bool { return s.Key == "options.strategy" && !ownStrategy(s.Value) }
		if err != nil || slices.ContainsFunc(options, foreign) {
			return slices.DeleteFunc(options, foreign).String()
		}
		return text
	})
	c.inspectQueued(gitDir+"/rebase-merge", "git-rebase-todo", func(text string) string {
		var safe strings.Builder
		for line := range strings.Lines(text) {
			if words := strings.Fields(line); len(words) > 0 && (words[0] == "exec" || words[0] == "x") {
				safe.WriteString("# ")
			}
			safe.WriteString(line)
		}
		return safe.String()
	})
}

// ownStrategy reports whether a merge strategy is git's. Any other is a program.
func ownStrategy(name string) bool {
	return slices.Contains([]string{"ort", "recursive", "resolve", "octopus", "ours", "subtree"}, strings.TrimSpace(name))
}

// inspectQueued replaces a file that the command wrote by what defuse makes of it.
func (c *check) inspectQueued(dir, name string, defuse func(string) string) {
	switch top, ok := c.suspect(dir, true); {
	case !ok:
		return
	case top.is(unix.S_IFLNK):
		c.disarm(dir, "")
		return
	}
	_, fresh := c.suspect(dir, false)
	path := dir + "/" + name
	switch file, ok := c.suspect(path, fresh); {
	case !ok:
	case !file.is(unix.S_IFREG) || !file.Kept:
		c.disarm(path, "")
	default:
		if safe := defuse(file.Data); safe != file.Data && c.disarm(path, "") {
			file.Data = safe
			c.restore(path, file)
		}
	}
}
