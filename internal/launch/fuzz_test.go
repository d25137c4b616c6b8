package launch

import (
	"bufio"
	"bytes"
	"io"
	"strings"
	"sync"
	"testing"
	"testing/iotest"

	"github.com/berth-sh/berth/internal/mux"
	"github.com/berth-sh/berth/internal/printable"
	"github.com/berth-sh/berth/internal/testhost/cost"
)

// sent is what a machine sends for a process that gives each output in turn.
func sent(outputs [lastChunk]string, e ended) string {
	var stream bytes.Buffer
	for kind, text := range outputs {
		(&chunkWriter{to: &stream}).pump(byte(kind), strings.NewReader(text))
	}
	stream.Write([]byte{lastChunk, 0, 0})
	_ = mux.WriteMessage(&stream, e)
	return stream.String()
}

func heard(from io.Reader) (outputs [lastChunk]string, status int, err error) {
	var r remote
	var readers sync.WaitGroup
	for i := range outputs {
		var output io.Reader
		output, r.outputs[i] = io.Pipe()
		readers.Go(func() {
			text, _ := io.ReadAll(output)
			outputs[i] = string(text)
		})
	}
	status, err = r.distribute(bufio.NewReaderSize(from, chunkHeader+maxChunk))
	for _, output := range r.outputs {
		_ = output.Close()
	}
	readers.Wait()
	return outputs, status, err
}

// FuzzDistribute checks that outputs come through apart and whole, and that a stream which is
// cut short never passes for one that has ended.
func FuzzDistribute(f *testing.F) {
	f.Add(sent([...]string{"frame", "out", "err"}, ended{Status: 7}), uint16(9))
	f.Add(sent([...]string{"", "", ""}, ended{Fault: &mux.Fault{Kind: "\x1b", Message: "\x1b[2J"}}), uint16(0))
	f.Add("\x01\x00\x00\x01\x00\x04late\x02\xff\xffonly announced", uint16(3))
	f.Add("\xff\x00\x00\x00\x00\x00\x0e{\"\\u001b\":1,,}", uint16(1))
	f.Add("\x03\x00\x00\xff\xff\xff\xff{", uint16(1))
	f.Fuzz(func(t *testing.T, said string, cut uint16) {
		var outputs [lastChunk]string
		var status int
		var err error
		cost.AtMost(t, 1<<20+100*len(said), func() { outputs, status, err = heard(strings.NewReader(said)) })
		if err != nil && printable.Line(err.Error()) != err.Error() {
			t.Fatalf("the error %q could control a terminal", err)
		}
		if len(strings.Join(outputs[:], "")) > len(said) {
			t.Fatalf("it made up some of %q", outputs)
		}
		whole := sent(outputs, ended{Status: status})
		if again, code, err := heard(iotest.OneByteReader(strings.NewReader(whole))); err != nil || again != outputs || code != status {
			t.Fatalf("%q and %d came back as %q, %d and %v", outputs, status, again, code, err)
		}
		part, _, err := heard(strings.NewReader(whole[:int(cut)%len(whole)]))
		for i := range part {
			if err == nil || !strings.HasPrefix(outputs[i], part[i]) {
				t.Fatalf("a part of %q gave %q and %v", outputs, part, err)
			}
		}
	})
}
