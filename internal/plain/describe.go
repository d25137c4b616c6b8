package plain

import (
	"cmp"
	"errors"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/berth-sh/berth/internal/wire"
)

// These set the option that gives stat a format, and the formats. facts is the
// mode in hexadecimal, the size and the time, whose fraction follows the first dot.
const (
	gnuStat = `format=-c facts='%f %s %Y %y' name=%n size=%s` + "\n"
	bsdStat = `format=-f facts='%Xp %z %Fm' name=%N size=%z` + "\n"
)

const (
	maxDescription = 16 << 10
	maxListing     = 8 << 20

	typeBits    = 0o170000
	typeRegular = 0o100000
	typeDir     = 0o040000
	typeLink    = 0o120000
)

var errGarbled = errors.New("the machine's tools gave an answer that cannot be read")

func parseFacts(line string) (wire.FileInfo, error) {
	fields := strings.Fields(line)
	if len(fields) < 3 {
		return wire.FileInfo{}, errGarbled
	}
	whole, _, _ := strings.Cut(fields[2], ".")
	_, fraction, _ := strings.Cut(line, ".")
	mode, err1 := strconv.ParseUint(fields[0], 16, 32)
	size, err2 := strconv.ParseUint(fields[1], 10, 63)
	seconds, err3 := strconv.ParseInt(whole, 10, 48)
	ms, err4 := strconv.ParseUint((fraction + "000")[:3], 10, 16)
	if cmp.Or(err1, err2, err3, err4) != nil {
		return wire.FileInfo{}, errGarbled
	}
	return wire.FileInfo{Mode: uint32(mode), Size: int64(size), ModifiedAtMs: seconds*1000 + int64(ms)}, nil
}

// The stat of the BSDs describes a dangling link itself, even with -L.
const (
	statScript = `[ -e "$1" ] || { there -L "$1"; fail 'No such file or directory'; }
stat -L $format "$facts" "$1"
`
	lstatScript = `stat $format "$facts" "$1" || exit
[ ! -L "$1" ] || readlink -n "$1"
`
)

func (s *server) stat(p *wire.PathParams) (wire.FileInfo, error) {
	text := lstatScript
	if wire.Unless(p.FollowSymlinks) {
		text = statScript
	}
	info, target, err := s.describe(script{text: text, args: []string{string(p.Path)}})
	info.Name, info.Target = path.Base(string(p.Path)), target
	return info, err
}

// describe returns the facts on a script's first line, and what follows that.
func (s *server) describe(c script) (info wire.FileInfo, rest string, err error) {
	c.limit = maxDescription
	out, err := s.shell.output(s.ctx, c)
	if err != nil {
		return info, "", err
	}
	line, rest, _ := strings.Cut(string(out), "\n")
	info, err = parseFacts(line)
	return info, rest, err
}

func (s *server) getMetadata(p *wire.PathParams) (wire.Metadata, error) {
	info, link, err := s.describe(on(p, statScript+`code=$?; [ ! -L "$1" ] || echo link; exit $code`))
	return wire.Metadata{
		IsDirectory: info.Mode&typeBits == typeDir, IsFile: info.Mode&typeBits == typeRegular, IsSymlink: link != "",
		Size: info.Size, ModifiedAtMs: info.ModifiedAtMs,
	}, err
}

func (s *server) canonicalize(p *wire.PathParams) (wire.PathResult, error) {
	c := on(p, `there -L "$1"; readlink -fn "$1"`)
	c.limit = maxDescription
	out, err := s.shell.output(s.ctx, c)
	if err == nil && (!path.IsAbs(string(out)) || slices.Contains(out, 0)) {
		err = errGarbled
	}
	return wire.PathResult{Path: wire.Path(path.Clean(string(out)))}, err
}

// listScript prints "./NAME/FACTS\n" for each entry, since a name can hold
// anything but a slash. An entry that has just gone, or leads nowhere, is left out.
const listScript = `there "$1/."
[ -r "$1" ] || fail 'Permission denied'
cd "$1" && stat $format %i . >/dev/null || exit
find . ! -name . -prune -exec /bin/sh -c 'stat "$@"; [ $? -le 1 ]' sh $2 $format "$name/$facts" {} +
`

// entries lists a directory with an option for stat, which may be empty.
func (s *server) entries(p *wire.PathParams, option string) ([]wire.FileInfo, error) {
	c := on(p, listScript, option)
	c.limit = maxListing
	out, err := s.shell.output(s.ctx, c)
	if err != nil {
		return nil, err
	}
	var entries []wire.FileInfo
	for rest := string(out); rest != ""; {
		var name, line string
		name, rest, _ = strings.Cut(strings.TrimPrefix(rest, "./"), "/")
		line, rest, _ = strings.Cut(rest, "\n")
		info, err := parseFacts(line)
		if err != nil || name == "" || name == "." || name == ".." || strings.Contains(name, "\x00") {
			return nil, errGarbled
		}
		info.Name = name
		entries = append(entries, info)
	}
	slices.SortFunc(entries, func(a, b wire.FileInfo) int { return cmp.Compare(a.Name, b.Name) })
	// A name that is replaced during the listing can come twice.
	return slices.CompactFunc(entries, func(a, b wire.FileInfo) bool { return a.Name == b.Name }), nil
}

// list leaves out the text of links, which would take a command each.
func (s *server) list(p *wire.PathParams) (wire.Listing, error) {
	entries, err := s.entries(p, "")
	return wire.Listing{Entries: entries}, err
}

func (s *server) readDirectory(p *wire.PathParams) (dir wire.Directory, err error) {
	entries, err := s.entries(p, "-L")
	for _, e := range entries {
		if kind := e.Mode & typeBits; kind != typeLink {
			dir.Entries = append(dir.Entries, wire.DirectoryEntry{FileName: e.Name, IsDirectory: kind == typeDir, IsFile: kind == typeRegular})
		}
	}
	return dir, err
}
