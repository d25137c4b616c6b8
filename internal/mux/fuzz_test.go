package mux

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"reflect"
	"strings"
	"testing"

	"github.com/berth-sh/berth/internal/printable"
	"github.com/berth-sh/berth/internal/testhost/cost"
)

func checkPrintable(t *testing.T, err error) {
	if err != nil && printable.Line(err.Error()) != err.Error() {
		t.Fatalf("the error %q could control a terminal", err)
	}
}

func FuzzHello(f *testing.F) {
	f.Add("Last login\n" + greeting(Hello{Machine: "m", Notices: []string{"n"}}) + "yamux")
	f.Add(greeting(Hello{Fault: &Fault{Kind: "busy", Message: "\x1b[2J"}}))
	f.Add(magic + "\x00\x00\x00\x0e{\"\\u001b\":1,,}")
	f.Add(magic + "\x00\x40\x00\x00{") // only announced
	f.Add(strings.Repeat("\x00", 3*maxNoise) + greeting(Hello{}))
	f.Fuzz(func(t *testing.T, said string) {
		var hello Hello
		var err error
		in := strings.NewReader(said)
		cost.AtMost(t, 1<<20+100*len(said), func() { hello, err = readHello(bufio.NewReaderSize(in, 16)) })
		at := strings.Index(said, magic)
		if checkPrintable(t, err); (at < 0 || at > maxNoise) && (err == nil || len(said)-in.Len() > maxNoise+16) {
			t.Fatalf("it read %d bytes of noise, and gave %v", len(said)-in.Len(), err)
		}
		if err != nil {
			return
		}
		if again, err := readHello(bufio.NewReader(strings.NewReader(greeting(hello)))); err != nil || greeting(again) != greeting(hello) {
			t.Fatalf("%+v came back as %+v and %v", hello, again, err)
		}
	})
}

// FuzzRequest checks that a stream's header is read exactly, since its data follows.
func FuzzRequest(f *testing.F) {
	var seed bytes.Buffer
	_ = WriteMessage(&seed, Request{Service: Channel, Argv: []string{"sh"}, Port: 80, Root: []byte("\xff")})
	f.Add(append(seed.Bytes(), "data"...))
	f.Add([]byte("\x00\x40\x00\x00{"))
	f.Add([]byte("\x00\x40\x00\x01{}"))
	f.Fuzz(func(t *testing.T, said []byte) {
		var r, again Request
		var err error
		in := bytes.NewReader(said)
		if cost.AtMost(t, 1<<20+100*len(said), func() { err = ReadMessage(in, &r) }); len(said) < 4 {
			return
		}
		size, read := int(binary.BigEndian.Uint32(said)), len(said)-in.Len()-4
		if size > maxMessage && read > 0 || err == nil && read != size {
			t.Fatalf("it read %d bytes of %d, and gave %v", read, size, err)
		}
		var wire bytes.Buffer
		if err == nil && (WriteMessage(&wire, r) != nil || ReadMessage(&wire, &again) != nil || !reflect.DeepEqual(r, again)) {
			t.Fatalf("%+v came back as %+v", r, again)
		}
	})
}

func FuzzReadFrames(f *testing.F) {
	f.Add(frame(dataFrame, "out") + frame(9, "?") + frame(dataFrame, "put") + exit7)
	f.Add(frame(exitFrame, `{"fault":{"message":"\u001b"}}`))
	f.Add("\x01\x00\x04\x00\x01")
	f.Fuzz(func(t *testing.T, said string) {
		var chunks []string
		var exit Exit
		var err error
		cost.AtMost(t, 1<<20+100*len(said), func() { chunks, exit, err = readFrames(strings.NewReader(said)) })
		if checkPrintable(t, err); err == nil && exit.Code == nil {
			t.Fatal("it ended with neither a code nor an error")
		}
		for _, chunk := range chunks {
			var found bool
			if _, said, found = strings.Cut(said, frame(dataFrame, chunk)); !found || chunk == "" || len(chunk) > MaxChunk {
				t.Fatalf("the chunk %q was not sent, or not then", chunk)
			}
		}
	})
}
