package gitmeta_test

import (
	"bytes"
	"encoding/binary"
	"errors"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/berth-sh/berth/internal/gitmeta"
	"github.com/berth-sh/berth/internal/testhost/cost"
)

// FuzzConfig checks that settings come back as they were written.
func FuzzConfig(f *testing.F) {
	f.Add("\ufeff[Core]\r\n\tbare\n\ta = \" b\\t\" c ; d\n[remote \"o.\\\"\"] url = x\\\ny\n[a.B]\nc=")
	f.Fuzz(func(t *testing.T, text string) {
		c, err := gitmeta.ParseConfig(text)
		if err != nil {
			return
		}
		if again, err := gitmeta.ParseConfig(c.String()); err != nil || !slices.Equal(again, c) {
			t.Fatalf("%#v came back from %q as %#v and %v", c, c.String(), again, err)
		}
	})
}

func indexOf(version byte, names ...string) []byte {
	index, last := []byte{'D', 'I', 'R', 'C', 0, 0, 0, version, 0, 0, 0, byte(len(names))}, ""
	for _, name := range names {
		entry := append(binary.BigEndian.AppendUint32(make([]byte, 24), 0o160000), make([]byte, 32)...)
		if entry = binary.BigEndian.AppendUint16(entry, uint16(len(name))); version == 4 {
			entry = append(append(append(entry, byte(len(last))), name...), 0)
		} else {
			entry = append(append(entry, name...), make([]byte, 8-(len(entry)+len(name))%8)...)
		}
		index, last = append(index, entry...), name
	}
	return index
}

// FuzzIndex checks that the guard's reading of an index and a checkpoint's agree.
func FuzzIndex(f *testing.F) {
	f.Add(append(indexOf(2, "a", "b/c"), make([]byte, 20)...))
	f.Add(append(indexOf(4, "a", "b/c"), make([]byte, 20)...))
	f.Add(append(indexOf(3, "a"), "link\x00\x00\x00\x2c"+strings.Repeat("\x00", 27)+"\x02\x00\x00\x00\x02\x00\x00\x00\x00"+strings.Repeat("\x01", 28)...))
	repo := gitmeta.At(f.TempDir())
	f.Fuzz(func(t *testing.T, index []byte) {
		err := errors.Join(os.WriteFile(repo.GitDir+"/index", index, 0o600), os.WriteFile(repo.GitDir+"/sharedindex."+strings.Repeat("00", 20), append(indexOf(2, "s", "t"), 0, 0, 0, 0), 0o600))
		if err != nil {
			t.Fatal(err)
		}
		links, err := gitmeta.Gitlinks(index, 20)
		tracked, _ := repo.Tracked()
		for _, link := range links {
			if err != nil || link == "" || strings.Contains(link, "\x00") || !slices.Contains(tracked, link) {
				t.Fatalf("got %q and %v, of %q", links, err, tracked)
			}
		}
	})
}

func TestRepeatedPrefixesCannotFillTheMemory(t *testing.T) {
	config := "[" + strings.Repeat("a", 64<<10) + "]\n" + strings.Repeat("b\n", 4096)
	entry := slices.Concat(indexOf(4, "")[12:12+60], []byte{0x0f, 0xff, 0}) // which keeps the name before it
	index := slices.Concat([]byte("DIRC\x00\x00\x00\x04\x00\x00\x04\x00"), entry, bytes.Repeat([]byte("a"), 256<<10), bytes.Repeat(slices.Concat([]byte{0}, entry), 1023), make([]byte, 21))
	cost.AtMost(t, 32<<20, func() {
		_, configErr := gitmeta.ParseConfig(config)
		if _, err := gitmeta.Gitlinks(index, 20); err == nil || configErr == nil {
			t.Errorf("got %v and %v", configErr, err)
		}
	})
}
