package execclient

import (
	"context"
	"errors"
	"io"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	memory "github.com/berth-sh/berth/internal/testhost/cost"
	"github.com/berth-sh/berth/internal/wire"
)

// FuzzServer checks that whatever a server says, and answers to reads, a process's output comes
// once and in order, and ends well only with an exit.
func FuzzServer(f *testing.F) {
	lines := func(lines ...string) string { return strings.Join(lines, "\n") }
	const last = `{"method":"process/output","params":{"processId":"p1","seq":18446744073709551615,"chunk":"eg=="}}`
	f.Add(lines(closed(4), output(3, "b"), output(1, "a"), output(1, "a"), exited(2)), "")
	f.Add(lines(exited(2), closed(3)), `{"chunks":[{"seq":1,"chunk":"YQ=="}],"nextSeq":4,"exited":true,"closed":true}`)
	f.Add(output(3, "b"), `{"nextSeq":5,"exited":true,"exitCode":7}`+"\n"+`{"nextSeq":6,"closed":true}`)
	f.Add(lines(`{"id":2,"result":1}`, `{"id":3,"error":{"code":1,"message":"early"}}`, `{"id":-1,"error":{"code":1,"message":"?"}}`), "")
	f.Add(output(2, "b"), lines(`{"nextSeq":18446744073709551615}`, last, output(0, "x"), output(1, "a")))
	f.Fuzz(func(t *testing.T, said, reads string) {
		synctest.Test(t, func(t *testing.T) {
			f := newFake(t)
			p := f.start()
			ctx, cancel := context.WithTimeout(t.Context(), 24*time.Hour)
			defer cancel()
			var server sync.WaitGroup
			defer server.Wait()
			server.Go(func() {
				f.say(said)
				for line := range strings.SplitSeq(reads, "\n") {
					if m, _ := wire.Parse([]byte(line)); m.Method != "" {
						f.say(line)
					} else {
						f.answer("process/read", line)
					}
					time.Sleep(time.Millisecond) // so that it is taken in before the next
				}
			})
			// A client may wait for ever for a silent server, but not for one that has hung up.
			server.Go(func() {
				time.Sleep(time.Hour)
				_ = f.Close()
			})
			var end error
			memory.AtMost(t, 1<<20+1000*len(said+reads), func() {
				for seq := uint64(0); end == nil; {
					var chunk wire.Chunk
					if chunk, end = p.Next(ctx); end == nil && (chunk.Seq <= seq || len(chunk.Data) == 0) {
						t.Fatalf("after event %d came %+v", seq, chunk)
					}
					seq = chunk.Seq
				}
			})
			if exit, loss := p.Result(); ctx.Err() != nil || errors.Is(end, io.EOF) && exit == nil || loss.Bytes != 0 || loss.Chunks < 0 {
				t.Fatalf("it ended with %v and the exit %+v, and lost %+v", end, exit, loss)
			}
		})
	})
}
