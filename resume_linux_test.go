package berth_test

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"io"
	"io/fs"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/berth-sh/berth"
)

func TestSlowReaderWithAReconnect(t *testing.T) {
	onEachServer(t, func(s *site) {
		m, link := s.dialFlaky()
		var got bytes.Buffer
		cmd := m.Command(s.ctx, "seq", "200000")
		cmd.Stdout = writerFunc(func(p []byte) (int, error) {
			time.Sleep(time.Duration(len(p)) * 300 * time.Nanosecond)
			return got.Write(p)
		})
		link.cutAfter(600_000) // the rest fits in what Codex keeps
		s.ok(cmd.Run())
		equal(s, link.cutCount(), 1)
		equal(s, got.Len(), 1_288_895)
		equal(s, got.String(), string(must(exec.Command("seq", "200000").Output())))
	})
}

func TestCommandEndsDuringAnOutage(t *testing.T) {
	onEachServer(t, func(s *site) {
		m, link := s.dialFlaky()
		resume, alive := s.gate("gate"), s.lifeline("alive")
		var out bytes.Buffer
		cmd := s.sh(m, "exec 3>alive; echo before; echo >&3; read x <gate; echo during; exit 7")
		cmd.Stdout = &out
		s.ok(cmd.Start())
		alive.held()
		link.outage(func() { resume(); alive.released() })
		equal(s, as[*berth.ExitError](s, cmd.Wait()).Code, 7)
		equal(s, out.String(), "before\nduring\n")
	})
}

func TestMoreOutputThanAServerKeeps(t *testing.T) {
	onEachServer(t, func(s *site) {
		m, link := s.dialFlaky()
		resume, written := s.gate("gate"), s.lifeline("written")
		var out bytes.Buffer
		cmd := s.sh(m, "read x <gate; head -c 900000 /dev/zero; echo >written; head -c 2100000 /dev/zero; echo >written; echo END")
		cmd.Stdout = &out
		s.ok(cmd.Start())
		link.outage(func() {
			resume()
			if written.held(); !s.isBerth {
				written.held()
			}
		})
		if err := cmd.Wait(); s.isBerth {
			s.ok(err)
			equal(s, out.Len(), 3_000_004)
		} else {
			equal(s, as[*berth.LostOutputError](s, err).Chunks*8192 >= int64(3_000_004-out.Len()), true)
		}
		equal(s, strings.HasSuffix(out.String(), "END\n"), true)
	})
}

func TestLostAnswers(t *testing.T) {
	onEachServer(t, func(s *site) {
		m, link := s.dialFlaky()
		s.put("file", []byte("text"))
		link.cutAfter(0)
		equal(s, must(m.Stat(s.ctx, "file")).Size(), 4)

		link.cutAfter(0)
		s.is(m.Remove(s.ctx, "file"), berth.ErrLost, berth.ErrOutcomeUnknown)

		link.cutAfter(0)
		s.is(m.Command(s.ctx, "no-such-program").Run(), exec.ErrNotFound)

		cmd := s.sh(m, "echo once >>log; head -n 2")
		stdin, stdout := must(cmd.StdinPipe()), bufio.NewReader(must(cmd.StdoutPipe()))
		link.cutAfter(0)
		s.ok(cmd.Start())
		link.cutAfter(0)
		must(io.WriteString(stdin, "one\n"))
		_, _ = io.WriteString(stdin, "two\n") // if its answer is the one that is lost, the command has ended by the next try
		equal(s, string(must(io.ReadAll(stdout))), "one\ntwo\n")
		s.ok(cmd.Wait())
		equal(s, s.get("log"), "once\n")
		equal(s, link.cutCount(), 5)
	})
}

func TestCancelDuringAnOutage(t *testing.T) {
	onEachServer(t, func(s *site) {
		m, link := s.dialFlaky()
		alive := s.lifeline("alive")
		ctx, cancel := context.WithCancel(s.ctx)
		defer cancel()
		cmd := m.Command(ctx, "sh", "-c", "exec >alive; echo; exec sleep 60")
		s.ok(cmd.Start())
		alive.held()
		link.outage(func() {
			cancel()
			s.is(cmd.Wait(), context.Canceled)
		})
		alive.released()
	})
}

func TestFilesAcrossADrop(t *testing.T) {
	onEachServer(t, func(s *site) {
		m, link := s.dialFlaky()
		data := noise(3 << 20)
		link.cutAfter(100)
		s.ok(m.WriteFile(s.ctx, "file", data))
		link.cutAfter(2 << 20)
		equal(s, string(must(m.ReadFile(s.ctx, "file"))), string(data))

		link.cutAfter(2 << 20)
		equal(s, string(must(io.ReadAll(must(m.Open(s.ctx, "file"))))), string(data))
		equal(s, link.cutCount(), 3)

		f, w := must(m.Open(s.ctx, "file")), must(m.Create(s.ctx, "new"))
		link.outage(func() { s.put("file", data[1:]) })
		s.is(as[*fs.PathError](s, errOf(io.ReadAll(f))), berth.ErrLost)
		s.is(errors.Join(errOf(w.Write(data)), w.Close()), berth.ErrLost)
	})
}

func TestSessionIsGone(t *testing.T) {
	onEachServer(t, func(s *site) {
		m, link := s.dialFlaky()
		cmd := m.Command(s.ctx, "sleep", "60")
		s.ok(cmd.Start())
		link.redirect(s.listen())
		link.cut()
		s.is(cmd.Wait(), berth.ErrLost)
		equal(s, s.output(s.sh(m, "echo again")), "again\n")
	})
}
