package e2b

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"reflect"
	"testing"

	"github.com/berth-sh/berth/internal/testhost/cost"
	"github.com/berth-sh/berth/internal/web"
)

// FuzzReadFrame checks that a message of a Connect stream is read exactly, and as encoding/json would.
func FuzzReadFrame(f *testing.F) {
	for _, said := range []string{"\x00\x00\x00\x00\x09{\"a\":[1]}next", "\x00\x00\x00\x00\x00", "\x01\x00\x00\x00\x02{}", "\x00\x00\x80\x00\x00{", "\x00\x00\x80\x00\x01{", "\x00\x00", ""} {
		f.Add([]byte(said))
	}
	f.Fuzz(func(t *testing.T, said []byte) {
		var got, want map[string][]float64
		var err error
		in := bytes.NewReader(said)
		cost.AtMost(t, 1<<20+300*len(said), func() { err = readFrame(in, &got) })
		read := said[:len(said)-in.Len()]
		switch {
		case len(said) == 0:
			if !errors.Is(err, io.EOF) {
				t.Fatalf("got %v at the end", err)
			}
		case err != nil:
			if status := web.StatusOf(err); errors.Is(err, io.EOF) || status/100 != 4 || status == http.StatusRequestEntityTooLarge && len(read) > 5 {
				t.Fatalf("got %d, %v, after %d bytes", status, err, len(read))
			}
		case read[0] != 0 || int(binary.BigEndian.Uint32(read[1:])) != len(read)-5:
			t.Fatalf("it took %q for a frame", read)
		case len(read) > 5 && (json.Unmarshal(read[5:], &want) != nil || !reflect.DeepEqual(got, want)):
			t.Fatalf("got %v, want %v", got, want)
		}
	})
}
