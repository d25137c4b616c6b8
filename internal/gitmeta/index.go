package gitmeta

import (
	"bytes"
	"encoding/binary"
	"errors"
)

// ErrIndex says that an index cannot be read for certain.
var ErrIndex = errors.New("unreadable git index")

// Gitlinks returns the paths that an index records as nested repositories.
// Git enters these on a plain `git status`, and obeys their configuration. The
// format is that of gitformat-index(5), versions 2 to 4.
func Gitlinks(index []byte, hashSize int) ([]string, error) {
	const (
		headerSize   = 12
		modeAt       = 24
		hashAt       = 40
		extendedFlag = 0x4000
		lengthMask   = 0xfff
		typeMask     = 0o170000
		gitlinkType  = 0o160000
	)
	if len(index) < headerSize || string(index[:4]) != "DIRC" {
		return nil, ErrIndex
	}
	version, count := binary.BigEndian.Uint32(index[4:]), binary.BigEndian.Uint32(index[8:])
	if version < 2 || version > 4 {
		return nil, ErrIndex
	}
	var links []string
	var name []byte
	rest := index[headerSize:]
	for range count {
		nameAt := hashAt + hashSize + 2
		if len(rest) < nameAt+4 {
			return nil, ErrIndex
		}
		flags := binary.BigEndian.Uint16(rest[nameAt-2:])
		if flags&extendedFlag != 0 {
			nameAt += 2
		}
		kept := 0
		if version == 4 {
			dropped, size := offsetNumber(rest[nameAt:])
			kept, nameAt = len(name)-dropped, nameAt+size
		}
		length := bytes.IndexByte(rest[nameAt:], 0)
		if length < 0 || kept < 0 || min(kept+length, lengthMask) != int(flags&lengthMask) {
			return nil, ErrIndex
		}
		name = append(name[:kept], rest[nameAt:nameAt+length]...)
		if binary.BigEndian.Uint32(rest[modeAt:])&typeMask == gitlinkType {
			if len(name) == 0 {
				return nil, ErrIndex // a split index keeps the name elsewhere
			}
			links = append(links, string(name))
		}
		size := nameAt + length + 1
		if version < 4 {
			size = (size + 7) &^ 7
		}
		rest = rest[min(size, len(rest)):]
	}
	return links, nil
}

// offsetNumber reads git's variable-width number, of at most four bytes.
func offsetNumber(data []byte) (value, size int) {
	for _, b := range data[:min(len(data), 4)] {
		value, size = value|int(b&0x7f), size+1
		if b < 0x80 {
			break
		}
		value = (value + 1) << 7
	}
	return value, size
}
