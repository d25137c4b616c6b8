package pluginwire

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"testing"

	"github.com/berth-sh/berth/provider"
)

// FuzzFrame checks that a frame which is read can be passed on as one line, and then means the same.
func FuzzFrame(f *testing.F) {
	f.Add(Call(0, DuplexData, Piece{Route: 1, Data: []byte("\n\xff"), ExitCode: new(0)}))
	f.Add(Answer(2, None{}, &provider.Error{Code: provider.Unavailable, Err: errors.New("a\nb"), NothingMade: true}))
	f.Add(Answer(3, None{}, Unsupported("no")))
	f.Add([]byte("{\"params\":{\n\"session\":\"\xff\"}}"))
	f.Fuzz(func(t *testing.T, data []byte) {
		var frame, again Received
		var piece, same Piece
		if Decode(data, &frame) != nil {
			return
		}
		if e := frame.Error; e != nil {
			if back := ErrorOf(e.Err()); e.Code != codeNotImplemented && (back.Message != e.Message || back.Data != e.Data) {
				t.Fatalf("%+v came back as %+v", e, back)
			}
		}
		if Decode(frame.Params, &piece) != nil {
			return
		}
		line := Call(frame.ID, frame.Method, piece)
		if err := errors.Join(Decode(line, &again), Decode(again.Params, &same)); err != nil || !json.Valid(line) ||
			bytes.IndexByte(line, '\n') != len(line)-1 || !bytes.Equal(Call(again.ID, again.Method, same), line) {
			t.Fatalf("%q came back as %+v and %v", line, same, err)
		}
	})
}

func TestAnEndlessLineIsNotReadToItsEnd(t *testing.T) {
	in := bytes.NewReader(make([]byte, MaxLine+100))
	if lines := Lines(in); lines.Scan() || !errors.Is(lines.Err(), bufio.ErrTooLong) || in.Len() == 0 {
		t.Errorf("got %v, with %d bytes left", lines.Err(), in.Len())
	}
}
