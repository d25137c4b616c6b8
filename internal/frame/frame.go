// Package frame divides the control channel of package code. A frame is a four-byte
// big-endian length, and so many bytes of JSON.
package frame

import (
	"encoding/binary"
	"fmt"
	"io"
	"slices"

	"github.com/berth-sh/berth/internal/codec"
)

// Header is the size of the length.
const Header = 4

// LengthError is a length that was refused.
type LengthError struct{ Length, Limit int64 }

func (e *LengthError) Error() string {
	return fmt.Sprintf("invalid control frame: its length is %d, and must be from 1 to %d", e.Length, e.Limit)
}

// Append adds a frame to dst.
func Append[Body string | []byte](dst []byte, body Body) []byte {
	return append(binary.BigEndian.AppendUint32(dst, uint32(len(body))), body...)
}

// Read returns the next frame's body, in buf if that has room.
func Read(r io.Reader, buf []byte, limit int64) ([]byte, error) {
	buf = slices.Grow(buf[:0], Header)[:Header]
	if _, err := io.ReadFull(r, buf); err != nil {
		return nil, err
	}
	length := int64(binary.BigEndian.Uint32(buf))
	if length == 0 || length > limit {
		return nil, &LengthError{length, limit}
	}
	return codec.ReadBody(r, buf, int(length))
}
