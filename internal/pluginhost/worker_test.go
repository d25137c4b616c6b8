package pluginhost

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/berth-sh/berth/internal/pluginwire"
	"github.com/berth-sh/berth/provider"
)

func TestTheUsualLimits(t *testing.T) {
	l := standard
	got := fmt.Sprint(l.handshake, l.call, l.close, l.shutdown, l.term, l.firstWait, l.lastWait, l.stable)
	if want := "15s 30s 10s 10s 5s 1s 5m0s 10m0s"; got != want {
		t.Errorf("got %s, and the docs say %s", got, want)
	}
	for crashes, wait := range map[int]time.Duration{1: time.Second, 2: 2 * time.Second, 9: 256 * time.Second, 10: 5 * time.Minute} {
		least, most := time.Hour, time.Duration(0)
		for range 1000 {
			got := l.restartWait(crashes)
			least, most = min(least, got), max(most, got)
		}
		if least < wait*3/4 || most > wait*5/4 || most-least < wait/4 {
			t.Errorf("after %d crashes the waits are from %v to %v, want %v ± 25%%", crashes, least, most, wait)
		}
	}
}

func TestAWorkerThatFailsItsHandshakeIsKilled(t *testing.T) {
	for want, play := range map[string]func(*puppet){
		"did not answer initialize": func(*puppet) {},
		`lacks "ok": true`:          func(w *puppet) { w.answer(w.expect("initialize"), `{"verbs":["stop"]}`) },
		"initialize failed: no way": func(w *puppet) { w.refuse(w.expect("initialize"), -32000, "no way", `"kind":"container_gone"`) },
	} {
		t.Run(want, func(t *testing.T) {
			s := newStage(t)
			if p := s.plugin(); want == "did not answer initialize" {
				p.workers.launch.limits.handshake = 2 * time.Second
			}
			done := s.stop()
			w := s.born()
			play(w)
			err := done()
			s.fails(err, provider.WorkerDown, "was killed", want)
			same(s, "the machine counts as gone", errors.Is(err, provider.Gone), false)
			w.dies()
		})
	}
}

func TestOneWorkerAnswersCallsInAnyOrder(t *testing.T) {
	s := newStage(t)
	p, notices := s.plugin(), []string{}
	ref := toyRef
	ref.Notify, ref.Progress = func(line string) { notices = append(notices, line) }, func(line string) { notices = append(notices, "…"+line) }
	first := later(func() error { return p.Destroy(t.Context(), ref) })
	w := s.greeted(allVerbs)
	destroy := w.expect("destroy")
	w.serves()
	w.notify("notice", `"id":%d,"text":"one\u001b[2J"`, destroy.ID)
	w.notify("notice", `"id":%d,"text":"two","progress":true`, destroy.ID)
	w.notify("notice", `"id":999,"text":"late"`)
	w.notify("somethingNew", "")
	w.refuse(destroy, -32000, "no such thing", `"kind":"container_gone"`)
	s.fails(first(), provider.Gone, "no such thing")
	same(s, "the notices", strings.Join(notices, "|"), `one\x1b[2J|…two`)
}

func TestAVerbThatIsNotServed(t *testing.T) {
	s := newStage(t)
	w := s.ready("stop release")
	p := s.plugin()
	s.fails(p.Destroy(t.Context(), toyRef), pluginwire.ErrNotImplemented, "toy has no verb destroy")
	_, err := p.Create(t.Context(), provider.Spec{Ref: toyRef})
	s.fails(err, pluginwire.ErrNotImplemented, "acquire")
	w.serves()

	// It lists release, and does not serve it.
	done := later(func() error { return p.Release(t.Context(), toyRef) })
	w.refuse(w.expect("release"), -32601, "not implemented", "")
	w.answer(w.expect("stop"), "{}")
	s.ok(done())
}

func TestCallsTimeOutUnlessTheyHaveABudget(t *testing.T) {
	s, m := newStage(t), toyManifest()
	m.Drivers[0].AcquireTimeoutMs = 60_000
	s.setManifest(m)
	s.host.limits.call = 100 * time.Millisecond
	w, p := s.ready(allVerbs), s.plugin()
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	destroyed := later(func() error { return p.Destroy(ctx, toyRef) })
	destroy := w.expect("destroy")
	created := later(func() error { _, err := p.Create(t.Context(), provider.Spec{Ref: toyRef}); return err })
	acquire := w.expect("acquire")

	stopped := s.stop()
	stop := w.expect("stop")
	s.fails(stopped(), provider.Unavailable, "did not answer stop in 100ms")
	same(s, "what is cancelled", params[pluginwire.Aside](w, w.expect("cancel")).ID, stop.ID)
	w.answer(stop, "{}")

	w.answer(destroy, "{}")
	w.answer(acquire, `{"handle":"vm"}`)
	s.ok(errors.Join(destroyed(), created()))
}

func TestAWorkerThatHangsHoldsNoCallForEver(t *testing.T) {
	s := newStage(t)
	s.host.limits.call, s.host.limits.cancel, s.host.limits.shutdown, s.host.limits.term = 100*time.Millisecond, time.Millisecond, time.Millisecond, time.Millisecond
	w, p := s.ready(allVerbs), s.plugin()
	s.ok(syscall.Kill(w.PID, syscall.SIGSTOP))
	ref := toyRef
	ref.Name = strings.Repeat("x", 1<<20) // more than its pipe holds
	for range 3 {
		s.fails(p.Stop(t.Context(), ref), provider.Unavailable, "did not answer stop")
	}
	s.host.Close()
	w.dies()
}

func TestAWorkerThatBreaksTheProtocolIsKilled(t *testing.T) {
	for want, line := range map[string]string{
		"more than 16 MiB":          `{"jsonrpc":"2.0","method":"x","params":"` + strings.Repeat("x", pluginwire.MaxLine) + `"}`,
		`printed "debug" on stdout`: "debug",
		"no JSON-RPC message":       `{"data":"cGF5bG9hZA==`,
		"closed its stdout":         "!close",
	} {
		t.Run(want, func(t *testing.T) {
			s := newStage(t)
			w := s.ready(allVerbs)
			done := s.stop()
			w.expect("stop")
			w.say("%s", line)
			err := done()
			s.fails(err, provider.WorkerDown, want)
			same(s, "the error has the payload", strings.Contains(err.Error(), "cGF5"), false)
			w.dies()
		})
	}
}

func TestAFloodOfStderrIsBounded(t *testing.T) {
	s := newStage(t)
	w := s.ready(allVerbs)
	first, second := s.stop(), s.stop()
	w.expect("stop")
	w.expect("stop")
	w.say("!stderr %s", strings.Repeat("y", 200_000))
	for range 100 {
		w.say("!stderr %s", strings.Repeat("z", 30_000))
	}
	w.serves()
	w.say("!stderr the last word")
	w.say("!exit 3")
	for _, err := range []error{first(), second()} {
		s.fails(err, provider.Unavailable, "toy has ended (exit status 3)", "zzz the last word")
		same(s, "it has about 8,000 characters", 7900 < len(err.Error()) && len(err.Error()) < 8100, true)
	}
	for _, name := range []string{"toy.log", "toy.log.old"} {
		info, err := os.Stat(s.dir + "/plugins/" + name)
		s.ok(err)
		same(s, "the log is bounded", info.Size() < maxLog+maxLogLine, true)
	}
}

// crash lets a call start a worker, which then greets and dies.
func (s *stage) crash(after time.Duration) {
	s.Helper()
	done := s.stop()
	w := s.greeted(allVerbs)
	w.expect("stop")
	time.Sleep(after)
	w.say("!exit 1")
	s.fails(done(), provider.WorkerDown, "exit status 1")
}

func TestRestartsEndAfterTenCrashesInARow(t *testing.T) {
	s := newStage(t)
	s.host.limits.lastWait = 8 * time.Millisecond
	p := s.plugin()
	for range maxCrashes {
		s.crash(0) // after a handshake, which does not make it stable
	}
	s.fails(s.stop()(), provider.WorkerDown, "after 10 crashes in a row", "exit status 1")

	p.workers.crashes, p.workers.launch.limits.stable = maxCrashes-1, 50*time.Millisecond
	s.crash(50 * time.Millisecond)
	s.ready(allVerbs).serves()
	same(s, "the count after a stable run", p.workers.crashes, 1)
}

func TestARestartWaits(t *testing.T) {
	s := newStage(t)
	s.host.limits.firstWait = 400 * time.Millisecond
	s.crash(0)
	ended := s.plugin().workers.current.endedAt
	s.ready(allVerbs).serves()
	same(s, "it waited", s.plugin().workers.current.began.Sub(ended) >= 300*time.Millisecond, true)

	s = newStage(t)
	s.host.limits.firstWait = time.Minute
	s.crash(0)
	s.fails(s.stop()(), provider.WorkerDown, "the next worker can start in", "exit status 1")
}

func TestShutdownAsksThenTerminatesThenKills(t *testing.T) {
	s := newStage(t)
	w := s.ready(allVerbs)
	closed := later(func() error { s.host.Close(); return nil })
	w.answer(w.expect("shutdown"), "{}")
	s.ok(closed())
	w.dies()

	s = newStage(t)
	s.host.limits.shutdown, s.host.limits.term = 300*time.Millisecond, time.Second
	w, p := s.ready(allVerbs), s.plugin()
	w.say("!stay")
	w.expect("staying")
	closed = later(func() error { s.host.Close(); return nil })
	w.expect("shutdown")
	w.expect("SIGTERM")
	s.ok(closed())
	s.fails(syscall.Kill(w.PID, 0), syscall.ESRCH)
	s.fails(p.Stop(t.Context(), toyRef), provider.WorkerDown, "closed")
}
