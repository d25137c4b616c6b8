package worker

import (
	"strings"
	"testing"

	"github.com/berth-sh/berth/internal/shed"
)

func TestRehearsalRunsItsProgramToTheEnd(t *testing.T) {
	var frames []string
	rehearse(16<<20, shed.Find(), func() bool { return true }, func(body string) { frames = append(frames, body) })
	if len(frames) != 2 || !strings.HasPrefix(frames[1], `{"type":"done","value":`) {
		t.Errorf("it sent %q", frames)
	}
}
