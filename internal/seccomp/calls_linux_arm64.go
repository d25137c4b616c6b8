package seccomp

import "golang.org/x/sys/unix"

const nativeArch = unix.AUDIT_ARCH_AARCH64

// Older calls that this architecture does without.
const (
	Open      = Absent
	Link      = Absent
	Unlink    = Absent
	Chmod     = Absent
	Chown     = Absent
	Lchown    = Absent
	Utime     = Absent
	Utimes    = Absent
	Futimesat = Absent
)
