package seccomp

import "golang.org/x/sys/unix"

const nativeArch = unix.AUDIT_ARCH_X86_64

// Older calls that newer architectures do without.
const (
	Open      = unix.SYS_OPEN
	Link      = unix.SYS_LINK
	Unlink    = unix.SYS_UNLINK
	Chmod     = unix.SYS_CHMOD
	Chown     = unix.SYS_CHOWN
	Lchown    = unix.SYS_LCHOWN
	Utime     = unix.SYS_UTIME
	Utimes    = unix.SYS_UTIMES
	Futimesat = unix.SYS_FUTIMESAT
)
