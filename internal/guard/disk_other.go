//go:build !linux

package guard

func ordinaryDisk(string) bool { return false }
