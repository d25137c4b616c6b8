package codec

import (
	"errors"
	"io"
	"slices"
)

// ReadBody returns the next size bytes, in buf if that has room. Memory is taken as the bytes
// arrive, and not on the word of a header. Its errors are those of [io.ReadFull].
func ReadBody(r io.Reader, buf []byte, size int) ([]byte, error) {
	for buf = buf[:0]; len(buf) < size; {
		have := len(buf)
		more := min(size-have, max(have, cap(buf)-have, 64<<10))
		buf = slices.Grow(buf, more)[:have+more]
		if _, err := io.ReadFull(r, buf[have:]); errors.Is(err, io.EOF) && have > 0 {
			return nil, io.ErrUnexpectedEOF
		} else if err != nil {
			return nil, err
		}
	}
	return buf, nil
}
