package textfile

import (
	"bytes"
	"io"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"
)

// FuzzEdit checks an edit against a plain replacement, but for line endings.
func FuzzEdit(f *testing.F) {
	f.Add([]byte("one\r\ntwo\nthree"), "e\nt", "e\n\nT", true)
	f.Add([]byte("\xff\xfea\x00\n\x00"), "a", "é\n", false)
	f.Add([]byte("caf\xe9\r"), "é\n", "e", false)
	f.Fuzz(func(t *testing.T, data []byte, from, to string, all bool) {
		if !utf8.ValidString(from) || !utf8.ValidString(to) { // they come as JSON
			return
		}
		edited, err := Edit(data, from, to, all)
		if err != nil {
			return
		}
		decoded, encoding, _ := Decode(data)
		text := string(decoded)
		if same, err := Edit(data, from, from, all); err != nil || !bytes.Equal(same.Data, data) {
			t.Fatalf("changing nothing gave %q and %v", same.Data, err)
		}
		if strings.Contains(strings.ReplaceAll(text+" "+from+" "+to, "\r\n", ""), "\r") {
			return
		}
		_, bom, _ := sniff(data)
		got, err := io.ReadAll(encoding.reader(bytes.NewReader(edited.Data[bom:])))
		if encoding == Latin1 {
			got = fromLatin1(got)
		}
		if want := strings.ReplaceAll(toLF(text), toLF(from), toLF(to)); err != nil || toLF(string(got)) != want {
			t.Fatalf("got %q, want %q", got, want)
		}
	})
}

// FuzzRead checks an excerpt against the lines of the whole.
func FuzzRead(f *testing.F) {
	f.Add([]byte("one\r\ntwö\nthree"), uint8(1), uint8(0), uint8(3))
	f.Add([]byte("\xfe\xff\x00a\x00\n\xd8\x00"), uint8(0), uint8(1), uint8(200))
	f.Add([]byte("caf\xe9\n"), uint8(0), uint8(0), uint8(200))
	f.Fuzz(func(t *testing.T, data []byte, skip, count, budget uint8) {
		first, last := int(skip)+1, 0
		if count > 0 {
			last = int(skip) + int(count)
		}
		x, err := Read(bytes.NewReader(data), first, last, int(budget)+1)
		whole, encoding, _ := Decode(data)
		if err != nil {
			return
		}
		lines := slices.Collect(strings.Lines(string(whole)))
		if !utf8.ValidString(x.Text) || x.Total != len(lines) || last > 0 && x.Last > last {
			t.Fatalf("got %+v of %d lines", x, len(lines))
		}
		if x.Last < first || encoding == Latin1 || !utf8.Valid(whole) { // an excerpt is judged by itself
			return
		}
		if want := strings.Join(lines[first-1:x.Last], ""); !strings.HasPrefix(want, x.Text) || x.Cut == (want == x.Text) {
			t.Fatalf("got %+v, want %q", x, want)
		}
	})
}
