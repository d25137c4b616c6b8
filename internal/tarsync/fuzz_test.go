package tarsync

import (
	"archive/tar"
	"bytes"
	"strings"
	"testing"

	"github.com/berth-sh/berth/internal/treesync"
	"github.com/berth-sh/berth/internal/treesync/treetest"
)

// archiveOf makes an archive from lines of a type, a name and a link's target. A fuzzer could
// change little of a real one, whose headers have checksums.
func archiveOf(lines string) []byte {
	var out bytes.Buffer
	w := tar.NewWriter(&out)
	for line := range strings.SplitSeq(lines, "\n") {
		if line != "" {
			name, target, _ := strings.Cut(line[1:], " ")
			_ = w.WriteHeader(&tar.Header{Typeflag: line[0], Name: name, Linkname: target, Mode: 0o4755}) // or it is left out
		}
	}
	_ = w.Close()
	return out.Bytes()
}

// FuzzExtract checks that whatever archive a machine sends changes only the destination.
func FuzzExtract(f *testing.F) {
	for _, lines := range []string{
		"5./\n5./d/\n0./d/f\n1./hard ./d/f\n2./up ..\n6./fifo\n0./secret\n0./link",
		"5./\n2./up ..\n5./up/\n0./up/victim", "5./\n0./../victim", "5./\n5./out/\n0./out/victim", "5./\n1./copy ./out/victim", "5./\n1./copy ./link", "2./x /",
	} {
		f.Add(lines)
	}
	f.Fuzz(func(t *testing.T, lines string) {
		to, unharmed := treetest.Besieged(t)
		target, err := treesync.NewTarget(treesync.Side{Path: to, Options: treesync.Options{Exclude: []string{"secret"}}})
		must(t, err)
		_, _ = extract(tar.NewReader(bytes.NewReader(archiveOf(lines))), target)
		stats, _ := target.Close()
		if unharmed(); stats.Bytes > 0 {
			t.Fatal("it copied a file from outside, since all of its own are empty")
		}
	})
}
