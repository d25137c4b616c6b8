package docker

import (
	"strings"

	"github.com/berth-sh/berth/internal/clip"
	"github.com/berth-sh/berth/internal/printable"
)

const (
	tailBytes = 2 << 10
	tailLines = 5
)

// tail gives the last lines of what is written to it as one.
type tail struct{ clip.Tail }

func (t *tail) String() string { return oneLine(t.Last(tailBytes)) }

// oneLine makes the last lines of what an engine or a machine said fit for a message.
func oneLine(text string) string {
	var lines []string
	for line := range strings.Lines(text) {
		if line = strings.TrimSpace(line); line != "" {
			lines = append(lines, line)
		}
	}
	return printable.Line(strings.Join(lines[max(0, len(lines)-tailLines):], "; "))
}
