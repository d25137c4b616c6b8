// Package codec is a small binary encoding. One method of a type both writes
// and reads it, so the two cannot drift apart. It stands in for encoding/json
// where a process lives a few milliseconds and cannot afford reflection.
package codec

import "errors"

// ErrMalformed reports data that Append did not make for the same type.
var ErrMalformed = errors.New("malformed data")

// Value is a type that can be encoded.
type Value interface {
	// Code passes each field to the coder, always in the same order.
	Code(c *Coder)
}

// Coder writes or reads the fields that it is given.
type Coder struct {
	buf     []byte
	reading bool
	failed  bool
}

// Append adds the encoding of v to buf.
func Append(buf []byte, v Value) []byte {
	c := Coder{buf: buf}
	v.Code(&c)
	return c.buf
}

// Unmarshal fills v from data, which it does not keep.
func Unmarshal(data []byte, v Value) error {
	c := Coder{buf: data, reading: true}
	v.Code(&c)
	if c.failed || len(c.buf) > 0 {
		return ErrMalformed
	}
	return nil
}

// Failed reports whether reading has met malformed data, for a list that grows as it is read.
func (c *Coder) Failed() bool { return c.failed }

type integer interface {
	~int | ~int32 | ~int64 | ~uint8 | ~uint16 | ~uint32 | ~uint64 | ~uintptr
}

// Int codes an integer.
func Int[T integer](c *Coder, v *T) {
	if !c.reading {
		n := uint64(*v)
		for ; n >= 0x80; n >>= 7 {
			c.buf = append(c.buf, byte(n)|0x80)
		}
		c.buf = append(c.buf, byte(n))
		return
	}
	var n uint64
	for i, b := range c.buf[:min(len(c.buf), 10)] {
		n |= uint64(b&0x7f) << (7 * i)
		if b < 0x80 {
			// Each number has one form, and must fit.
			c.failed = c.failed || uint64(T(n)) != n || i > 0 && b == 0 || i == 9 && b > 1
			*v, c.buf = T(n), c.buf[i+1:]
			return
		}
	}
	c.failed = true
}

// Bool codes a boolean.
func Bool(c *Coder, v *bool) {
	var n uint8
	if *v {
		n = 1
	}
	Int(c, &n)
	if c.reading {
		*v, c.failed = n != 0, c.failed || n > 1
	}
}

// String codes any sequence of bytes.
func String(c *Coder, v *string) {
	n := c.length(len(*v))
	if c.reading {
		*v, c.buf = string(c.buf[:n]), c.buf[n:]
	} else {
		c.buf = append(c.buf, *v...)
	}
}

// Strings codes a list of strings.
func Strings(c *Coder, v *[]string) { list(c, v, func(s *string) { String(c, s) }) }

// List codes a list of values.
func List[T any, P interface {
	*T
	Value
}](c *Coder, v *[]T) {
	list(c, v, func(item *T) { P(item).Code(c) })
}

func list[T any](c *Coder, v *[]T, code func(*T)) {
	if n := c.length(len(*v)); c.reading && n > 0 {
		*v = make([]T, n)
	}
	for i := range *v {
		code(&(*v)[i])
	}
}

// Count codes n, the length of a list whose items its caller codes, and returns it. To read
// more than limit is a fault.
func (c *Coder) Count(n, limit int) int {
	if n = c.length(n); c.reading && n > limit {
		c.failed = true
		return 0
	}
	return n
}

// length codes a count of things that take at least a byte each.
func (c *Coder) length(n int) int {
	Int(c, &n)
	if c.reading && (c.failed || n < 0 || n > len(c.buf)) {
		c.failed = true
		return 0
	}
	return n
}

// Ints codes a list of integers.
func Ints[T integer](c *Coder, v *[]T) { list(c, v, func(n *T) { Int(c, n) }) }
