package gitmeta

import (
	"encoding/binary"
	"slices"

	"github.com/berth-sh/berth/internal/fspath"
)

const maxIndex = 1 << 30

// HashSize returns the length in bytes of the repository's object names.
func (r Repo) HashSize() int {
	if format, _ := ReadConfig(r.CommonDir + "/config").Get("extensions.objectformat"); format == "sha256" {
		return 32
	}
	return 20
}

// Tracked returns the paths in the repository's index, sorted.
func (r Repo) Tracked() ([]string, error) {
	hashSize := r.HashSize()
	paths, rest, err := indexPaths(r.GitDir+"/index", hashSize)
	link := extension(rest, "link")
	if err != nil || len(link) < hashSize {
		return paths, err
	}
	// A split index has the changes to a shared one. Entries without a name replace others.
	name := []byte(r.GitDir + "/sharedindex.")
	for _, b := range link[:hashSize] {
		name = append(name, "0123456789abcdef"[b>>4], "0123456789abcdef"[b&15])
	}
	shared, _, err := indexPaths(string(name), hashSize)
	blankMarked(shared, link[hashSize:])
	paths = slices.DeleteFunc(append(paths, shared...), func(path string) bool { return path == "" })
	slices.Sort(paths)
	return paths, err
}

// Unwritten returns the object, in binary, of each wanted path that git has put in the index
// and has not seen in the work tree since. An entry then has no times and no inode.
func (r Repo) Unwritten(wanted func(path string) bool) map[string]string {
	objects, hashSize := map[string]string{}, r.HashSize()
	index, _ := fspath.ReadFile(r.GitDir+"/index", maxIndex)
	if _, err := readIndex(index, hashSize, func(name, entry []byte) {
		const special = 0x70 // in conflict, or left out of a sparse checkout
		if [modeAt]byte(entry) == [modeAt]byte{} && entry[hashAt+hashSize]&special == 0 && wanted(string(name)) {
			objects[string(name)] = string(entry[hashAt : hashAt+hashSize])
		}
	}); err != nil {
		return nil
	}
	return objects
}

func indexPaths(file string, hashSize int) (paths []string, rest []byte, err error) {
	index, err := fspath.ReadFile(file, maxIndex)
	if err != nil {
		return nil, nil, err
	}
	rest, err = readIndex(index, hashSize, func(name, _ []byte) { paths = append(paths, string(name)) })
	return paths, rest, err
}

func extension(rest []byte, signature string) []byte {
	for len(rest) >= 8 {
		size := uint64(binary.BigEndian.Uint32(rest[4:]))
		if size > uint64(len(rest)-8) {
			break
		}
		if string(rest[:4]) == signature {
			return rest[8 : 8+size]
		}
		rest = rest[8+size:]
	}
	return nil
}

// blankMarked empties the paths whose bits are set in an EWAH bitmap, which is runs of
// equal words, each followed by some literal ones.
func blankMarked(paths []string, bitmap []byte) {
	if len(bitmap) < 8 {
		return
	}
	words := bitmap[8:min(uint64(len(bitmap)), 8+8*uint64(binary.BigEndian.Uint32(bitmap[4:])))]
	for literals := uint64(0); len(words) >= 8; words = words[8:] {
		word, covered := binary.BigEndian.Uint64(words), min(64, len(paths))
		if literals > 0 {
			literals--
			for i := range covered {
				if word>>i&1 != 0 {
					paths[i] = ""
				}
			}
		} else if literals, covered = word>>33, int(min(word>>1&0xffffffff*64, uint64(len(paths)))); word&1 != 0 {
			clear(paths[:covered])
		}
		paths = paths[covered:]
	}
}
