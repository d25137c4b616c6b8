package testhost

import (
	"bufio"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/berth-sh/berth/internal/fspath"
)

func TestEngineEndsWhenItsProcessIsKilled(t *testing.T) {
	if os.Getenv("HOLD_ENGINE") != "" {
		b, err := startBox("docker-up.sh", nil, "dockerd")
		if err != nil {
			t.Fatal(err)
		}
		defer b.close() //nolint:errcheck // not reached
		_, _ = os.Stdout.WriteString(b.dir + "\n")
		time.Sleep(time.Minute)
		return
	}
	if err := canBox([]string{"dockerd", "docker"}); err != nil {
		Missing(t, "%v", err)
	}
	holder := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$")
	holder.Env = append(os.Environ(), "HOLD_ENGINE=1")
	out, err := holder.StdoutPipe()
	if err != nil {
		t.Fatal(err)
	}
	if err := holder.Start(); err != nil {
		t.Fatal(err)
	}
	line, _ := bufio.NewReader(out).ReadString('\n')
	dir := strings.TrimSpace(line)
	record, err := os.ReadFile(dir + "/box.pid")
	_, _ = holder.Process.Kill(), holder.Wait()
	if err != nil {
		t.Fatal(err)
	}
	process := "/proc/" + strings.Fields(string(record))[0]
	for end := time.Now().Add(time.Minute); fspath.Exists(dir) || fspath.Exists(process); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(end) {
			t.Fatalf("%s or %s is still there", dir, process)
		}
	}
}
