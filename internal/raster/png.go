// Package raster scales and encodes what X gives of a screen: an [image.RGBA] whose
// channels are in fact blue, green, red and one that is unused.
package raster

import (
	"bytes"
	"compress/zlib"
	"encoding/binary"
	"hash/crc32"
	"image"
	"sync"
)

var compressors = sync.Pool{New: func() any {
	w, _ := zlib.NewWriterLevel(nil, zlib.BestSpeed) // the level is valid
	return w
}}

// PNG encodes img. Package image/png would try five filters on each row, which takes most of
// its time. On a screen a row is much like the one above, so this uses only their difference.
func PNG(img *image.RGBA) []byte {
	const (
		eightBits, trueColour = 8, 2
		filterUp              = 2
	)
	width, height := img.Rect.Dx(), img.Rect.Dy()
	var pixels bytes.Buffer
	compressor, _ := compressors.Get().(*zlib.Writer)
	defer compressors.Put(compressor)
	compressor.Reset(&pixels)
	line, above := make([]byte, 1+3*width), make([]byte, 4*width)
	line[0] = filterUp
	for y := range height {
		row := img.Pix[y*img.Stride:][:4*width]
		subtract(line[1:], row, above)
		_, _ = compressor.Write(line) // it writes to memory
		above = row
	}
	_ = compressor.Close()

	header := binary.BigEndian.AppendUint32(binary.BigEndian.AppendUint32(nil, uint32(width)), uint32(height))
	out := append(make([]byte, 0, pixels.Len()+64), "\x89PNG\r\n\x1a\n"...)
	out = appendChunk(out, "IHDR", append(header, eightBits, trueColour, 0, 0, 0))
	return appendChunk(appendChunk(out, "IDAT", pixels.Bytes()), "IEND", nil)
}

// subtract writes row less above, as red, green and blue.
func subtract(to, row, above []byte) {
	const run = 16 // pixels that are compared at once
	clear(to)
	for len(row) > 0 {
		n := min(run, len(row)/4)
		if !bytes.Equal(row[:4*n], above[:4*n]) {
			for i := range n {
				now, was, out := row[4*i:][:3], above[4*i:][:3], to[3*i:][:3]
				out[0], out[1], out[2] = now[2]-was[2], now[1]-was[1], now[0]-was[0]
			}
		}
		to, row, above = to[3*n:], row[4*n:], above[4*n:]
	}
}

func appendChunk(out []byte, kind string, data []byte) []byte {
	out = binary.BigEndian.AppendUint32(out, uint32(len(data)))
	start := len(out)
	out = append(append(out, kind...), data...)
	return binary.BigEndian.AppendUint32(out, crc32.ChecksumIEEE(out[start:]))
}
