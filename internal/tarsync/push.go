package tarsync

import (
	"archive/tar"
	"bufio"
	"context"
	"crypto/rand"
	"errors"
	"io"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/berth-sh/berth/internal/shell"
	"github.com/berth-sh/berth/internal/treesync"
)

// unpack extracts into a directory of its own and renames from there, so that no
// file is seen in part. "whole" is the archive's last entry: tar takes an archive
// that ends between two files for complete. It prints "new" if the top was not there.
const unpack = `
fail() { printf '%s: %s\n' "$1" "$2" >&2; exit 1; }
merge() {
	for f in "$1"/* "$1"/.[!.]* "$1"/..?*; do
		t=$2/${f##*/}
		if [ -d "$f" ] && [ ! -L "$f" ]; then
			if [ -L "$t" ]; then fail "$t" 'a link is in the way of a directory'
			elif [ -d "$t" ]; then chmod u+w "$t" 2>/dev/null || :; merge "$f" "$t"
			elif [ -e "$t" ]; then fail "$t" 'not a directory'
			fi
		elif [ ! -e "$f" ] && [ ! -L "$f" ]; then :
		elif [ -L "$t" ]; then [ -e "$t" ] || rm "$t" # BusyBox's mv fails on a loop
		elif [ -f "$t" ]; then :
		elif [ -d "$t" ]; then fail "$t" 'is a directory'
		elif [ -e "$t" ]; then fail "$t" 'not a file, a directory or a link'
		fi
	done
	find "$1/." ! -name . -prune -exec sh -c 'mv -f "$@" "$0"' "$2/" {} +
	rmdir "$1"
}
if [ "$tree" ] && [ -d "$to" ]; then
	base=$to from=top/$name
	[ "$(find "$to/." -prune -perm -200)" ] || { chmod u+w "$to"; locked=1; }
else
	base=$parent from=top
	mkdir -p "$base"
	echo new
fi
trap 'rm -rf "$base/$stage"; [ ! "$locked" ] || chmod u-w "$to"' EXIT
mkdir -m 700 "$base/$stage"
(cd "$base/$stage" && tar -xpof -)
[ -f "$base/$stage/whole" ] || fail "$to" 'the archive was cut short'
merge "$base/$stage/$from" "$base"
`

// tidyLimit bounds the removal of what a killed script has left.
const tidyLimit = 5 * time.Second

// Push copies from the caller's side to the clean, absolute path on the machine.
func Push(ctx context.Context, sh Shell, from treesync.Side, to string) (stats treesync.Stats, err error) {
	tree, err := isTree(from)
	if err != nil {
		return stats, err
	}
	stage, name := ".berth-"+rand.Text(), path.Base(to)
	if to == "/" {
		name = "root"
	}
	// The machine may share the caller's files.
	from.Exclude = append(slices.Clone(from.Exclude), stage)
	script := "locked= to=" + shell.Quote(to) + " parent=" + shell.Quote(path.Dir(to)) + " name=" + shell.Quote(name) + " stage=" + stage + " tree="
	if tree {
		script += "1"
	}
	var said head
	var dirs int
	err = sh.feed(ctx, script+unpack, &said, func(w io.Writer) (err error) {
		dirs, err = pack(w, from, "top/"+name, &stats)
		return err
	})
	if ctx.Err() != nil {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), tidyLimit)
		defer cancel()
		_ = sh.run(ctx, "rm -rf "+shell.Quote(path.Join(to, stage))+" "+shell.Quote(path.Join(path.Dir(to), stage)), nil, io.Discard)
	}
	withTop := strings.Contains(string(said), "new")
	if err != nil || dirs == 0 || dirs == 1 && !withTop {
		return stats, err
	}
	// Directories get their modes and times last, since moving files in needs the one and changes the other.
	return stats, sh.feed(ctx, "cd "+shell.Quote(to)+"; tar -xpof -", io.Discard, func(w io.Writer) error {
		return packDirectories(w, from, withTop)
	})
}

func isTree(from treesync.Side) (tree bool, err error) {
	seen := errors.New("seen")
	_, err = treesync.Walk(from, true, func(treesync.Entry, io.Reader) error { return seen })
	if errors.Is(err, seen) {
		return true, nil
	}
	return false, err
}

// archive writes entries under their paths.
type archive struct {
	*tar.Writer
	buffer *bufio.Writer
	names  []string
}

func newArchive(w io.Writer, top string) *archive {
	buffer := bufio.NewWriterSize(w, 128<<10)
	return &archive{tar.NewWriter(buffer), buffer, []string{top}}
}

func (a *archive) add(e treesync.Entry) error {
	if e.Depth > 0 {
		a.names = append(a.names[:e.Depth], e.Name)
	}
	h := &tar.Header{Name: strings.Join(a.names, "/"), Mode: int64(e.Mode), ModTime: time.Unix(e.Time.Unix()), Format: tar.FormatPAX}
	switch e.Kind {
	case treesync.File:
		h.Typeflag, h.Size = tar.TypeReg, e.Size
	case treesync.Dir:
		h.Typeflag, h.Name = tar.TypeDir, h.Name+"/"
	case treesync.Link:
		h.Typeflag, h.Linkname = tar.TypeSymlink, e.Target
	}
	return a.WriteHeader(h)
}

func (a *archive) finish() error {
	if err := a.Close(); err != nil {
		return err
	}
	return a.buffer.Flush()
}

func pack(w io.Writer, from treesync.Side, top string, stats *treesync.Stats) (dirs int, err error) {
	a, buf := newArchive(w, top), make([]byte, 128<<10)
	count := func(more treesync.Stats) {
		if *stats = stats.Plus(more); from.Progress != nil {
			from.Progress(*stats)
		}
	}
	stats.Skipped, err = treesync.Walk(from, false, func(e treesync.Entry, content io.Reader) error {
		if e.Kind == treesync.Dir {
			e.Mode, dirs = e.Mode|0o700, dirs+1
			return a.add(e)
		}
		err := a.add(e)
		for left := e.Size; err == nil && e.Kind == treesync.File && left > 0; {
			var n int64
			n, err = io.CopyBuffer(a, io.LimitReader(content, min(left, int64(len(buf)))), buf)
			left -= n
			count(treesync.Stats{Bytes: n})
		}
		if err == nil {
			count(treesync.Stats{Files: 1})
		}
		return err
	})
	if err == nil {
		err = a.WriteHeader(&tar.Header{Name: "whole", Mode: 0o600})
	}
	if err != nil {
		return dirs, err
	}
	return dirs, a.finish()
}

func packDirectories(w io.Writer, from treesync.Side, withTop bool) error {
	a := newArchive(w, ".")
	_, err := treesync.Walk(from, true, func(e treesync.Entry, _ io.Reader) error {
		if e.Depth == 0 && !withTop {
			return nil
		}
		return a.add(e)
	})
	if err != nil {
		return err
	}
	return a.finish()
}
