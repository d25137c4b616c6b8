package gitmeta

import (
	"bytes"
	"encoding/binary"
	"errors"
	"slices"
)

// errIndex says that an index cannot be read for certain.
var errIndex = errors.New("unreadable git index")

// Gitlinks returns the paths that an index records as nested repositories.
// Git enters these on a plain `git status`, and obeys their configuration.
func Gitlinks(index []byte, hashSize int) (links []string, err error) {
	const typeMask, gitlinkType = 0o170000, 0o160000
	_, err = readIndex(index, hashSize, func(name, entry []byte) {
		if binary.BigEndian.Uint32(entry[modeAt:])&typeMask == gitlinkType {
			links = append(links, string(name))
		}
	})
	if err != nil || slices.Contains(links, "") { // a split index keeps the name elsewhere
		return nil, errIndex
	}
	return links, nil
}

// The places of an entry's fields.
const (
	modeAt = 24
	hashAt = 40
)

// readIndex visits each entry, and returns what follows them. The format is that of
// gitformat-index(5), versions 2 to 4.
func readIndex(index []byte, hashSize int, visit func(name, entry []byte)) (rest []byte, err error) {
	const (
		headerSize   = 12
		extendedFlag = 0x4000
		lengthMask   = 0xfff
		// In version 4 a short entry can repeat all of the name before it. Git can open no longer one.
		maxName = 4096
	)
	if len(index) < headerSize || string(index[:4]) != "DIRC" {
		return nil, errIndex
	}
	version, count := binary.BigEndian.Uint32(index[4:]), binary.BigEndian.Uint32(index[8:])
	if version < 2 || version > 4 {
		return nil, errIndex
	}
	var name []byte
	rest = index[headerSize:]
	for range count {
		nameAt := hashAt + hashSize + 2
		if len(rest) < nameAt+4 {
			return nil, errIndex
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
		if length < 0 || kept < 0 || kept > maxName || min(kept+length, lengthMask) != int(flags&lengthMask) {
			return nil, errIndex
		}
		name = append(name[:kept], rest[nameAt:nameAt+length]...)
		visit(name, rest[:nameAt])
		size := nameAt + length + 1
		if version < 4 {
			size = (size + 7) &^ 7
		}
		rest = rest[min(size, len(rest)):]
	}
	return rest, nil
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
