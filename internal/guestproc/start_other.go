//go:build !linux

package guestproc

// Prestart does nothing: only Linux has local machines.
func Prestart() {}
