package pluginhost

import (
	"bytes"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/berth-sh/berth/internal/capability"
	"github.com/berth-sh/berth/internal/mux"
	"github.com/berth-sh/berth/internal/pluginwire"
	"github.com/berth-sh/berth/provider"
)

// line is a channel, with the worker's end of it.
type line struct {
	io.ReadWriteCloser
	w     *puppet
	route uint64
}

// dial plays early, unless that is nil, before the answer.
func (w *puppet) dial(early func(*line)) *line {
	w.Helper()
	p, l := w.plugin(), &line{w: w}
	done := later(func() (err error) { l.ReadWriteCloser, err = p.Dial(w.Context(), toyRef); return err })
	open := w.expect("duplexOpen")
	if l.route = params[pluginwire.Start](w, open).Route; early != nil {
		early(l)
	}
	w.answer(open, `{"session":"s%d"}`, l.route)
	w.ok(done())
	w.Cleanup(func() {
		_ = w.conn.Close()
		_ = l.Close()
	})
	return l
}

func (l *line) frame(method, fields string) {
	l.w.notify(method, `"route":%d,"session":"s%[1]d"%s`, l.route, fields)
}

func (l *line) data(text string) {
	l.frame("duplexData", `,"data":"`+base64.StdEncoding.EncodeToString([]byte(text))+`"`)
}

func (l *line) rest() (string, error) {
	data, err := io.ReadAll(l)
	return string(data), err
}

// hangUp closes it with the worker's consent.
func (l *line) hangUp() error {
	l.w.Helper()
	done := later(l.Close)
	request := l.w.expect("duplexClose")
	same(l.w.stage, "the route that is closed", params[pluginwire.Piece](l.w, request).Route, l.route)
	l.w.answer(request, "{}")
	return done()
}

func TestOpenNamesTheMachineAndTheCommand(t *testing.T) {
	s := newStage(t)
	w, p := s.ready(allVerbs), s.plugin()
	done := later(func() error { _, err := p.Dial(t.Context(), toyRef); return err })
	open := w.expect("duplexOpen")
	got := params[pluginwire.Start](w, open)
	m := got.Machine
	same(s, "the request", fmt.Sprintf("%q %q", []string{m.Driver, m.Owner, m.Environment, m.Handle, m.Guests["arm64"].Path}, got.Argv),
		`["toy" "ada's team" "staging" "vm-7" "/guests/arm64"] ["/.berth/berth" "--berth-guest" "attach" "/.berth"]`)
	w.refuse(open, -32000, "it has expired", `"kind":"expired"`)
	s.fails(done(), provider.Expired)
}

func TestDataComesInOrderAndThenTheExit(t *testing.T) {
	s := newStage(t)
	w := s.ready(allVerbs)
	l := w.dial(func(l *line) { l.data("before the answer, ") })
	l.data("before a reader, \x00\xff")
	l.frame("duplexExit", `,"exit_code":7`)
	l.data("too late")
	l.frame("duplexExit", `,"exit_code":0`)
	w.serves()
	got, err := l.rest()
	same(s, "the data", got, "before the answer, before a reader, \x00\xff")
	exit, _ := errors.AsType[*exitError](err)
	same(s, "the code is 7", exit != nil && exit.Code == 7, true)
	s.fails(l.hangUp(), nil, "code 7")
	s.fails(l.Close(), nil, "code 7")
	w.serves() // and has had no second close

	l = w.dial(func(l *line) { l.frame("duplexExit", `,"exit_code":0`) })
	_, err = l.rest()
	s.ok(errors.Join(err, l.hangUp()))
}

func TestWritesArriveExactlyAndOneAtATime(t *testing.T) {
	s := newStage(t)
	w := s.ready(allVerbs)
	l, sent := w.dial(nil), make([]byte, 3*pluginwire.MaxChunk+1)
	_, _ = rand.NewChaCha8([32]byte{}).Read(sent)
	done := later(func() error { _, err := l.Write(sent); return err })
	var got []byte
	for range 4 {
		write := w.expect("duplexWrite")
		piece := params[pluginwire.Piece](w, write)
		same(s, "the address", fmt.Sprint(piece.Route, piece.Session), fmt.Sprint(l.route, "s", l.route))
		got = append(got, piece.Data...)
		w.serves()
		w.answer(write, "{}")
	}
	s.ok(done())
	same(s, "the bytes", bytes.Equal(got, sent), true)
}

func TestAnEndWithoutACodeIsAFailure(t *testing.T) {
	s := newStage(t)
	w := s.ready(allVerbs)
	lost, evicted, closed, crashed := w.dial(nil), w.dial(nil), w.dial(nil), w.dial(nil)
	lost.frame("duplexExit", "")
	evicted.frame("duplexExit", `,"error":{"code":-32000,"message":"evicted","data":{"kind":"container_gone"}}`)
	_, err := lost.rest()
	s.fails(err, provider.Unavailable, "lost its connection")
	_, err = evicted.rest()
	s.fails(err, provider.Gone, "evicted")

	reading := later(func() error { _, err := closed.rest(); return err })
	s.ok(closed.hangUp())
	s.fails(reading(), io.ErrClosedPipe)

	crashed.data("last words")
	w.say("!stderr out of memory")
	w.say("!exit 2")
	got, err := crashed.rest()
	same(s, "what came before the crash", got, "last words")
	s.fails(err, provider.WorkerDown, "out of memory")
	log, _ := os.ReadFile(s.dir + "/plugins/toy.log")
	same(s, "the log has a payload", bytes.Contains(log, []byte("last words")) || bytes.Contains(log, []byte("bGFzdCB3b3Jkc")), false)
}

func TestLateFramesAreDroppedAndRoutesNeverReused(t *testing.T) {
	s := newStage(t)
	w := s.ready(allVerbs)
	old := w.dial(nil)
	s.ok(old.hangUp())
	fresh := w.dial(nil)
	old.data("late")
	old.frame("duplexExit", `,"exit_code":1`)
	fresh.data("fresh")
	w.serves()
	w.say("!exit 0")
	got, _ := fresh.rest()
	same(s, "the new channel's data", got, "fresh")
	same(s, "a route after a restart is new", s.ready(allVerbs).dial(nil).route > fresh.route && fresh.route > old.route, true)
}

func TestAnUnknownPairKillsTheWorker(t *testing.T) {
	for name, frame := range map[string][2]string{
		"a route that was never opened": {"duplexData", `"route":99,"session":"s1","data":"eA=="`},
		"no route":                      {"duplexData", `"data":"eA=="`},
		"another session":               {"duplexData", `"route":1,"session":"other","data":"eA=="`},
		"no session":                    {"duplexExit", `"route":1,"exit_code":0`},
		"a command's frame":             {"executeOutput", `"route":1,"data":"eA=="`},
	} {
		t.Run(name, func(t *testing.T) {
			s := newStage(t)
			w := s.ready(allVerbs)
			l := w.dial(nil)
			w.notify(frame[0], "%s", frame[1])
			got, err := l.rest()
			s.fails(err, provider.WorkerDown, "does not know")
			same(s, "the data", got, "")
			w.dies()
			s.ready(allVerbs).serves()
		})
	}
}

func TestAnUnconfirmedCloseKillsTheWorker(t *testing.T) {
	s := newStage(t)
	s.host.limits.close = 100 * time.Millisecond
	w := s.ready(allVerbs)
	l := w.dial(nil)
	s.fails(l.Close(), provider.WorkerDown, "did not confirm the end of a channel")
	w.dies()
	s.ready(allVerbs).serves()
}

func TestAFloodCostsOnlyItsChannel(t *testing.T) {
	chunk := strings.Repeat("x", pluginwire.MaxChunk)
	for want, flood := range map[string]func(*line){
		"more than 256 KiB": func(l *line) { l.data(chunk + "x") },
		"more than 1 MiB": func(l *line) {
			for range 4 {
				l.data(chunk)
			}
			l.w.serves()
			l.data("x")
		},
		"100 malformed": func(l *line) {
			for i := range 99 {
				l.frame("duplexData", []string{`,"data":"not base64!"`, `,"data":5`, ""}[i%3])
			}
			l.w.serves()
			l.frame("duplexExit", `,"exit_code":"zero"`)
		},
	} {
		t.Run(want, func(t *testing.T) {
			s := newStage(t)
			w := s.ready(allVerbs)
			flooded, other := w.dial(nil), w.dial(nil)
			flood(flooded)
			w.answer(w.expect("duplexStop"), "{}")
			for range 8 {
				flooded.data(chunk)
			}
			other.data("unharmed")
			other.frame("duplexExit", `,"exit_code":0`)
			got, err := other.rest()
			s.ok(err)
			same(s, "the other's data", got, "unharmed")
			got, err = flooded.rest()
			s.fails(err, nil, want)
			same(s, "no more than the window was kept", len(got) <= pluginwire.Window, true)
		})
	}
}

func TestAHealthyChannelHasNoLimit(t *testing.T) {
	s := newStage(t)
	w := s.ready(allVerbs)
	l, chunk := w.dial(nil), strings.Repeat("x", pluginwire.MaxChunk)
	var total int64
	read := later(func() (err error) { total, err = io.Copy(io.Discard, l); return err })
	unacked := 0
	for range 20 {
		for unacked+len(chunk) > pluginwire.Window {
			unacked -= params[pluginwire.Piece](w, w.expect("ack")).Bytes
		}
		l.data(chunk)
		unacked += len(chunk)
	}
	l.frame("duplexExit", `,"exit_code":0`)
	go io.Copy(io.Discard, w.lines) //nolint:errcheck // the last acks
	s.ok(read())
	same(s, "the bytes", total, int64(20*len(chunk)))
}

func TestAnOpenThatTimesOutIsClosed(t *testing.T) {
	s := newStage(t)
	s.host.limits.call = 100 * time.Millisecond
	w := s.ready(allVerbs)
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	_, err := s.plugin().Dial(ctx, toyRef)
	s.fails(err, provider.Unavailable, "did not answer duplexOpen in 100ms")
	route := params[pluginwire.Start](w, w.expect("duplexOpen")).Route
	closing := w.next()
	if closing.Method == "cancel" {
		closing = w.next()
	}
	same(s, "what follows", fmt.Sprint(closing.Method, params[pluginwire.Piece](w, closing).Route), fmt.Sprint("duplexClose", route))
}

func TestAFullQuotaIsBusy(t *testing.T) {
	s := newStage(t)
	s.host.limits.routes = make(chan struct{}, 1)
	w := s.ready(allVerbs)
	l := w.dial(nil)
	_, err := s.plugin().Dial(t.Context(), toyRef)
	s.fails(err, mux.ErrBusy, "busy")
	s.ok(l.hangUp())
	w.dial(nil)
}

func TestNoChannelIsOpenedWithoutTheCapability(t *testing.T) {
	for name, c := range map[string]struct {
		declared map[string]bool
		verbs    string
	}{
		"undeclared":     {nil, allVerbs},
		"declared false": {map[string]bool{"duplexCommandStream": false}, allVerbs},
		"not served":     {map[string]bool{"duplexCommandStream": true}, "stop execute"},
		"served in part": {map[string]bool{"duplexCommandStream": true}, "stop duplexOpen duplexWrite"},
	} {
		t.Run(name, func(t *testing.T) {
			s, m := newStage(t), toyManifest()
			m.Drivers[0].Capabilities = c.declared
			s.setManifest(m)
			w := s.ready(c.verbs)
			_, err := s.plugin().Dial(t.Context(), toyRef)
			s.fails(err, capability.ErrNotGranted)
			w.serves()
		})
	}
}

func TestAChannelOutlastsTheHost(t *testing.T) {
	s := newStage(t)
	w := s.ready(allVerbs)
	l := w.dial(nil)
	s.host.Close()
	l.data("x")
	_, err := l.Read(make([]byte, 1))
	s.ok(err)
	closed := later(l.Close)
	w.answer(w.expect("duplexClose"), "{}")
	w.answer(w.expect("shutdown"), "{}")
	s.ok(closed())
	w.dies()
}
