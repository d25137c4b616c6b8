package tarsync

import (
	"archive/tar"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"path"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/berth-sh/berth/internal/placeholder"
	"github.com/berth-sh/berth/internal/shell"
	"github.com/berth-sh/berth/internal/treesync"
)

// archiveIt expects GNU tar's own options as its arguments. A directory is archived as ".".
const archiveIt = `
case $(tar --version 2>&1) in
*'GNU tar'*) ;;
*) set -- ;;
esac
if [ -d "$from" ] && { [ "$through" ] || [ ! -L "$from" ]; }; then
	cd "$from"
	exec tar -c${follow}f - "$@" .
fi
[ -e "$from" ] || [ -L "$from" ] || ls -d "$from"
cd "$parent"
[ $# = 0 ] || set -- --format=posix --no-unquote
exec tar -c${follow}f - "$@" "./$name"
`

// Pull copies from the absolute path on the machine to the caller's side.
func Pull(ctx context.Context, sh Shell, from string, to treesync.Side) (treesync.Stats, error) {
	target, err := treesync.NewTarget(to)
	if err != nil {
		return treesync.Stats{}, err
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	in, out := io.Pipe()
	context.AfterFunc(ctx, func() { in.CloseWithError(errEnded) })
	var failed error
	ran := make(chan struct{})
	go func() {
		failed = sh.run(ctx, pullScript(from, to.Options), nil, out)
		close(ran)
		_ = out.Close()
	}()
	skipped, err := extract(tar.NewReader(in), target)
	if err == nil {
		err = skipPadding(in)
	}
	select {
	case <-ran: // if it failed, that is why the archive ended
	default:
		cancel()
		<-ran
		failed = nil // it was only stopped
	}
	stats, closed := target.Close()
	stats.Skipped += skipped
	return stats, cmp.Or(failed, err, closed)
}

func skipPadding(in io.Reader) error {
	const most = 1 << 20
	if _, err := io.CopyN(io.Discard, in, most); !errors.Is(err, io.EOF) {
		return cmp.Or(err, errors.New("the machine sent more than an archive"))
	}
	return nil
}

func pullScript(from string, o treesync.Options) string {
	clean := path.Clean(from)
	script := "follow= through= from=" + shell.Quote(from) + " parent=" + shell.Quote(path.Dir(clean)) + " name=" + shell.Quote(path.Base(clean))
	if o.FollowLinks {
		script += " follow=h through=1"
	}
	options := []string{"--format=posix", "--hard-dereference"}
	for _, pattern := range o.Exclude {
		// Only a plain name means the same to tar. The target drops the rest.
		if !strings.ContainsAny(pattern, `/*?[{\`) && pattern != "." {
			options = append(options, "--exclude="+shell.Quote(pattern))
		}
	}
	return script + "\nset -- " + strings.Join(options, " ") + archiveIt
}

// extractor feeds a target from an archive that may hold anything.
type extractor struct {
	target *treesync.Target
	// open names the directories from the top to the last entry.
	open []string
	// marked is a directory that is a sandbox's placeholder, unless something is in it.
	marked  *treesync.Entry
	skipped int64
}

func extract(archive *tar.Reader, target *treesync.Target) (skipped int64, err error) {
	x := &extractor{target: target}
	for top := true; ; top = false {
		h, err := archive.Next()
		if errors.Is(err, io.EOF) {
			return x.skipped, nil
		}
		if err == nil {
			err = x.add(h, top, archive)
		}
		if err != nil {
			return x.skipped, err
		}
	}
}

func namesOf(member string) []string {
	return strings.Split(strings.TrimSuffix(strings.TrimPrefix(member, "./"), "/"), "/")
}

func (x *extractor) add(h *tar.Header, top bool, content io.Reader) error {
	e := treesync.Entry{
		Mode: uint32(h.Mode), Size: h.Size, Target: h.Linkname,
		Time: unix.Timespec{Sec: h.ModTime.Unix(), Nsec: int64(h.ModTime.Nanosecond())},
	}
	if !top {
		names := namesOf(h.Name)
		e.Depth, e.Name = len(names), names[len(names)-1]
		if above := names[:e.Depth-1]; len(above) > len(x.open) || !slices.Equal(above, x.open[:len(above)]) {
			return fmt.Errorf("the machine's archive has %.200q outside its directories", h.Name)
		}
		x.open = x.open[:e.Depth-1]
	}
	if marked := x.marked; marked != nil && e.Depth > marked.Depth {
		if err := x.target.Add(*marked, nil); err != nil {
			return err
		}
	}
	x.marked = nil
	switch h.Typeflag {
	case tar.TypeReg:
	case tar.TypeLink:
		return x.target.AddCopy(e, namesOf(h.Linkname))
	case tar.TypeSymlink:
		e.Kind = treesync.Link
	case tar.TypeDir:
		if e.Kind = treesync.Dir; top {
			break
		}
		if x.open = append(x.open, e.Name); e.Mode&0o7777 == placeholder.Mode {
			x.marked = &e
			return nil
		}
	default:
		if top {
			return fmt.Errorf("%.200q is not a file, a directory or a link", h.Name)
		}
		x.skipped++
		return nil
	}
	return x.target.Add(e, content)
}
