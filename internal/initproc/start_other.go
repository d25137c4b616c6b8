//go:build !linux

package initproc

// Prestart does nothing, since only Linux confines.
func Prestart() {}

// PrestartKept does nothing on this system.
func PrestartKept(bool) {}

// Discard does nothing on this system.
func Discard() {}
