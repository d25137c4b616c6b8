package execclient

import (
	"context"
	"errors"
	"io"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/berth-sh/berth/internal/wire"
)

func TestOddEvents(t *testing.T) {
	for name, c := range map[string]struct {
		lines []string
		reads []string // the answers to process/read
		text  string
		end   string
	}{
		"overtaken and repeated": {
			lines: []string{closed(4), output(3, "b"), output(1, "a"), output(1, "a"), exited(2)},
			text:  "ab", end: "EOF",
		},
		"unasked and unknown": {
			lines: []string{"", "\r", `{"id":99,"result":1}`, `{"method":"new"}`, `{"id":"x","method":"new"}`, output(0, "x"), exited(1), closed(2)},
			end:   "EOF",
		},
		"output long after the exit": {
			lines: []string{exited(1)},
			reads: []string{`{"chunks":[{"seq":2,"chunk":"YQ=="}],"nextSeq":3,"exited":true}`, `{"nextSeq":3,"exited":true}`},
			text:  "a", end: "EOF",
		},
		"a gap that a read fills": {
			lines: []string{exited(2), closed(3)},
			reads: []string{`{"chunks":[{"seq":1,"chunk":"YQ=="}],"nextSeq":4,"exited":true,"closed":true}`},
			text:  "a", end: "EOF",
		},
		"a gap for ever":     {lines: []string{output(2, "b")}, reads: []string{`{}`}, end: "left out event 1"},
		"an enormous seq":    {lines: []string{output(2, "b")}, reads: []string{`{"nextSeq":18446744073709551615,"closed":true}`}, text: "b", end: "had not exited"},
		"an exit with none":  {lines: []string{output(2, "b")}, reads: []string{`{"exited":true,"exitCode":0}`}, end: "left out the exit"},
		"a long stream":      {lines: []string{strings.Replace(output(1, "a"), "stdout", strings.Repeat("x", 65), 1)}, end: "too long"},
		"a long signal":      {lines: []string{strings.Replace(exited(2), "}", `,"berthSignal":"`+strings.Repeat("x", 65)+`"}`, 1)}, end: "too long"},
		"no exit":            {lines: []string{closed(1)}, end: "had not exited"},
		"no exit code":       {lines: []string{`{"method":"process/exited","params":{"processId":"p1","seq":1}}`}, end: "exitCode"},
		"bad base64":         {lines: []string{`{"method":"process/output","params":{"chunk":"!"}}`}, end: "broke the protocol"},
		"no JSON":            {lines: []string{output(1, "a"), "Welcome!"}, text: "a", end: "broke the protocol"},
		"an unreadable call": {lines: []string{`{"id":-1,"error":{"code":-32600,"message":"what?"}}`}, end: "what?"},
		"an endless line":    {lines: []string{strings.Repeat(" ", wire.MaxMessage)}, end: "longer than"},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				f := newFake(t)
				p := f.start()
				go func() {
					f.say(c.lines...)
					for _, result := range c.reads {
						f.answer("process/read", result)
					}
				}()
				if text, end := readAll(t.Context(), p); text != c.text || !strings.Contains(end.Error(), c.end) {
					t.Errorf("got %q and %q, want %q and %q", text, end, c.text, c.end)
				}
			})
		})
	}
}

func TestSteadyConsumerLosesNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newFake(t).start()
		const chunks = 3 * maxBuffered >> 16
		go func() {
			for data, seq := make([]byte, 1<<16), uint64(1); seq <= chunks; seq++ {
				p.receive(event{Chunk: wire.Chunk{Seq: seq, Data: data}})
			}
			p.fail(io.EOF)
		}()
		taken := 0
		for _, err := p.Next(t.Context()); err == nil; _, err = p.Next(t.Context()) {
			taken++
			time.Sleep(20 * time.Millisecond)
		}
		if _, loss := p.Result(); taken != chunks || loss != (Loss{}) {
			t.Errorf("took %d chunks of %d, and lost %+v", taken, chunks, loss)
		}
	})
}

func TestAbandonedStartIsUndone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFake(t)
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		if _, err := f.client.Start(ctx, wire.StartParams{Cwd: "/"}, 0); !errors.Is(err, context.DeadlineExceeded) {
			t.Fatal(err)
		}
		f.answer("process/start", `{"processId":"p1"}`)
		f.next("process/terminate")
	})
}

func TestBlockOfTheWrongLength(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFake(t)
		go f.answer("fs/open", `{}`)
		h, err := f.client.Open(t.Context(), wire.OpenParams{Path: "/file"})
		if err != nil {
			t.Fatal(err)
		}
		for _, block := range []string{`{"chunk":"YWJj"}`, `{"chunk":""}`, `null`, `[]`} {
			read := h.Read(0, 2)
			f.answer("fs/readBlock", block)
			if _, err := read.Wait(t.Context()); err == nil {
				t.Errorf("%s passed for a block of 2 bytes", block)
			}
		}
	})
}

func TestCodexIsNotFlooded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFake(t)
		f.next("initialized")
		for range 300 {
			go func() { _, _ = Call(t.Context(), f.client, wire.EnvironmentInfo, wire.Empty{}) }()
		}
		synctest.Wait()
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		if _, err := f.client.Start(ctx, wire.StartParams{Cwd: "/"}, 0); !errors.Is(err, context.DeadlineExceeded) {
			t.Error(err)
		}
		if synctest.Wait(); len(f.calls) == cap(f.calls) {
			t.Errorf("%d calls or more are unanswered", len(f.calls))
		}
		for range 300 {
			f.answer("environment/info", `{}`)
		}
		if m := <-f.calls; m.Method == "process/start" {
			t.Error("a command was started after its context had ended")
		}
	})
}

func TestBackgroundFloodLosesNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFake(t)
		p := f.start()
		f.say(output(1, "hi"), exited(2))
		time.Sleep(time.Second)
		go func() {
			read := f.next("process/read")
			for data, seq := make([]byte, 1<<16), uint64(3); seq < 2*maxBuffered>>16; seq++ {
				p.receive(event{Chunk: wire.Chunk{Seq: seq, Data: data}})
			}
			f.say(`{"id":` + string(read.ID) + `,"result":{}}`)
			f.answer("process/read", `{}`)
		}()
		text, end := readAll(t.Context(), p)
		if _, loss := p.Result(); !strings.HasPrefix(text, "hi") || !errors.Is(end, io.EOF) || loss != (Loss{}) {
			t.Errorf("got %.2q and %v, and lost %+v", text, end, loss)
		}
	})
}
