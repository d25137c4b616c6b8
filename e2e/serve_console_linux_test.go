package e2e

import (
	"bufio"
	"encoding/json"
	"net/http"
	"os/exec"
	"strings"
	"syscall"
	"testing"

	"github.com/berth-sh/berth/internal/activity"
)

func TestTheConsoleInChromium(t *testing.T) {
	at(t, localNamespace, func(s *site) {
		s.withDesktops()
		s.exec(s.upArgs("gui", "--screen", "640x480")...).ok()
		s.sh("berth up off && berth stop off").ok()
		s.write(userFile, "[templates.project]\ndir = '"+s.project+"'")
		h := s.serveHTTP("--allow-host", "allowed.test")
		chromium, _ := exec.LookPath("chromium")
		h.asked = map[string]func(){
			"show a window":       func() { s.sh("berth exec gui -- sh -c 'lxterminal >/dev/null 2>&1 &'").ok() },
			"remove the machines": func() { s.sh("berth rm gui off").ok() },
			"end the server":      func() { h.end(syscall.SIGTERM).ok() },
		}
		h.node([]string{"CHROMIUM=" + chromium}, "--test-reporter=tap", "testdata/console.cjs").ok().says("# pass 9\n")
	})
}

// watch returns what waits for the next event of a kind.
func (h *served) watch(name string) func(activity.Kind) activity.Event {
	h.Helper()
	r, err := http.NewRequestWithContext(h.Context(), http.MethodGet, h.url+"/console/api/"+name+"/activity", nil)
	h.must(err)
	r.Header.Set("X-API-Key", h.key)
	answer, err := h.client.Do(r)
	h.must(err)
	h.Cleanup(func() { _ = answer.Body.Close() })
	events := json.NewDecoder(bufio.NewReader(answer.Body))
	return func(kind activity.Kind) (e activity.Event) {
		for h.Helper(); e.Kind != kind; {
			e = activity.Event{}
			h.must(events.Decode(&e))
		}
		return e
	}
}

func TestWatchingAMachineChangesNothing(t *testing.T) {
	at(t, []place{onThisHost[0], inDocker}, func(s *site) {
		server := newHostServer(s.fixture)
		s.up("--allow-host", "localhost:"+server.port)
		h := s.serveHTTP()
		next := h.watch("dev")
		next(activity.CaughtUp)

		// A job's connection needs a caller that will make it, and the oldest is the onlooker.
		s.in("(until [ -e /tmp/go ]; do sleep 0.05; done; " + perlGet("localhost:"+server.port, "/", "") + " >/tmp/got; touch /tmp/done) >/dev/null 2>&1 &").ok()
		s.in("touch /tmp/go; until [ -e /tmp/done ]; do sleep 0.05; done; cat /tmp/got").ok().prints(server.word)
		s.in("echo hello; " + perlGet("denied.test:80", "/", "") + " >/dev/null; exit 3").exits(3).says("blocked denied.test:80")
		if e := next(activity.Blocked); e.Target != "denied.test:80" || e.Allow != "denied.test" {
			s.Fatalf("the denial is %+v", e)
		}
		late := h.watch("dev")
		for !strings.HasPrefix(late(activity.Started).Argv[2], "echo hello") {
			continue
		}
		if output, exit := late(activity.Wrote), late(activity.Exited); string(output.Data) != "hello\n" || exit.Code != 3 {
			s.Fatalf("a later watcher gets %+v and %+v", output, exit)
		}

		s.sh("berth stop dev").ok()
		for _, route := range []string{"activity", "changes", "screen"} {
			h.call("GET", "/console/api/dev/"+route, "").exits(http.StatusConflict)
		}
		if state := s.ls()[0].State; state != "stopped" {
			s.Fatalf("it is %s", state)
		}
	})
}
