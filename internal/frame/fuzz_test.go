package frame

import (
	"bytes"
	"errors"
	"testing"

	"github.com/berth-sh/berth/internal/testhost/cost"
)

func FuzzRead(f *testing.F) {
	f.Add(Append(Append(nil, `{"a":1}`), "2"), uint32(100))
	f.Add(Append(nil, "too long"), uint32(7))
	f.Add(Append(nil, ""), uint32(7))
	f.Add([]byte("\x07\xff\xff\xffonly announced"), uint32(128<<20))
	f.Fuzz(func(t *testing.T, data []byte, limit uint32) {
		in, again := bytes.NewReader(data), make([]byte, 0, len(data))
		var body []byte
		var err error
		cost.AtMost(t, 256<<10+8*len(data), func() {
			for body, err = Read(in, body, int64(limit)); err == nil; body, err = Read(in, body, int64(limit)) {
				if again = Append(again, body); len(body) == 0 || len(body) > int(limit) {
					t.Fatalf("got a body of %d bytes", len(body))
				}
			}
		})
		if !bytes.HasPrefix(data, again) {
			t.Fatalf("got the frames %q", again)
		}
		if _, refused := errors.AsType[*LengthError](err); refused && len(data)-in.Len() != len(again)+Header {
			t.Fatal("it read on after a length that it refused")
		}
	})
}
