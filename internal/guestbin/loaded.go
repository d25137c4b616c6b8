package guestbin

import (
	"bytes"
	"debug/elf"
	"encoding/binary"
	"io"
	"os"
)

// Loaded returns the part of a guest that the kernel loads. The rest, which is a third, is for debuggers.
func Loaded(guest *os.File) (_ io.Reader, size int64, _ error) {
	f, err := elf.NewFile(guest)
	if err != nil || f.Class != elf.ELFCLASS64 {
		info, err := guest.Stat()
		if err != nil {
			return nil, 0, err
		}
		return guest, info.Size(), nil // such as a script
	}
	for _, p := range f.Progs {
		size = max(size, int64(p.Off+p.Filesz))
	}
	var header elf.Header64
	if err := binary.Read(io.NewSectionReader(guest, 0, size), f.ByteOrder, &header); err != nil {
		return nil, 0, err
	}
	header.Shoff, header.Shnum, header.Shstrndx = 0, 0, 0
	start, err := binary.Append(nil, f.ByteOrder, header)
	return io.MultiReader(bytes.NewReader(start), io.NewSectionReader(guest, int64(len(start)), size-int64(len(start)))), size, err
}
