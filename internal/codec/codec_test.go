package codec_test

import (
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/berth-sh/berth/internal/codec"
	_ "github.com/berth-sh/berth/internal/testhost/seeded"
)

type record struct {
	N     int64
	Flag  bool
	Words []string
}

func (r *record) Code(c *codec.Coder) {
	codec.Int(c, &r.N)
	codec.Bool(c, &r.Flag)
	codec.Strings(c, &r.Words)
}

func TestRoundTripAndTruncation(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		want := rapid.Make[record]().Draw(t, "record")
		data := codec.Append(nil, &want)
		var got record
		if err := codec.Unmarshal(data, &got); err != nil || got.N != want.N || got.Flag != want.Flag || !slices.Equal(got.Words, want.Words) {
			t.Fatalf("got %+v, %v", got, err)
		}
		cut := rapid.IntRange(0, len(data)-1).Draw(t, "cut")
		if codec.Unmarshal(data[:cut], new(record)) == nil || codec.Unmarshal(append(data, 0), new(record)) == nil {
			t.Fatal("data of the wrong length was accepted")
		}
	})
}

func TestHugeCountIsRefusedBeforeItIsAllocated(t *testing.T) {
	if codec.Unmarshal([]byte{0, 0, 0xff, 0xff, 0xff, 0xff, 0xff, 0x7f}, new(record)) == nil {
		t.Fatal("accepted")
	}
}
