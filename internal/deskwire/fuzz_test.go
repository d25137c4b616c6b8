package deskwire

import (
	"bytes"
	"encoding/binary"
	"reflect"
	"strings"
	"testing"

	"github.com/berth-sh/berth/internal/testhost/cost"
)

func framed(message, image string) *bytes.Reader {
	return bytes.NewReader(append(binary.BigEndian.AppendUint32(nil, uint32(len(message))), message+image...))
}

func FuzzReply(f *testing.F) {
	f.Add(`{"nodes":[{"bus":"b","path":"/","role":"r","states":["s"],"frame":{"Max":{"X":1}}},null],"windows":[],"size":3}`, "PNG and more")
	f.Add(`{"nodes":null,"windows":{},"fault":{"message":"m"}}`, "")
	f.Add(`{"size":200000000}`, "only announced")
	f.Add(`{"size":-1}`, "")
	f.Fuzz(func(t *testing.T, message, image string) {
		var r Reply
		var err error
		in := framed(message, image)
		if cost.AtMost(t, 10<<20+1000*in.Len(), func() { r, err = ReadReply(in) }); err != nil {
			return
		}
		if string(r.PNG) != image[:r.Size] || in.Len() != len(image)-r.Size {
			t.Fatalf("got the image %q, and %d bytes are left", r.PNG, in.Len())
		}
		var wire bytes.Buffer
		err = r.Write(&wire)
		if again, failed := ReadReply(&wire); err != nil || failed != nil || !reflect.DeepEqual(r, again) {
			t.Fatalf("%+v came back as %+v, %v and %v", r, again, err, failed)
		}
	})
}

func TestEmptyItemsCannotFillTheMemory(t *testing.T) {
	in := framed(`{"nodes":[`+strings.Repeat("{},", 1<<20)+`{}]}`, "")
	cost.AtMost(t, 64<<20, func() {
		if _, err := ReadReply(in); err == nil || !strings.Contains(err.Error(), "at most 20000 items") {
			t.Errorf("got %v", err)
		}
	})
}
