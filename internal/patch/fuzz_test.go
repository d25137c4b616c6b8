package patch

import (
	"bufio"
	"bytes"
	"compress/zlib"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"testing"
)

func fileWith(content string) File {
	return File{Mode: Regular, Size: int64(len(content)), Content: func(w io.Writer) error { _, err := io.WriteString(w, content); return err }}
}

// applyHunks returns what the hunks of a patch make of was, and counts their lines.
func applyHunks(t *testing.T, was, hunks string) (now string, stat Stat) {
	old, at := slices.Collect(strings.Lines(was)), 0
	for line := range strings.Lines(strings.ReplaceAll(hunks, "\n\\ No newline at end of file\n", "\x00\n")) {
		text := strings.TrimSuffix(line[1:], "\x00\n")
		switch line[0] {
		case '@':
			var start, count int
			if _, err := fmt.Sscanf(line, "@@ -%d,%d", &start, &count); err != nil {
				t.Fatal(line, err)
			}
			start -= min(count, 1)
			now, at = now+strings.Join(old[at:start], ""), start
		case '+':
			now, stat.Added = now+text, stat.Added+1
		case '-', ' ':
			if at++; old[at-1] != text {
				t.Fatalf("line %d is not %q", at, text)
			}
			if line[0] == ' ' {
				now += text
			} else {
				stat.Removed++
			}
		}
	}
	return now + strings.Join(old[at:], ""), stat
}

// unpack returns the first content of a binary patch.
func unpack(t *testing.T, lines string) string {
	var packed []byte
	for line := range strings.FieldsSeq(lines) {
		var data []byte
		for group := range slices.Chunk([]byte(line[1:]), 5) {
			var n uint32
			for _, c := range group {
				n = n*85 + uint32(strings.IndexByte(digits, c))
			}
			data = binary.BigEndian.AppendUint32(data, n)
		}
		packed = append(packed, data[:strings.IndexByte(digits, line[0])-9]...)
	}
	r, err := zlib.NewReader(bytes.NewReader(packed))
	if err == nil {
		packed, err = io.ReadAll(r)
	}
	if err != nil {
		t.Fatal(err)
	}
	return string(packed)
}

// FuzzWrite checks that a patch turns one file into the other, and that its name cannot add a line.
func FuzzWrite(f *testing.F) {
	f.Add("a b", "1\n2\n3\n4\n5\n6\n7\n8\n9\nend", "+++ b\n2\n3\n4\n5\n6\n7\n8\n-\nend\n")
	f.Add("\n@@ \"\xff", "", "\\ No newline at end of file\n")
	f.Add("f", "text", "\x00binary")
	f.Fuzz(func(t *testing.T, name, was, now string) {
		var text strings.Builder
		out := bufio.NewWriter(&text)
		stat, err := Writer{Out: out}.Write(name, fileWith(was), fileWith(now))
		if err = errors.Join(err, out.Flush()); err != nil || (was == now) != (text.Len() == 0) {
			t.Fatalf("got %q and %v", &text, err)
		}
		if quoted := quote(name); quoted != name {
			if back, err := strconv.Unquote(quoted); err != nil || back != name {
				t.Fatalf("%s is read as %q and %v", quoted, back, err)
			}
		}
		if was == now {
			return
		}
		const headerLines = 4
		var got string
		counted := Stat{Binary: true}
		if body := strings.SplitN(text.String(), "\n", headerLines+1)[headerLines]; stat.Binary {
			body, _, _ = strings.Cut(body, "\n\n")
			got = unpack(t, body)
		} else {
			got, counted = applyHunks(t, was, body)
		}
		if got != now || counted != stat {
			t.Fatalf("%s\ngives %q and %+v, and was counted as %+v", &text, got, counted, stat)
		}
	})
}
