//go:build !linux

package initproc

// Prestart does nothing, since only Linux confines.
func Prestart(bool) {}

// Discard does nothing on this system.
func Discard() {}
